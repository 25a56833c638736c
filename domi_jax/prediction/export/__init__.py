"""A model as an ONNX file, which predicts from a table's columns without this package.

`inputs.py` says what the file takes. `columns.py` encodes that as `x`, with the patterns of
`categories.py`, and `learners.py` goes on to the predictions. `guide.py` writes the file's
description, with the functions of `recipes.py`. `file.py` joins them, and runs `check.py`.
"""
