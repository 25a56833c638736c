"""How often the interval of `train` holds the score on domains that it never saw.

    python experiments/evaluations/score_intervals.py DATA_DIR OUT_DIR [development]

A few random domains get labels. The truth is the model's score on all the others, each counting
the same, by scikit-learn's metrics. One model serves all the metrics of its task. Finished cases
are kept, and several processes may share OUT_DIR.
"""

import sys
from functools import cache, partial
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from cases import DEVELOPMENT, kept
from sklearn import metrics

from domi_jax.core.groups import ranks_within
from domi_jax.core.progress import without_notices
from domi_jax.core.threads import ignoring_warnings
from domi_jax.learners import find_learner
from domi_jax.learners.config import TrainConfig
from domi_jax.scoring.score import Score
from domi_jax.study.paper.natural import RAW_SETS, SETS, read_set
from domi_jax.training.fit_score import score_fit
from domi_jax.training.fitting import fit_model
from domi_jax.training.result import Result

NUMBERS = ("houses", "chembl_ca2")  # the only two, so they get three times the seeds
MOST_ROWS = {  # of each labelled domain
    "4 domains": [60] * 4,
    "12 domains": [60] * 12,
    "3 large, 9 tiny": [400] * 3 + [4] * 9,
}
TRUTH_ROWS, TRUTH_DOMAINS = 60, 150


@cache
def data_of(name, folder):
    return read_set((SETS | RAW_SETS)[name], Path(folder))


def split(data, most_rows, seed):
    random = np.random.default_rng(seed)
    domains = random.permutation(len(data.domain_names))
    labelled = domains[: len(most_rows)]
    quota = np.zeros(len(domains), int)
    quota[domains[len(labelled) :][:TRUTH_DOMAINS]] = TRUTH_ROWS
    quota[labelled[np.argsort(-data.domain_sizes[labelled], kind="stable")]] = most_rows
    rows = random.permutation(np.flatnonzero(data.labelled))
    rows = np.sort(rows[ranks_within(data.domain_ids[rows]) < quota[data.domain_ids[rows]]])
    known = np.isin(data.domain_ids[rows], labelled)
    return data.subset(rows[known]), data.subset(rows[~known])


def truths(model, new):
    how = {"sample_weight": 1 / new.domain_sizes[new.domain_ids]}
    if new.task == "regression":
        return {"r2": metrics.r2_score(new.y, model.predict(new), **how)}
    predicted, columns = (
        model.predict(new),
        dict(zip(model.class_names, model.probabilities(new).T, strict=True)),
    )
    areas = [
        metrics.roc_auc_score(new.y == name, columns.get(name, np.zeros(len(new))), **how)
        for name in new.class_names
    ]
    return {
        "accuracy": metrics.accuracy_score(new.y, predicted, **how),
        "balanced_accuracy": metrics.balanced_accuracy_score(new.y, predicted, **how),
        "roc_auc": np.mean(areas),
    }


def case(data, learner, most_rows, seed):
    known, new = split(data, most_rows, seed)
    if known.task == "classification" and len(known.class_names) < 2:
        return
    config = TrainConfig("mlp")  # also for pixels, as in the `natural` preset
    fit = fit_model(find_learner(learner), known, config=config, seed=seed)
    fit_score = score_fit(fit)
    held = fit_score.on_new_domains
    for metric, truth in truths(Result.of(fit, fit_score), new).items():
        ends = {"mean": np.nan}
        if held is not None:
            how = {"basis": "", "domains_vary": True, "weigh_domains": True}
            score = Score.of(metric, held.predictions, held.baseline, held.data, **how)
            ends = {end: getattr(score, end) for end in ("mean", "low", "high")}
        yield {"metric": metric, "truth": float(truth), **ends}


def cases(name, folder, learner, labels, seeds):
    for seed in seeds:
        yield from case(data_of(name, folder), learner, MOST_ROWS[labels], seed)


def main(folder, out, development=None):
    lines = []
    for name in DEVELOPMENT if development else (*SETS, *RAW_SETS):
        first, count = 1000 if development else 0, 12 if name in NUMBERS else 4
        for learner, labels in product(("linear", "erm", "trees"), MOST_ROWS):
            about = {"set": name, "learner": learner, "labels": labels}
            run = partial(cases, name, folder, learner, labels, range(first, first + count))
            lines += [
                about | line for line in kept(out, f"{name}-{learner}-{labels[:2].strip()}", run)
            ]
    frame = pd.DataFrame(lines)
    print(f"No score in {frame['mean'].isna().sum()} of {len(frame)} cases.")
    frame = frame.dropna(subset="mean")
    frame["held"] = frame.truth.between(frame.low, frame.high)
    frame["error"], frame["half width"] = frame["mean"] - frame.truth, (frame.high - frame.low) / 2
    how = {"truth": "size", "held": "mean", "error": "median", "half width": "median"}
    for by in (
        ["metric", "learner"],
        ["metric", "labels"],
        ["learner", "labels"],
        ["set"],
        lambda _: "all",
    ):
        print(frame.groupby(by).agg(how).round(3).to_string())


if __name__ == "__main__":
    with without_notices(), ignoring_warnings(module="sklearn"):
        main(*sys.argv[1:]) if len(sys.argv) in (3, 4) else sys.exit(__doc__)
