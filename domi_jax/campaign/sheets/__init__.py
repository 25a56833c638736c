"""Label sheets: the rows that a campaign asks for, and the labels that people fill in."""
