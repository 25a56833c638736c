"""All that is said about a campaign's labels: by the command, on its page and in the app."""

from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import cast

import numpy as np

from domi_jax.campaign.folder import CAMPAIGN_LEARNER, remembered_settings
from domi_jax.campaign.labelled import LabelledCampaign
from domi_jax.campaign.labels.parsing import CLASSIFICATION, REGRESSION
from domi_jax.core.data import DomainData
from domi_jax.core.errors import keyword
from domi_jax.core.formatting import counted
from domi_jax.core.progress import Progress, silent
from domi_jax.core.spellings import name_finder
from domi_jax.core.threads import one_blas_thread
from domi_jax.core.types import Name, Names
from domi_jax.labelling.options import ScoreOptions
from domi_jax.labelling.progress.advice import Advice, advise
from domi_jax.labelling.progress.scores import CampaignScores, campaign_scores
from domi_jax.labelling.progress.suspects import Suspects, find_suspects
from domi_jax.learners.cross_validation import FoldModel
from domi_jax.report.score import format_interval, format_score, score_sentences
from domi_jax.report.tables import MISSING, Table, listed
from domi_jax.scoring.holdout import burst_ids
from domi_jax.scoring.metrics import find_metric
from domi_jax.selection.config import listed_names


@dataclass(frozen=True, eq=False)
class CampaignSummary:
    """Each part is computed when it is first read.

    Attributes:
        campaign: None if `suggest` was given neither a folder nor sheets.
        declared_classes: the option `classes`, for when there is no campaign to hold it.
    """

    scores: CampaignScores
    campaign: LabelledCampaign | None = None
    declared_classes: list[str] = field(default_factory=list)

    @property
    def data(self) -> DomainData:
        return self.scores.data

    @property
    def rows_left(self) -> int:
        """How many rows could still get a label."""
        if (campaign := self.campaign) is None or not campaign.files.campaigns:
            return int(np.sum(~self.data.labelled))
        names = listed_names(cast(Names | None, campaign.record.settings.get("exclude")))
        positions = map(name_finder(self.data.domain_names), names)
        excluded = np.isin(self.data.domain_ids, [p for p in positions if p is not None])
        return int(np.sum(~campaign.answered & ~excluded))

    @cached_property
    @one_blas_thread
    def advice(self) -> Advice:
        last = self.campaign.last_round if self.campaign else None
        if last is None or not 0 < last.answered < len(last.rows) / 2:
            return advise(self.scores, self.rows_left)
        return advise(
            self.scores,
            self.rows_left,
            unfinished_remark=f"Only {last.answered:,} of the {len(last.rows):,} rows of round "
            f"{last.number} are filled in.",
        )

    @cached_property
    @one_blas_thread
    def suspects(self) -> Suspects:
        if self.campaign is None or not self.campaign.annotations:
            return Suspects({}, [])
        held_out = self.scores.held_out_every_label
        return find_suspects(self.campaign, held_out.predictions if held_out else None)

    @cached_property
    def suggested_labels(self) -> dict[str, Name]:
        """The model's prediction by key, for the open rows that will not be used to score it.

        A suggestion for one frame of a burst would sway the labels of the others too.
        """
        fit = self.scores.fit
        if self.campaign is None or fit is None:
            return {}
        matches, bursts = self.campaign.matches.by_key, burst_ids(self.data)
        is_blind = np.isin(bursts, bursts[self.campaign.added.chances > 0])
        if not (keys := [key for key in self.campaign.open_keys if not is_blind[matches[key].row]]):
            return {}
        model = FoldModel(fit.outcome.model, fit.request.data.encoding)
        best = model.predict(self.data.subset([matches[key].row for key in keys])).best.tolist()
        classes = model.class_names
        labels = [classes[value] if classes else float(f"{value:.4g}") for value in best]
        return dict(zip(keys, labels, strict=True))

    @property
    def score_sentences(self) -> list[str]:
        scores = self.scores
        sentences = score_sentences(scores.score, scores.learner.name, True)
        if (here := scores.score_here) is not None:
            metric = find_metric(here.metric)
            metric_name = "" if sentences else f" the {metric.label} to be"
            sentences.append(
                f"{scores.goal_phrase('here').capitalize()}, expect{metric_name} about "
                f"{format_score(metric, here.mean)} ({format_interval(metric, here)}). That comes "
                f"from {counted(here.rows, 'row')}: {here.basis}."
            )
        if sentences and self._train_takes_auto:
            sentences.append(
                f"Rounds are scored with {CAMPAIGN_LEARNER}, which is quick. domi train takes "
                "auto, which is usually better."
            )
        return [*sentences, *scores.remarks]

    @property
    def _train_takes_auto(self) -> bool:
        """Whether the scores' learner is only the default, which `train` does not share."""
        is_named = self.campaign is not None and "learner" in self.campaign.record.settings
        is_default = self.scores.learner.name == CAMPAIGN_LEARNER and not is_named
        return is_default and self.data.x.ndim == 2

    @property
    def warnings(self) -> list[str]:
        """About suspect labels."""
        runs = self.suspects.shifted_runs
        warnings = [run.warning for run in runs]
        in_runs = {row for run in runs for row in run.rows}
        if rows := sorted(self.suspects.contradicted.keys() - in_runs):
            assert self.campaign is not None
            warnings.append(
                f"A model of the other rows clearly contradicts {counted(len(rows), 'label')}, "
                f"first that in {self.campaign.annotations[rows[0]][0].place}. The app shows all "
                "under Review."
            )
        return warnings

    @property
    def classes(self) -> list[str]:
        """Including declared ones that have no label yet."""
        if self.data.task == REGRESSION:
            return []
        known = self.declared_classes if self.campaign is None else self.campaign.labels.classes
        return list(dict.fromkeys([*known, *map(str, self.data.class_names)]))

    @property
    def class_table(self) -> Table:
        """Each class with its number of labels, and with its recall once there is a score."""
        scores, share = self.scores, find_metric("accuracy")
        counts = {str(name): count for name, count in scores.class_counts.items()}
        classes = sorted(self.classes, key=lambda name: -counts.get(name, 0))
        rows = [[name, f"{counts.get(name, 0):,}"] for name in classes]
        if not scores.recalls:
            return Table("Classes", ["Class", "Labels"], rows)
        recalls = {
            str(name): [format_score(share, recall.mean), format_interval(share, recall)]
            for name, recall in scores.recalls.items()
        }
        rows = [[name, count, *recalls.get(name, [MISSING] * 2)] for name, count in rows]
        note = (
            "Recall is the share of a class's rows that the model finds "
            f"{scores.goal_phrase(scores.recall_goal)}. It has a dash where no scored row is of "
            "that class."
        )
        return Table("Classes", ["Class", "Labels", "Recall", "95% interval"], rows, note)

    @property
    def remarks_on_new_labels(self) -> list[str]:
        """That they were guessed to be numbers, or which classes are new since the last round."""
        if (campaign := self.campaign) is None:
            return []
        records = campaign.files.campaigns
        task_was_given = campaign.options.task or any(record.task for record in records)
        if self.data.task == REGRESSION != campaign.as_read.task and not task_was_given:
            remedy = keyword("task", CLASSIFICATION)
            return [f"The labels are read as measured numbers. If they are codes, say {remedy}."]
        known = {name for record in records for name in (*record.seen, *record.classes)}
        known |= set(map(str, campaign.as_read.class_names))
        known = set(map(campaign.labels.known.renamed, known))
        if not (new := [name for name in campaign.labels.classes if name not in known]):
            return []
        return [f"New {'classes' if len(new) > 1 else 'class'}: {listed(new, 50)}."]

    def count_sentences(self, current_round: int) -> list[str]:
        """How many rows are labelled, cannot be labelled, or were left empty in earlier rounds."""
        data = self.data
        domain_count = len(np.unique(data.domain_ids[data.labelled]))
        sentences = [
            f"Labelled so far: {data.labelled.sum():,} of {counted(len(data), 'row')}, in "
            f"{domain_count:,} of {counted(len(data.domain_names), 'domain')}."
        ]
        if (added := data.added) is None:
            return sentences
        disputed = len(self.campaign.disagreements) if self.campaign else 0
        if impossible := np.sum(added.answered & ~data.labelled) - disputed:
            sentences.append(f"Marked as impossible to label: {impossible:,}.")
        in_earlier_round = (added.rounds > 0) & (added.rounds < current_round)
        if empty := np.sum(in_earlier_round & ~added.answered & ~data.labelled):
            sentences.append(
                f"Still empty in earlier rounds, where they can be filled in later: {empty:,}."
            )
        return sentences


def summarize_campaign(campaign: LabelledCampaign, progress: Progress = silent) -> CampaignSummary:
    """What `suggest` would say about the labels so far, with the settings that it remembers."""
    folder = campaign.record.folder
    options = ScoreOptions(**remembered_settings(folder, *(f.name for f in fields(ScoreOptions))))
    request = remembered_settings(folder, "target", "features")
    target, features = request.get("target"), request.get("features")
    scores = campaign_scores(campaign.data, campaign, options, target, features, progress)
    return CampaignSummary(scores, campaign)
