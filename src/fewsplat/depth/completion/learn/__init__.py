"""Training completion networks. Only this package of completion imports torch."""
