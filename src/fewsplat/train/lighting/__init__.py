"""Fitting reflectance and each photo's light, as links of the one training loop."""
