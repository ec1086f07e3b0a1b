"""Several fixed cameras that recorded the same moment."""
