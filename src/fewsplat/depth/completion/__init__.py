"""Dense metric depth from a photo and any sensor's measurements."""
