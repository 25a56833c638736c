"""`suggest`: one round of a labelling campaign."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Unpack

import numpy as np

from domi_jax.campaign.folder import campaign_folder
from domi_jax.campaign.labels.class_names import class_key
from domi_jax.campaign.merging import LabelledCampaign
from domi_jax.campaign.record import Campaign
from domi_jax.campaign.sheets.files import sheet_path
from domi_jax.core.data import DataLike, DomainData, name_finder
from domi_jax.core.errors import DomiError, keyword
from domi_jax.core.files import PathLike, check_writable, write_atomically
from domi_jax.core.formatting import html_table, listed
from domi_jax.core.labels import remark_if_classes_look_measured
from domi_jax.core.locks import locked_folder
from domi_jax.core.options import options_among, split_options
from domi_jax.core.progress import Progress, notices, silent
from domi_jax.core.types import FeaturesLike, Name, Names, PerDomain
from domi_jax.data.options import LoadKeywords, LoadOptions
from domi_jax.labelling.opening import read_for_round, settings_for, standing_for, updated_campaign
from domi_jax.labelling.options import ScoreOptions, SuggestRequest
from domi_jax.labelling.progress.page import PAGE, Round, round_page, round_sentences
from domi_jax.labelling.progress.summary import CampaignSummary
from domi_jax.labelling.rounds.planning import Planner, RoundPlan
from domi_jax.labelling.rounds.recording import add_round, last_round, withdrawn
from domi_jax.learners import LearnerLike, find_learner
from domi_jax.loading.campaigns import apply_campaign
from domi_jax.loading.new_rows import NewRows
from domi_jax.prediction.trust.uncertainty import MissBounds
from domi_jax.report.tables import paragraph, table_text
from domi_jax.scoring.interval import Interval
from domi_jax.scoring.score import Score
from domi_jax.training.result import Result


@dataclass(frozen=True, eq=False, repr=False)
class Suggestion:
    """What to label next. Its scores and its advice are computed when they are first read.

    Attributes:
        domains: their names, the most useful first.
        indices: the rows of `data`, sorted. None of them has a label.
        chances: for each of those, the chance with which it was drawn at random, or else 0.
        cost: what they cost, under a budget.
        sheet: the file to fill in, if there is a campaign's folder and anything is left to label.
        data: with all labels so far, ready for `train`. A target's rows come after its own.
    """

    domains: list[Name]
    indices: np.ndarray
    cost: float | None
    sheet: Path | None
    data: DomainData
    chances: np.ndarray = field(kw_only=True)
    _round: Round = field(kw_only=True)
    _outlook: CampaignSummary = field(kw_only=True)

    @property
    def score(self) -> Score | None:
        """What to expect on new domains, or None while too little is labelled."""
        return self._outlook.standing.score

    @property
    def score_here(self) -> Score | None:
        """The same on the target, or without one on the rows that have no label."""
        return self._outlook.standing.score_here

    @property
    def advice(self) -> str:
        """One of "go on", "stop" and "unclear"."""
        return self._outlook.advice.word

    @property
    def forecasts(self) -> dict[str, Interval]:
        """What twice the labels would probably gain: on "new" domains, "here", or both."""
        return self._outlook.advice.forecasts

    @property
    def to_find(self) -> Name | None:
        """A rare class that the model has not learnt yet, for the next round's `find`."""
        return self._outlook.advice.to_find

    def __repr__(self) -> str:
        blocks = list(map(paragraph, round_sentences(self._round, self._outlook)))
        classes = self._outlook.class_table
        return "\n\n".join([*blocks, table_text(classes)] if classes.rows else blocks)

    def _repr_html_(self) -> str:
        first, *others = round_sentences(self._round, self._outlook)
        header, *rows = self._outlook.class_table.cells()
        return html_table(first, header if rows else [], rows, " ".join(others))


