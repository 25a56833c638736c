"""The proxy: a ridge model that is cheap enough to refit for every candidate domain.

`lift.py` maps a row to kernel features φ, `algebra.py` fits and updates a ridge model on them, and
`model.py` sets one up for some data. `search.py` picks groups of rows to lower one of the
`objectives.py`, and `level2.py` does so for batches and single rows.
"""
