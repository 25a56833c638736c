"""`evaluate`: a trained model's score on labelled rows."""

import math
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Unpack

import numpy as np

from domi_jax.campaign.scorable import scorable_rows
from domi_jax.core.data import ONE_DOMAIN, DataLike, DomainData
from domi_jax.core.errors import DomiError, keyword
from domi_jax.core.files import PathLike, check_writable, write_atomically
from domi_jax.core.formatting import counted
from domi_jax.core.labels import warn_of_unknown_classes
from domi_jax.core.options import split_options
from domi_jax.core.progress import Progress, silent
from domi_jax.core.spellings import name_finder
from domi_jax.data.options import LoadKeywords, LoadOptions
from domi_jax.learners.targets import check_finite
from domi_jax.loading.api import load
from domi_jax.loading.new_rows import read_like
from domi_jax.report.pages import render, subject_of
from domi_jax.report.score import (
    format_interval,
    format_score,
    guessing_sentence,
    score_tables,
    weighting_matters,
)
from domi_jax.report.tables import Section, paragraph, terminal_text
from domi_jax.scoring.holdout import FEWEST_DOMAINS
from domi_jax.scoring.metrics import check_has_interval, check_metric, find_metric, metric_for
from domi_jax.scoring.predictions import ScoredPredictions, baseline_predictions
from domi_jax.scoring.score import Score
from domi_jax.training.result import Result, as_result

PAGE = "evaluation.html"


@dataclass(frozen=True, kw_only=True, repr=False)
class Evaluation(Score):
    """A score in which every row counts the same. It prints as text, or in a notebook as a page.

    Attributes:
        sentences: what it says, and what it does not.
        subject: the data, in words.
        page: the file that shows it, if one was written.
    """

    sentences: list[str] = field(default_factory=list)
    subject: str = ""
    page: Path | None = None

    def __repr__(self) -> str:
        tables = terminal_text([Section("In detail", self.subject, score_tables(self))])
        return "\n\n".join([*map(paragraph, self.sentences), tables])

    def _repr_html_(self) -> str:
        return render("score.html", score=self, tables=score_tables(self))


def evaluate(
    model: Result | PathLike,
    data: DataLike,
    *,
    metric: str | None = None,
    split: str = "train",
    random_labels: bool = False,
    out: PathLike | None = None,
    progress: Progress = silent,
    **options: Unpack[LoadKeywords],
) -> Evaluation:
    """Score a trained model on labelled rows.

    Args:
        model: a `Result`, its file, or the folder that `train` wrote.
        data: read as the training data was. Rows without a label are passed over.
        metric: as in `train`. By default the model's own.
        split: of a data set that has several.
        random_labels: also score the rows that a campaign chose.
        out: a folder for the page, or the page's own name.
        **options: those of `load`.

    Example:
        >>> import numpy as np
        >>> import domi_jax as domi
        >>> x, site = np.random.default_rng(0).normal(size=(600, 2)), np.arange(600) % 12
        >>> data = domi.DomainData(x, np.where(x[:, 0] > 0, "east", "west"), site)
        >>> model = domi.train(data.subset(site < 6), None, "linear")
        >>> found = domi.evaluate(model, data.subset(site >= 6))
        >>> found.low > 0.9, found.by_class["east"].mean > 0.9, len(found.by_domain)
        (True, True, 6)
    """
    reading = LoadOptions(**split_options(options, LoadOptions)[0])
    if metric is not None:
        check_metric(metric)
        check_has_interval(metric)
    page = None if out is None else Path(out).expanduser()
    if page is not None:
        page = page if page.suffix.lower() in (".html", ".htm") else page / PAGE
        check_writable(page.parent)
    result = as_result(model, reading.encoder)
    if reading.label_sheets is not None and not isinstance(data, DomainData):
        data, reading = load(data, reading, like=result, progress=progress), LoadOptions()
    rows = read_like(
        data,
        result,
        labels=True,
        role="the data",
        any_size=result.model.takes_any_image_size,
        options=reading,
        split=split,
        progress=progress,
    )
    warn_of_unknown_classes("The data", rows.class_names, result.class_names)
    evaluation = _evaluation(result, rows, metric, random_labels)
    if page is not None:
        html = render("evaluation.html", score=evaluation, tables=score_tables(evaluation))
        write_atomically(page, html)
    return replace(evaluation, page=page)


def _evaluation(
    result: Result, data: DomainData, asked: str | None, random_labels: bool
) -> Evaluation:
    if not asked and not find_metric(str(result.config.metric)).is_minimum:
        asked = result.config.metric
    name = metric_for(data, asked)
    metric = find_metric(name)
    rows = np.flatnonzero(data.labelled if random_labels or not data.added else scorable_rows(data))
    if not len(rows):
        raise DomiError(
            "none of the labelled rows was drawn at random, so none is a fair sample; "
            f"{keyword('random_labels', True)} scores them all the same"
        )
    if result.class_names and not set(data.class_names) & set(result.class_names):
        raise DomiError(
            f"the data shares no label with the model: it has {data.class_names[:3]}, and the "
            f"model has {result.class_names[:3]}"
        )
    output = result.model.predict_at(data, rows)
    check_finite(output.best)
    if metric.needs and getattr(output, metric.needs) is None:
        raise DomiError(f"{metric.label} needs probabilities, and {result.backbone} gives none")
    predictions = ScoredPredictions.of(output, result.class_names, data, rows)
    evaluation = Evaluation.of(
        name,
        predictions,
        baseline_predictions(data, rows, data, rows),
        data,
        basis="the given rows",
        domains_vary=len(np.unique(predictions.domains)) >= FEWEST_DOMAINS,
        weigh_domains=False,
    )
    if math.isnan(evaluation.mean):
        raise DomiError(
            f"these rows leave the {metric.label} undefined; give another {keyword('metric')}"
        )
    sentences = _sentences(evaluation, result, int(data.labelled.sum()) - len(rows))
    return replace(evaluation, sentences=sentences, subject=subject_of(data))


def _sentences(evaluation: Evaluation, result: Result, left_out: int) -> list[str]:
    metric, domains = find_metric(evaluation.metric), counted(evaluation.domains, "domain")
    sentences = [
        f"On {counted(evaluation.rows, 'row')} of {domains}, the {metric.label} of the "
        f"{result.backbone} model is {format_score(metric, evaluation.mean)} (95% interval: "
        f"{format_interval(metric, evaluation)}). {guessing_sentence(evaluation)}"
    ]
    if weighting_matters(evaluation):
        over_domains = evaluation.over_domains
        sentences.append(
            "With every domain counting the same, whatever its size, it is "
            f"{format_score(metric, over_domains.mean)} ({format_interval(metric, over_domains)})."
        )
    if evaluation.domains < FEWEST_DOMAINS:
        sentences.append("With so few domains, the interval says nothing about new ones.")
    position_of = name_finder(result.trained_on)
    names = [name for name in evaluation.by_domain if name != ONE_DOMAIN]
    if trained_on := sum(position_of(name) is not None for name in names):
        sentences.append(
            f"The model was trained on {trained_on:,} of these domains, so expect less on new ones."
        )
    if left_out:
        sentences.append(
            f"Left out, as the campaign chose them: {counted(left_out, 'labelled row')}."
        )
    return sentences
