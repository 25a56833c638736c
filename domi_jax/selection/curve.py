"""How many domains are enough: choose among some of them, and score the proxy on the others."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from domi_jax.core.progress import silent
from domi_jax.core.rows import LazyRows
from domi_jax.core.seeds import derive, generator
from domi_jax.core.threads import one_blas_thread
from domi_jax.scoring.curve import Curve
from domi_jax.selection.pipeline import Job
from domi_jax.strategies.allowance import Allowance
from domi_jax.strategies.pool import Fold, described_rows
from domi_jax.strategies.ridge.model import has_labels, model_of
from domi_jax.strategies.ridge.objectives import RidgeLoss

FOLDS = 3
RANDOM_CHOICES = 30
DRAWS = 10  # of a strategy whose choice varies with the seed
MULTIPLES = (0.25, 0.5, 0.75, 1, 1.5, 2)  # of the size asked for
FEWEST_DOMAINS, MOST_DOMAINS, MOST_PICKS = 6, 600, 200
MOST_ROWS, MOST_IMAGE_FILES = 20_000, 5_000


@one_blas_thread
def curve_of(job: Job) -> Curve | None:
    """None where held-out domains cannot judge: too few of them, a target, or a schedule."""
    data, config, seed, progress = job.data, job.config, job.seed, job.pool.progress
    allowance, everyone = job.pool.allowance, np.arange(len(data.domain_names))
    rng = generator(seed, "curve")
    labels = config.labels and has_labels(data, allowance.allowed)
    usable = allowance.allowed & np.isin(everyone, data.domain_ids[data.labelled | (not labels)])
    usable[list(allowance.included)] = False
    pool = rng.permutation(everyone[usable])[:MOST_DOMAINS]
    if len(pool) < FEWEST_DOMAINS or config.target is not None or config.schedule is not None:
        return None
    present = np.isin(everyone, [*pool, *allowance.included])
    folds = [
        replace(allowance, allowed=present & ~np.isin(everyone, pool[number::FOLDS]))
        for number in range(FOLDS)
    ]
    sizes = _sizes(folds, whole=config.budget is None)
    if not sizes or sizes[0] > allowance.limit:
        return None
    at = int(np.searchsorted(sizes, allowance.limit, side="right")) - 1
    on_disk = isinstance(data.x, LazyRows) and data.x.ndim == 4
    most = MOST_IMAGE_FILES if on_disk else MOST_ROWS
    rows = described_rows(data, present, config.rows_per_domain, seed, most)
    # A rule meets the same domains in two folds, so a random choice must too.
    orders = [rng.permutation(everyone[present]) for _ in range(RANDOM_CHOICES)]
    draws, scores, everything = DRAWS if config.strategy.varies else 1, [], []
    for number, allowed in enumerate(folds):
        progress("held-out scores", number, FOLDS)
        steps, own = [replace(allowed, limit=size) for size in sizes], derive(seed, "fold", number)
        seen = allowed.allowed[data.domain_ids[rows]]
        fold = Fold(rows[seen], own, len(allowed.included) + steps[at].room(allowed.included))
        offer = replace(job.pool, allowance=steps[at], lists=1, progress=silent, fold=fold)
        model = model_of(offer, labels)
        judge = RidgeLoss(model.domains, model.goal_of(rows[~seen]))
        choices = [
            config.strategy.pick_sizes(replace(offer, seed=derive(own, draw)), steps, at)
            for draw in range(draws)
        ]
        choices += [[step.take(order) for step in steps] for order in orders]
        scores.append([_scores(judge, lists) for lists in choices])
        everything += _scores(judge, [everyone[allowed.allowed].tolist()])
    progress("held-out scores", FOLDS, FOLDS)
    chosen, random = np.split(np.mean(scores, axis=0), [draws])
    return Curve(
        sizes,
        at,
        chosen.mean(0).round(6).tolist(),
        random.round(6).tolist(),
        round(float(np.mean(everything)), 6),
        candidates=int(folds[0].allowed.sum()),
        budget=config.budget is not None,
        labels=bool(labels),
        draws=chosen[:, at].round(6).tolist(),
    )


def _sizes(folds: Sequence[Allowance], whole: bool) -> list[float]:
    """Those at which every fold has something to take, and something to leave."""

    def leaves_a_choice(fold: Allowance) -> bool:
        picks = len(fold.included) + fold.room(fold.included)
        return fold.left(fold.included) >= 0 and 0 < picks <= MOST_PICKS and not fold.takes_all

    sizes = (multiple * float(folds[0].limit) for multiple in MULTIPLES)
    return [
        size
        for size in sorted({round(size) if whole else size for size in sizes})
        if all(leaves_a_choice(replace(fold, limit=size)) for fold in folds)
    ]


def _scores(judge: RidgeLoss, lists: Sequence[list[int]]) -> list[float]:
    scores, sums, before = [], judge.sums([]), set[int]()
    for now in map(set, lists):
        sums = sums + judge.sums(now - before) - judge.sums(before - now)
        scores.append(1 - judge.loss(sums))
        before = now
    return scores
