"""`select`: checks a request, runs a strategy at both levels, and returns a `Selection`.

The paper's own algorithm, which the default strategy runs, is in `domi_jax.method.domi`.
"""

from domi_jax.selection.api import select
from domi_jax.selection.curve import score_curve

__all__ = ["score_curve", "select"]
