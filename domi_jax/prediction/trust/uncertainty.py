"""A model's predictions for new rows, with how far each can be trusted."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from numbers import Real

import numpy as np
from scipy.special import ndtri

from domi_jax.campaign.sample import label_sample
from domi_jax.core.data import DomainData
from domi_jax.core.errors import DomiError, keyword
from domi_jax.core.formatting import counted, listed, quoted
from domi_jax.core.pooling import FEWEST_POOLED_ROWS
from domi_jax.core.progress import notices
from domi_jax.core.spellings import name_finder
from domi_jax.core.types import Name
from domi_jax.learners.estimator import ROWS_AT_ONCE
from domi_jax.prediction.trust.acceptance import NewRowCounts
from domi_jax.prediction.trust.calibration import COVERAGES, Calibration
from domi_jax.prediction.trust.novelty import Novelty
from domi_jax.prediction.trust.own_rows import RandomLabels, Training
from domi_jax.prediction.trust.review import Acceptance, Reviewer
from domi_jax.prediction.trust.stored import Trust
from domi_jax.scoring.holdout import FEWEST_DOMAINS
from domi_jax.scoring.predictions import ModelOutput

MissBounds = Mapping[Name, float]
"""By class, the greatest share of its rows that may be accepted as another class."""

_UNLIKE_SHARE = 0.5  # of a domain's rows that must be unfamiliar for it to be named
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
    """A model's `output` for the rows of `data`, and all that its `trust` says about them.

    Attributes:
        trained_on: the domains that the model learnt from.
        training: called only for a campaign's rows, and only to accept some.
    """

    data: DomainData
    output: ModelOutput
    classes: list[Name]
    trust: Trust
    trained_on: list[Name]
    training: Callable[[], Training]

    @cached_property
    def novelty(self) -> np.ndarray:
        """Per row, a `Novelty`. The calibration says nothing about an unfamiliar row."""
        known = self.trust.known
        return np.zeros(len(self.data), np.int8) if known is None else known.novelty(self.data)

    @cached_property
    def unlike(self) -> dict[Name, str]:
        """The domains in which most rows are unfamiliar, the worst first, with the reason."""
        data, reasons = self.data, {}
        counts = np.zeros((len(data.domain_names), len(Novelty) - 1), int)  # by reason
        rows = np.flatnonzero(self.novelty)
        np.add.at(counts, (data.domain_ids[rows], self.novelty[rows] - 1), 1)
        shares = counts.sum(1) / data.domain_sizes
        is_unlike = (shares > _UNLIKE_SHARE) & (data.domain_sizes >= FEWEST_POOLED_ROWS)
        for domain in sorted(np.flatnonzero(is_unlike), key=lambda domain: -shares[domain]):
            reason = Novelty(int(counts[domain].argmax()) + 1)
            detail = "" if reason is Novelty.UNLIKE_DOMAIN else f" ({reason.words})"
            reasons[data.domain_names[domain]] = f"its inputs{detail}"
        return reasons

    @property
    def confidence(self) -> np.ndarray | None:
        """Per row, the chance that the predicted class is right. NaN where nothing shows it."""
        if self.trust.calibration is None or self.output.probabilities is None:
            return None
        is_covered = (self.novelty == Novelty.NONE) & ~self._lacks_domains
        return np.where(is_covered, self._calibrated_confidence, np.nan)

    def sets(self, coverage: float) -> np.ndarray:
        """The set of a row that is unfamiliar in itself has every class."""
        self._check_has_probabilities("sets", "intervals")
        self._check_coverage(coverage)
        sets = np.ones((len(self.data), len(self.classes)), bool)
        for calibration, rows in self._calibrations(~self._is_strange):
            sets[rows] = calibration.sets(self.output.only(rows), coverage)
        return sets

    def intervals(self, coverage: float) -> np.ndarray:
        """That of a row that is unfamiliar in itself also holds the usual labels."""
        if self.classes:
            raise DomiError("intervals are for numbers, and this model predicts classes; use sets")
        self._check_coverage(coverage)
        ends = np.empty((len(self.data), 2))
        for calibration, rows in self._calibrations():
            for block in np.array_split(rows, len(rows) // ROWS_AT_ONCE + 1):
                inputs = self.trust.width_inputs(self.data, block) if calibration.widths else None
                ends[block] = calibration.intervals(self.output.best[block], inputs, coverage)
        if self.trust.labels is not None and (is_unfamiliar := self._is_strange).any():
            mean, spread = self.trust.labels
            margin = spread * ndtri((1 + coverage) / 2)
            low = np.maximum(mean - margin, np.asarray(self._calibration.floor))
            ends[is_unfamiliar] = ends[is_unfamiliar].clip(
                [-np.inf, mean + margin], [low[0], np.inf]
            )
        return ends

    def accepted(self, error: float, misses: MissBounds | None = None) -> np.ndarray:
        """The mask of `acceptance`. If it is empty, a notice says why."""
        acceptance = self.acceptance(error, misses)
        if acceptance.sentences and not acceptance.accepted.any():
            notices.warning("%s", " ".join(acceptance.sentences))
        return acceptance.accepted

    def acceptance(self, error: float, misses: MissBounds | None = None) -> Acceptance:
        """The rows of which at most the share `error` is wrong, and what would accept more."""
        self._check_has_probabilities(keyword("error"), keyword("coverage"))
        _check_share("error", error)
        bounds, data = _bounds_by_position(misses or {}, self.classes), self.data
        is_open = ~label_sample(data).answered if data.added else np.ones(len(data), bool)
        by_calibration = np.zeros(len(data), bool)
        for calibration, rows in self._calibrations(is_open & (self.novelty == Novelty.NONE)):
            counts = NewRowCounts.of(data.domain_ids[rows])
            by_calibration[rows] = calibration.accepted(
                self.output.only(rows), counts, error, bounds
            )
        reviewer = Reviewer(
            output=self.output,
            domain_ids=data.domain_ids,
            is_open=is_open,
            novelty=self.novelty,
            confidence=self._calibrated_confidence,
            by_calibration=by_calibration,
            held_out_domains=self.trust.calibration.domain_count if self.trust.calibration else 0,
            labels=self._random_labels,
        )
        acceptance = reviewer.acceptance(error, bounds)
        self._warn_of_hidden_class(acceptance.accepted, error, bounds)
        return acceptance

    @cached_property
    def _random_labels(self) -> RandomLabels | None:
        if self.data.added is None or not self.data.added.draws:
            return None
        return RandomLabels.of(self.data, self.output, self.training())

    @cached_property
    def _calibrated_confidence(self) -> np.ndarray:
        """Without a calibration, it is the predicted class's probability."""
        assert self.output.probabilities is not None
        confidence = self.output.probabilities.max(1).astype(float)
        for calibration, rows in self._calibrations():
            confidence[rows] = calibration.confidence(confidence[rows])
        return confidence

    def _calibrations(
        self, mask: np.ndarray | bool = True
    ) -> Iterator[tuple[Calibration, np.ndarray]]:
        """Each with its rows of the `mask`. Those that were not adapted have the plain model's."""
        is_plain = np.zeros(len(self.data), bool)
        if self.output.unadapted is not None and self.trust.plain is not None:
            is_plain = self.output.unadapted > 0
        for calibration, its in (self.trust.calibration, ~is_plain), (self.trust.plain, is_plain):
            if calibration is not None and len(rows := np.flatnonzero(its & mask)):
                yield calibration, rows

    @property
    def _calibration(self) -> Calibration:
        if self.trust.calibration is None:
            raise DomiError(
                "the model has no record of its errors on held-out rows, as it has no score or is "
                "of an earlier release; train it again, with validation 'auto' if it is a network"
            )
        return self.trust.calibration

    @property
    def _is_strange(self) -> np.ndarray:
        """Coverage is an average over domains, which includes the usual rows of unlike ones."""
        return self.novelty > Novelty.UNLIKE_DOMAIN

    @property
    def _lacks_domains(self) -> np.ndarray:
        """A mask of the rows of new domains, if too few were held out to show how such err."""
        has_few = self._calibration.domain_count < FEWEST_DOMAINS
        return ~self.data.in_domains(self.trained_on) & has_few

    def _check_has_probabilities(self, asked: str, for_numbers: str) -> None:
        _check_has_classes(self.classes, asked, for_numbers)
        if self.output.probabilities is None:
            raise DomiError(f"{asked} needs probabilities, and this model gives none")

    def _check_coverage(self, coverage: float) -> None:
        """Refuses a `coverage` that the held-out rows cannot support."""
        _check_share("coverage", coverage)
        calibration = self._calibration
        if self._lacks_domains.any():
            raise DomiError(
                f"{keyword('coverage')} on new domains takes {FEWEST_DOMAINS} held-out ones, and "
                "this model had fewer; label whole domains or random rows in at least so many, and "
                f"train {keyword('backbone', 'auto')}, which holds out each in turn. It holds "
                f"for rows of the model's own domains: {listed(map(str, self.trained_on))}"
            )
        if np.isnan(calibration.cutoff(coverage)):
            most = round(float(COVERAGES[~np.isnan(calibration.cutoffs)].max(initial=0)), 3)
            advice = ", or label more rows at random" if coverage <= COVERAGES[-1] else ""
            raise DomiError(
                f"{counted(calibration.row_count, 'held-out row')} cannot show a coverage of "
                f"{100 * coverage:g}%; ask for {keyword('coverage', most)} at most{advice}"
            )

    def _warn_of_hidden_class(
        self, accepted: np.ndarray, error: float, bounds: Mapping[int, float]
    ) -> None:
        """If much of a class may be among the rows that are accepted as another."""
        if self.trust.calibration is None or not accepted.any():
            return
        assert self.output.probabilities is not None
        limit = 1 - self.output.probabilities[accepted].max(1).min()
        missed = {
            int(position): float(curve.shares[0][curve.levels <= limit].max(initial=0))
            for position, curve in self.trust.calibration.misses.items()
            if int(position) not in bounds
        }
        if max(missed.values(), default=0) > max(_NOTABLE_MISSED_SHARE, 2 * error):
            worst = max(missed, key=missed.__getitem__)
            notices.warning(
                "The error is that of all accepted rows, among which about %.0f%% of the class %s "
                "may pass as another. %s bounds that share.",
                100 * missed[worst],
                quoted(str(self.classes[worst])),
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
