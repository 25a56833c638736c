"""The paper's method. Start with `domi.py`, which is its Algorithm 1."""
