"""How sets, intervals and accepted rows do on new domains, and on a campaign's own rows.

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

from domi_jax.core.progress import without_notices
from domi_jax.core.rows import shift_and_scale
from domi_jax.core.seeds import generator
from domi_jax.core.threads import ignoring_warnings
from domi_jax.learners import find_learner
from domi_jax.learners.config import TrainConfig
from domi_jax.training.fit_score import score_fit
from domi_jax.training.fitting import fit_model
from domi_jax.training.result import Result

SEEDS = {"6 domains": 8, "20 domains": 4, "campaign": 4}
COVERAGE, ERRORS, MISSES = 0.9, (0.05, 0.1, 0.2), 0.2
ROUNDS, MOST_IN_A_CAMPAIGN = (100, 100, 200), 3000
OWN_ERROR, CHECKED_ROWS = 0.1, 200


def labelled(data, offered, labels, seed):
    """The labelled data, and its campaign if it has one."""
    random = generator(seed, labels)
    if labels != "campaign":
        rows = rows_of(data, offered[: int(labels.split()[0])])
        return data.subset(at_most(data, rows, LABELS_A_DOMAIN, random)), None
    rows = np.sort(random.permutation(rows_of(data, offered))[:MOST_IN_A_CAMPAIGN])
    campaign = Replayed(data.subset(rows), "linear", seed)
    for count in ROUNDS:
        campaign.label(rows=min(count, len(rows) // 6))
    return campaign.data, campaign


def trained(known, seed):
    fit = fit_model(find_learner("linear"), known, config=TrainConfig(), seed=seed)
    return Result.of(fit, score_fit(fit))


def judged_acceptance(sure, wrong, top, error):
    """`hindsight` is the share that the best threshold would accept, if all labels were known."""
    errors = np.cumsum(wrong[np.argsort(-top, kind="stable")]) / np.arange(1, len(top) + 1)
    return {
        "error": error,
        "held": float(wrong[sure].sum() <= error * sure.sum()),
        "share": sure.mean(),
        "hindsight": (np.flatnonzero(errors <= error).max(initial=-1) + 1) / len(top),
    }


def own_rows(campaign, model, seed):
    """The campaign's rows without a label: as they are, after a check, and after a new training."""

    def line(step, model):
        found, rest = model.assess(campaign.data), campaign.rounds == 0
        wrong = np.array(model.class_names)[found.output.best] != campaign.whole.y
        sure, top = found.accepted(OWN_ERROR), found.output.probabilities.max(1)
        about = {"what": "own", "step": step}
        return about | judged_acceptance(sure[rest], wrong[rest], top[rest], OWN_ERROR)

    yield (last := line("1 as it is", model))
    to_check = model.assess(campaign.data).acceptance(OWN_ERROR).to_check & (campaign.rounds == 0)
    if to_check.sum() < 2 * CHECKED_ROWS:  # no check is worth it
        yield from (last | {"step": step} for step in ("2 checked", "3 trained again"))
        return
    campaign.label(check=model, error=OWN_ERROR, rows=CHECKED_ROWS)
    yield line("2 checked", model)
    yield line("3 trained again", trained(campaign.data, seed))


def prices(known, new, seed):
    """The houses' prices as they are, and not their logarithms."""
    known, new = (each.relabelled(np.exp(each.values), each.domain) for each in (known, new))
    low, high = trained(known, seed).intervals(new, COVERAGE).T
    held, order = (low <= new.values) & (new.values <= high), np.argsort(new.values)
    return {
        "what": "prices",
        "held": held.mean(),
        "cheapest tenth": held[order[: len(new) // 10]].mean(),
        "dearest tenth": held[order[-(len(new) // 10) :]].mean(),
        "below zero": np.mean(low < 0),
    }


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
    known, campaign = labelled(data, offered, labels, seed)
    new = data.subset(at_most(data, new, NEW_ROWS, generator(seed, "new rows")))
    model = trained(known, seed)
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
    is_unfamiliar = found.novelty > 0
    line = {"what": "unfamiliar", "share": is_unfamiliar.mean(), "usual loss": losses.mean()}
    yield line | ({"loss": losses[is_unfamiliar].mean()} if is_unfamiliar.any() else {})
    if name == "houses":
        yield prices(known, new, seed)
    if not classes:
        return
    if campaign is not None:
        yield from own_rows(campaign, model, seed)
    yield {"what": "confidence", "error": np.mean((found.confidence - 1 + losses)[~is_unfamiliar])}
    top = found.output.probabilities.max(1)
    for error in ERRORS:
        yield {"what": "accepted"} | judged_acceptance(found.accepted(error), losses, top, error)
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

    accepting = {"held": ["mean", "size"], "share": "mean", "hindsight": "mean"}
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
    show("accepted", ["labels", "error"], accepting)
    show("accepted", ["set"], accepting)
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
    show("own", ["step"], accepting)
    own = frame[frame.what == "own"].pivot_table(["share", "hindsight"], "set", "step")
    print(own.round(2).to_string(), end="\n\n")
    show("unfamiliar", ["labels"], {"share": "mean"})
    show("unfamiliar", ["set"], {"share": "mean", "loss": "mean", "usual loss": "mean"})
    if (frame.what == "prices").any():
        parts = "held", "cheapest tenth", "dearest tenth", "below zero"
        show("prices", ["labels"], dict.fromkeys(parts, "mean"))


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
