"""`explain`: reads the rows, judges every input, and gathers the findings."""

from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Unpack

import numpy as np

from domi_jax.core.data import DataLike, DomainData
from domi_jax.core.errors import DomiError, check_count, keyword
from domi_jax.core.files import PathLike, check_writable
from domi_jax.core.formatting import counted
from domi_jax.core.options import split_options
from domi_jax.core.progress import Progress, silent, without_notices
from domi_jax.core.rows import SparseRows
from domi_jax.core.seeds import generator
from domi_jax.core.threads import one_blas_thread
from domi_jax.core.types import NamedInputs
from domi_jax.data.differences import marks_of_looks
from domi_jax.data.named_inputs import column_names_of, named_values
from domi_jax.data.options import LoadKeywords, LoadOptions
from domi_jax.data.spurious import UNNAMED, with_spurious
from domi_jax.learners.cross_validation import HeldOut
from domi_jax.learners.estimator import flatten_rows
from domi_jax.loading.new_rows import read_like
from domi_jax.prediction.explain.contents import content_inputs
from domi_jax.prediction.explain.findings import (
    finding_of,
    label_from_domain,
    without_failing_domains,
)
from domi_jax.prediction.explain.held_out import held_out_rows
from domi_jax.prediction.explain.inputs import MOST_COLUMNS, Input, column_places, inputs_of
from domi_jax.prediction.explain.photos import confident_mistakes
from domi_jax.prediction.explain.shortcuts import Units
from domi_jax.prediction.explain.shuffling import DRAWS, Shuffler
from domi_jax.prediction.explain.stand_ins import with_stand_ins
from domi_jax.prediction.labelled_rows import read_labelled
from domi_jax.report.explanation.explanation import PAGE, Explanation
from domi_jax.report.explanation.findings import TELLING_ROWS, Basis
from domi_jax.report.pages import page_path, subject_of
from domi_jax.scoring.domain_marks import marks_domain
from domi_jax.scoring.holdout import burst_and_copy_ids, spread_over_domains
from domi_jax.scoring.predictions import ScoredPredictions
from domi_jax.training.result import Result, as_result

_MOST_ROWS, _FEWEST_SAMPLED_ROWS = 20_000, 300
_MOST_CELLS = 60_000_000  # of `x`, summed over the inputs that are taken away


@one_blas_thread
def explain(
    model: Result | PathLike,
    data: DataLike,
    *,
    spurious: NamedInputs | None = None,
    training: DataLike | None = None,
    split: str = "train",
    random_labels: bool = False,
    seed: int = 0,
    out: PathLike | None = None,
    progress: Progress = silent,
    **options: Unpack[LoadKeywords],
) -> Explanation:
    """Say what a model relies on, what only marks the domain, and what is a shortcut.

    Args:
        model: a `Result`, its file, or the folder that `train` wrote.
        data: labelled rows or a campaign. For the training data, the model is trained again
            without each domain. Rows of new domains need no training.
        spurious: only for a model that was given a value for each row as `spurious`, and only to
            train it again: those of these rows.
        training: for photos, the training data if `data` lacks it. The mistakes are shown beside
            the training photos that they resemble.
        split, random_labels: as in `evaluate`.
        out: a folder for the page, or the page's own name.
        **options: those of `load`.

    Example:
        >>> import numpy as np
        >>> import domi_jax as domi
        >>> random, site = np.random.default_rng(0), np.arange(1200) % 6
        >>> ill = random.random(1200) < 0.5
        >>> mark = ill == (random.random(1200) < np.where(site == 5, 0.3, 0.95))
        >>> data = domi.DomainData(np.c_[ill + random.normal(size=1200), mark], ill, site)
        >>> found = domi.explain(domi.train(data, None, "linear"), data)
        >>> found.shortcuts, found.misleads_in["x[1]"]
        (['x[1]'], [5])
    """
    reading = LoadOptions(**split_options(options, LoadOptions)[0])
    check_count("seed", seed, low=0)
    if out is not None:
        check_writable(page_path(out, PAGE).parent)
    result = as_result(model, reading.encoder)
    if training is not None and result.encoding.photo_encoding.kind != "images":
        raise DomiError(f"the model reads no photos, so it takes no {keyword('training')}")
    rows, source = read_labelled(data, result, reading, split, progress)
    read = partial(read_like, like=result, labels=True, progress=progress)
    if (marked := _with_given_up(source, result, spurious)) is not source:
        with without_notices():  # the first reading has given them
            rows = read(marked)
    held_out, left_out = held_out_rows(result, rows, random_labels, seed, progress)
    explanation = _explanation(held_out, source, left_out, seed, progress)
    if result.config.spurious and result.config.spurious != UNNAMED:
        explanation = replace(explanation, given_up=result.config.spurious)
    if rows.photos is not None:
        if training is not None:
            training = read(training, role="the training data")
        explanation = replace(
            explanation, mistakes=confident_mistakes(result, held_out, training, seed)
        )
    return explanation if out is None else explanation.saved(out)


def _with_given_up(data: DomainData, result: Result, spurious: NamedInputs | None) -> DomainData:
    """New rows need not have what the model gave up. Only training it again takes that."""
    if spurious is not None and not result.config.spurious:
        raise DomiError(f"the model gave nothing up, so it takes no {keyword('spurious')}")
    if spurious is not None:
        return with_spurious(data, spurious)
    with suppress(DomiError):
        return with_spurious(data, result.config.spurious) if result.config.spurious else data
    return data


