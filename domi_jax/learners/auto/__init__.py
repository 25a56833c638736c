"""`auto`: a blend of a linear model, a kernel model, trees and an MLP.

`kinds.py` and `dense.py` fit each kind of model at several settings. `weighing.py` picks the
settings and weighs the kinds by their predictions of held-out rows. `learner.py` joins the two.
"""
