"""The differentiable rasteriser."""
