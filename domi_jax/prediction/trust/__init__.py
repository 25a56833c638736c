"""Which of a model's predictions to trust: sets, intervals, rows to review, and unfamiliar rows.

A model keeps a pooled summary of its training (`stored`). One part is its errors on `held_out` rows
(`calibration`, with `acceptance` and `widths`), and the other is what its training rows had in
common (`novelty`). `uncertainty` applies both to new rows. `review` decides which rows need none,
and on a campaign it also asks the random labels (`own_rows`). `columns` lays the answers out.

`Result` offers all this as methods, so this package lies below `training` and knows no `Result`.
"""
