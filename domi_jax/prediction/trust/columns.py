"""Predictions as the columns of a table, with a line for every row of the input."""

from typing import Any

import numpy as np

from domi_jax.core.data import ONE_DOMAIN, DomainData
from domi_jax.core.errors import DomiError, keyword
from domi_jax.core.formatting import counted, joined, listed
from domi_jax.core.progress import notices
from domi_jax.core.types import Name
from domi_jax.learners.adapting.blend import NO_DOMAIN, TOO_SMALL, UNLIKE
from domi_jax.prediction.trust.uncertainty import (
    AssessedPredictions,
    MissBounds,
    by_position,
    check_has_classes,
    check_promise,
)

SEPARATOR = " | "
MOST_NAMED = 5  # domains in a notice


class Predictions(dict[str, np.ndarray]):
    """Columns by name, with a value for each row of the input. `unlike` is as `Result.unlike`."""

    index: Any = None
    unlike: dict[Name, str]
    input_has_domain = False

    def to_frame(self) -> Any:
        """A pandas frame that can be joined to the input: with its index, and no second domain."""
        import pandas as pd

        frame = pd.DataFrame(dict(self), index=self.index)
        return frame.drop(columns="domain", errors="ignore") if self.input_has_domain else frame


def check_request(
    classes: list[Name], coverage: float | None, error: float | None, misses: MissBounds | None
) -> None:
    """Before any row is read, which may take hours."""
    for name, share in {"coverage": coverage, "error": error}.items():
        if share is not None:
            check_promise(name, share)
    if misses and error is None:
        raise DomiError(f"{keyword('misses')} needs {keyword('error')}")
    if error is not None:
        check_has_classes(classes, keyword("error"), keyword("coverage"))
        by_position(misses or {}, classes)


def columns_of(
    judged: AssessedPredictions,
    source: Any,
    coverage: float | None,
    error: float | None,
    misses: MissBounds | None,
) -> Predictions:
    """`source` is what the rows were read from."""
    data, classes, (best, probabilities, *_) = judged.data, judged.classes, judged.predicted
    columns = Predictions(prediction=as_labels(spread(best, data, source), classes))
    if hasattr(source, "iloc"):
        columns.index, columns.input_has_domain = (
            source.index,
            "domain" in getattr(source, "columns", ()),
        )
    if probabilities is not None:
        names = (f"probability_{name}" for name in classes)
        columns.update(zip(names, spread(probabilities, data, source).round(6).T, strict=True))
    if data.provenance is not None and data.origin_name == "path":
        columns["path"] = (
            data.origins if isinstance(source, DomainData) else data.provenance.origins
        )
    if (named := data.named_domains).any():
        domains = np.where(named, np.array(data.domain_names, object), np.array(None))
        columns["domain"] = spread(domains[data.domain_ids], data, source, None)
    if (confidence := judged.confidence) is not None:
        columns["confidence"] = spread(confidence.round(4), data, source)
    if coverage is not None and classes:
        columns["set"] = spread(_in_words(judged.sets(coverage), classes), data, source, None)
    elif coverage is not None:
        columns["low"], columns["high"] = spread(judged.intervals(coverage), data, source).T
    if error is not None:
        columns["review"] = ~spread(judged.accepted(error, misses), data, source, False)
    columns.unlike = judged.unlike
    _tell_of_unlike(judged.unlike)
    return columns


def with_labels(columns: Predictions, data: DomainData, source: Any) -> Predictions:
    """The labels of `data` in place of the predictions. The probabilities stay the model's."""
    known = spread(data.labelled, data, source, False)
    given = data.values
    if given is None:
        given = np.array([*data.class_names, None], object)[data.class_ids]
    labels = spread(given, data, source, None if given.dtype == object else np.nan)
    settled = dict.fromkeys(("prediction", "low", "high"), labels)
    settled |= {
        "set": labels.astype(str),
        "confidence": np.array(np.nan),
        "review": np.array(False),
    }
    for name in settled.keys() & columns.keys():
        columns[name] = np.where(known, settled[name], columns[name])
    columns["labelled_by"] = np.where(known, "person", "model")
    return columns


def as_labels(best: np.ndarray, classes: list[Name]) -> np.ndarray:
    if not classes:
        return best
    labels, skipped = np.array(classes)[np.nan_to_num(best).astype(int)], np.isnan(best)
    return np.where(skipped, np.array(None), labels) if skipped.any() else labels


def spread(found: np.ndarray, data: DomainData, source: Any, gap: Any = np.nan) -> np.ndarray:
    """With a `gap` for each row of the `source` that `data` left out."""
    rows = data.provenance
    if isinstance(source, DomainData) or rows is None or len(rows.origins) == len(found):
        return found
    kind = np.result_type(found, np.float32) if isinstance(gap, float) else found.dtype
    whole = np.full((len(rows.origins), *found.shape[1:]), gap, kind)
    whole[rows.positions] = found
    return whole


def _in_words(sets: np.ndarray, classes: list[Name]) -> np.ndarray:
    packed = np.ascontiguousarray(np.packbits(sets, axis=1))
    keys = packed.view(f"V{packed.shape[1]}").ravel()
    _, firsts, kinds = np.unique(keys, return_index=True, return_inverse=True)
    names = np.array(list(map(str, classes)), object)
    return np.array([SEPARATOR.join(names[sets[row]]) for row in firsts], object)[kinds]


def _tell_of_unlike(unlike: dict[Name, str]) -> None:
    if list(unlike) == [ONE_DOMAIN]:
        said = "Taken as one domain, these rows are unlike all training domains in %s."
        notices.warning(said, unlike[ONE_DOMAIN])
    elif unlike:
        named = [f"{listed([str(name)])} in {why}" for name, why in unlike.items()]
        said = "Unlike all training domains, so check its predictions: %s."
        notices.warning(said, joined(named, MOST_NAMED))


def tell_of_unadapted(data: DomainData, unadapted: np.ndarray) -> None:
    reasons = np.zeros(len(data.domain_names), int)
    reasons[data.domain_ids] = unadapted
    if rows := np.sum(unadapted == NO_DOMAIN):
        said = "The plain model predicts %s without a domain, as there is nothing to adapt to."
        notices.warning(said, counted(rows, "row"))
    causes = {
        TOO_SMALL: "too small to adapt to",
        UNLIKE: "whose mix of rows is unlike that of the labelled ones",
    }
    for reason, cause in causes.items():
        if names := [str(data.domain_names[at]) for at in np.flatnonzero(reasons == reason)]:
            said = "The plain model predicts %s %s: %s."
            notices.warning(said, counted(len(names), "domain"), cause, listed(names, MOST_NAMED))
