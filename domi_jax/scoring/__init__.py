"""Metrics, intervals, and which rows are held out. Nothing here imports JAX."""
