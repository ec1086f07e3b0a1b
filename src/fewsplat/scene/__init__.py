"""Gaussians: their storage, exports and rendering."""
