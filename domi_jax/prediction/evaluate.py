"""`evaluate`: a trained model's score on labelled rows."""

import math
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Unpack

import numpy as np

from domi_jax.campaign.sample import LabelSample, label_sample
from domi_jax.core.data import ONE_DOMAIN, DataLike, DomainData
from domi_jax.core.errors import DomiError, keyword
from domi_jax.core.files import Json, PathLike, check_writable, write_atomically
from domi_jax.core.formatting import counted
from domi_jax.core.groups import RowGroups
from domi_jax.core.options import split_options
from domi_jax.core.progress import Progress, silent
from domi_jax.core.spellings import name_finder
from domi_jax.core.threads import one_blas_thread
from domi_jax.core.types import NamedInputs
from domi_jax.data.duplicates import with_copies_marked
from domi_jax.data.named_inputs import row_groups
from domi_jax.data.options import LoadKeywords, LoadOptions
from domi_jax.learners.targets import check_finite
from domi_jax.prediction.labelled_rows import read_labelled
from domi_jax.report.by_group import group_plot, group_sentences, group_tables
from domi_jax.report.evaluation_plots import evaluation_plots
from domi_jax.report.pages import page_path, render, subject_of
from domi_jax.report.score import (
    domain_sentences,
    format_interval,
    format_score,
    guessing_sentence,
    score_tables,
    weighting_matters,
)
from domi_jax.report.tables import Section, Table, paragraph, terminal_text
from domi_jax.scoring.by_group import GroupScores, WorstGroup, group_scores
from domi_jax.scoring.holdout import FEWEST_DOMAINS, are_copies
from domi_jax.scoring.interval import Interval
from domi_jax.scoring.jackknife import jackknife_interval
from domi_jax.scoring.metrics import check_has_interval, check_metric, find_metric, metric_for
from domi_jax.scoring.predictions import ScoredPredictions, baseline_predictions
from domi_jax.scoring.score import Score, with_bursts
from domi_jax.training.result import Result, as_result

PAGE = "evaluation.html"


@dataclass(frozen=True, kw_only=True, repr=False)
class Evaluation(Score):
    """A score in which every row counts the same. It prints as text, or in a notebook as a page.

    Attributes:
        sentences: what it says, and what it does not.
        subject: the data, in words.
        predictions: those that were scored.
        page: the file that shows it, if one was written.
        groups: the scores by what `by` named, if it was given.
    """

    predictions: ScoredPredictions | None = field(default=None, compare=False)
    sentences: list[str] = field(default_factory=list)
    subject: str = ""
    page: Path | None = None
    groups: GroupScores | None = None

    @property
    def by_value(self) -> dict[str, Interval]:
        """The metric for each value or range of `by`, such as "sex = Female"."""
        return self.groups.by_value if self.groups else {}

    @property
    def by_group(self) -> dict[str, Interval]:
        """For classes, the accuracy for each pair of a value and a class. Else `by_value`."""
        return self.groups.by_group if self.groups else {}

    @property
    def worst_group(self) -> WorstGroup | None:
        """The worst of `by_group`, with its `name`. None without `by`, or if all are too small."""
        return self.groups.worst if self.groups else None

    def document(self) -> dict[str, Json]:
        return super().document() | ({"groups": self.groups.document()} if self.groups else {})

    def __repr__(self) -> str:
        tables = terminal_text([Section("In detail", self.subject, self._tables())])
        return "\n\n".join([*map(paragraph, self.sentences), tables])

    def _repr_html_(self) -> str:
        return self._render("score.html")

    def _render(self, template: str) -> str:
        plots = [] if self.predictions is None else evaluation_plots(self, self.predictions)
        if self.groups and (plot := group_plot(self.groups)):
            plots.insert(0, plot)
        return render(template, score=self, tables=self._tables(), plots=plots)

    def _tables(self) -> list[Table]:
        return [*(group_tables(self.groups) if self.groups else ()), *score_tables(self)]


