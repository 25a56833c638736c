"""Mixes the predictions from plain and from centred rows, and says for which domains it must not.

Both come as tables: `[rows, classes]` of probabilities, or `[rows, 1]` of numbers. `domains` gives
each row's domain, numbered from 0.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from domi_jax.core.groups import means_by
from domi_jax.core.types import Name
from domi_jax.learners.adapting.centring import PRIOR_ROWS

NO_DOMAIN, TOO_SMALL, UNLIKE = 1, 2, 3
"""The reasons why a row is not adapted. 0 means that it is."""
FEWEST_ROWS, ENOUGH_ROWS = 5, 30  # the range of the smallest size of domain that is adapted to
# How far each of a new domain's `warning_signs` may exceed the greatest among the held-out
# domains: by a factor, and then by an amount.
_SLACK_FOR_CLASSES = (1.5, 2.0, 1.2, 1.1), (0.02, 0.02, 0.02, 0.0)
_SLACK_FOR_NUMBERS = (1.5, 1.35), (0.0, 0.0)
_TINY = 1e-6


@dataclass(frozen=True)
class Blend:
    """How to mix the two tables, as chosen on held-out domains. Model files store these fields.

    Attributes:
        classes: the order of the tables' columns.
        powers: the plain and the centred probabilities are raised to these, to calibrate them.
        usual: the mean plain and the mean centred prediction of a held-out domain.
        fewest_rows: a smaller domain is not adapted to.
        limits: nor is a domain with one of its `warning_signs` above these.
        weight: the share of the centred predictions in the mix.
        evens: moves each domain's mean prediction toward the usual one, which helps where all
            domains have the same shares of the classes.
    """

    classes: list[Name]
    powers: list[float]
    usual: list[list[float]]
    fewest_rows: int
    limits: list[float]
    weight: float = 0.0
    evens: bool = False

    @classmethod
    def fitted_to(
        cls,
        classes: list[Name],
        powers: list[float],
        plain: np.ndarray,
        centred: np.ndarray,
        domains: np.ndarray,
    ) -> Self:
        """The blend that takes domains like these for ordinary."""
        sizes = np.bincount(domains)
        fewest = np.clip(np.median(sizes) / 2, FEWEST_ROWS, max(ENOUGH_ROWS, 2 * len(classes)))
        blend = cls(classes, powers, usual=[], fewest_rows=int(np.ceil(fewest)), limits=[])
        is_large = sizes >= min(fewest, sizes.max())
        usual = [
            means_by(table, domains)[is_large].mean(0).tolist()
            for table in blend.calibrated(plain, centred)
        ]
        return replace(blend, usual=usual).with_limits_of(plain, centred, domains, is_large)

    def with_limits_of(
        self, plain: np.ndarray, centred: np.ndarray, domains: np.ndarray, ordinary: np.ndarray
    ) -> Self:
        """With limits that the domains in the mask `ordinary` keep, with some slack."""
        ordinary = ordinary & (np.bincount(domains) >= self.fewest_rows)
        plain, centred = self.calibrated(plain, centred)
        greatest = self.warning_signs(plain, centred, domains)[ordinary].max(0, initial=0)
        factors, amounts = _SLACK_FOR_CLASSES if self.classes else _SLACK_FOR_NUMBERS
        return replace(self, limits=(greatest * factors + amounts).tolist())

    def calibrated(self, plain: np.ndarray, centred: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if not self.classes:
            return plain, centred
        return tempered(plain, self.powers[0]), tempered(centred, self.powers[1])

    def warning_signs(
        self, plain: np.ndarray, centred: np.ndarray, domains: np.ndarray
    ) -> np.ndarray:
        """`[domains, signs]` that a domain's mean reflects its labels, so that centring would harm.

        The signs are how far its mean predictions lie from the usual ones, how unsure the centred
        model is, and how alike the plain model finds its rows. The last two reveal a domain of a
        single class even where domains differ so much that the first two do not.
        """
        scores = plain
        if self.classes:
            scores = np.log(np.maximum(plain, _TINY))
            scores = scores - scores.mean(1, keepdims=True)
        sizes = np.bincount(domains)
        mean_squares = means_by(np.sum(scores**2, 1), domains)
        variances = mean_squares - np.sum(means_by(scores, domains) ** 2, 1)
        sameness = np.maximum(variances * sizes / np.maximum(sizes - 1, 1), _TINY**3) ** -0.5
        plain_distance, centred_distance = (
            np.abs(means_by(table, domains) - usual).sum(1)
            for table, usual in zip((plain, centred), self.usual, strict=True)
        )
        if not self.classes:
            return np.c_[plain_distance, sameness]
        uncertainty = 1 - means_by(centred.max(1), domains)
        return np.c_[plain_distance, centred_distance, uncertainty, sameness]

    def __call__(
        self, plain: np.ndarray, centred: np.ndarray, domains: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The blended table, and for each domain the reason why it must not be used, or 0."""
        plain, centred = self.calibrated(plain, centred)
        sizes = np.bincount(domains)
        is_unlike = (self.warning_signs(plain, centred, domains) > self.limits).any(1)
        refusals = np.select([sizes < self.fewest_rows, is_unlike], [TOO_SMALL, UNLIKE])
        if self.evens:
            usual, sizes = np.array(self.usual[1]), sizes[:, None]
            sums = sizes * means_by(centred, domains)
            class_shares = (sums + PRIOR_ROWS * usual) / (sizes + PRIOR_ROWS)
            centred = centred * ((usual + _TINY) / (class_shares + _TINY))[domains]
            centred /= centred.sum(1, keepdims=True)
        return (1 - self.weight) * plain + self.weight * centred, refusals


def tempered(probabilities: np.ndarray, power: float) -> np.ndarray:
    """Raised to a power and normalised. A power below 1 makes them less sure."""
    raised = np.maximum(probabilities, _TINY**2) ** power
    return raised / raised.sum(1, keepdims=True)
