"""Which of a model's predictions to trust: sets, intervals, rows to review, and unlike domains.

A model keeps a summary of its training (`stored`): its errors on held-out rows (`calibration`) and
the means of its domains (`novelty`). `uncertainty` applies that to new rows, with `acceptance` for
the rows that need no review, and `columns` lays the answers out as a table.

`Result` offers all this as methods, so this package lies below `training` and knows no `Result`.
"""
