"""Dense depth, with trust for each pixel."""
