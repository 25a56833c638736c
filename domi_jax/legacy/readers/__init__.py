"""Reads data as it was read for selections and models of the format versions 1 to 3."""
