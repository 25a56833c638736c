"""`select`: checks a request, runs a strategy at both levels, and returns a `Selection`.

The paper's own algorithm, which the default strategy runs, is in `domi_jax.method.domi`.
"""

from domi_jax.selection.api import domain_features, select
from domi_jax.selection.curve import score_curve

__all__ = ["domain_features", "score_curve", "select"]
