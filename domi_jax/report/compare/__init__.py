"""The figures, tables and advice of `compare` and `compare_learners`."""
