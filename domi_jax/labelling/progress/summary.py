"""All that is said of a campaign's labels, by the command, on its page and in the app."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from domi_jax.campaign.labels.parsing import CLASSES, NUMBERS
from domi_jax.campaign.merging import LabelledCampaign
from domi_jax.core.data import DomainData
from domi_jax.core.errors import keyword
from domi_jax.core.formatting import counted
from domi_jax.core.types import Name
from domi_jax.labelling.progress.advice import Advice, advise
from domi_jax.labelling.progress.scores import CampaignScores
from domi_jax.labelling.progress.suspects import Suspects, suspects_of
from domi_jax.labelling.rounds.recording import last_round
from domi_jax.learners.cross_validation import FoldModel
from domi_jax.report.score import format_interval, format_score, score_sentences
from domi_jax.report.tables import MISSING, Table, listed
from domi_jax.scoring.metrics import METRICS, find_metric


@dataclass(frozen=True, eq=False)
class CampaignSummary:
    """`declared` are the classes that were given, where no campaign has them."""

    standing: CampaignScores
    opened: LabelledCampaign | None = None
    declared: list[str] = field(default_factory=list)

    @property
    def data(self) -> DomainData:
        return self.standing.data

    @cached_property
    def advice(self) -> Advice:
        unfinished = ""
        if self.opened is not None:
            last = last_round(self.opened)
            if 0 < last.answered < len(last.rows) / 2:
                unfinished = (
                    f"Only {last.answered:,} of the {len(last.rows):,} rows of round "
                    f"{last.number} are filled in."
                )
        return advise(self.standing, unfinished)

    @cached_property
    def suspects(self) -> Suspects:
        if self.opened is None or not self.opened.answers:
            return Suspects({}, [])
        checked = self.standing.every_label
        return suspects_of(self.opened, checked.predictions if checked else None)

    @cached_property
    def open_keys(self) -> list[str]:
        """Of the recorded rows that wait for an answer."""
        assert self.opened is not None and self.data.added is not None
        spots, done = self.opened.located.spots, self.data.added.answered | self.data.labelled
        keys = (key for key, (asked, _) in self.opened.papers.places.items() if not asked.withdrawn)
        return [key for key in keys if key in spots and not done[spots[key].row]]

    @cached_property
    def suggestions(self) -> dict[str, Name]:
        """The model's labels for open rows, but for those that are scored as a random sample."""
        fit = self.standing.fit
        if self.opened is None or fit is None or self.standing.scoring.random_labels:
            return {}
        spots = self.opened.located.spots
        if not (keys := [key for key in self.open_keys if not spots[key].chance]):
            return {}
        model = FoldModel(fit.outcome.model, fit.request.data.encoding)
        best = model.predict(self.data.subset([spots[key].row for key in keys])).best.tolist()
        labels = (
            [model.class_names[at] for at in best]
            if model.class_names
            else [float(f"{v:.4g}") for v in best]
        )
        return dict(zip(keys, labels, strict=True))

    @property
    def score_sentences(self) -> list[str]:
        standing = self.standing
        said = score_sentences(standing.score, standing.learner.name, True)
        if (here := standing.score_here) is not None:
            metric = find_metric(here.metric)
            what = "" if said else f" the {metric.label} to be"
            said.append(
                f"{standing.where('here').capitalize()}, expect{what} about "
                f"{format_score(metric, here.mean)} ({format_interval(metric, here)}). "
                f"That comes from {counted(here.rows, 'row')}: {here.basis}."
            )
        return [*said, *standing.remarks]

    @property
    def warnings(self) -> list[str]:
        contradicted, shifts = self.suspects
        said = [shift.sentence for shift in shifts]
        if others := sorted(contradicted.keys() - {row for shift in shifts for row in shift.rows}):
            assert self.opened is not None
            first = self.opened.answers[others[0]][0].place
            said.append(
                f"A model of the other rows clearly contradicts {counted(len(others), 'label')}, "
                f"first that in {first}. The app shows all under Review."
            )
        return said

    @property
    def classes(self) -> list[str]:
        if self.data.task == "regression":
            return []
        given = self.declared if self.opened is None else self.opened.meaning.classes
        own = list(map(str, self.data.class_names))
        return list(dict.fromkeys([*given, *own]))

    @property
    def new_classes(self) -> list[str]:
        """Those that people have typed since the last round was made."""
        if self.opened is None:
            return []
        known = {name for c in self.opened.papers.campaigns for name in (*c.seen, *c.classes)}
        known |= set(map(str, self.opened.parts[None].data.class_names))
        return [name for name in self.opened.meaning.classes if name not in known]

    @property
    def class_table(self) -> Table:
        share = METRICS["accuracy"]
        count_of = {str(name): count for name, count in self.standing.class_counts.items()}
        goal = "new" if self.standing.score and self.standing.goal != "here" else "here"
        score = self.standing.score if goal == "new" else self.standing.score_here
        recalls = {str(name): each for name, each in score.by_class.items()} if score else {}
        rows = []
        for name in sorted(self.classes, key=lambda name: -count_of.get(name, 0)):
            recall = recalls.get(name)
            cells = (
                [format_score(share, recall.mean), format_interval(share, recall)]
                if recall
                else [MISSING] * 2
            )
            rows.append([name, f"{count_of.get(name, 0):,}", *(cells if score else ())])
        if score is None:
            return Table("Classes", ["Class", "Labels"], rows)
        note = (
            "Recall is the share of a class's rows that the model finds "
            f"{self.standing.where(goal)}. It has a dash where no scored row is of that class."
        )
        return Table("Classes", ["Class", "Labels", "Recall", "95% interval"], rows, note)

    @property
    def _are_numbers_by_guess(self) -> bool:
        if self.opened is None or self.data.task != NUMBERS:
            return False
        recorded = any(campaign.task for campaign in self.opened.papers.campaigns)
        return not (
            recorded or self.opened.options.task or self.opened.parts[None].data.task == NUMBERS
        )

    @property
    def class_news(self) -> list[str]:
        if self._are_numbers_by_guess:
            remedy = keyword("task", CLASSES)
            return [f"The labels are read as measured numbers. If they are codes, say {remedy}."]
        if not (new := self.new_classes):
            return []
        return [f"New {'classes' if new[1:] else 'class'}: {listed(new, 50)}."]

    def progress(self, before_round: int) -> str:
        data = self.data
        domains = len(np.unique(data.domain_ids[data.labelled]))
        said = (
            f"Labelled so far: {data.labelled.sum():,} of {counted(len(data), 'row')}, in "
            f"{domains:,} of {counted(len(data.domain_names), 'domain')}."
        )
        if (added := data.added) is None:
            return said
        disputed = len(self.opened.disagreements) if self.opened else 0
        if impossible := np.sum(added.answered & ~data.labelled) - disputed:
            said += f" Marked as impossible to label: {impossible:,}."
        earlier = (added.rounds > 0) & (added.rounds < before_round)
        if blank := np.sum(earlier & ~added.answered & ~data.labelled):
            said += f" Still empty in earlier rounds, where they can be filled in later: {blank:,}."
        return said
