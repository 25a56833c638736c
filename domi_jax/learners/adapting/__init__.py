"""Models that read each row beside the other rows of its domain."""
