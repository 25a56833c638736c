"""A model's predictions for new rows, with how far each can be trusted."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from numbers import Real

import numpy as np

from domi_jax.core.data import DomainData
from domi_jax.core.errors import DomiError, keyword
from domi_jax.core.formatting import counted, listed, quoted
from domi_jax.core.groups import means_by
from domi_jax.core.progress import notices
from domi_jax.core.spellings import name_finder
from domi_jax.core.types import Name
from domi_jax.prediction.trust import acceptance
from domi_jax.prediction.trust.calibration import Calibration, domains_for_a_guarantee
from domi_jax.prediction.trust.novelty import KnownDomains
from domi_jax.prediction.trust.stored import Trust
from domi_jax.scoring.holdout import FEWEST_DOMAINS
from domi_jax.scoring.predictions import ModelOutput
from domi_jax.scoring.score import FEWEST_RANKED_ROWS

MissBounds = Mapping[Name, float]
_FURTHER = 1.5  # more than for inputs: the classes of ordinary domains differ too
_EXCESS = 0.2  # of a class's predicted share over its greatest in a training domain, beyond noise
_SWEPT_AWAY = 0.3  # of a class's rows


def check_promise(option: str, value: object) -> None:
    if not isinstance(value, Real) or not 0 < value < 1:  # type: ignore[operator]
        raise DomiError(f"{keyword(option)} must be a share between 0 and 1, not {value!r}")


def check_has_classes(classes: list[Name], asked: str, for_numbers: str) -> None:
    if not classes:
        raise DomiError(f"{asked} is for classes, and the model gives numbers; use {for_numbers}")


def by_position(misses: MissBounds, classes: list[Name]) -> dict[int, float]:
    if not isinstance(misses, Mapping):
        raise DomiError(f"{keyword('misses')} must give a share for a class, not {misses!r}")
    find, bounds = name_finder(classes), {}
    for name, bound in misses.items():
        check_promise("misses", bound)
        if (at := find(name)) is None:
            raise DomiError(
                f"{keyword('misses')} names {quoted(str(name))}, which is none of the model's "
                f"classes: {listed(map(str, classes))}"
            )
        bounds[at] = bound
    return bounds


@dataclass(frozen=True, eq=False)
class AssessedPredictions:
    """Every array has an entry for each row of `data`."""

    data: DomainData
    predicted: ModelOutput
    classes: list[Name]
    trust: Trust

    @property
    def confidence(self) -> np.ndarray | None:
        """The chance that the predicted class is right, if the model can tell."""
        if self.trust.calibration is None or self.predicted.probabilities is None:
            return None
        return self._each(lambda record, own: record.confidence(_probabilities(own).max(1)))

    def sets(self, coverage: float) -> np.ndarray:
        self._check_classes("sets", "intervals")
        self._tell_of_guarantee(coverage)
        return self._each(lambda record, own: record.sets(_probabilities(own), own.best, coverage))

    def intervals(self, coverage: float) -> np.ndarray:
        if self.classes:
            raise DomiError("intervals are for numbers, and this model predicts classes; use sets")
        self._tell_of_guarantee(coverage)
        return self._each(lambda record, own: record.intervals(own.best, coverage))

    def accepted(self, error: float, misses: MissBounds | None = None) -> np.ndarray:
        """Rows of domains that are `unlike` are never accepted: nothing says how it errs there."""
        self._check_classes(keyword("error"), keyword("coverage"))
        check_promise("error", error)
        bounds, sizes = by_position(misses or {}, self.classes), self.data.domain_sizes
        batch = acceptance.NewDataSize(sizes.sum() ** 2 / np.sum(sizes**2.0), len(self.data))
        sure = self._each(
            lambda record, own: acceptance.accepted(
                record, _probabilities(own), own.best, batch, error, bounds
            )
        )
        self._tell_of_acceptance(batch, error, bounds)
        return sure & (self.remoteness.max(0) <= 1)[self.data.domain_ids]

    @cached_property
    def remoteness(self) -> np.ndarray:
        """`[2, domains]`, by the inputs and by the predictions. Above 1 is unlike all known."""
        data, found = self.data, np.zeros((2, len(self.data.domain_names)))
        found[0], unadapted = self.trust.remoteness(data), self.predicted.unadapted
        means = self._mean_predictions
        plain = (
            np.zeros(len(means), bool)
            if unadapted is None
            else means_by(unadapted, data.domain_ids) > 0
        )
        for record, own in ((self.trust.calibration, ~plain), (self.trust.plain, plain)):
            if record is not None and record.count >= FEWEST_DOMAINS and own.any():
                known = KnownDomains.of(self._signature(record.predicted), record.domains)
                found[1, own] = known.remoteness(
                    means[own], sizes := data.domain_sizes[own], _FURTHER
                )
                if self.classes:
                    excess = (means[own] - known.means.max(0)).max(1) / (_EXCESS + sizes**-0.5)
                    found[1, own] = np.maximum(found[1, own], excess)
        return found * (data.domain_sizes >= FEWEST_RANKED_ROWS)

    @cached_property
    def unlike(self) -> dict[Name, str]:
        """The domains that are unlike all training domains, the furthest first, with the reason."""
        data, far, reasons = self.data, self.remoteness > 1, {}
        means = self._mean_predictions
        for at in np.argsort(-self.remoteness.max(0), kind="stable")[: far.any(0).sum()]:
            what = f"their mean is {means[at, 0]:.3g}"
            if self.classes:
                what = f"{means[at].max():.0%} are {quoted(str(self.classes[means[at].argmax()]))}"
            causes = ["its inputs"] if far[0, at] else []
            causes += [f"its predictions ({what})"] if far[1, at] else []
            reasons[data.domain_names[at]] = " and ".join(causes)
        return reasons

    @cached_property
    def _mean_predictions(self) -> np.ndarray:
        """By domain, the share of each predicted class, or the mean number."""
        return means_by(self._signature(self.predicted.best), self.data.domain_ids)

    def _signature(self, best: np.ndarray) -> np.ndarray:
        return best[:, None] == np.arange(len(self.classes)) if self.classes else best[:, None]

    def _each(self, answer: Callable[[Calibration, ModelOutput], np.ndarray]) -> np.ndarray:
        """Rows that the model did not adapt to are judged by the plain model's record."""
        found, unadapted = answer(self._record, self.predicted), self.predicted.unadapted
        if unadapted is not None and self.trust.plain is not None and unadapted.any():
            found[unadapted > 0] = answer(self.trust.plain, self.predicted.only(unadapted > 0))
        return found

    @property
    def _record(self) -> Calibration:
        if self.trust.calibration is None:
            raise DomiError(
                "the model has no record of its errors on held-out rows, as it has no score or is "
                "of an earlier release; train it again, with validation 'auto' if it is a network"
            )
        return self.trust.calibration

    def _check_classes(self, asked: str, for_numbers: str) -> None:
        check_has_classes(self.classes, asked, for_numbers)
        if self.predicted.probabilities is None:
            raise DomiError(f"{asked} needs probabilities, and this model gives none")

    def _tell_of_guarantee(self, coverage: float) -> None:
        check_promise("coverage", coverage)
        record, needed = self._record, domains_for_a_guarantee(coverage)
        if not record.has_rows_for(coverage):
            said = "The model was calibrated on %s, too few to rule anything out at %s."
            notices.warning(said, counted(len(record.domains), "row"), _percent(coverage))
        elif record.count < needed:
            held = (
                counted(record.count, "held-out domain") if record.count > 1 else "its own domains"
            )
            notices.warning(
                "The model was calibrated on %s. That is too few domains to guarantee %s coverage "
                "on new ones, which takes %d.",
                *(held, _percent(coverage), needed),
            )

    def _tell_of_acceptance(
        self, batch: acceptance.NewDataSize, error: float, bounds: Mapping[int, float]
    ) -> None:
        record = self._record
        least = acceptance.least_probability(record, batch, error)
        if record.count < FEWEST_DOMAINS:
            notices.warning(
                "No row is accepted: with labels in too few domains, nothing shows how the model "
                "errs on new ones."
            )
        elif np.isinf(least):
            notices.warning(
                "No row is accepted: %s of %s do not show that the model keeps an error of %s, "
                "even where it is surest. Allow more, or label more rows at random.",
                *(counted(len(record.domains), "held-out row"), counted(record.count, "domain")),
                _percent(error),
            )
        swept = acceptance.missed_share_by_class(record, least, len(self.classes))
        swept[list(bounds)] = 0
        if swept.max() > max(_SWEPT_AWAY, 2 * error):
            notices.warning(
                "On held-out domains, %.0f%% of the class %s would be accepted as another. %s "
                "bounds that share.",
                *(100 * swept.max(), quoted(str(self.classes[swept.argmax()])), keyword("misses")),
            )


def _probabilities(predicted: ModelOutput) -> np.ndarray:
    assert predicted.probabilities is not None
    return predicted.probabilities


def _percent(share: float) -> str:
    return f"{100 * share:g}%"
