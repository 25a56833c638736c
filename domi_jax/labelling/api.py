"""`suggest`: one round of a labelling campaign."""

from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Unpack

import numpy as np

from domi_jax.core.data import DataLike, DomainData
from domi_jax.core.errors import check_count, keyword
from domi_jax.core.files import PathLike, check_writable, write_atomically
from domi_jax.core.labels import doubt_about_classes
from domi_jax.core.locks import claimed
from domi_jax.core.notebook import html_table
from domi_jax.core.options import keywords_of, option, sort_options
from domi_jax.core.progress import Progress, notices, silent
from domi_jax.core.types import FeaturesLike, Name, Names, PerDomain
from domi_jax.data.loading import as_data, file_errors
from domi_jax.data.new_inputs import NewRows
from domi_jax.data.options import LoadKeywords, LoadOptions
from domi_jax.labelling.keys import Keys, Sheets
from domi_jax.labelling.page import PAGE, Round, round_page, round_sentences
from domi_jax.labelling.planning import Plan, Planner, Request
from domi_jax.labelling.sheets.files import candidates, round_of, sheet_path
from domi_jax.labelling.sheets.merging import with_sheets
from domi_jax.labelling.sheets.writing import row_columns, write_sheet
from domi_jax.labelling.standing import Standing, check_scoring, standing_of
from domi_jax.learners import LEARNERS, LearnerLike, find_learner
from domi_jax.learners.config import TrainConfig
from domi_jax.report.tables import paragraph
from domi_jax.scoring.score import Score


@dataclass(frozen=True)
class Scoring:
    learner: Any = option("linear", ", ".join(LEARNERS), metavar="NAME")
    metric: str | None = option(None, "by default accuracy, or r2 for numbers", metavar="NAME")
    score: bool = option(True, "skip the score", names=["--no-score"])
    random_labels: bool = option(False, "no labelled row was chosen for being hard")


@dataclass(frozen=True, eq=False, repr=False)
class Suggestion:
    """What to label next.

    Attributes:
        domains: their names, the most useful first.
        indices: the rows of `data`, sorted. None of them has a label.
        cost: what they cost, under a budget.
        sheet: the file to fill in, if `out` was given and anything is left to label.
        data: with the labels of all sheets, ready for `train`.
    """

    domains: list[Name]
    indices: np.ndarray
    cost: float | None
    sheet: Path | None
    data: DomainData
    _round: Round = field(kw_only=True)
    _scored: Callable[[], Standing] = field(kw_only=True)

    @cached_property
    def _standing(self) -> Standing:
        return self._scored()

    @property
    def score(self) -> Score | None:
        """What to expect on new domains, or None while too little is labelled.

        It is computed when it is first read.
        """
        return self._standing.score

    def __repr__(self) -> str:
        return "\n\n".join(map(paragraph, round_sentences(self._round, self._standing)))

    def _repr_html_(self) -> str:
        first, *others = round_sentences(self._round, self._standing)
        return html_table(first, [], [], " ".join(others))


