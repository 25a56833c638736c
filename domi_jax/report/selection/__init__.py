"""The page and the advice of a selection."""