@one_blas_thread
def evaluate(
    model: Result | PathLike,
    data: DataLike,
    *,
    by: NamedInputs | None = None,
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
        data: read as the training data was. Rows without a label are passed over, and so are
            those that the model learnt from.
        by: also score groups of rows, and the worst of them. It is a column, which need not be an
            input, a name such as "chol=0", a list of names, or a value for each row.
        metric: as in `train`. By default the model's own.
        split: of a data set that has several.
        random_labels: for a campaign, the labels that came with its data are those of random rows.
        out: a folder for the page, or the page's own name.
        **options: those of `load`.

    Example:
        >>> import numpy as np
        >>> import domi_jax as domi
        >>> x, site = np.random.default_rng(0).normal(size=(600, 2)), np.arange(600) % 12
        >>> data = domi.DomainData(x, np.where(x[:, 0] > 0, "east", "west"), site)
        >>> model = domi.train(data.subset(site < 6), None, "linear")
        >>> found = domi.evaluate(model, data.subset(site >= 6))
        >>> found.mean > 0.9, found.by_class["east"].mean > 0.9, len(found.by_domain)
        (True, True, 6)
    """
    reading = LoadOptions(**split_options(options, LoadOptions)[0])
    if metric is not None:
        check_metric(metric)
        check_has_interval(metric)
    page = None if out is None else page_path(out, PAGE)
    if page is not None:
        check_writable(page.parent)
    result = as_result(model, reading.encoder)
    rows, source = read_labelled(data, result, reading, split, progress)
    groups = None if by is None else row_groups(source, by)
    evaluation = _evaluation(result, rows, metric, random_labels, groups)
    if page is not None:
        write_atomically(page, evaluation._render("evaluation.html"))
    return replace(evaluation, page=page)


def _evaluation(
    result: Result,
    data: DomainData,
    asked: str | None,
    random_labels: bool,
    groups: RowGroups | None,
) -> Evaluation:
    if not asked and not find_metric(str(result.config.metric)).is_minimum:
        asked = result.config.metric
    name = metric_for(data, asked)
    metric = find_metric(name)
    data, sample = with_copies_marked(data)[0], label_sample(data, random_labels)
    rows, left_out = _rows_to_score(result, sample)
    output = result.model.predict_at(data, rows)
    check_finite(output.best)
    if metric.needs and getattr(output, metric.needs) is None:
        raise DomiError(f"{metric.label} needs probabilities, and {result.backbone} gives none")
    predictions = with_bursts(ScoredPredictions.of(output, result.class_names, data, rows), data)
    weights = sample.score_weights[rows]
    weights = weights if data.added and np.ptp(weights) else None
    predictions = replace(predictions, weights=weights)
    domains_vary = len(np.unique(predictions.domains)) >= FEWEST_DOMAINS
    evaluation = Evaluation.of(
        name,
        predictions,
        replace(baseline_predictions(data, rows, data, rows), weights=weights),
        data,
        basis="the given rows",
        domains_vary=domains_vary,
        weigh_domains=False,
    )
    if math.isnan(evaluation.mean):
        raise DomiError(
            f"these rows leave the {metric.label} undefined; give another {keyword('metric')}"
        )
    sentences = [
        *_sentences(evaluation, result),
        *_on_known_domains(name, predictions, data, result),
    ]
    if groups is not None:
        label = data.encoding.label_column
        scores = group_scores(name, predictions, groups, domains_vary=domains_vary, label=label)
        evaluation, sentences = (
            replace(evaluation, groups=scores),
            sentences + group_sentences(scores),
        )
    sentences += [*domain_sentences(evaluation), *left_out]
    return replace(
        evaluation, predictions=predictions, sentences=sentences, subject=subject_of(data)
    )


def _rows_to_score(result: Result, sample: LabelSample) -> tuple[np.ndarray, list[str]]:
    """The labelled rows that are a fair sample and new to the model, and words on the others."""
    data, fair = sample.data, sample.fair_rows()
    learnt = fair & _maybe_learnt(result, data)
    if not (fair & ~learnt).any():
        cause = "the model learnt from these very rows; give labelled rows that it has not seen"
        if (score := result.score or result.score_within) is not None:
            metric = find_metric(score.metric)
            cause += (
                f". On rows that were held out of its training, its {metric.label} is "
                f"{format_score(metric, score.mean)} ({format_interval(metric, score)})"
            )
        raise DomiError(cause)
    reasons = {
        "as the campaign chose them": data.labelled & ~fair,
        "as the model learnt from them or from copies of them, or may have": learnt,
        'as their answer is "cannot tell"': sample.cannot_tell,
        "as no random label stands for them": sample.unreached & sample.random.any(),
    }
    return np.flatnonzero(fair & ~learnt), [
        f"Left out, {reason}: {counted(rows.sum(), 'row')}."
        for reason, rows in reasons.items()
        if rows.any()
    ]


def _maybe_learnt(result: Result, data: DomainData) -> np.ndarray:
    """A mask of the rows that may be training rows of the model, or copies of them.

    In its own campaign, only the rounds that it learnt from are in doubt. So a few training rows
    cannot hide among many later ones, and none of those is lost.
    """
    if result.seen is None:
        return np.zeros(len(data), bool)
    in_doubt = result.trust.rounds.mask(data) if result.trust.rounds and data.added else None
    if in_doubt is None or not in_doubt.any():
        return result.seen.suspected(data, result.trained_on)
    learnt = result.seen.suspected(data, result.trained_on, in_doubt)
    return learnt if data.copies is None else learnt | are_copies(data.copies, data.copies[learnt])


def _sentences(evaluation: Evaluation, result: Result) -> list[str]:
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
    return sentences


def _on_known_domains(
    name: str, predictions: ScoredPredictions, data: DomainData, result: Result
) -> list[str]:
    """A model does better in the domains that it was trained on, so the others get a score too."""
    metric, position_of = find_metric(name), name_finder(result.trained_on)
    known = [each != ONE_DOMAIN and position_of(each) is not None for each in data.domain_names]
    is_known = np.array(known)[predictions.domains]
    if not (count := len(np.unique(predictions.domains[is_known]))):
        return []
    lead, new = f"The model was trained on {count:,} of these domains", predictions.only(~is_known)
    if result.seen is None:
        lead += ", and perhaps on these very rows, which an earlier release's file cannot tell"
    if (count := len(np.unique(new.domains))) >= FEWEST_DOMAINS:
        score = jackknife_interval(metric, new, new.domains)
        where = f"On the other {count:,} alone"
    elif result.score is not None:
        score, metric = result.score, find_metric(result.score.metric)
        where = "On domains that were held out of its training"
    else:
        return [f"{lead}, so the score does not hold for new ones."]
    return [
        f"{lead}. {where}, its {metric.label} is {format_score(metric, score.mean)} "
        f"({format_interval(metric, score)})."
    ]
