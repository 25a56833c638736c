"""How the predictions from plain and from centred rows become one, and where they must not.

Both come as tables `[rows, classes]` of probabilities, or `[rows, 1]` of numbers. `owners` numbers
each row's domain from 0.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from domi_jax.core.groups import means_by
from domi_jax.core.types import Name
from domi_jax.learners.adapting.centring import PRIOR_ROWS

NO_DOMAIN, TOO_SMALL, UNLIKE = 1, 2, 3
"""Why a row is not adapted."""
FEWEST_ROWS, ENOUGH_ROWS = 5, 30
# How far each of a new domain's `signs` may exceed the greatest among the held-out domains:
# by a factor, and then by an amount.
_SLACK_FOR_CLASSES = (1.5, 2.0, 1.2, 1.1), (0.02, 0.02, 0.02, 0.0)
_SLACK_FOR_NUMBERS = (1.5, 1.35), (0.0, 0.0)
_TINY = 1e-6


@dataclass(frozen=True)
class Blend:
    """What was chosen on held-out domains. It is plain data.

    Attributes:
        classes: the order of the tables' columns.
        powers: to which the plain and the centred probabilities are raised, to calibrate them.
        usual: the mean of each in a held-out domain.
        fewest_rows: of a domain that is adapted to.
        limits: on a domain's `signs`.
        weight: of the centred predictions.
        evens: it moves each domain's mean prediction toward the usual one, which helps where all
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
    def like(
        cls,
        classes: list[Name],
        powers: list[float],
        tables: tuple[np.ndarray, np.ndarray],
        owners: np.ndarray,
    ) -> Self:
        """That which takes domains like these for ordinary."""
        sizes = np.bincount(owners)
        fewest = np.clip(np.median(sizes) / 2, FEWEST_ROWS, max(ENOUGH_ROWS, 2 * len(classes)))
        blend = cls(classes, powers, [], int(np.ceil(fewest)), [])
        large = sizes >= min(fewest, sizes.max())
        usual = [means_by(t, owners)[large].mean(0).tolist() for t in blend.calibrated(*tables)]
        return replace(blend, usual=usual).guarded_by(tables, owners, large)

    def guarded_by(
        self, tables: tuple[np.ndarray, np.ndarray], owners: np.ndarray, ordinary: np.ndarray
    ) -> Self:
        """With the limits of the domains in the mask `ordinary`."""
        ordinary = ordinary & (np.bincount(owners) >= self.fewest_rows)
        greatest = self.signs(*self.calibrated(*tables), owners)[ordinary].max(0, initial=0)
        times, plus = _SLACK_FOR_CLASSES if self.classes else _SLACK_FOR_NUMBERS
        return replace(self, limits=(greatest * times + plus).tolist())

    def calibrated(self, plain: np.ndarray, centred: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if not self.classes:
            return plain, centred
        return tempered(plain, self.powers[0]), tempered(centred, self.powers[1])

    def signs(self, plain: np.ndarray, centred: np.ndarray, owners: np.ndarray) -> np.ndarray:
        """`[domains, signs]` that a domain's mean comes from its classes, and not from its source.

        They are how far its mean predictions lie from the usual ones, how unsure the centred
        model is, and how alike the plain model finds its rows. The last two give away a domain
        of one class even where sources differ so much that the first two do not.
        """
        scores = np.log(np.maximum(plain, _TINY)) if self.classes else plain
        scores = scores - scores.mean(1, keepdims=True) if self.classes else scores
        sizes = np.bincount(owners)
        squares = means_by(np.sum(scores**2, 1), owners) - np.sum(means_by(scores, owners) ** 2, 1)
        sameness = np.maximum(squares * sizes / np.maximum(sizes - 1, 1), _TINY**3) ** -0.5
        away = [
            np.abs(means_by(table, owners) - usual).sum(1)
            for table, usual in zip((plain, centred), self.usual, strict=True)
        ]
        if not self.classes:
            return np.c_[away[0], sameness]
        return np.c_[*away, 1 - means_by(centred.max(1), owners), sameness]

    def __call__(
        self, plain: np.ndarray, centred: np.ndarray, owners: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The blended table, and for each domain why it must not be used, or 0."""
        plain, centred = self.calibrated(plain, centred)
        sizes = np.bincount(owners)
        unlike = (self.signs(plain, centred, owners) > self.limits).any(1)
        refusals = np.select([sizes < self.fewest_rows, unlike], [TOO_SMALL, UNLIKE])
        if self.evens:
            usual, sizes = np.array(self.usual[1]), sizes[:, None]
            own = (sizes * means_by(centred, owners) + PRIOR_ROWS * usual) / (sizes + PRIOR_ROWS)
            centred = centred * ((usual + _TINY) / (own + _TINY))[owners]
            centred /= centred.sum(1, keepdims=True)
        return (1 - self.weight) * plain + self.weight * centred, refusals


def tempered(probabilities: np.ndarray, power: float) -> np.ndarray:
    raised = np.maximum(probabilities, _TINY**2) ** power
    return raised / raised.sum(1, keepdims=True)
