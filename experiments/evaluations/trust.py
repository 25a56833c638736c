"""How sets, intervals, accepted rows and the warning of unlike domains do on new domains.

    python experiments/evaluations/trust.py DATA_DIR OUT_DIR [development]

The learner is `linear`. MAPIE's cross-conformal method gets the same rows and the same penalty,
with its usual folds of rows and with folds of domains. Finished cases are kept, and several
processes may share OUT_DIR.
"""

import sys
from functools import partial

import numpy as np
import pandas as pd
from adapting import LABELS_A_DOMAIN, NEW_ROWS, rows_of, split
from cases import ALL_SETS, DEVELOPMENT, FIRST_DEVELOPMENT_SEED, at_most, kept, vectors_of
from mapie.classification import CrossConformalClassifier
from mapie.regression import CrossConformalRegressor
from replayed_campaigns import Replayed
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import GroupKFold, KFold

from domi_jax.core.groups import means_by
from domi_jax.core.progress import without_notices
from domi_jax.core.rows import shift_and_scale
from domi_jax.core.seeds import generator
from domi_jax.core.threads import ignoring_warnings
from domi_jax.learners import LEARNERS
from domi_jax.learners.config import TrainConfig
from domi_jax.training.fit_score import score_fit
from domi_jax.training.fitting import fit_model
from domi_jax.training.result import Result

SEEDS = {"6 domains": 20, "20 domains": 6, "campaign": 10}
COVERAGE, ERRORS, MISSES = 0.9, (0.05, 0.1, 0.2), 0.2
ROUNDS, MOST_IN_A_CAMPAIGN = (100, 100, 200), 3000
LOW_ACCURACY, HIGH_ERROR = 0.15, 1.5  # below the median new domain's; times the median's


