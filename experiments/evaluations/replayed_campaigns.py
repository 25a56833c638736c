"""A campaign as its folder would record it, replayed in memory on data whose labels are known."""

from copy import deepcopy

import numpy as np

from domi_jax.core.added_labels import AddedLabels
from domi_jax.core.progress import silent
from domi_jax.labelling.options import ScoreOptions, SuggestRequest
from domi_jax.labelling.progress.scores import CampaignScores
from domi_jax.labelling.rounds.planning import RoundPlanner
from domi_jax.study.sweep.replays import with_labels_of


class Replayed:
    """`in_target` marks rows of `whole` that are a target's. A `target` gets no labels."""

    def __init__(self, whole, learner, seed, in_target=None, target=None):
        self.whole, self.scoring, self.in_target = (
            whole,
            ScoreOptions(learner, seed=seed),
            in_target,
        )
        self.target = target if in_target is None else whole.subset(in_target)
        self.rounds, self.chances = np.zeros(len(whole), int), np.zeros(len(whole))
        self.of_whole_domains, self.draws = np.zeros(len(whole), bool), ()

    @property
    def data(self):
        shown = self.rounds > 0
        data = with_labels_of(self.whole, shown)
        data.added = AddedLabels(
            rounds=self.rounds.copy(),
            answered=shown,
            chances=self.chances.copy(),
            whole=self.of_whole_domains.copy(),
            prompted=np.zeros(len(data), bool),
            by_confidence=np.zeros(len(data), bool),
            arrivals=np.zeros(len(data), int),
            draws=self.draws,
            campaigns=(),
            own_labels=None,
            own_task=data.task,
        )
        return data

    def label(self, **asked):
        """One more round."""
        request = SuggestRequest(**asked, target=self.target)
        plan = RoundPlanner(
            self.data,
            request,
            self.scoring.seed,
            silent,
            is_recorded=True,
            in_target=self.in_target,
        ).plan()
        self.rounds[plan.rows] = self.rounds.max() + 1
        self.chances[plan.rows], self.of_whole_domains[plan.rows] = plan.chances, plan.whole
        self.draws += (plan.draw(self.whole),)
        return plan

    def copy(self):
        return deepcopy(self, {id(self.whole): self.whole})

    def scores(self):
        return CampaignScores(self.data, self.scoring, self.target, self.in_target)
