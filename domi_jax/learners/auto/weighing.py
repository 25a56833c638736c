"""Picks each kind's setting, weighs the kinds and calibrates them, all on held-out predictions."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import log_softmax

from domi_jax.core.types import Name

_EVEN_SHARE = 0.25  # of the blend. Few domains tell only roughly which kind is best.
# The precisions of normal priors. They decide where there are few rows, or none.
_SCALE_PRECISION, _SHARE_PRECISION = 0.1, 1.0
_IMPOSSIBLE = -1e9


class Recipe(NamedTuple):
    """The blend's logits, or its number, are the `bias` plus a weighted sum of the kinds' outputs.

    Attributes:
        candidates, weights: by kind, the number of the setting that it takes, and its factor.
        bias: by class. A number has none.
    """

    candidates: Mapping[str, int]
    weights: Mapping[str, float]
    bias: Mapping[Name, float]


class Weighing(NamedTuple):
    """A recipe, and by kind its share of the blend and its held-out loss alone."""

    recipe: Recipe
    shares: dict[str, float]
    losses: dict[str, float]


@dataclass(frozen=True, eq=False)
class HeldOutOutputs:
    """What every candidate made of rows that it had not learnt from.

    Attributes:
        rows, y, weights: `[n]`. The labels are positions in `classes`, or numbers.
        outputs: by kind, `[candidates, n, outputs]`.
        is_known: `[n, outputs]`, whether the row's models knew that class.
        logarithm: the second half of each kind's candidates learnt the label's logarithm.
    """

    rows: np.ndarray
    y: np.ndarray
    weights: np.ndarray
    classes: list[Name]
    outputs: dict[str, np.ndarray]
    is_known: np.ndarray
    logarithm: bool

    def among(self, rows: np.ndarray) -> "HeldOutOutputs":
        return self._only(np.isin(self.rows, rows))

    def weighing(self) -> Weighing:
        # For classes, the logarithms of their shares stand beside each kind's outputs.
        prior = np.zeros(1)
        if self.classes:
            counts = np.bincount(self.y, self.weights, len(self.classes)) + 1
            prior = np.log(counts / counts.sum())
        # No weight helps with a class that the row's models never saw.
        could_be_right = self.is_known[np.arange(len(self.y)), self.y if self.classes else 0]
        return self._only(could_be_right)._weighing(prior)

    def _only(self, kept: np.ndarray) -> "HeldOutOutputs":
        return HeldOutOutputs(
            self.rows[kept],
            self.y[kept],
            self.weights[kept],
            self.classes,
            {kind: outputs[:, kept] for kind, outputs in self.outputs.items()},
            self.is_known[kept],
            self.logarithm,
        )

    def _weighing(self, prior: np.ndarray) -> Weighing:
        kinds = list(self.outputs)
        if not self.weights.any():  # then each kind takes a middle setting, and counts the same
            halves = 4 if self.logarithm else 2
            middle = {kind: len(self.outputs[kind]) // halves for kind in kinds}
            even = dict.fromkeys(kinds, 1 / len(kinds))
            return Weighing(Recipe(middle, even, dict.fromkeys(self.classes, 0.0)), even, {})

        picks, losses, factors, tables = zip(*(self._best(k, prior) for k in kinds), strict=True)
        shares = self._shares(np.array(tables), np.array(losses))
        scale = 1.0
        if self.classes:
            blended = np.tensordot(shares, tables, 1)[None]
            scale = self._fitted(blended, np.ones(1), _SCALE_PRECISION)[0][0]
        weights, prior_weights = scale * shares * np.transpose(factors)
        recipe = Recipe(
            dict(zip(kinds, picks, strict=True)),
            dict(zip(kinds, weights.tolist(), strict=True)),
            dict(zip(self.classes, (prior_weights.sum() * prior).tolist(), strict=False)),
        )
        by_kind = (dict(zip(kinds, figures, strict=True)) for figures in (shares, losses))
        return Weighing(recipe, *by_kind)

    def _best(self, kind: str, prior: np.ndarray) -> tuple[int, float, np.ndarray, np.ndarray]:
        """A kind's best candidate, its loss, its two calibrating factors, and its outputs then."""
        calibrated = []
        for number, outputs in enumerate(self.outputs[kind]):
            both, factors = np.stack(np.broadcast_arrays(outputs, prior)), np.array([1.0, 0.0])
            if self.classes:
                factors, loss = self._fitted(both, factors, _SCALE_PRECISION, free_last=True)
            else:
                if self.logarithm and 2 * number >= len(self.outputs[kind]):
                    factors[0] = self.y.sum() / outputs.sum()  # from a median to a mean
                loss = self._loss(factors[0] * outputs)[0]
            calibrated.append((number, loss, factors, np.tensordot(factors, both, 1)))
        return min(calibrated, key=lambda candidate: candidate[1])

    def _shares(self, tables: np.ndarray, losses: np.ndarray) -> np.ndarray:
        """Mostly those that fit best. The rest is spread evenly, but not over kinds far behind."""
        least = max(losses.min(), 1e-12 * losses.max()) or 1
        even = 1 / np.maximum(losses / least, 1) ** 2
        even /= even.sum()
        centre, spread = 0.0, 1.0
        if not self.classes:
            centre, spread = self.y.mean(), np.sqrt(2 * least / self.weights.sum())
        fitted, _ = self._fitted(tables, even, _SHARE_PRECISION, centre=centre, spread=spread)
        fitted = fitted / fitted.sum() if fitted.any() else even
        return _EVEN_SHARE * even + (1 - _EVEN_SHARE) * fitted

    def _fitted(
        self,
        tables: np.ndarray,
        start: np.ndarray,
        precision: float,
        *,
        free_last: bool = False,
        centre: float = 0.0,
        spread: float = 1.0,
    ) -> tuple[np.ndarray, float]:
        """The most probable factors of `tables [m, n, outputs]` near `start`, and their loss.

        None is negative, unless it is the last with `free_last`. A model that has not seen a fold
        errs away from it, and a negative factor would turn that into a hint of the fold's labels.
        Numbers are scaled about their `centre`, and their errors are in units of `spread`.
        """
        from scipy.optimize import minimize  # slow to import, and predicting does not need it

        tables = tables - centre

        def objective(factors: np.ndarray) -> tuple[float, np.ndarray]:
            loss, slopes = self._loss(centre + np.tensordot(factors, tables, 1))
            away = factors - start
            gradient = np.tensordot(tables, slopes, 2) / spread**2 + precision * away
            return loss / spread**2 + precision * (away @ away) / 2, gradient

        bounds = [(0, None)] * (len(start) - free_last) + [(None, None)] * free_last
        found = minimize(objective, start, jac=True, bounds=bounds, options={"ftol": 1e-6})
        return found.x, float(found.fun)

    def _loss(self, outputs: np.ndarray) -> tuple[float, np.ndarray]:
        """The total log-loss or half the squared error, and its slope in each of the `outputs`."""
        if not self.classes:
            errors = outputs - self.y[:, None]
            return self.weights @ errors[:, 0] ** 2 / 2, self.weights[:, None] * errors
        logarithms = log_softmax(np.where(self.is_known, outputs, _IMPOSSIBLE), axis=1)
        slopes, of_truth = np.exp(logarithms), (np.arange(len(self.y)), self.y)
        slopes[of_truth] -= 1
        return -self.weights @ logarithms[of_truth], self.weights[:, None] * slopes
