"""The rules that were tried for `suggest`, on the development sets and seeds alone.

    python -m experiments.development.develop_suggest DATA_DIR [RULE ...]

It prints each rule's mean gain over random labels, in points. Rules that are named run alone, and
only on the sets of classes.
"""

import sys
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.spatial.distance import cdist, pdist
from scipy.special import log_softmax, softmax

from domi_jax.core.progress import silent
from domi_jax.labelling.options import SuggestRequest
from domi_jax.labelling.rounds.next_labels import NextLabels, greedy_cover
from domi_jax.labelling.rounds.planning import RoundPlanner
from domi_jax.study.paper.presets import CAMPAIGN
from domi_jax.study.paper.running import study_sweep
from domi_jax.study.sweep.arms import campaign_arm
from domi_jax.study.sweep.replays import Replay, random_rows
from domi_jax.study.sweep.runner import SweepOptions
from experiments.evaluations.campaign_peers import PEERS, SMALL_BUDGET_PEERS, Peer, SmallBudgetPeer

SETS = ("vowels", "phone", "weather", "chembl_ca2")
OUT = "results/develop_suggest"


class Herding(NextLabels):
    """Rows whose mean similarity to every row is that of all rows."""

    def best_rows(self, among, count, planned):
        similar = self._model.lift.similarities(self._points(among), self._points(among))
        wanted, taken, picks = (
            self._similarities(among) @ self._weights,
            np.flatnonzero(self.taken),
            [],
        )
        near = (
            self._model.lift.similarities(self._points(among), self._points(taken)).sum(1)
            if len(taken)
            else np.zeros(len(among))
        )
        for done in range(len(taken), len(taken) + count):
            gains = wanted - near / (done + 1)
            gains[picks] = -np.inf
            picks.append(int(gains.argmax()))
            near += similar[picks[-1]]
        return among[picks]


class Sharper(NextLabels):
    """Coverage with a narrower kernel."""

    def _similarities(self, rows):
        return super()._similarities(rows) ** 4


class Calibrated(NextLabels):
    """As in UHerding, a row weighs 1 − the margin of calibrated probabilities."""

    @cached_property
    def _weights(self):
        data, weights = self.pool.data, np.ones(len(self._points_to_cover), np.float32)
        if len(data.class_names) > 1:
            rows = np.flatnonzero(data.labelled)
            lifted = self._model.lifted(rows).astype(float)
            codes = np.eye(len(data.class_names))[data.class_ids[rows]]
            solved = np.linalg.solve(lifted.T @ lifted + 0.1 * np.eye(lifted.shape[1]), lifted.T)
            leverage = np.einsum("ij,ji->i", lifted, solved)[:, None]
            left_out = (lifted @ solved @ codes - leverage * codes) / (1 - leverage)
            sharpness = max(
                np.geomspace(0.5, 50, 21),
                key=lambda t: np.sum(codes * log_softmax(t * left_out, 1)),
            )
            scores = self._model.lift(self._features_to_cover) @ solved @ codes
            probabilities = np.sort(softmax(sharpness * scores, 1), axis=1)
            weights *= (1 - probabilities[:, -1] + probabilities[:, -2]) ** self.doubt
        return weights / weights.sum()


class Narrowing(NextLabels):
    """As in UHerding, the kernel's width is the least distance between two labelled rows."""

    def _similarities(self, rows):
        distances = pdist(self._points(np.flatnonzero(self.pool.data.labelled)))
        if not distances.any():
            return super()._similarities(rows)
        squares = cdist(self._points(rows), self._points_to_cover, "sqeuclidean")
        return np.exp(-squares / distances[distances > 0].min() ** 2).astype(np.float32)


class CalibratedAndNarrowing(Calibrated, Narrowing):
    pass


@dataclass(frozen=True)
class Rows:
    """A `share` of each round is drawn at random."""

    doubt: float
    share: float = 0
    rule: type = NextLabels

    def __call__(self, data, count, seed):
        planner = RoundPlanner(data, SuggestRequest(rows=count), seed, silent)
        drawn = random_rows(data, round(self.share * count), seed)
        taken = data.labelled | np.isin(np.arange(len(data)), drawn)
        rule = self.rule(planner.next_labels.pool, taken, self.doubt)
        return np.append(
            drawn, rule.best_rows(np.flatnonzero(~taken), count - len(drawn), drawn[:0])
        )


ROWS = {
    **{f"doubt{doubt}": Rows(doubt) for doubt in (0, 1, 2, 4)},
    "doubt2-quarter-random": Rows(2, 0.25),
    "doubt1-sharper": Rows(1, rule=Sharper),
    **{f"doubt{doubt}-herding": Rows(doubt, rule=Herding) for doubt in (0, 2)},
    "calibrated": Rows(1, rule=Calibrated),
    "narrowing": Rows(1, rule=Narrowing),
    "calibrated-narrowing": Rows(1, rule=CalibratedAndNarrowing),
    **{name: Peer(name) for name in PEERS},
    **{f"{name}-unit": SmallBudgetPeer(name, True) for name in SMALL_BUDGET_PEERS},
    **{name: SmallBudgetPeer(name, False) for name in SMALL_BUDGET_PEERS},
}


def covering_domains(data, count, seed):
    """The rule for rows, with a domain's nearest row in place of a row."""
    rule = RoundPlanner(data, SuggestRequest(domains=count), seed, silent).next_labels
    offered = np.unique(data.domain_ids[~data.labelled])
    similar = np.array(
        [rule._similarities(np.flatnonzero(data.domain_ids == d)).max(0) for d in offered]
    )
    picks = greedy_cover(similar, rule._coverage_of_taken, rule._weights, count)
    return np.flatnonzero(np.isin(data.domain_ids, offered[picks]))


ARMS = [
    *CAMPAIGN.arms,
    campaign_arm("covering-domains", Replay(covering_domains, True), "random-domains"),
    *(campaign_arm(name, Replay(rule, False), "random-rows") for name, rule in ROWS.items()),
]


def main(folder, *rules):
    arms = tuple(arm for arm in ARMS if not rules or arm.name in ("random-rows", *rules))
    sets = SETS[:-1] if rules else SETS
    study = replace(CAMPAIGN, datasets=sets, arms=arms, first_seed=1000, seeds=10, source=folder)
    runs = pd.DataFrame(map(vars, study_sweep(study, SweepOptions(), OUT).run()))
    scores = 100 * runs.pivot_table("test", ["backbone", "dataset", "seed"], "arm").dropna()
    gains = pd.DataFrame(
        {a.name: scores[a.name] - scores[a.baselines[0]] for a in arms if a.baselines}
    )
    for by in (["dataset", "backbone"], "backbone"):
        print(gains.groupby(by).mean().T.round(1).to_string())
    by_seed = gains.query("dataset != 'chembl_ca2'").groupby("seed").mean()
    print("On the sets of classes, with standard errors over seeds:")
    print(by_seed.agg(["mean", "sem"]).T.round(2).to_string())


if __name__ == "__main__":
    main(*sys.argv[1:]) if sys.argv[1:] else sys.exit(__doc__)