def labelled(data, offered, labels, seed):
    random = generator(seed, labels)
    if labels != "campaign":
        rows = rows_of(data, offered[: int(labels.split()[0])])
        return data.subset(at_most(data, rows, LABELS_A_DOMAIN, random))
    rows = np.sort(random.permutation(rows_of(data, offered))[:MOST_IN_A_CAMPAIGN])
    campaign = Replayed(data.subset(rows), "linear", seed)
    for count in ROUNDS:
        campaign.label(rows=min(count, len(rows) // 6))
    return campaign.data


def judged(found, classes, new, spread):
    """The share of sets or intervals that hold the truth, and their size."""
    if not classes:
        held = (found[:, 0] <= new.values) & (new.values <= found[:, 1])
        return {"held": held.mean(), "size": np.mean(found[:, 1] - found[:, 0]) / spread}
    return {
        "held": found[new.y[:, None] == np.array(classes)].sum() / len(new),
        "size": found.sum(1).mean(),
    }


def mapie(known, new, model, by_domain, seed):
    shift, scale = shift_and_scale(known.x, known.encoding.embedding_numbers)
    x, other = ((each.x[:] - shift) * scale for each in (known, new))
    penalty, folds = (
        model.history[0]["penalty"],
        GroupKFold(5) if by_domain else KFold(5, shuffle=True, random_state=seed),
    )
    groups = known.domain_ids if by_domain else None
    if known.values is not None:
        peer = CrossConformalRegressor(Ridge(penalty), COVERAGE, cv=folds)
        return peer.fit_conformalize(x, known.values, groups).predict_interval(other)[1][..., 0]
    peer = CrossConformalClassifier(
        LogisticRegression(C=1 / penalty, max_iter=1000), COVERAGE, cv=folds
    )
    return peer.fit_conformalize(x, known.class_ids, groups).predict_set(other)[1][..., 0]


def case(name, folder, labels, seed):
    data = vectors_of(name, folder)
    offered, new = split(data, seed)
    known = labelled(data, offered, labels, seed)
    new = data.subset(at_most(data, new, NEW_ROWS, generator(seed, "new rows")))
    fit = fit_model(LEARNERS["linear"], known, config=TrainConfig(), seed=seed)
    model = Result.of(fit, score_fit(fit))
    found, classes, predicted = model.assess(new), model.class_names, model.predict(new)
    spread = None if classes else data.values.std()
    ours = found.sets(COVERAGE) if classes else found.intervals(COVERAGE)
    yield {"what": "sets", "method": "ours"} | judged(ours, classes, new, spread)
    if labels == "6 domains" and seed % 2 == 0:
        for method, by_domain in {"MAPIE": False, "MAPIE by domain": True}.items():
            try:
                theirs = mapie(known, new, model, by_domain, seed)
            except (ValueError, IndexError):  # it cannot do with a class that a fold lacks
                continue
            yield {"what": "sets", "method": method} | judged(theirs, classes, new, spread)

    losses = predicted != new.y if classes else np.abs(predicted - new.values)
    by_domain = means_by(losses, new.domain_ids)
    usual = np.median(by_domain)
    low = by_domain > (usual + LOW_ACCURACY if classes else usual * HIGH_ERROR)
    for at, domain in enumerate(new.domain_names):
        far = dict(zip(("inputs", "predictions"), found.remoteness[:, at], strict=True))
        line = {"what": "unlike", "named": float(domain in found.unlike), "low": float(low[at])}
        yield line | far | ({"below": by_domain[at] - usual} if classes else {})
    if not classes:
        return
    yield {"what": "confidence", "error": found.confidence.mean() - 1 + losses.mean()}
    for error in ERRORS:
        sure = found.accepted(error)
        held = losses[sure].sum() <= error * sure.sum()
        yield {"what": "accepted", "error": error, "held": float(held), "share": sure.mean()}
    rarest = classes[np.argmin([np.sum(known.y[known.labelled] == each) for each in classes])]
    if (own := new.y == rarest).any():
        for bound in ({}, {rarest: MISSES}):
            sure = found.accepted(ERRORS[-1], bound)
            held = np.mean((sure & losses)[own]) <= MISSES
            yield {
                "what": "misses",
                "bound": bool(bound),
                "held": float(held),
                "share": sure.mean(),
            }


def report(frame):
    def show(what, by, how):
        print(frame[frame.what == what].groupby(by).agg(how).round(3).to_string(), end="\n\n")

    sets = frame[frame.what == "sets"]
    print(
        sets[sets.method == "ours"]
        .pivot_table(["held", "size"], "set", "labels")
        .round(3)
        .to_string()
    )
    compared = sets[sets.labels == "6 domains"].pivot(
        index=["set", "seed"], columns="method", values=["held", "size"]
    )
    print(compared.dropna().groupby("set").mean().round(3).to_string())
    show("accepted", ["labels", "error"], {"held": ["mean", "size"], "share": "mean"})
    show("accepted", ["set"], {"held": ["mean", "size"], "share": "mean"})
    print(
        "Where any row was accepted:",
        frame[(frame.what == "accepted") & (frame.share > 0)].held.agg(["mean", "size"]).to_dict(),
    )
    print(
        frame[frame.what == "accepted"]
        .pivot_table("share", "set", ["labels", "error"])
        .round(2)
        .to_string()
    )
    show("misses", ["bound"], {"held": ["mean", "size"], "share": "mean"})
    show("confidence", ["labels"], {"error": "mean"})
    show("unlike", ["low"], {"named": ["mean", "size"]})
    show("unlike", ["named"], {"low": ["mean", "size"], "below": "mean"})


def main(folder, out, development=None):
    lines, first = [], FIRST_DEVELOPMENT_SEED if development else 0
    for turn in range(max(SEEDS.values())):
        for name in DEVELOPMENT if development else ALL_SETS:
            for labels in (each for each, seeds in SEEDS.items() if turn < seeds):
                run = partial(case, name, folder, labels, seed := first + turn)
                about = {"set": name, "labels": labels, "seed": seed}
                lines += [
                    about | line for line in kept(out, f"{name}-{labels[:2].strip()}-{seed}", run)
                ]
    report(pd.DataFrame(lines))


if __name__ == "__main__":
    with without_notices(), ignoring_warnings(module="sklearn|mapie"):
        main(*sys.argv[1:]) if len(sys.argv) in (3, 4) else sys.exit(__doc__)
