"""The `campaign` preset beside scikit-activeml's rules, and beside more random labels.

    python experiments/evaluations/campaign_peers.py DATA_DIR OUT_DIR [SEEDS]

It adds its runs to those of the preset in OUT_DIR, and prints the manual's tables.
"""

import sys
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from skactiveml.classifier import SklearnClassifier
from skactiveml.pool import (
    Badge,
    CoreSet,
    DropQuery,
    MaxHerding,
    ProbCover,
    TypiClust,
    UncertaintySampling,
)
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import normalize

from domi_jax.core.rows import shift_and_scale
from domi_jax.core.threads import ignoring_warnings
from domi_jax.labelling.rounds.next_labels import SAMPLE_SIZE
from domi_jax.learners.estimator import flatten_rows
from domi_jax.scoring.paired import crossed_estimate, mean_estimate
from domi_jax.study.paper.presets import CAMPAIGN
from domi_jax.study.paper.running import study_sweep
from domi_jax.study.sweep.arms import campaign_arm
from domi_jax.study.sweep.replays import Replay, random_domains, random_rows
from domi_jax.study.sweep.runner import SweepOptions

PEERS = ("margin", "BADGE", "CoreSet")
# Whether each gets vectors of length 1: the better way on the development sets.
SMALL_BUDGET_PEERS = {"TypiClust": False, "ProbCover": False, "MaxHerding": True, "DropQuery": True}


@dataclass(frozen=True)
class Peer:
    """With logistic regression, on the inputs that our learners get. It starts at random."""

    name: str

    def __call__(self, data, count, seed):
        if len(data.class_names) < 2 and self.name != "CoreSet":  # also where labels are numbers
            return random_rows(data, count, seed)
        x = flatten_rows(data.x[:])
        shift, scale = shift_and_scale(x, data.encoding.embedding_numbers)
        return query(
            self.name,
            (x - shift) * scale,
            np.where(data.labelled, data.class_ids, np.nan),
            count,
            seed,
        )


def query(name, x, y, count, seed):
    state = {"random_state": seed % 2**32}
    if name == "CoreSet":
        return CoreSet(**state).query(x, y, batch_size=count)
    model = SklearnClassifier(LogisticRegression(max_iter=1000), **state)
    rule = Badge(**state) if name == "BADGE" else UncertaintySampling("margin_sampling", **state)
    with ignoring_warnings(module="sklearn|skactiveml"):
        return np.array(rule.query(x, y, model, batch_size=count))


@dataclass(frozen=True)
class SmallBudgetPeer:
    """These cluster the rows, or hold a matrix of all pairs, so they get a sample as ours does."""

    name: str
    unit_length: bool

    def __call__(self, data, count, seed):
        if data.task == "regression" or (len(data.class_names) < 2 and self.name == "DropQuery"):
            return random_rows(data, count, seed)
        rows = np.append(np.flatnonzero(data.labelled), random_rows(data, SAMPLE_SIZE, seed))
        x = flatten_rows(data.x[rows])
        shift, scale = shift_and_scale(x, data.encoding.embedding_numbers)
        x = (x - shift) * scale
        lengths = np.linalg.norm(x, axis=1)
        x = normalize(x) if self.unit_length else x / np.median(lengths)
        y = np.where(data.labelled, data.class_ids, np.nan)[rows]
        with ignoring_warnings(module="sklearn|skactiveml"):
            picks = rows[self.query(x, y, count, seed % 2**32, np.median(lengths))]
        # TypiClust may name a row twice. Random ones make up the count.
        return np.array(list(dict.fromkeys([*picks, *random_rows(data, count, seed)]))[:count])

    def query(self, x, y, count, seed, length):
        if self.name == "DropQuery":
            model = SklearnClassifier(LogisticRegression(max_iter=1000), random_state=seed)
            rule = DropQuery(cluster_algo_dict={"random_state": seed}, random_state=seed)
            return rule.query(x * length, y, model, batch_size=count)
        rules = {
            "TypiClust": TypiClust(random_state=seed),
            "ProbCover": ProbCover(deltas=np.arange(0.1, 2.1, 0.1), random_state=seed),
            "MaxHerding": MaxHerding(False, metric_dict={"gamma": 1.0}, random_state=seed),
        }
        return rules[self.name].query(x, y, batch_size=count)


