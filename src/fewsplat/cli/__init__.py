"""Argument parsing and progress display."""
