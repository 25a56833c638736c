"""`adapt=True`: models that read each row beside the other rows of its domain.

A second model learns from rows less the mean of their domain (`centring`). Its predictions are
mixed with those of the plain model (`blend`), and the two make one `model`. Held-out domains
decide whether that helps, and in which form (`choosing`).
"""
