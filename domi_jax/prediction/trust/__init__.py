"""Which of a model's predictions to trust: sets, intervals, rows to review, and unlike domains.

`Result` offers these as its methods, so this package lies below `training` and knows no `Result`.
"""
