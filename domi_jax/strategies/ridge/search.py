"""Greedy forward selection of groups, followed by a round of swaps."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from domi_jax.core.progress import Progress, silent
from domi_jax.method.domains import Allowance
from domi_jax.strategies.ridge.objectives import Objective

# Each pick scores a shortlist of the candidates. Over all picks, the shortlists hold
# `TRIES_PER_GROUP` times as many as there are groups, but at least `FEWEST_TRIES`.
FEWEST_TRIES = 20_000
TRIES_PER_GROUP = 3
SHORTEST_SHORTLIST = 400
MOST_SWAPPED = 32  # with more picks than this, a single one matters too little to try swaps
MOST_UNSCREENED = 32  # with more candidates, gains in float32 first rule most of them out
SCREENING_ERROR = 0.005  # of the largest gain: far above what float32 was seen to cause
CLEARLY_BETTER = 1.05  # times the total gain
TIE = 1e-12  # gains this close differ only by rounding


class ForwardSearch:
    """Picks the groups that lower `objective` most, within `allowance`.

    Args:
        weights: per group, a factor on its gain. Groups of weight 0 come last.
        shortlist: how many candidates a pick scores at most. By default the sizes decide.
    """

    def __init__(
        self,
        objective: Objective,
        allowance: Allowance,
        weights: np.ndarray,
        rng: np.random.Generator,
        shortlist: int | None = None,
    ) -> None:
        self._objective, self._allowance, self._weights = objective, allowance, weights
        tries = max(FEWEST_TRIES, TRIES_PER_GROUP * len(weights))
        picks = max(allowance.open_places(allowance.included), 1)
        self._shortlist_length = shortlist or max(SHORTEST_SHORTLIST, tries // picks)
        # Per group, the number of the round that last scored it. A random fraction breaks ties.
        self._last_scored, self._round = rng.random(len(weights)), 0
        self._leaders = np.empty(0, int)  # the better half of the last shortlist

    def run(self, progress: Progress = silent) -> list[int]:
        """The picks, in the order in which forward selection takes them from among themselves."""
        allowance = self._allowance
        picks = self._swapped(self.extend(allowance.included, allowance, progress), progress)
        fitting = allowance.fitting(allowance.included)
        if allowance.takes_all or not len(fitting) or not np.ptp(allowance.costs[fitting]):
            return picks
        # By gain per cost, a cheap group of little use can leave no budget for a valuable one.
        # So also try by gain alone.
        by_gain = self.extend(allowance.included, allowance, progress, per_cost=False)
        is_better = self._total_gain(by_gain) > CLEARLY_BETTER * max(self._total_gain(picks), 0)
        return by_gain if is_better else picks

    def extend(
        self,
        picks: Sequence[int],
        allowance: Allowance,
        progress: Progress = silent,
        per_cost: bool = True,
    ) -> list[int]:
        """`picks`, and then the group of highest gain per cost for as long as one fits."""
        picks, sums = list(picks), self._objective.sums(picks)
        costs = allowance.costs if per_cost else None
        while len(fitting := allowance.fitting(picks)):
            progress("picks", len(picks), len(picks) + allowance.open_places(picks))
            picks.append(self._best(sums, self._shortlist(fitting), costs))
            sums += self._objective.sums(picks[-1:])
        progress("picks", len(picks), len(picks))
        return picks

    def _total_gain(self, picks: list[int]) -> float:
        gains = np.array(marginal_gains(self._objective, picks)) * self._weights[picks]
        return float(gains[len(self._allowance.included) :].sum())

    def _swapped(self, picks: list[int], progress: Progress) -> list[int]:
        """Each pick in turn gives way to the best group given the others, which may be itself."""
        included = list(self._allowance.included)
        if not 1 < len(picks) - len(included) <= MOST_SWAPPED:
            return picks
        for place in range(len(included), len(picks)):
            progress("swaps", place, len(picks))
            others = picks[:place] + picks[place + 1 :]
            candidates = self._shortlist(self._allowance.fitting(others))
            candidates = np.append(picks[place], candidates[candidates != picks[place]])
            picks[place] = self._best(self._objective.sums(others), candidates, None)
        progress("swaps", len(picks), len(picks))
        # Spend any budget that the swaps have freed, and then put the picks in greedy order.
        picked = np.isin(np.arange(len(self._weights)), self.extend(picks, self._allowance))
        return self.extend(included, replace(self._allowance, allowed=picked))

    def _shortlist(self, fitting: np.ndarray) -> np.ndarray:
        """If there are too many: the last round's leaders, and those scored longest ago."""
        if self._weights[fitting].any():
            fitting = fitting[self._weights[fitting] > 0]
        if len(fitting) <= (length := self._shortlist_length):
            return fitting
        last_scored = np.where(np.isin(fitting, self._leaders), -1, self._last_scored[fitting])
        return np.sort(fitting[np.argpartition(last_scored, length)[:length]])

    def _best(self, sums: np.ndarray, candidates: np.ndarray, costs: np.ndarray | None) -> int:
        """The candidate of highest weighted gain, per cost if `costs` are given."""
        weights, rough = self._weights[candidates], len(candidates) > MOST_UNSCREENED
        weights = weights / weights.max() if weights.any() else np.ones(len(weights))
        prices = 1 if costs is None else costs[candidates] / (costs[candidates].max() or 1)

        def score(gains: np.ndarray) -> np.ndarray:
            with np.errstate(divide="ignore", invalid="ignore"):
                # A negative gain is divided by the weight, so that a low weight never helps.
                scores = np.where(weights > 0, gains * weights ** np.sign(gains), -np.inf)
            return scores / np.maximum(prices, TIE)

        gains_of = self._objective.gains(sums)
        gains = gains_of(candidates, rough)
        if rough:
            error = SCREENING_ERROR * np.abs(np.nan_to_num(gains)).max()
            beaten = score(gains + error) < np.nanmax(score(gains - error), initial=-np.inf)
            gains[~beaten] = gains_of(candidates[~beaten], False)
        scores = score(gains)
        self._round += 1
        self._last_scored[candidates] = self._round + self._last_scored[candidates] % 1
        ranked = candidates[np.argsort(-scores, kind="stable")]
        self._leaders = ranked[: self._shortlist_length // 2]
        return int(candidates[np.argmax(scores >= scores.max() - TIE)])


def marginal_gains(objective: Objective, picks: list[int]) -> list[float]:
    """Each pick's fall in loss, given those before it."""
    sums = objective.sums([])
    losses = [objective.loss(sums)]
    for pick in picks:
        sums = sums + objective.sums([pick])
        losses.append(objective.loss(sums))
    return (-np.diff(losses)).tolist()
