"""The rasteriser's loops on the CPU."""
