"""Metrics, the one `Interval`, and every way of holding rows out. Nothing here imports JAX.

`predictions` sets a model's output beside the truth, `formulas` and `metrics` turn that into a
number, and `jackknife` and `score` give it an interval. `holdout` draws the rows and domains to
hold out, and `splits` makes training, validation and test data of them. `paired` is for gains over
seeds, and `odd_domains` finds the domains that stand out. For counts, `error_model` corrects the
predictions, `survey` gives the intervals, and `sample_size` says what more labels would bring.
"""
