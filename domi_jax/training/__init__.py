"""`train`, and its `Result`.

`train` checks its options and reads the data. `fit_model` then gives the learner a `TrainRequest`
and returns a `Fit`, `score_fit` scores that on held-out rows, and `Result.of` keeps what a user
needs of both.
"""