def suggest(
    data: DataLike,
    domains: int | None = None,
    *,
    rows: int | None = None,
    budget: float | None = None,
    domain_cost: float | PerDomain | None = None,
    row_cost: float = Request.row_cost,
    exclude: Names = Request.exclude,
    target: NewRows | None = None,
    features: FeaturesLike | None = None,
    learner: LearnerLike = Scoring.learner,
    metric: str | None = None,
    score: bool = Scoring.score,
    random_labels: bool = Scoring.random_labels,
    seed: int = 0,
    out: PathLike | None = None,
    progress: Progress = silent,
    **options: Unpack[LoadKeywords],
) -> Suggestion:
    """Say what to label next, and how good a model of the labels so far is.

    Args:
        data: a `DomainData`, a path or a data frame, with any share of labels.
        domains, rows: so many whole sources, so many rows from anywhere, or with both, so many
            rows within so many new sources.
        budget: in place of those, what the round may cost. A source's first label costs
            `domain_cost`, a number or one for each domain, and every label costs `row_cost`.
        exclude: names of domains that get no labels.
        target: unlabelled rows from where the model will run.
        features: to choose on, in place of the data's own: embeddings, or an encoder of photos.
        learner, metric: for the score, as in `train`. They do not change what is suggested.
        score: False skips it.
        random_labels: as in `train`.
        out: the campaign's folder. Its sheets are read, and the next sheet and a page are written.
        **options: those of `load`.

    Example:
        >>> import numpy as np
        >>> import domi_jax as domi
        >>> x, site = np.random.default_rng(0).normal(size=(400, 2)), np.arange(400) % 20
        >>> labels = np.where(site < 3, x[:, 0] > 0, None)
        >>> next_ = domi.suggest(domi.DomainData(x, labels, site), domains=2)
        >>> len(next_.indices), min(next_.domains) >= 3, next_.score.mean > 0.9
        (40, True, True)
    """
    request = Request(**keywords_of(locals(), Request))
    reading = LoadOptions(**sort_options(options, LoadOptions)[0])
    check_count("seed", seed, low=0)
    learner = find_learner(learner, "learner")
    config = TrainConfig(metric=metric)
    folder = None if out is None else Path(out).expanduser()
    if folder is not None:
        check_writable(folder)
        if (
            reading.label_sheets is None
            and _last_round(folder)
            and not isinstance(data, DomainData)
        ):
            reading = replace(reading, label_sheets=folder)
    data = as_data(data, reading, progress)
    with nullcontext() if folder is None else claimed(folder, "suggest"):
        data = data if folder is None else _with_sheets_of(folder, data, reading)
        check_scoring(data, learner, config)
        if doubt := doubt_about_classes(data.class_names):
            notices.warning("%s", doubt)
        keys = Keys(data, folder or _sheets_folder(data))
        planner = partial(Planner, data, request, seed, progress, keys.set_aside)
        found = _next_round(data, folder, planner)
        if data.x.ndim == 4 and features is None:
            advice = keyword("encoder", "dinov2")
            notices.warning("The photos are compared by their pixels. %s does better.", advice)
        scored = partial(standing_of, data, learner, config, seed, random_labels, progress)
        skipped = partial(Standing, learner.name, None, (), ["The score was not asked for."])
        suggestion = Suggestion(
            [data.domain_names[at] for at in found.domains],
            *(found.rows, found.cost, found.sheet, data),
            _round=found,
            _scored=scored if score else skipped,
        )
        if folder is not None:
            if found.sheet is not None and not found.repeated:
                write_sheet(found.sheet, data, found.rows, keys)
            page = round_page(found, suggestion._standing, partial(row_columns, data))
            write_atomically(folder / PAGE, page)
    return suggestion


def _last_round(folder: Path) -> int:
    with file_errors(folder):
        return max(map(round_of, candidates(folder)), default=0) if folder.is_dir() else 0


def _with_sheets_of(folder: Path, data: DomainData, reading: LoadOptions) -> DomainData:
    """Unless `load` has just read them, they are read anew: people may have filled in more."""
    places, task = (
        (data.added.places, data.added.asked_task)
        if isinstance(data.added, Sheets)
        else ((), reading.task)
    )
    is_fresh = reading.label_sheets is not None and folder.resolve() in places
    if is_fresh or not _last_round(folder):
        return data
    with file_errors(folder):
        return with_sheets(data, list(dict.fromkeys([*places, folder.resolve()])), task)


def _sheets_folder(data: DomainData) -> Path | None:
    if not isinstance(data.added, Sheets):
        return None
    return place if (place := data.added.places[-1]).is_dir() else place.parent


def _next_round(data: DomainData, folder: Path | None, planner: Callable[[], Planner]) -> Round:
    asked = np.zeros(len(data), int) if data.added is None else data.added.rounds
    done = data.labelled if data.added is None else data.labelled | data.added.answered
    last = max(int(asked.max()), 0 if folder is None else _last_round(folder))
    waiting = np.flatnonzero((asked == last) & (asked > 0))
    repeated = bool(len(waiting) and not done[waiting].any())
    plan = Plan.of(data, waiting) if repeated else planner().plan()
    number = last + (not repeated)
    sheet = sheet_path(folder, number) if folder is not None and len(plan.rows) else None
    return Round(data, number, plan.rows, plan.domains, plan.cost, sheet, repeated)
