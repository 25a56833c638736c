"""`suggest`: one round of a labelling campaign."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Unpack

import numpy as np

from domi_jax.campaign.folder import campaign_folder
from domi_jax.campaign.labelled import LabelledCampaign
from domi_jax.campaign.record import Campaign, RoundRecord
from domi_jax.campaign.recording import round_records, save_round
from domi_jax.core.data import DataLike, DomainData
from domi_jax.core.errors import DomiError, keyword
from domi_jax.core.files import PathLike, check_writable, user_path, write_atomically
from domi_jax.core.formatting import html_table, listed
from domi_jax.core.labels import remark_if_classes_look_measured
from domi_jax.core.locks import locked_folder
from domi_jax.core.options import options_among, split_options
from domi_jax.core.progress import Progress, notices, silent
from domi_jax.core.spellings import name_finder
from domi_jax.core.threads import one_blas_thread
from domi_jax.core.types import FeaturesLike, Name, Names, PerDomain
from domi_jax.data.options import LoadKeywords, LoadOptions
from domi_jax.labelling.options import ScoreOptions, SuggestRequest, round_settings
from domi_jax.labelling.progress.page import PAGE, round_page, round_sentences
from domi_jax.labelling.progress.scores import campaign_scores
from domi_jax.labelling.progress.summary import CampaignSummary
from domi_jax.labelling.rounds.plan import RoundPlan
from domi_jax.labelling.rounds.planning import RoundPlanner
from domi_jax.labelling.rounds.preparing import apply_for_round, read_for_round, updated_campaign
from domi_jax.learners import LearnerLike, find_learner
from domi_jax.legacy.campaigns import version1_records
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
        indices: the rows of `data`, in the order of the sheet. None of them has a label.
        cost: what they cost, under a budget.
        sheet: the file to fill in, if there is a campaign's folder and anything is left to label.
        data: with all labels so far, ready for `train`. A target's rows come after its own.
        chances: for each of the `indices`, the probability with which it was drawn at random, or 0
            if it was chosen.
    """

    domains: list[Name]
    indices: np.ndarray
    cost: float | None
    sheet: Path | None
    data: DomainData
    chances: np.ndarray = field(kw_only=True)
    _plan: RoundPlan = field(kw_only=True)
    _summary: CampaignSummary = field(kw_only=True)

    @property
    def instruction(self) -> str:
        """What to label, or why there is nothing, in a sentence or a few."""
        return " ".join([self._plan.instruction(self.data, max_names=3), *self._plan.remarks])

    @property
    def score(self) -> Score | None:
        """What to expect on new domains, or None while too little is labelled."""
        return self._summary.scores.score

    @property
    def score_here(self) -> Score | None:
        """What to expect on the target, or without one on the rows that have no label."""
        return self._summary.scores.score_here

    @property
    def advice(self) -> str:
        """One of "go on", "stop" and "unclear"."""
        return self._summary.advice.decision

    @property
    def forecasts(self) -> dict[str, Interval]:
        """What twice the labels would probably gain: on "new" domains, "here", or both."""
        return self._summary.advice.forecasts

    @property
    def to_find(self) -> Name | None:
        """A rare class that the model has not learnt yet, for the next round's `find`."""
        return self._summary.advice.to_find

    def __repr__(self) -> str:
        blocks = list(map(paragraph, round_sentences(self._plan, self._summary)))
        classes = self._summary.class_table
        return "\n\n".join([*blocks, table_text(classes)] if classes.rows else blocks)

    def _repr_html_(self) -> str:
        first, *others = round_sentences(self._plan, self._summary)
        header, *rows = self._summary.class_table.cells()
        return html_table(first, header if rows else [], rows, " ".join(others))


