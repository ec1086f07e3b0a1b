"""The stages in order: one module for each command, and its Python twin."""