ARMS = (
    *CAMPAIGN.arms,
    *(campaign_arm(name, Replay(Peer(name), False), "random-rows") for name in PEERS),
    *(
        campaign_arm(name, Replay(SmallBudgetPeer(name, unit), False), "random-rows")
        for name, unit in SMALL_BUDGET_PEERS.items()
    ),
    campaign_arm("more-domains", Replay(random_domains, True, 2), "random-domains"),
    campaign_arm("more-rows", Replay(random_rows, False, 2), "random-rows"),
)


def gain(runs, arm, baseline):
    """In points, with an interval that allows for reused test domains."""
    ours, theirs = ({run.seed: run for run in runs if run.arm == name} for name in (arm, baseline))
    values = {seed: 100 * (run.test - theirs[seed].test) for seed, run in ours.items()}
    units = {
        seed: {
            unit: (rows, 100 * (score - theirs[seed].units[unit][1]))
            for unit, (rows, score) in run.units.items()
        }
        for seed, run in ours.items()
    }
    return crossed_estimate(values, units)


def shown(estimate):
    text = f"{estimate.mean:+z.1f} ± {estimate.margin:.1f}"
    return f"**{text}**" if estimate.sign else text


def line(*cells):
    print("|", " | ".join(cells), "|")


def tables(records):
    learners, sets = CAMPAIGN.backbones, sorted({run.dataset for run in records})
    runs = {
        (name, learner): [r for r in records if (r.dataset, r.backbone) == (name, learner)]
        for name in sets
        for learner in learners
    }
    line("", *(f"{what}: {own}" for what in ("domains", "rows") for own in learners))
    for name in sets:
        arms = [(f"suggest-{what}", f"random-{what}") for what in ("domains", "rows")]
        line(name, *(shown(gain(runs[name, own], *pair)) for pair in arms for own in learners))

    frame = pd.DataFrame(vars(run) for run in records)
    scores = 100 * frame.pivot_table("test", ["backbone", "dataset", "seed"], "arm")
    means = scores.groupby(["backbone", "dataset"]).mean()
    gap = means["all"] - means["random-domains"]
    closed = ((means["suggest-domains"] - means["random-domains"]) / gap).clip(upper=1)[gap > 0]
    print(f"\nShare of the gap closed by whole domains:\n{closed.unstack().T.round(2)}")
    print(closed.groupby("backbone").mean().round(2).to_dict())

    of_classes = frame.dataset[frame.metric == "accuracy"].unique()
    among = closed[closed.index.get_level_values("dataset").isin(of_classes)]
    print("On the sets of classes:", among.groupby("backbone").mean().round(2).to_dict())

    print("\nMean gain over random rows, on the sets of classes:")
    classes = scores[scores.index.get_level_values("dataset").isin(of_classes)]
    line("", *learners, "mean", "ours against it")
    for arm in ("suggest-rows", *PEERS, *SMALL_BUDGET_PEERS, "more-rows"):
        by_seed = (classes[arm] - classes["random-rows"]).groupby(["seed", "backbone"]).mean()
        lead = (classes["suggest-rows"] - classes[arm]).groupby("seed").mean()
        columns = [*(by_seed[:, own] for own in learners), by_seed.groupby("seed").mean(), lead]
        line(arm, *(shown(mean_estimate(column)) for column in columns))

    print("\nRandom labels that match one of ours, if the score rises with their logarithm:")
    overall = classes.groupby("backbone").mean()
    for what in ("domains", "rows"):
        ours, twice = (
            overall[f"{a}-{what}"] - overall[f"random-{what}"] for a in ("suggest", "more")
        )
        print(what, (2 ** (ours / twice)).round(2).to_dict())


def main(folder, out, seeds=CAMPAIGN.seeds):
    study = replace(CAMPAIGN, arms=ARMS, seeds=int(seeds), source=folder)
    tables(study_sweep(study, SweepOptions(), out).run())


if __name__ == "__main__":
    main(*sys.argv[1:]) if len(sys.argv) in (3, 4) else sys.exit(__doc__)
