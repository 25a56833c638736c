"""What a campaign's labels say about a model: its score on new domains, round by round."""

from dataclasses import dataclass
from typing import NamedTuple

from domi_jax.scoring.interval import Interval

FEWEST_DOMAINS = 3
AT_RANDOM_EVERY = 4
"""One row in so many is set aside by its key. It is only ever drawn at random, never chosen, so
those that get a label are a fair sample to score on."""


class Stage(NamedTuple):
    """A model of the `labels` up to a `round`. `gain` is what all later ones have added."""

    round: int
    labels: int
    score: Interval
    gain: Interval


@dataclass(frozen=True, kw_only=True)
class Score(Interval):
    """The `metric` to expect of the `learner` on new domains, with a 95% interval.

    Attributes:
        domains, rows: how many held-out domains and rows it was scored on.
        guessing: the score of always giving the commonest class, or the mean.
        stages: the latest rounds, all scored on the same rows. The last has every label.
    """

    metric: str
    learner: str
    domains: int
    rows: int
    guessing: float
    stages: tuple[Stage, ...]
