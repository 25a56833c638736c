"""What to ask for next, and how a new round is recorded."""
