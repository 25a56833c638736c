"""Data with the labels of its campaigns. This stands above the readers and `campaign`."""
