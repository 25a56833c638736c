"""The figures of an explanation. A gain is a share of the labels' variance, as R² is."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from domi_jax.core.types import Name
from domi_jax.scoring.holdout import FEWEST_DOMAINS
from domi_jax.scoring.interval import Interval

CLEAR_MARK = 0.25
"""From this `marks_domain` on, an input is said to mark the domain."""
LEAST_WORTH = 0.005
"""Less is too little to speak of."""
TELLING_ROWS = 50
"""A single domain needs about so many to show a strong shortcut."""
_CLEAR_LINK = 0.03


class DomainFigure(NamedTuple):
    """An input in one domain.

    Attributes:
        gain: what the predictions there lose without it.
        share: for a flag, of the domain's rows that have it.
    """

    name: Name
    rows: int
    gain: float
    is_misled: bool
    share: float


class Effect(NamedTuple):
    """For groups of rows with like values of an input, a number or the share of one class.

    Attributes:
        changes: how far the input moves their prediction.
        labels, labels_where_misled: their mean label outside the domains in which the input
            misleads, and in those. NaN for too few rows.
    """

    class_name: Name | None
    groups: list[str]
    changes: np.ndarray
    labels: np.ndarray
    labels_where_misled: np.ndarray

    @property
    def ends(self) -> tuple[int, int]:
        """The groups whose predictions it lowers most and raises most."""
        return int(self.changes.argmin()), int(self.changes.argmax())


@dataclass(frozen=True, eq=False)
class Finding:
    """One input, or several that stand in for each other.

    Attributes:
        members: all names by which it can be looked up. For a block of columns, those.
        noun, kind: as in the first `Input`.
        helps_within: it clearly tells rows of one domain apart.
        marks_domain: from 0 to 1.
        tells_label_by_domain: the share of the labels' variance that it tells, if that is only
            because it tells the domain. Else 0.
    """

    names: tuple[str, ...]
    members: tuple[str, ...]
    noun: str
    kind: str
    reliance: Interval
    helps_within: bool
    marks_domain: float
    tells_label_by_domain: float
    domains: list[DomainFigure]
    effect: Effect | None

    @property
    def title(self) -> str:
        return " + ".join(self.names)

    @property
    def misled(self) -> list[DomainFigure]:
        """The worst first."""
        return sorted((d for d in self.domains if d.is_misled), key=lambda domain: domain.gain)

    @property
    def harm(self) -> float:
        """In the mean of the domains in which it misleads."""
        return -float(np.mean([domain.gain for domain in self.misled]))

    @property
    def gain_elsewhere(self) -> float | None:
        others = [domain for domain in self.domains if not domain.is_misled]
        gains, sizes = [d.gain for d in others], [d.rows for d in others]
        return float(np.average(gains, weights=sizes)) if others else None

    @property
    def severity(self) -> float:
        """How far the domains in which it misleads fall short of the others, in sum, weighted by
        its worth there. One that helps nowhere only marks domains that the model gets wrong."""
        gain = max(self.gain_elsewhere or 0, 0)
        return len(self.misled) * (self.harm + gain) * max(gain, LEAST_WORTH) ** 0.5

    @property
    def only_marks_domain(self) -> bool:
        return self.marks_domain >= CLEAR_MARK and not self.helps_within

    @property
    def is_confounded(self) -> bool:
        """It goes with the label, but only by way of the domain."""
        return self.only_marks_domain and self.tells_label_by_domain >= _CLEAR_LINK


@dataclass(frozen=True)
class Basis:
    """What the figures rest on.

    Attributes:
        subject, label, left_out: in words.
        tested_domains: those with enough rows to be tested for an input that misleads.
        large_domains: those with `TELLING_ROWS`.
        new_domains: no row's model had learnt from its domain.
        refits: how often the model was trained again.
    """

    subject: str
    label: str
    rows: int
    domains: int
    tested_domains: int
    large_domains: int
    new_domains: bool
    refits: int
    left_out: list[str]

    @property
    def domains_vary(self) -> bool:
        """Whether the intervals hold for further domains."""
        return self.new_domains and self.domains >= FEWEST_DOMAINS

    @property
    def can_show_shortcuts(self) -> bool:
        """It takes a domain that differs from the others, or from those of training."""
        return self.tested_domains > (0 if self.new_domains else 1)
