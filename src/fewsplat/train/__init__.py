"""Seeding, losses, the optimiser and the training loop."""
