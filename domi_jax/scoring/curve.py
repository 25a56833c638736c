"""The curve of `score_curve`: how a sampler's score grows with the number of domains.

It lies here so that reports can read it without importing JAX. `diagnosis.json` stores its fields.
"""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Curve:
    """The proxy's scores on domains that the choice never saw, as shares. Higher is better.

    Attributes:
        sizes: numbers of domains, or budgets.
        at: the place among them of the size asked for, or of the nearest below it.
        chosen: per size, the mean score of the sampler's domains.
        random: the same for each of many random choices.
        everything: the score of all the `candidates`.
        budget: whether the sizes are budgets.
        labels: whether a score is the labels' variance explained, or else the uncertainty removed.
        draws: the score of each of the sampler's choices at the size `at`. If there are none,
            `chosen` is of a single choice.
    """

    sizes: list[float]
    at: int
    chosen: list[float]
    random: list[list[float]]
    everything: float
    candidates: int
    budget: bool
    labels: bool
    draws: list[float] = field(default_factory=list)

    def __post_init__(self) -> None:
        lengths = {len(scores) for scores in (self.sizes, self.chosen, *self.random)}
        if len(lengths) != 1 or not self.random or self.at not in range(len(self.sizes)):
            raise ValueError("its curve's sizes and scores disagree")

    @property
    def random_means(self) -> list[float]:
        return [sum(scores) / len(scores) for scores in zip(*self.random, strict=True)]

    @property
    def beaten(self) -> int:
        """The random choices that score lower at the size `at`, on average over the draws."""
        draws = self.draws or [self.chosen[self.at]]
        return round(
            sum(scores[self.at] < draw for scores in self.random for draw in draws) / len(draws)
        )
