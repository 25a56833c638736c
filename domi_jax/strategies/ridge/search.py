"""Forward selection of groups, then swaps."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from domi_jax.core.progress import Progress, silent
from domi_jax.strategies.allowance import Allowance
from domi_jax.strategies.ridge.objectives import Objective

SHORTEST_LIST = 400
FEWEST_TRIES = 20_000  # over all picks
TRIES_PER_GROUP = 3
MOST_SWAPPED = 32  # picks; among more, one matters little
SCREENED = 32  # among more candidates, gains in float32 rule most of them out
SCREEN_ERROR = 0.005  # of the largest gain: far above what float32 was seen to cause
CLEARLY_MORE = 1.05
TIE = 1e-12  # gains this close differ only by rounding


class Search:
    """`weights` multiply the gains. Groups of weight 0 come last. A pick tries `shortlist`."""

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
        picks = max(allowance.room(allowance.included), 1)
        self._length = shortlist or max(SHORTEST_LIST, tries // picks)
        self._tried, self._clock = rng.random(len(weights)), 0
        self._leaders = np.empty(0, int)

    def run(self, progress: Progress = silent) -> list[int]:
        """The picks, in the order in which forward selection takes them from among themselves."""
        allowance = self._allowance
        picks = self._swapped(self.extend(allowance.included, allowance, progress), progress)
        fitting = allowance.fitting(allowance.included)
        if allowance.takes_all or not len(fitting) or not np.ptp(allowance.costs[fitting]):
            return picks
        # By gain per cost alone, a cheap trifle can take the place of all that is worth having.
        dear = self.extend(allowance.included, allowance, progress, per_cost=False)
        return dear if self._worth(dear) > CLEARLY_MORE * max(self._worth(picks), 0) else picks

    def _worth(self, picks: list[int]) -> float:
        worth = np.array(gains_in_order(self._objective, picks)) * self._weights[picks]
        return float(worth[len(self._allowance.included) :].sum())

    def _swapped(self, picks: list[int], progress: Progress) -> list[int]:
        given = list(self._allowance.included)
        if not 1 < len(picks) - len(given) <= MOST_SWAPPED:
            return picks
        for place in range(len(given), len(picks)):
            progress("swaps", place, len(picks))
            others = picks[:place] + picks[place + 1 :]
            candidates = self._shortlist(self._allowance.fitting(others))
            candidates = np.append(picks[place], candidates[candidates != picks[place]])
            picks[place] = self._best(self._objective.sums(others), candidates, None)
        progress("swaps", len(picks), len(picks))
        kept = np.isin(np.arange(len(self._weights)), self.extend(picks, self._allowance))
        return self.extend(given, replace(self._allowance, allowed=kept))

    def extend(
        self,
        picks: Sequence[int],
        allowance: Allowance,
        progress: Progress = silent,
        per_cost: bool = True,
    ) -> list[int]:
        """`picks`, and the group of highest gain per cost for as long as one fits."""
        picks, sums = list(picks), self._objective.sums(picks)
        costs = allowance.costs if per_cost else None
        while len(fitting := allowance.fitting(picks)):
            progress("picks", len(picks), len(picks) + allowance.room(picks))
            picks.append(self._best(sums, self._shortlist(fitting), costs))
            sums += self._objective.sums(picks[-1:])
        progress("picks", len(picks), len(picks))
        return picks

    def _shortlist(self, fitting: np.ndarray) -> np.ndarray:
        """Of too many, the better half of the last list, and those that have waited longest."""
        if self._weights[fitting].any():
            fitting = fitting[self._weights[fitting] > 0]
        if len(fitting) <= self._length:
            return fitting
        waited = np.where(np.isin(fitting, self._leaders), -1, self._tried[fitting])
        return np.sort(fitting[np.argpartition(waited, self._length)[: self._length]])

    def _best(self, sums: np.ndarray, candidates: np.ndarray, costs: np.ndarray | None) -> int:
        weights, rough = self._weights[candidates], len(candidates) > SCREENED
        weights = weights / weights.max() if weights.any() else np.ones(len(weights))
        prices = 1 if costs is None else costs[candidates] / (costs[candidates].max() or 1)

        def scored(gains: np.ndarray) -> np.ndarray:
            with np.errstate(divide="ignore", invalid="ignore"):
                # A weight must also make a loss count for less.
                scores = np.where(weights > 0, gains * weights ** np.sign(gains), -np.inf)
            return scores / np.maximum(prices, TIE)

        gains_of = self._objective.gains(sums)
        gains = gains_of(candidates, rough)
        if rough:
            error = SCREEN_ERROR * np.abs(np.nan_to_num(gains)).max()
            beaten = scored(gains + error) < np.nanmax(scored(gains - error), initial=-np.inf)
            gains[~beaten] = gains_of(candidates[~beaten], False)
        scores = scored(gains)
        self._clock += 1
        self._tried[candidates] = self._clock + self._tried[candidates] % 1
        self._leaders = candidates[np.argsort(-scores, kind="stable")[: self._length // 2]]
        return int(candidates[np.argmax(scores >= scores.max() - TIE)])


def gains_in_order(objective: Objective, picks: list[int]) -> list[float]:
    """Each pick's fall in loss, given those before it."""
    sums = objective.sums([])
    losses = [objective.loss(sums)]
    for pick in picks:
        sums = sums + objective.sums([pick])
        losses.append(objective.loss(sums))
    return (-np.diff(losses)).tolist()
