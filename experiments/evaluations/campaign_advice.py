"""Whether the advice of `suggest` is right, and how often its intervals hold the truth.

    python experiments/evaluations/campaign_advice.py DATA_DIR OUT_DIR [development]

A campaign doubles its labels with each round, so the next round shows what twice the labels bring.
Finished campaigns are kept, and several processes may share OUT_DIR.
"""

import sys
from functools import cache
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from cases import ALL_SETS, DEVELOPMENT, kept
from replayed_campaigns import Replayed

from domi_jax.core.progress import without_notices
from domi_jax.core.seeds import generator
from domi_jax.labelling.progress.advice import STOP, advise
from domi_jax.labelling.progress.forecast import WORTH_DOUBLING
from domi_jax.scoring.metrics import find_metric, metric_for
from domi_jax.scoring.predictions import ScoredPredictions
from domi_jax.study.paper.natural import read_set

KINDS = ("rows", "domains", "target", "unlabelled target")
FIRST, MOST_ROWS, MOST_SCORED = 50, 12_000, 5000
MOST_LABELS, MOST_LABELS_IF_WIDE, MOST_LABELS_FOR_TREES = 6400, 1600, 800


def split(data, seed):
    """The rows at hand, those of the 30% of domains that are new, and a target among the new."""
    random = generator(seed, "advice")
    domains = random.permutation(len(data.domain_names))
    held = domains[: round(0.3 * len(domains))]
    rows = random.permutation(np.flatnonzero(data.labelled))
    new = np.isin(data.domain_ids[rows], held)
    pool = np.flatnonzero(data.labelled & ~np.isin(data.domain_ids, held))
    # Large domains are thinned, so that a few dozen whole ones make a campaign.
    pool = np.sort(rows[~new][:MOST_ROWS]) if len(pool) > MOST_ROWS else pool
    enough = np.searchsorted(np.cumsum(data.domain_sizes[held]), 1000) + 1
    target = rows[np.isin(data.domain_ids[rows], held[:enough])][:MOST_SCORED]
    return pool, np.sort(rows[new][:MOST_SCORED]), np.sort(target)


def score_of(model, data, rows, by_domain=False):
    predicted = model.predict(data.subset(rows))
    answers = ScoredPredictions.of(predicted, model.class_names, data, rows)
    metric = find_metric(metric_for(data, None))
    return metric.value(answers.with_domains_alike() if by_domain else answers)


def campaign(data, kind, learner, seed):
    """A line for each round that another followed."""
    pool, new, target = split(data, seed)
    places, how = pool, {}
    if kind == "target":
        places = np.append(pool, target)
        how = {"in_target": np.arange(len(places)) >= len(pool)}
    elif kind == "unlabelled target":
        how = {"target": data.subset(target)}
    replay, before = Replayed(data.subset(places), learner, seed, **how), None
    wide = np.prod(data.x.shape[1:]) > 500
    most = min(MOST_LABELS_IF_WIDE if wide else MOST_LABELS, 0.7 * len(pool))
    most = min(most, MOST_LABELS_FOR_TREES) if learner == "trees" else most
    most = min(most, 0.8 * len(target)) if kind == "target" else most
    while 2 * (count := int(np.sum(replay.rounds > 0))) <= most:
        if kind == "domains":
            replay.label(domains=len(np.unique(replay.whole.domain_ids[replay.rounds > 0])) or 4)
        else:
            replay.label(rows=count or FIRST)
        if (fit := (scores := replay.scores()).fit) is None:
            continue
        model, left = fit.outcome.model, np.setdiff1d(target, places[replay.rounds > 0])
        if "target" not in kind:
            left = generator(seed, "left").permutation(places[replay.rounds == 0])[:MOST_SCORED]
        if not len(left):
            return
        if before is not None:
            line, earlier = before
            gains = {
                "here": score_of(model, data, left) - score_of(earlier, data, left),
                "new": score_of(model, data, new, True) - score_of(earlier, data, new, True),
            }
            yield line | {"gains": gains}
        if 2 * np.sum(replay.rounds > 0) <= most:
            truths = {"here": score_of(model, data, left), "new": score_of(model, data, new, True)}
            before = described(scores, truths), model


def described(scores, truths):
    advice = advise(scores)
    halves = {goal: half for goal, half in scores.last_doublings.items() if half}
    return {
        "labels": int(scores.data.labelled.sum()),
        "advice": advice.decision,
        "forecasts": {goal: [f.mean, f.low, f.high] for goal, f in advice.forecasts.items()},
        "halves": {g: [h.observed.mean, h.observed.high, h.expected] for g, h in halves.items()},
        "scores": {g: [s.mean, s.low, s.high, truths[g]] for g, s in scores.by_goal.items()},
    }


def report_advice(frame):
    frame["gain"] = [
        line.gains["here"] if "target" in line.kind else max(line.gains.values())
        for line in frame.itertuples()
    ]
    frame["worth it"] = frame.gain > WORTH_DOUBLING
    how = {"run": "size", "worth it": ["sum", "mean"], "gain": "median"}
    for by in (["advice"], ["advice", "kind"], ["advice", "set"]):
        print(frame.groupby(by).agg(how).round(3).to_string())
    late = []
    for _, rounds in frame.groupby("run"):
        # The curve is flat from the round after which no doubling gains two points.
        flat = ~np.maximum.accumulate(rounds["worth it"].to_numpy()[::-1])[::-1]
        if flat.any():
            stops = np.flatnonzero(rounds.advice[flat] == STOP)
            late.append((flat.sum(), stops[0] if len(stops) else "never"))
    print(f"{frame.run.nunique()} campaigns. Of those that went flat, how many said stop how late:")
    late = pd.DataFrame(late, columns=["flat rounds", "doublings late"]).astype(str)
    print(late.value_counts().unstack(fill_value=0))


def report_intervals(frame):
    scores = pd.DataFrame(
        (line.set, line.kind, goal, mean - truth, (high - low) / 2, low <= truth <= high)
        for line in frame.itertuples()
        for goal, (mean, low, high, truth) in line.scores.items()
    )
    forecasts = pd.DataFrame(
        (line.set, line.kind, goal, mean - gain, (high - low) / 2, gain <= high)
        for line in frame.itertuples()
        for goal, (mean, low, high) in line.forecasts.items()
        for gain in [line.gains[goal]]
    )
    how = {"error": "median", "half width": "median", "held": ["mean", "size"]}
    for name, table in {"Scores": scores, "Forecasts": forecasts}.items():
        table.columns = ["set", "kind", "goal", "error", "half width", "held"]
        for by in (["goal", "kind"], ["goal"], ["set"]):
            print(name, table.groupby(by).agg(how).round(3).to_string(), sep="\n")


def main(folder, out, development=None):
    lines, data_of = [], cache(lambda name: read_set(ALL_SETS[name], Path(folder)))
    seeds, names = (range(1000, 1005), DEVELOPMENT) if development else (range(1), ALL_SETS)
    for seed, name, kind in product(seeds, names, KINDS):
        for learner in ["linear"] + ["trees"] * (seed % 5 == 0 and kind == "rows"):
            run = f"{name}-{kind}-{learner}-{seed}"
            found = kept(out, run, lambda: campaign(data_of(name), kind, learner, seed))  # noqa: B023
            lines += [{"set": name, "kind": kind, "run": run} | each for each in found]
    report_advice(pd.DataFrame(lines))
    report_intervals(pd.DataFrame(lines))


if __name__ == "__main__":
    with without_notices():
        main(*sys.argv[1:]) if len(sys.argv) in (3, 4) else sys.exit(__doc__)
