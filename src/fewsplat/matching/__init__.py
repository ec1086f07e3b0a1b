"""Correspondences between photos."""
