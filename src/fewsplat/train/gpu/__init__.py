"""The training step for NVIDIA cards."""
