"""Data, selections, run records and statistics. Nothing here imports JAX."""
