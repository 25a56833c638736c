"""What a trained model says about new rows: its score, counts of classes, and what to trust."""
