"""How many domains are enough: choose among some of them, and score the proxy on the others."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from domi_jax.core.data import DataLike
from domi_jax.core.progress import Progress, silent
from domi_jax.core.rows import LazyRows
from domi_jax.core.seeds import derive, generator
from domi_jax.core.threads import one_blas_thread
from domi_jax.data.duplicates import with_copies_marked
from domi_jax.method.domains import Allowance
from domi_jax.scoring.curve import Curve
from domi_jax.scoring.holdout import keep_apart
from domi_jax.selection.api import SelectionTask, task_from_keywords
from domi_jax.strategies.pool import CurveFold, representative_rows
from domi_jax.strategies.ridge.model import has_enough_labels
from domi_jax.strategies.ridge.objectives import RidgeLoss

FOLDS = 3
RANDOM_CHOICES = 30
DRAWS = 10  # of a strategy whose choice varies with the seed
MULTIPLES = (0.25, 0.5, 0.75, 1, 1.5, 2)  # the curve's sizes, as multiples of the size asked for
FEWEST_DOMAINS, MOST_DOMAINS, MOST_PICKS = 6, 600, 200
MOST_ROWS, MOST_IMAGE_FILES = 20_000, 5_000


def score_curve(
    data: DataLike,
    domains: int | None = None,
    *,
    seed: int = 0,
    progress: Progress = silent,
    **options: object,
) -> Curve | None:
    """For the arguments of `select`, the proxy's score against the number of domains.

    It is None with a target or a schedule, and where too few domains can be held out.
    """
    return curve_of(task_from_keywords(data, options | {"domains": domains}, seed, progress))


@one_blas_thread
def curve_of(task: SelectionTask) -> Curve | None:
    """None where held-out domains cannot judge: too few of them, a target, or a schedule."""
    data, config, seed, progress = task.data, task.config, task.seed, task.pool.progress
    allowance, domains = task.pool.allowance, np.arange(len(data.domain_names))
    rng = generator(seed, "curve")
    labels = config.labels and has_enough_labels(data, allowance.allowed)
    scorable = allowance.allowed & np.isin(domains, data.domain_ids[data.labelled | (not labels)])
    scorable[list(allowance.included)] = False
    # Each of these is held out in one fold, and on offer in the others.
    folded = rng.permutation(domains[scorable])[:MOST_DOMAINS]
    if len(folded) < FEWEST_DOMAINS or config.target is not None or config.schedule is not None:
        return None
    in_use = np.isin(domains, [*folded, *allowance.included])
    folds = [
        replace(allowance, allowed=in_use & ~np.isin(domains, folded[number::FOLDS]))
        for number in range(FOLDS)
    ]
    sizes = _curve_sizes(folds, whole_numbers=config.budget is None)
    if not sizes or sizes[0] > allowance.limit:
        return None
    # The size that was asked for, or else the largest below it.
    main = int(np.searchsorted(sizes, allowance.limit, side="right")) - 1
    images_on_disk = isinstance(data.x, LazyRows) and data.x.ndim == 4
    most_rows = MOST_IMAGE_FILES if images_on_disk else MOST_ROWS
    rows = representative_rows(data, in_use, config.rows_per_domain, seed, most_rows)
    marked = with_copies_marked(data, among=rows)[0] if labels else data
    # A strategy prefers the same domains in every fold, so a random choice keeps its order too.
    random_orders = [rng.permutation(domains[in_use]) for _ in range(RANDOM_CHOICES)]
    draws, scores, scores_of_all = DRAWS if config.strategy.varies else 1, [], []
    for number, offered in enumerate(folds):
        progress("held-out scores", number, FOLDS)
        allowances = [replace(offered, limit=size) for size in sizes]
        held_out = ~offered.allowed[data.domain_ids[rows]]
        fold_seed = derive(seed, "fold", number)
        trained, scored = keep_apart(marked, rows[~held_out], marked, rows[held_out], fold_seed)
        if not len(scored):
            return None
        fold = CurveFold(trained, fold_seed, allowances[main].size)
        pool = replace(task.pool, allowance=allowances[main], lists=1, progress=silent, fold=fold)
        model = pool.ridge_model(labels)
        held_out_loss = RidgeLoss(model.domains, model.goal_of(scored))
        choices = [
            config.strategy.pick_sizes(replace(pool, seed=derive(fold.seed, n)), allowances, main)
            for n in range(draws)
        ]
        choices += [[size.take(order) for size in allowances] for order in random_orders]
        scores.append([_scores(held_out_loss, lists) for lists in choices])
        scores_of_all += _scores(held_out_loss, [domains[offered.allowed].tolist()])
    progress("held-out scores", FOLDS, FOLDS)
    chosen, random = np.split(np.mean(scores, axis=0), [draws])
    return Curve(
        sizes,
        main,
        chosen.mean(0).round(6).tolist(),
        random.round(6).tolist(),
        round(float(np.mean(scores_of_all)), 6),
        candidates=int(folds[0].allowed.sum()),
        budget=config.budget is not None,
        labels=bool(labels),
        draws=chosen[:, main].round(6).tolist(),
    )


def _curve_sizes(folds: Sequence[Allowance], whole_numbers: bool) -> list[float]:
    """The sizes at which every fold has some domain to take, and some to leave."""

    def leaves_a_choice(fold: Allowance) -> bool:
        affords_included = fold.remaining(fold.included) >= 0
        return affords_included and 0 < fold.size <= MOST_PICKS and not fold.takes_all

    sizes = (multiple * float(folds[0].limit) for multiple in MULTIPLES)
    return [
        size
        for size in sorted({round(size) if whole_numbers else size for size in sizes})
        if all(leaves_a_choice(replace(fold, limit=size)) for fold in folds)
    ]


def _scores(objective: RidgeLoss, lists: Sequence[list[int]]) -> list[float]:
    """1 − the loss of each list. The lists overlap, so each updates the sums of the last."""
    scores, sums, previous = [], objective.sums([]), set[int]()
    for current in map(set, lists):
        sums = sums + objective.sums(current - previous) - objective.sums(previous - current)
        scores.append(1 - objective.loss(sums))
        previous = current
    return scores
