"""What a trained model answers about new rows."""
