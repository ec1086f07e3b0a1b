"""Photos, videos, calibration and masks, read into a `Capture`."""
