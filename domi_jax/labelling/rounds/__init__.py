"""What to ask for in the next round."""
