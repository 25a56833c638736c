"""How many domains are enough: choose among some of them, and score the proxy on the others."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from domi_jax.core.curve import Curve
from domi_jax.core.data import DomainData, LazyRows
from domi_jax.core.progress import Progress, silent
from domi_jax.core.seeds import derive, generator
from domi_jax.selection.allowance import Allowance
from domi_jax.selection.config import AIMED, SelectConfig
from domi_jax.selection.descriptions import DomainFeatures
from domi_jax.selection.level1 import domain_weights, draw_lists, gain_weights
from domi_jax.selection.proxy.model import Proxy, described_rows, has_labels
from domi_jax.selection.proxy.objectives import RidgeLoss
from domi_jax.selection.proxy.search import Search

FOLDS = 3
RANDOM_CHOICES = 30
MULTIPLES = (0.25, 0.5, 0.75, 1, 1.5, 2)  # of the size asked for
FEWEST_DOMAINS, MOST_DOMAINS, MOST_PICKS = 6, 600, 200
MOST_ROWS, MOST_IMAGE_FILES = 20_000, 5_000
TRIES = 4_000  # candidates over all the picks of a fold


def curve_of(
    data: DomainData,
    config: SelectConfig,
    seed: int,
    features: DomainFeatures,
    progress: Progress = silent,
) -> Curve | None:
    """None where held-out domains cannot judge: too few of them, a target, or a schedule."""
    config, rng = config.suited_to(data), generator(seed, "curve")
    allowance, everyone = config.allowance(data), np.arange(len(data.domain_names))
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
    scores, everything = [], []
    for number, fold in enumerate(folds):
        progress("held-out scores", number, FOLDS)
        steps, own = [replace(fold, limit=size) for size in sizes], derive(seed, "fold", number)
        seen = fold.allowed[data.domain_ids[rows]]
        count = len(fold.included) + steps[at].room(fold.included)
        proxy = Proxy.of(data, rows[seen], features.row_featurizer, labels, count, own)
        judge = RidgeLoss(proxy.domains, proxy.goal_of(rows[~seen]))
        if config.sampler in AIMED:
            choices = [_searched(proxy, config, steps, at, own)]
        else:
            choices = [[_drawn(data, features, config, step, own) for step in steps]]
        for _ in range(RANDOM_CHOICES):
            shuffled = rng.permutation(everyone[fold.allowed])
            choices.append([step.take(shuffled) for step in steps])
        scores.append([_scores(judge, lists) for lists in choices])
        everything += _scores(judge, [everyone[fold.allowed].tolist()])
    progress("held-out scores", FOLDS, FOLDS)
    chosen, *random = np.mean(scores, axis=0).round(6).tolist()
    return Curve(
        sizes,
        at,
        chosen,
        random,
        round(float(np.mean(everything)), 6),
        candidates=int(folds[0].allowed.sum()),
        budget=config.budget is not None,
        labels=bool(labels),
    )


def _sizes(folds: Sequence[Allowance], whole: bool) -> list[float]:
    """Those at which every fold has something to take, and something to leave."""

    def leaves_a_choice(fold: Allowance) -> bool:
        all_fit = fold.left(np.flatnonzero(fold.allowed).tolist()) >= 0
        picks = len(fold.included) + fold.room(fold.included)
        return fold.left(fold.included) >= 0 and 0 < picks <= MOST_PICKS and not all_fit

    sizes = (multiple * float(folds[0].limit) for multiple in MULTIPLES)
    return [
        size
        for size in sorted({round(size) if whole else size for size in sizes})
        if all(leaves_a_choice(replace(fold, limit=size)) for fold in folds)
    ]


def _searched(
    proxy: Proxy, config: SelectConfig, steps: Sequence[Allowance], at: int, seed: int
) -> list[list[int]]:
    """The picks at the size `at`, cut short for smaller sizes and extended for larger ones."""
    objective = proxy.objective(config.sampler == "herding", None)
    shortlist = max(TRIES // (steps[at].room(steps[at].included) or 1), 32)
    rng = generator(seed, "shortlists")
    search = Search(objective, steps[at], gain_weights(proxy, config), rng, shortlist)
    picks = search.run()
    lists = [search.extend(step.take(picks), step) for step in steps[: at + 1]]
    for step in steps[at + 1 :]:
        lists.append(search.extend(lists[-1], step))
    return lists


def _drawn(
    data: DomainData, features: DomainFeatures, config: SelectConfig, step: Allowance, seed: int
) -> list[int]:
    """The sampler is shown the fold's own domains alone."""
    own, weights = np.flatnonzero(step.allowed), domain_weights(data, config)
    if config.sampler == "random" or not len(step.fitting(step.included)):
        return step.take(generator(seed, "domains").permutation(own))
    included = np.searchsorted(own, step.included).tolist()
    picks = draw_lists(
        features.means(config.distance)[own],
        replace(config, lists=1, rank=None),
        Allowance(step.costs[own], step.limit, included, step.allowed[own]),
        None if weights is None else weights[own],
        seed,
    )
    return own[picks.lists[0]].tolist()


def _scores(judge: RidgeLoss, lists: Sequence[list[int]]) -> list[float]:
    scores, sums, before = [], judge.sums([]), set[int]()
    for now in map(set, lists):
        sums = sums + judge.sums(now - before) - judge.sums(before - now)
        scores.append(1 - judge.loss(sums))
        before = now
    return scores
