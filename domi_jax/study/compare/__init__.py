"""Comparisons on the user's own data: of samplers, and of learners."""
