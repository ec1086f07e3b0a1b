"""What moves in a recording, fitted over its still background."""
