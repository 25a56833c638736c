"""The rules that were tried for `suggest`, on the development sets and seeds alone.

    python experiments/develop_suggest.py DATA_DIR [I/N]

It prints each rule's mean gain over random labels, in points.
"""

import sys
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from domi_jax.core.options import part_of_several
from domi_jax.core.progress import silent
from domi_jax.core.records import load_records
from domi_jax.labelling.next_labels import NextLabels, greedy_cover
from domi_jax.labelling.planning import Planner, Request
from domi_jax.study.arms import campaign_arm
from domi_jax.study.paper.presets import CAMPAIGN
from domi_jax.study.paper.running import study_sweep
from domi_jax.study.replays import Replay, random_rows
from domi_jax.study.sweep import SweepOptions

SETS = ("vowels", "phone", "weather", "chembl_ca2")
OUT = "results/develop_suggest"


class Herding(NextLabels):
    """Rows whose mean similarity to every row is that of all rows."""

    def rows(self, among, count, beside):
        similar = self._model.lift.similarities(self._points(among), self._points(among))
        wanted, taken, picks = self._similar(among) @ self._weights, np.flatnonzero(self.taken), []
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

    def _similar(self, rows):
        return super()._similar(rows) ** 4


@dataclass(frozen=True)
class Rows:
    """A `share` of each round is drawn at random."""

    doubt: float
    share: float = 0
    rule: type = NextLabels

    def __call__(self, data, count, seed):
        planner = Planner(data, Request(rows=count), seed, silent, None)
        drawn = random_rows(data, round(self.share * count), seed)
        taken = data.labelled | np.isin(np.arange(len(data)), drawn)
        rule = self.rule(planner.next.pool, taken, self.doubt)
        return np.append(drawn, rule.rows(np.flatnonzero(~taken), count - len(drawn), drawn[:0]))


ROWS = {
    **{f"doubt{doubt}": Rows(doubt) for doubt in (0, 1, 2, 4)},
    "doubt2-quarter-random": Rows(2, 0.25),
    "doubt1-sharper": Rows(1, rule=Sharper),
    **{f"doubt{doubt}-herding": Rows(doubt, rule=Herding) for doubt in (0, 2)},
}


def covering_domains(data, count, seed):
    """The rule for rows, with a domain's nearest row in place of a row."""
    rule = Planner(data, Request(domains=count), seed, silent, None).next
    offered = np.unique(data.domain_ids[~data.labelled])
    similar = np.array(
        [rule._similar(np.flatnonzero(data.domain_ids == d)).max(0) for d in offered]
    )
    picks = greedy_cover(similar, rule._nearest_taken, rule._weights, count)
    return np.flatnonzero(np.isin(data.domain_ids, offered[picks]))


ARMS = [
    *CAMPAIGN.arms,
    campaign_arm("covering-domains", Replay(covering_domains, True), "random-domains"),
    *(campaign_arm(name, Replay(rule, False), "random-rows") for name, rule in ROWS.items()),
]


def main(folder, shard="1/1"):
    study = replace(
        CAMPAIGN, datasets=SETS, arms=tuple(ARMS), first_seed=1000, seeds=10, source=folder
    )
    study_sweep(study, SweepOptions(shard=part_of_several(shard)), OUT).run()
    runs = pd.DataFrame(vars(record) for record in load_records(OUT))
    scores = 100 * runs.pivot_table("test", ["backbone", "dataset", "seed"], "arm").dropna()
    gains = pd.DataFrame(
        {a.name: scores[a.name] - scores[a.baselines[0]] for a in ARMS if a.baselines}
    )
    for by in (["dataset", "backbone"], "backbone"):
        print(gains.groupby(by).mean().round(1).to_string())


if __name__ == "__main__":
    main(*sys.argv[1:]) if len(sys.argv) in (2, 3) else sys.exit(__doc__)
