"""Cameras for photos that came without any."""
