"""Convolutions and pooling in the forms that XLA runs fastest on a CPU."""
