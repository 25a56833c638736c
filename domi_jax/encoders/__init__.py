"""Frozen encoders of photos and text. JAX is imported only once a pretrained one is named."""
