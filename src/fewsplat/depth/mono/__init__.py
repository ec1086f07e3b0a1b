"""Monocular priors: one photo in, its shape out, up to a scale and a shift."""
