"""Cameras, rotations and projection. Nothing here touches a file."""
