"""Predictions as the columns of a table, with a line for every row of the input.

`source` is what the user gave, and `data` what was read from it. With `skip_bad`, `data` may lack
some of its rows.
"""

from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from domi_jax.campaign.sample import label_sample
from domi_jax.core.data import ONE_DOMAIN, DomainData
from domi_jax.core.formatting import counted, joined, listed
from domi_jax.core.names import distinct_and_ids
from domi_jax.core.progress import notices
from domi_jax.core.types import Name
from domi_jax.learners.adapting.blend import NO_DOMAIN, TOO_SMALL, UNLIKE
from domi_jax.prediction.trust.novelty import Novelty
from domi_jax.prediction.trust.review import Acceptance
from domi_jax.prediction.trust.uncertainty import AssessedPredictions, MissBounds

if TYPE_CHECKING:
    import pandas as pd

SET_SEPARATOR = " | "
MOST_NAMED_DOMAINS = 5  # in a notice


class Predictions(dict[str, np.ndarray]):
    """Columns by name, with a value for each row of the input.

    Attributes:
        unlike: as `Result.unlike`.
        acceptance: with an `error`, what was promised and what would accept more.
    """

    unlike: dict[Name, str]
    acceptance: Acceptance | None = None
    index: "pd.Index | None" = None
    input_has_domain = False

    def to_frame(self) -> "pd.DataFrame":
        """A pandas frame that can be joined to the input: with its index, and no second domain."""
        import pandas as pd

        frame = pd.DataFrame(dict(self), index=self.index)
        return frame.drop(columns="domain", errors="ignore") if self.input_has_domain else frame


def prediction_columns(
    assessed: AssessedPredictions,
    source: object,
    coverage: float | None,
    error: float | None,
    misses: MissBounds | None,
) -> Predictions:
    """See `Result.predictions`."""
    data, classes, output = assessed.data, assessed.classes, assessed.output
    aligned = partial(align_with_source, data=data, source=source)
    columns = Predictions(prediction=as_labels(aligned(output.best), classes))
    if hasattr(source, "iloc") and hasattr(source, "index"):
        tag_rows = len(source.index) - len(columns["prediction"])  # they get no prediction
        columns.index = source.index[tag_rows:]
        columns.input_has_domain = "domain" in getattr(source, "columns", ())
    if output.probabilities is not None:
        names = (f"probability_{name}" for name in classes)
        columns.update(zip(names, aligned(output.probabilities).round(6).T, strict=True))
    if data.provenance is not None and data.origin_name == "path":
        was_read_already = isinstance(source, DomainData)
        columns["path"] = data.origins if was_read_already else data.provenance.origins
    if (is_named := data.named_domains).any():
        domains = np.where(is_named, np.array(data.domain_names, object), np.array(None))
        columns["domain"] = aligned(domains[data.domain_ids], fill=None)
    if (confidence := assessed.confidence) is not None:
        columns["confidence"] = aligned(confidence.round(4))
    if coverage is not None and classes:
        columns["set"] = aligned(_sets_as_text(assessed.sets(coverage), classes), fill=None)
    elif coverage is not None:
        columns["low"], columns["high"] = aligned(assessed.intervals(coverage)).T
    if error is not None:
        columns.acceptance = assessed.acceptance(error, misses)
        columns["review"] = ~aligned(columns.acceptance.accepted, fill=False)
    if assessed.novelty.any():
        reasons = np.array([reason.words for reason in Novelty], object)[assessed.novelty]
        columns["unfamiliar"] = aligned(reasons, fill=None)
    columns.unlike = assessed.unlike
    _warn_of_unlike(assessed.unlike)
    return columns


def with_given_labels(columns: Predictions, data: DomainData, source: object) -> Predictions:
    """With people's answers in place of the predictions. The probabilities stay the model's.

    A row that nobody could tell has no prediction.
    """
    is_labelled = align_with_source(label_sample(data).answered, data, source, fill=False)
    if data.values is None:
        class_of_row = np.array([*data.class_names, None], object)[data.class_ids]
        labels = align_with_source(class_of_row, data, source, fill=None)
    else:
        labels = align_with_source(data.values, data, source)
    for_labelled_rows = dict.fromkeys(("prediction", "low", "high"), labels) | {
        "set": np.where(np.equal(labels, np.array(None)), "", labels.astype(str)),
        "unfamiliar": np.array(""),
        "confidence": np.array(np.nan),
        "review": np.array(False),
    }
    for name in for_labelled_rows.keys() & columns.keys():
        columns[name] = np.where(is_labelled, for_labelled_rows[name], columns[name])
    columns["labelled_by"] = np.where(is_labelled, "person", "model")
    return columns


def as_labels(best: np.ndarray, classes: list[Name]) -> np.ndarray:
    """Positions of classes as their names, with None for NaN. Numbers stay as they are."""
    if not classes:
        return best
    labels, is_skipped = np.array(classes)[np.nan_to_num(best).astype(int)], np.isnan(best)
    return np.where(is_skipped, np.array(None), labels) if is_skipped.any() else labels


def align_with_source(
    values: np.ndarray, data: DomainData, source: object, fill: float | None = np.nan
) -> np.ndarray:
    """`values` for the rows of `data`, with `fill` put in for each row that was skipped."""
    provenance = data.provenance
    if (
        isinstance(source, DomainData)
        or provenance is None
        or len(provenance.origins) == len(values)
    ):
        return values
    dtype = np.result_type(values, np.float32) if isinstance(fill, float) else values.dtype
    aligned = np.full((len(provenance.origins), *values.shape[1:]), fill, dtype)
    aligned[provenance.positions] = values
    return aligned


def _sets_as_text(sets: np.ndarray, classes: list[Name]) -> np.ndarray:
    """Each distinct set is spelt out only once, since there may be millions of rows."""
    packed = np.ascontiguousarray(np.packbits(sets, axis=1))
    keys, set_of_row = distinct_and_ids(packed.view(f"V{packed.shape[1]}").ravel())
    distinct = np.unpackbits(keys[:, None].view(np.uint8), axis=1, count=len(classes)).view(bool)
    names = np.array(list(map(str, classes)), object)
    texts = [SET_SEPARATOR.join(names[members]) for members in distinct]
    return np.array(texts, object)[set_of_row]


def _warn_of_unlike(unlike: dict[Name, str]) -> None:
    if list(unlike) == [ONE_DOMAIN]:
        message = "Taken as one domain, these rows are unlike all training domains in %s."
        notices.warning(message, unlike[ONE_DOMAIN])
    elif unlike:
        domains = [f"{listed([str(name)])} in {reason}" for name, reason in unlike.items()]
        message = "Unlike all training domains: %s."
        notices.warning(message, joined(domains, MOST_NAMED_DOMAINS))


def warn_of_unadapted(data: DomainData, unadapted: np.ndarray) -> None:
    """Says where a model that adapts fell back on its plain model, and why."""
    if rows := np.sum(unadapted == NO_DOMAIN):
        message = "The plain model predicts %s without a domain, as there is nothing to adapt to."
        notices.warning(message, counted(rows, "row"))
    reasons = {
        TOO_SMALL: "too small to adapt to",
        UNLIKE: "whose mix of rows is unlike that of the labelled ones",
    }
    for code, reason in reasons.items():
        domains = np.unique(data.domain_ids[unadapted == code])
        if names := [str(data.domain_names[domain]) for domain in domains]:
            notices.warning(
                "The plain model predicts %s %s: %s.",
                counted(len(names), "domain"),
                reason,
                listed(names, MOST_NAMED_DOMAINS),
            )
