"""Depth for the pixels that stereo could not match."""
