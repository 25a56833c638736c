"""What `explain` found, as words, tables and a page."""
