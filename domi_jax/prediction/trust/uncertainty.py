"""A model's predictions for new rows, with how far each can be trusted."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property, partial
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
from domi_jax.scoring.interval import effective_count
from domi_jax.scoring.predictions import ModelOutput
from domi_jax.scoring.score import FEWEST_RANKED_ROWS

MissBounds = Mapping[Name, float]
"""By class, the greatest share of its rows that may be accepted as another class."""

# See `KnownDomains.remoteness`. It is more than for inputs: ordinary domains differ in classes too.
_PREDICTION_TOLERANCE = 1.5
# How far a class's predicted share may exceed its greatest in a training domain, beyond noise.
_SHARE_TOLERANCE = 0.2
_NOTABLE_MISSED_SHARE = 0.3  # of a class's rows


def check_options(
    classes: list[Name], coverage: float | None, error: float | None, misses: MissBounds | None
) -> None:
    """To be called before any row is read, since that may take hours."""
    for option, share in {"coverage": coverage, "error": error}.items():
        if share is not None:
            _check_share(option, share)
    if misses and error is None:
        raise DomiError(f"{keyword('misses')} needs {keyword('error')}")
    if error is not None:
        _check_has_classes(classes, keyword("error"), keyword("coverage"))
        _bounds_by_position(misses or {}, classes)


@dataclass(frozen=True, eq=False)
class AssessedPredictions:
    """A model's `output` for the rows of `data`, and all that its `trust` says about them."""

    data: DomainData
    output: ModelOutput
    classes: list[Name]
    trust: Trust

    @property
    def confidence(self) -> np.ndarray | None:
        """Per row, the chance that the predicted class is right, if the model can tell."""
        if self.trust.calibration is None or self.output.probabilities is None:
            return None
        return self._calibrated(Calibration.confidence)

    def sets(self, coverage: float) -> np.ndarray:
        self._check_has_probabilities("sets", "intervals")
        self._check_coverage(coverage)
        return self._calibrated(partial(Calibration.sets, coverage=coverage))

    def intervals(self, coverage: float) -> np.ndarray:
        if self.classes:
            raise DomiError("intervals are for numbers, and this model predicts classes; use sets")
        self._check_coverage(coverage)
        return self._calibrated(partial(Calibration.intervals, coverage=coverage))

    def accepted(self, error: float, misses: MissBounds | None = None) -> np.ndarray:
        """Rows of `unlike` domains are never accepted, since the errors there are unknown."""
        self._check_has_probabilities(keyword("error"), keyword("coverage"))
        _check_share("error", error)
        bounds = _bounds_by_position(misses or {}, self.classes)
        size = acceptance.NewDataSize(effective_count(self.data.domain_sizes), len(self.data))
        accept = partial(acceptance.accepted, size=size, error=error, misses=bounds)
        is_sure = self._calibrated(accept)
        self._warn_of_acceptance(size, error, bounds)
        return is_sure & (self.remoteness.max(0) <= 1)[self.data.domain_ids]

    @cached_property
    def remoteness(self) -> np.ndarray:
        """`[2, domains]`: by the inputs, and by the predictions. Above 1, a domain is unlike."""
        data, unadapted = self.data, self.output.unadapted
        by_predictions = np.zeros(len(data.domain_names))
        is_plain = np.zeros(len(data.domain_names), bool)
        if unadapted is not None:
            is_plain = means_by(unadapted, data.domain_ids) > 0
        calibrations = [(self.trust.calibration, ~is_plain), (self.trust.plain, is_plain)]
        for calibration, mask in calibrations:
            if calibration and calibration.domain_count >= FEWEST_DOMAINS and mask.any():
                by_predictions[mask] = self._remoteness_of_predictions(calibration, mask)
        is_large_enough = data.domain_sizes >= FEWEST_RANKED_ROWS
        return np.stack([self.trust.remoteness(data), by_predictions]) * is_large_enough

    @cached_property
    def unlike(self) -> dict[Name, str]:
        """The domains that are unlike all training domains, the furthest first, with the reason."""
        by_inputs, by_predictions = self.remoteness > 1
        furthest_first = np.argsort(-self.remoteness.max(0), kind="stable")
        reasons = {}
        for domain in furthest_first[: np.sum(by_inputs | by_predictions)]:
            means = self._mean_predictions[domain]
            summary = f"their mean is {means[0]:.3g}"
            if self.classes:
                summary = f"{means.max():.0%} are {quoted(str(self.classes[means.argmax()]))}"
            causes = ["its inputs"] if by_inputs[domain] else []
            causes += [f"its predictions ({summary})"] if by_predictions[domain] else []
            reasons[self.data.domain_names[domain]] = " and ".join(causes)
        return reasons

    def _remoteness_of_predictions(self, calibration: Calibration, mask: np.ndarray) -> np.ndarray:
        """For the domains in the `mask`, against the predictions for the held-out domains."""
        means, sizes = self._mean_predictions[mask], self.data.domain_sizes[mask]
        known = KnownDomains.of(self._as_vectors(calibration.predicted), calibration.domains)
        remoteness = known.remoteness(means, sizes, _PREDICTION_TOLERANCE)
        if not self.classes:
            return remoteness
        excess_share = (means - known.means.max(0)).max(1) / (_SHARE_TOLERANCE + sizes**-0.5)
        return np.maximum(remoteness, excess_share)

    @cached_property
    def _mean_predictions(self) -> np.ndarray:
        """By domain, the share of each predicted class, or the mean number."""
        return means_by(self._as_vectors(self.output.best), self.data.domain_ids)

    def _as_vectors(self, best: np.ndarray) -> np.ndarray:
        """Classes as one-hot rows, and numbers as a single column."""
        return best[:, None] == np.arange(len(self.classes)) if self.classes else best[:, None]

    def _calibrated(self, apply: Callable[[Calibration, ModelOutput], np.ndarray]) -> np.ndarray:
        """`apply` for all rows. Those that were not adapted get the plain model's calibration."""
        values, unadapted = apply(self._calibration, self.output), self.output.unadapted
        if unadapted is not None and self.trust.plain is not None and unadapted.any():
            values[unadapted > 0] = apply(self.trust.plain, self.output.only(unadapted > 0))
        return values

    @property
    def _calibration(self) -> Calibration:
        if self.trust.calibration is None:
            raise DomiError(
                "the model has no record of its errors on held-out rows, as it has no score or is "
                "of an earlier release; train it again, with validation 'auto' if it is a network"
            )
        return self.trust.calibration

    def _check_has_probabilities(self, asked: str, for_numbers: str) -> None:
        _check_has_classes(self.classes, asked, for_numbers)
        if self.output.probabilities is None:
            raise DomiError(f"{asked} needs probabilities, and this model gives none")

    def _check_coverage(self, coverage: float) -> None:
        """Also warns if the calibration has too few rows or domains for it."""
        _check_share("coverage", coverage)
        calibration, needed = self._calibration, domains_for_a_guarantee(coverage)
        if not calibration.has_rows_for(coverage):
            message = "The model was calibrated on %s, too few to rule anything out at %s."
            notices.warning(message, counted(len(calibration.domains), "row"), _percent(coverage))
        elif (domains := calibration.domain_count) < needed:
            notices.warning(
                "The model was calibrated on %s. That is too few domains to guarantee %s coverage "
                "on new ones, which takes %d.",
                counted(domains, "held-out domain") if domains > 1 else "its own domains",
                _percent(coverage),
                needed,
            )

    def _warn_of_acceptance(
        self, size: acceptance.NewDataSize, error: float, bounds: Mapping[int, float]
    ) -> None:
        """If no row is accepted, or if much of some class would be accepted as another."""
        calibration = self._calibration
        threshold = acceptance.acceptance_threshold(calibration, size, error)
        if calibration.domain_count < FEWEST_DOMAINS:
            notices.warning(
                "No row is accepted: with labels in too few domains, nothing shows how the model "
                "errs on new ones."
            )
        elif np.isinf(threshold):
            notices.warning(
                "No row is accepted: %s of %s do not show that the model keeps an error of %s, "
                "even where it is surest. Allow more, or label more rows at random.",
                counted(len(calibration.domains), "held-out row"),
                counted(calibration.domain_count, "domain"),
                _percent(error),
            )
        missed = acceptance.missed_share_by_class(calibration, threshold, len(self.classes))
        missed[list(bounds)] = 0
        if missed.max() > max(_NOTABLE_MISSED_SHARE, 2 * error):
            notices.warning(
                "On held-out domains, %.0f%% of the class %s would be accepted as another. %s "
                "bounds that share.",
                100 * missed.max(),
                quoted(str(self.classes[missed.argmax()])),
                keyword("misses"),
            )


def _check_share(option: str, value: object) -> None:
    if not isinstance(value, Real) or not 0 < value < 1:  # type: ignore[operator]
        raise DomiError(f"{keyword(option)} must be a share between 0 and 1, not {value!r}")


def _check_has_classes(classes: list[Name], asked: str, for_numbers: str) -> None:
    if not classes:
        raise DomiError(f"{asked} is for classes, and the model gives numbers; use {for_numbers}")


def _bounds_by_position(misses: MissBounds, classes: list[Name]) -> dict[int, float]:
    if not isinstance(misses, Mapping):
        raise DomiError(f"{keyword('misses')} must give a share for a class, not {misses!r}")
    position_of, bounds = name_finder(classes), {}
    for name, bound in misses.items():
        _check_share("misses", bound)
        if (position := position_of(name)) is None:
            raise DomiError(
                f"{keyword('misses')} names {quoted(str(name))}, which is none of the model's "
                f"classes: {listed(map(str, classes))}"
            )
        bounds[position] = bound
    return bounds


def _percent(share: float) -> str:
    return f"{100 * share:g}%"
