"""The one way to deal domains, or rows, into the folds of a cross-validation."""

import numpy as np

from domi_jax.core.seeds import generator

FOLDS = 5
FEWEST_DOMAINS = 3
"""With fewer, nothing shows how much domains differ."""


def deal(groups: np.ndarray, labels: np.ndarray, seed: int) -> np.ndarray:
    """For each row its fold. The rows of one of the `groups` stay together.

    Groups with like `labels` go to different folds. Otherwise a fold that holds the positives
    would be predicted by a model that has seen few of them.
    """
    random, units = generator(seed, "folds"), np.unique(groups, return_inverse=True)[1]
    means = np.bincount(units, labels) / np.bincount(units)
    order = np.lexsort((random.random(len(means)), means))
    turns = random.permuted(np.tile(range(FOLDS), (-(-len(means) // FOLDS), 1)), axis=1)
    return turns.ravel()[np.argsort(order)][units]
