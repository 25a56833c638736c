"""The tables, plots and verdicts of runs."""