@one_blas_thread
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
    evenly: bool = False,
    review: Result | PathLike | None = None,
    check: Result | PathLike | None = None,
    error: float | None = None,
    misses: MissBounds | None = None,
    withdraw: bool = False,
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
        features: to choose on, in place of the data's own: embeddings, or encoders of photos.
        classes: the labels that there may be. By default they are those that people type.
        find: a class. The chosen rows are those that are likeliest to be of it.
        repeats: also ask for rows whose input is that of a row that was asked for.
        random: draw all `rows` at random, which is what `estimate` needs. They go first to the rows
            that earlier random rows stand for least, such as those that were added since.
        evenly: with `random`, so that each domain has as many random rows as any other.
        review: a model. The round is the rows that it does not accept at that `error` and those
            `misses`, or the least sure `rows` of them.
        check: a model. The round is drawn at random from the rows that it accepts, or nearly does.
        withdraw: if the last round has no label yet, replace it. By default it is repeated.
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
    settings, to_remember = round_settings(
        data, options_among(locals(), SuggestRequest, ScoreOptions)
    )
    request_settings, score_settings = split_options(settings, SuggestRequest, ScoreOptions)
    request, score_options = SuggestRequest(**request_settings), ScoreOptions(**score_settings)
    find_learner(score_options.learner, "learner")  # refuse an unknown one before the slow work
    load_options = LoadOptions(**split_options(options, LoadOptions)[0])
    folder = campaign_folder(data) if out is None else user_path(out)
    if folder is not None:
        check_writable(folder)
    data, load_options = read_for_round(data, load_options, folder, progress)

    if folder is None:
        has_sheets = load_options.label_sheets
        campaign = apply_campaign(data, load_options, progress) if has_sheets else None
        summary = _summarize(data, campaign, request, score_options, progress)
        plan = _next_round(summary, request, folder=None)
    else:
        with locked_folder(folder, "suggest"):
            record = updated_campaign(
                Campaign.load(folder), data, load_options, request, to_remember
            )
            campaign = apply_for_round(record, data, load_options, request.withdraw, progress)
            summary = _summarize(data, campaign, request, score_options, progress)
            plan = _next_round(summary, request, folder)
            records = _save(campaign, plan)
            write_atomically(folder / PAGE, round_page(plan, summary, records))
    return Suggestion(
        domains=plan.domain_names(summary.data),
        indices=plan.rows,
        cost=plan.cost,
        sheet=plan.sheet,
        data=summary.data,
        chances=plan.chances,
        _plan=plan,
        _summary=summary,
    )


def _summarize(
    data: DomainData,
    campaign: LabelledCampaign | None,
    request: SuggestRequest,
    score_options: ScoreOptions,
    progress: Progress,
) -> CampaignSummary:
    """Check the labels so far. The scores in the summary are not computed yet."""
    if campaign is not None:
        campaign.check_agreement()
        data = campaign.data
    scores = campaign_scores(
        data, campaign, score_options, request.target, request.features, progress
    )
    scores.check()
    if remark := remark_if_classes_look_measured(data.class_names):
        notices.warning("%s", remark)
    if data.x.ndim == 4 and request.features is None:
        remedy = keyword("encoder", "vision")
        notices.warning("The photos are compared by their pixels. %s does better.", remedy)
    return CampaignSummary(scores, campaign, declared_classes=request.classes or [])


def _next_round(
    summary: CampaignSummary, request: SuggestRequest, folder: Path | None
) -> RoundPlan:
    """A new round, or the last one again if nothing on its sheet is filled in."""
    data, scores, campaign = summary.data, summary.scores, summary.campaign
    class_to_find = _class_to_find(request.find, summary)
    last_number = 0 if data.added is None else int(data.added.rounds.max())
    if campaign is not None:
        last = campaign.last_round
        if last.is_untouched and last.sheet:
            plan = RoundPlan(last.rows, campaign.added.chances[last.rows])
            return replace(plan, number=last.number, sheet=last.sheet, is_repeat=True)
        last_number = last.number
    plan = RoundPlanner(
        data,
        replace(request, find=class_to_find, target=scores.target or request.target),
        scores.options.seed,
        scores.progress,
        is_recorded=folder is not None,
        random_labels=scores.options.random_labels,
        in_target=scores.in_target,
        # A request for domains means those of the data, not those of a target.
        barred=~campaign.part_mask(None) if campaign and request.domains else None,
    ).plan()
    number, sheet = last_number + 1, None
    if folder is not None and campaign is not None and len(plan.rows):
        while (sheet := campaign.record.sheet_path(number)).exists():  # of a withdrawn round
            number += 1
    parts = np.zeros(len(data), int)
    for part in campaign.parts.values() if campaign else ():
        parts[part.start :] += 1
    return replace(plan, number=number, sheet=sheet).for_sheet(data, parts, scores.options.seed)


def _class_to_find(name: Name | None, summary: CampaignSummary) -> Name | None:
    """The option `find`, spelt as the labels spell that class."""
    if name is None or name_finder(summary.data.class_names)(name) is not None:
        return name
    classes = summary.classes
    if (position := name_finder(classes)(name)) is not None:
        return classes[position]
    if summary.data.task == "regression":
        raise DomiError(f"{keyword('find')} needs classes, and the labels are numbers")
    if classes:
        raise DomiError(
            f"{keyword('find', name)} names none of the classes {listed(classes)}; a class that "
            f"has no label yet must be among {keyword('classes')}"
        )
    return name


def _save(campaign: LabelledCampaign, plan: RoundPlan) -> list[RoundRecord]:
    """Write `campaign.json` and any new sheet, and return the records of that round."""
    number, new_records = plan.number, []
    if not plan.is_repeat:
        new_records = round_records(
            campaign, number, plan.rows, plan.chances, plan.draw(campaign.data), plan.whole
        )
    unrecorded = version1_records(campaign)
    save_round(campaign, new_records, unrecorded)
    records = [*campaign.files.rounds, *unrecorded, *new_records]
    return [record for record in records if record.round == number and not record.withdrawn]
