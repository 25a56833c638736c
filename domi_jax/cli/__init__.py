"""The `domi` command: argument parsing and progress display."""
