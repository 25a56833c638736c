"""The promises of a campaign in a real folder, whose rounds and edits come in a random order."""

import tempfile
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

import domi_jax as domi
from domi_jax.campaign.record import Campaign
from domi_jax.core.groups import means_by
from domi_jax.core.progress import silent
from domi_jax.data import LoadOptions
from domi_jax.loading.campaigns import apply_campaign

from .checks import ERROR, Check, check_error, check_intervals, true_score
from .situations import CLASSES

ROUND_ROWS, RANDOM_ROWS, STEPS = 60, 150, 4


class SimulatedCampaign:
    """A person who labels `truth`, of which only the `present` rows are in the data so far."""

    def __init__(self, truth, folder, random, seed):
        self.truth, self.folder, self.random, self.seed = truth, folder, random, seed
        self.present = np.ones(len(truth), bool)
        self.asked = np.zeros(len(truth), bool)

    @property
    def rows(self):
        return self.truth.subset(self.present)

    @property
    def labelled(self):
        options = LoadOptions(label_sheets=[self.folder])
        return apply_campaign(self._unlabelled, options, silent).data

    @property
    def _unlabelled(self):
        rows = self.rows
        return rows.relabelled(None, rows.domain)

    def label_round(self, filled=1.0, **request):
        """Fills in that share of the round's sheet, from the top."""
        rows = self.rows
        suggestion = domi.suggest(
            self._unlabelled, out=self.folder, score=False, seed=self.seed, **request
        )
        # As `--task` does, or a few amounts among many zeros would be read as classes.
        replace(Campaign.load(self.folder), task=self.truth.task).save()
        self.asked[np.flatnonzero(self.present)[suggestion.indices]] = True
        if suggestion.sheet is not None:
            sheet = pd.read_csv(suggestion.sheet, dtype=str, keep_default_na=False)
            is_done = np.arange(len(sheet)) < round(filled * len(sheet))
            sheet["label"] = np.where(is_done, rows.y[suggestion.indices].astype(str), "")
            sheet.to_csv(suggestion.sheet, index=False)

    def train(self):
        return domi.train(self.labelled, backbone="linear", seed=self.seed)

    def hold_back_rows(self):
        """The rows that come later are unlike the others: a late season, or further domains."""
        truth = self.truth
        is_late = truth.x[:, 0] > 0.6
        if len(truth.domain_names) > 3 and self.random.random() < 0.5:
            is_late = truth.domain_ids % 4 == 0
        self.present, self.late = ~is_late, is_late

    def random_step(self, has_classes):
        kinds = ["chosen", "random", "add", "remove", *["find", "review", "check"] * has_classes]
        kind, filled = self.random.choice(kinds), self.random.choice([1.0, 1.0, 0.5, 0.0])
        if kind == "add":
            self.present |= self.late
            self.late = np.zeros_like(self.late)
        elif kind == "remove":
            self.present &= self.asked | (self.truth.x[:, 1] < 1)
        else:
            with suppress(domi.DomiError):  # such as a class to find that nobody has seen yet
                self.label_round(filled, rows=ROUND_ROWS, **self._request(kind))

    def _request(self, kind):
        if kind in ("review", "check"):
            return {kind: self.train(), "error": ERROR}
        return {"chosen": {}, "random": {"random": True}, "find": {"find": str(CLASSES[-1])}}[kind]


def check_campaign(world, seed, with_random_steps):
    """Every campaign has a round of chosen rows and one of random rows."""
    situation, random = world.situation, world.random
    with tempfile.TemporaryDirectory() as folder:
        campaign = SimulatedCampaign(world.draw(situation.domains), Path(folder), random, seed)
        steps_before = random.integers(STEPS + 1) if with_random_steps else 0
        if with_random_steps:
            campaign.hold_back_rows()
        campaign.label_round(rows=ROUND_ROWS)
        for _ in range(steps_before):
            campaign.random_step(situation.has_classes)
        filled = random.choice([1.0, 0.6]) if with_random_steps else 1.0
        campaign.label_round(filled, rows=RANDOM_ROWS, random=True)
        for _ in range(STEPS - steps_before if with_random_steps else 0):
            campaign.random_step(situation.has_classes)
        suffix = ", random steps" if with_random_steps else ""
        for check in _checks(campaign):
            yield check._replace(promise=check.promise + suffix)


def _checks(campaign):
    truth, labelled = campaign.rows, campaign.labelled
    yield from _counts(truth, labelled, campaign.seed)
    model, rest = campaign.train(), ~labelled.labelled
    predicted = model.predict(labelled)[rest]
    score = domi.suggest(labelled, rows=1, seed=campaign.seed).score_here
    yield check_intervals("score here", [score], [true_score(predicted, truth.subset(rest), False)])
    if truth.values is None:
        try:
            accepted = model.accepted(labelled, error=ERROR)[rest]
        except domi.DomiError:
            yield Check("error here")
        else:
            confidence = model.probabilities(labelled).max(axis=1)[rest]
            yield check_error("error here", accepted, predicted != truth.y[rest], confidence)


def _counts(truth, labelled, seed):
    try:
        estimate = domi.estimate(labelled, seed=seed)
    except domi.DomiError:
        yield from (Check("count"), Check("by domain"))
        return
    if truth.values is None:
        names = [name for name in estimate.classes if name in truth.class_names]
        table, unit = truth.y[:, None] == np.array(names), 1.0
    else:
        names, table, unit = estimate.classes, truth.values[:, None], truth.values.std()
    table = table.astype(float)
    yield check_intervals("count", [estimate.overall[n] for n in names], table.mean(axis=0), unit)

    means = means_by(table, truth.domain_ids)
    by_domain = [[estimate.by_domain[d][name] for name in names] for d in truth.domain_names]
    intervals = [interval for of_domain in by_domain for interval in of_domain]
    yield check_intervals("by domain", intervals, means.ravel(), unit)
    # The domain with the most of the last class is the one that its owner will look at.
    top = means[:, -1].argmax()
    yield check_intervals("top domain", [by_domain[top][-1]], [means[top, -1]], unit)
