"""The figures, tables and verdict of `compare_learners`."""
