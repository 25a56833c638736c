"""Rounds that are not for teaching a model: for counts, and to review or check its predictions.

A draw may take any row that has no answer, also one that an earlier round has left open. Otherwise
nothing would stand for such rows.
"""

import numpy as np

from domi_jax.campaign.sample import LabelSample
from domi_jax.core.data import DomainData
from domi_jax.core.errors import DomiError
from domi_jax.core.progress import Progress
from domi_jax.core.seeds import generator
from domi_jax.labelling.options import SuggestRequest
from domi_jax.labelling.rounds.plan import RoundPlan
from domi_jax.prediction.trust.acceptance import DEFAULT_ERROR
from domi_jax.training.result import as_result

DEFAULT_CHECKS = 100
_BISECTIONS = 50


def plan_counts(
    sample: LabelSample, request: SuggestRequest, on_offer: np.ndarray, seed: int
) -> RoundPlan:
    """Random rows that bring all rows to one rate of random labels, the least sampled first.

    With `request.evenly`, they bring all domains to one number of random labels.
    """
    data, is_open = sample.data, on_offer & ~sample.answered
    count = min(request.rows or 0, int(is_open.sum()))
    # Making up for a check would give a sample of the hard rows alone, which could score nothing.
    so_far = np.minimum(sample.inclusion_chances(with_checks=False), 1 - 1e-6)
    sizes = data.domain_sizes[data.domain_ids] if request.evenly else np.ones(len(data))

    def chances_at(level: float) -> np.ndarray:
        return np.clip((level / sizes - so_far) / (1 - so_far), 0, 1) * on_offer

    low, high = 0.0, float(sizes.max())
    for _ in range(_BISECTIONS):
        middle = (low + high) / 2
        low, high = (middle, high) if chances_at(middle) @ is_open < count else (low, middle)
    return _drawn(sample, "counts", chances_at(high), seed)


def plan_check(
    sample: LabelSample,
    request: SuggestRequest,
    on_offer: np.ndarray,
    seed: int,
    progress: Progress,
) -> RoundPlan:
    """Random rows among those that the model accepts, or nearly does."""
    assert request.check is not None
    assessment = as_result(request.check).assess(sample.data, progress=progress)
    error = DEFAULT_ERROR if request.error is None else request.error
    acceptance = assessment.acceptance(error, request.misses)
    scope = on_offer & acceptance.to_check
    if not (open_count := np.sum(scope & ~sample.answered)):
        reasons = [] if acceptance.to_check.any() else acceptance.sentences
        raise DomiError(" ".join(["there is no row on offer that is worth a check.", *reasons]))
    count = request.rows or acceptance.checks or DEFAULT_CHECKS
    return _drawn(sample, "check", scope * min(count / open_count, 1), seed)


def plan_review(
    data: DomainData, request: SuggestRequest, is_open: np.ndarray, progress: Progress
) -> RoundPlan:
    """The open rows that the model does not accept, the least sure first."""
    assert request.review is not None
    assessment = as_result(request.review).assess(data, progress=progress)
    error = DEFAULT_ERROR if request.error is None else request.error
    rows = np.flatnonzero(is_open & ~assessment.acceptance(error, request.misses).accepted)
    if not len(rows):
        raise DomiError("there is nothing to review: the model accepts every row on offer")
    sureness = np.asarray(assessment.output.probabilities).max(1) * (assessment.novelty == 0)
    rows = rows[np.argsort(sureness[rows], kind="stable")][: request.rows]
    return RoundPlan(rows, np.zeros(len(rows)), purpose="review")


def _drawn(sample: LabelSample, purpose: str, chances: np.ndarray, seed: int) -> RoundPlan:
    """Rows without an answer, each with its chance. Those chances add up to a whole number.

    The rows are shuffled and laid end to end, each as long as its chance, and one is taken at every
    step of 1 from a random start (Madow 1949).
    """
    data, is_open = sample.data, ~sample.answered
    random = generator(seed, "random rows", purpose, int(data.asked.sum()), int(is_open.sum()))
    rows = random.permutation(np.flatnonzero(is_open & (chances > 0)))
    ends = np.cumsum(chances[rows])
    steps = random.random() + np.arange(round(ends[-1]))
    drawn = np.unique(rows[np.minimum(np.searchsorted(ends, steps), len(rows) - 1)])
    return RoundPlan(drawn, chances[drawn], purpose=purpose, pool=chances, was_open=is_open)
