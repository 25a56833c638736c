"""Published data sets and their formats."""
