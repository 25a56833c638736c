"""Level 2 by a sampler of `domi_jax.sampling`: a diverse share of groups of rows."""

import numpy as np

from domi_jax.core.groups import ranks_within
from domi_jax.core.seeds import derive, generator
from domi_jax.sampling import Chooser, Sampler, choose

MOST_REDRAWS = 100
# Choosing a share of n items costs n³, so larger groups are cut into random blocks.
LARGEST_BLOCK = 2048
LARGEST_BLOCK_OF_ROWS = 256


def within_groups(
    features: np.ndarray,
    groups: np.ndarray,
    share: float,
    sampler: str | Sampler,
    seed: int,
    largest: int = LARGEST_BLOCK,
) -> tuple[np.ndarray, dict]:
    """Sorted positions of a diverse `share` of each group, and the largest jitter that it took."""
    blocks = -(-np.bincount(groups)[groups] // largest)
    keys = groups * blocks.max() + ranks_within(groups) % blocks
    order = np.argsort(keys, kind="stable")
    kept, jitter = [], 0.0
    for number, members in enumerate(np.split(order, np.flatnonzero(np.diff(keys[order])) + 1)):
        chooser = Chooser(features[members], _quota(share, len(members)), sampler)
        kept.append(members[chooser.draw(derive(seed, "group", number))[0]])
        jitter = max(jitter, chooser.details.get("jitter") or 0)
    return np.sort(np.concatenate(kept)), {"draws": len(kept), "jitter": jitter}


def across_domains(
    means: np.ndarray, owners: np.ndarray, share: float, sampler: str | Sampler, seed: int
) -> tuple[np.ndarray, dict]:
    """One kernel over all batches, drawn until every domain keeps a batch."""
    domains = owners.max() + 1
    k = max(_quota(share, len(means)), int(domains))
    chooser = Chooser(means, k, sampler, seed=seed)
    for attempt in range(MOST_REDRAWS if sampler in ("dpp", "random") else 1):
        keep = chooser.draw(derive(seed, "batches", attempt))[0]
        if len(set(owners[keep])) == domains:
            return np.sort(keep), chooser.details | {"draws": attempt + 1}
    shuffled = generator(seed, "one of each").permutation(len(owners))
    one_each = shuffled[ranks_within(owners[shuffled]) == 0]
    chooser = Chooser(means, k, sampler, include=one_each, seed=seed)
    keep = chooser.draw(derive(seed, "batches"))[0]
    return np.sort(keep), chooser.details | {"conditioned": "on a random batch of each domain"}


def share_of(features: np.ndarray, share: float, sampler: str | Sampler, seed: int) -> np.ndarray:
    return choose(features, _quota(share, len(features)), sampler, seed)


def _quota(share: float, total: int) -> int:
    return max(1, round(share * total))
