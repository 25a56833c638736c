"""How a recorded row is found again after its file was sorted, saved by a spreadsheet or moved.

`description` is the entry: it describes rows, and searches for them. Photos and arrays are known by
a digest. Rows of a table are known by their cells, which `values` parses, `candidates` compares,
and `tables` decides on. `profile` notes what the whole table was like, by which `edits` follows a
row through a renaming or a correction.
"""