def _explanation(
    held_out: HeldOut, source: DomainData, left_out: list[str], seed: int, progress: Progress
) -> Explanation:
    sampled, data, scored, outputs = _sample(held_out, seed)
    if not np.ptp(scored.truth):
        raise DomiError("all rows that can be scored have the same label, so no input can help")
    units = Units.of(scored.domains, burst_and_copy_ids(data)[scored.rows], _weights(scored))
    scored = held_out.weighted(replace(scored, bursts=units.ids))
    random, inputs, findings = generator(seed, "donors"), list[Input](), []
    if data.photos is None:  # a photo has no inputs that a user could name
        given_up = held_out.fit.outcome.config.spurious or ()
        contents = content_inputs(data, scored.rows, outputs, given_up, seed, progress)
        x = flatten_rows(data.x[:])
        data = data.with_inputs(x, data.encoding) if isinstance(data.x, SparseRows) else data
        inputs = inputs_of(data, x, scored.rows, outputs, random.permutation(len(data))) + contents
        groups = with_stand_ins(inputs)
        chances = units.row_weights / units.row_weights.sum()
        donors = random.choice(scored.rows, (DRAWS, len(data)), p=chances)
        shuffler = Shuffler(data, x, held_out.models, scored, outputs, donors)
        for number, group in enumerate(groups):
            progress("explaining", number, len(groups))
            findings.append(finding_of(group, shuffler, units, len(groups), held_out.new_domains))
        progress("explaining", len(groups), len(groups))
    if passed_over := len(held_out.predictions) - len(scored):
        left_out = [*left_out, f"Left out at random, to save time: {counted(passed_over, 'row')}."]
    has_domains = data.named_domains.sum() > 1
    findings, failing = without_failing_domains(findings)
    read = {data.encoding.source_column, *(name for each in findings for name in each.members)}
    return Explanation(
        findings=sorted(findings, key=lambda finding: -finding.reliance.mean),
        marks_domain=_marks(source.subset(sampled), inputs, seed) if has_domains else {},
        label_from_domain=label_from_domain(scored),
        failing_domains=failing,
        unread=tuple(name for name in column_names_of(source) if name not in read),
        basis=Basis(
            subject=subject_of(held_out.data),
            label=data.encoding.label_column or "the label",
            rows=len(scored),
            domains=len(np.unique(scored.domains)),
            tested_domains=int(units.is_testable.sum()),
            large_domains=int(np.sum(units.domain_sizes.round() >= TELLING_ROWS)),
            new_domains=held_out.new_domains,
            refits=sum(fold.trained is not None for fold in held_out.folds),
            left_out=left_out,
        ),
    )


def _sample(
    held_out: HeldOut, seed: int
) -> tuple[np.ndarray, DomainData, ScoredPredictions, np.ndarray]:
    """Some rows of the data, those as data of their own, the scored ones, and their outputs.

    It has rows without a score too. They show what marks a domain, and a model may adapt to them.
    """
    data, classes = held_out.data, held_out.predictions.class_names
    cells = (data.x.shape[1] + len(classes)) * np.clip(len(column_places(data)), 5, MOST_COLUMNS)
    most = np.clip(_MOST_CELLS // cells, _FEWEST_SAMPLED_ROWS, _MOST_ROWS)
    # Some domains with enough rows to show a shortcut tell more than all domains with a few each.
    domains, sizes = np.unique(held_out.predictions.domains, return_counts=True)
    order = generator(seed, "explained domains").permutation(len(domains))
    kept = domains[order][np.cumsum(np.minimum(sizes[order], TELLING_ROWS)) <= most]
    candidates = held_out.predictions.rows[np.isin(held_out.predictions.domains, kept)]
    chosen = spread_over_domains(data, candidates, most, seed)
    rows = np.union1d(chosen, spread_over_domains(data, np.arange(len(data)), most, seed))
    part = data.subset(rows)
    scored = held_out.predictions.only(np.isin(held_out.predictions.rows, chosen))
    at = np.searchsorted(rows, chosen)
    scored = replace(scored, rows=at, domains=part.domain_ids[at], probabilities=None, ranks=None)
    outputs = np.zeros((len(at), len(classes) or 1))
    for number, model in enumerate(held_out.models):
        if (is_own := np.asarray(scored.models) == number).any():
            outputs[is_own] = model.predict_at(part, at[is_own]).table(model.class_names, classes)
    return rows, part, scored, outputs


def _weights(scored: ScoredPredictions) -> np.ndarray:
    return np.ones(len(scored)) if scored.weights is None else scored.weights


def _marks(source: DomainData, inputs: list[Input], seed: int) -> dict[str, float]:
    """For every column, even one that the model does not read. The clearest comes first."""
    values = {each.name: each.values for each in inputs if each.values is not None}
    places = column_places(source)
    x = source.column_values if places else np.empty(0)
    wholes = {each.name for each in inputs if each.values is None}  # a text is no category
    for name in dict.fromkeys([*places, *(n for n in column_names_of(source) if n not in wholes)]):
        if len(places.get(name, ())) == 1:  # a wide table is slow to decode
            values[name] = x[:, places[name][0]].astype(float)
        elif name not in values:
            values[name] = named_values(source, name)[0].values
    marks = {name: marks_domain(column, source.domain_ids) for name, column in values.items()}
    for name in wholes & set(column_names_of(source)):  # as its clearest word or fragment
        parts = [mark for part, mark in marks.items() if part.startswith(f"{name}:")]
        marks[name] = max(parts, default=0.0)
    if source.photos is not None:
        marks = marks_of_looks(source, seed) | marks
    return dict(sorted(marks.items(), key=lambda item: -item[1]))
