"""The rasteriser's loops for NVIDIA cards, in Triton."""