def suggest(
    data: DataLike,
    domains: int | None = None,
    *,
    rows: int | None = None,
    budget: float | None = None,
    domain_cost: float | PerDomain | None = None,
    row_cost: float | None = None,
    exclude: Names | None = None,
    target: NewRows | None = None,
    features: FeaturesLike | None = None,
    classes: Names | None = None,
    find: Name | None = None,
    repeats: bool | None = None,
    random: bool = False,
    review: Result | PathLike | None = None,
    error: float | None = None,
    misses: MissBounds | None = None,
    learner: LearnerLike | None = None,
    metric: str | None = None,
    adapt: bool | None = None,
    goal: str | None = None,
    score: bool = True,
    random_labels: bool | None = None,
    seed: int | None = None,
    out: PathLike | None = None,
    progress: Progress = silent,
    **options: Unpack[LoadKeywords],
) -> Suggestion:
    """Say what to label next, and how good a model of the labels so far is.

    Args:
        data: a `DomainData`, a path or a data frame, with any share of labels. Or a campaign's
            folder, which stands for its data, for `out`, and for every argument that is left out.
        domains, rows: so many whole sources, so many rows from anywhere, or with both, so many
            rows within so many new sources.
        budget: in place of those, what the round may cost. A source's first label costs
            `domain_cost`, a number or one for each domain, and every label costs `row_cost`, or 1.
        exclude: names of domains that get no labels.
        target: unlabelled rows from where the model will run. In a campaign, the rows of such a
            file or folder are on offer too, unless `domains` are asked for.
        features: to choose on, in place of the data's own: embeddings, or an encoder of photos.
        classes: the labels that there may be. By default they are those that people type.
        find: a class. The chosen rows are those that are likeliest to be of it.
        repeats: also ask for rows whose input is that of a row that was asked for.
        random: draw all `rows` at random, which is what `estimate` needs.
        review: a model. The round is the rows that it does not accept at that `error` and those
            `misses`, or the least sure `rows` of them.
        learner, metric, adapt: for the scores, as in `train`, but "linear" by default. They do not
            change what is suggested.
        goal: the score that the advice follows, "new" or "here". By default it follows the
            target's, or without a target both.
        score: False skips the scores and the advice.
        random_labels: as in `train`.
        seed: by default 0.
        out: the campaign's folder. Its labels are read, and the next round is written.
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
    settings, remembered = settings_for(data, options_among(locals(), SuggestRequest, ScoreOptions))
    asked, judged = split_options(settings, SuggestRequest, ScoreOptions)
    request, scoring = SuggestRequest(**asked), ScoreOptions(**judged)
    find_learner(scoring.learner, "learner")
    reading = LoadOptions(**split_options(options, LoadOptions)[0])
    folder = campaign_folder(data) if out is None else Path(out).expanduser()
    if folder is not None:
        check_writable(folder)
    data, reading = read_for_round(data, reading, folder, progress)
    if folder is None:
        opened = apply_campaign(data, reading, progress) if reading.label_sheets else None
        outlook = _outlook(data, opened, request, scoring, progress)
        return _suggestion(*_next_round(outlook, request, None), outlook)
    with locked_folder(folder, "suggest"):
        campaign = updated_campaign(Campaign.load(folder), data, reading, request, remembered)
        opened = _opened(campaign, data, reading, progress)
        outlook = _outlook(data, opened, request, scoring, progress)
        found, plan = _next_round(outlook, request, folder)
        campaign = opened.papers.campaigns[0]
        new = RoundPlan.chosen(found.rows[:0]) if found.repeated else plan
        parts = add_round(campaign, opened, new, found.number)
        parts = [part for part in parts if part.round == found.number and not part.withdrawn]
        write_atomically(folder / PAGE, round_page(found, outlook, parts))
    return _suggestion(found, plan, outlook)


def _opened(
    campaign: Campaign, data: DomainData, reading: LoadOptions, progress: Progress
) -> LabelledCampaign:
    """A last round without a label gives way, once its sheet is deleted."""
    reading = replace(reading, task=campaign.task)
    opened = apply_campaign(data, reading, progress, campaign)
    last = last_round(opened)
    if len(last.rows) and not last.answered and last.sheet is None:
        return apply_campaign(data, reading, progress, withdrawn(campaign, last.number))
    return opened


def _outlook(
    data: DomainData,
    opened: LabelledCampaign | None,
    request: SuggestRequest,
    scoring: ScoreOptions,
    progress: Progress,
) -> CampaignSummary:
    if opened is not None:
        opened.check_agreement()
        data = opened.data
    standing = standing_for(data, opened, scoring, request.target, request.features, progress)
    standing.check()
    if doubt := remark_if_classes_look_measured(data.class_names):
        notices.warning("%s", doubt)
    if data.x.ndim == 4 and request.features is None:
        advice = keyword("encoder", "dinov2")
        notices.warning("The photos are compared by their pixels. %s does better.", advice)
    return CampaignSummary(standing, opened, request.classes or [])


def _next_round(
    outlook: CampaignSummary, request: SuggestRequest, folder: Path | None
) -> tuple[Round, RoundPlan]:
    data, standing, opened = outlook.data, outlook.standing, outlook.opened
    request = replace(request, find=_class_to_find(request.find, outlook))
    last = last_round(opened) if opened else None
    if last is not None and last.sheet and len(last.rows) and not last.answered:
        assert data.added is not None
        plan = RoundPlan(last.rows, data.added.chances[last.rows])
        return Round(data, last.number, last.rows, plan.domains(data), None, last.sheet, True), plan
    barred = ~opened.rows_of(None) if opened and request.domains else None
    request = replace(request, target=standing.target or request.target)
    how = standing.scoring.seed, standing.progress, folder is not None, standing.in_target, barred
    plan = Planner(data, request, *how).plan()
    number = 1 + (
        last.number if last else 0 if data.added is None else int(data.added.rounds.max())
    )
    sheet = sheet_path(folder, number) if folder is not None and len(plan.rows) else None
    rows, domains = np.sort(plan.rows), plan.domains(data)
    return Round(data, number, rows, domains, plan.cost, sheet, False, plan.remarks), plan


def _class_to_find(find: Any, outlook: CampaignSummary) -> Any:
    """As the labels spell it."""
    if find is None or name_finder(outlook.data.class_names)(find) is not None:
        return find
    classes = outlook.classes
    if alike := [name for name in classes if class_key(name) == class_key(str(find))]:
        return alike[0]
    if outlook.data.task == "regression":
        raise DomiError(f"{keyword('find')} needs classes, and the labels are numbers")
    if classes:
        raise DomiError(
            f"{keyword('find', find)} names none of the classes {listed(classes)}; a class that "
            f"has no label yet must be among {keyword('classes')}"
        )
    return find


def _suggestion(found: Round, plan: RoundPlan, outlook: CampaignSummary) -> Suggestion:
    return Suggestion(
        [found.data.domain_names[at] for at in found.domains],
        *(found.rows, found.cost, found.sheet, found.data),
        chances=plan.chances[np.argsort(plan.rows)],
        _round=found,
        _outlook=outlook,
    )
