"""`explain`: what a model relies on, what only marks the domain, and what is a shortcut."""
