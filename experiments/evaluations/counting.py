"""How often the intervals of `estimate` hold the truth, and what a label is worth to it.

    python experiments/evaluations/counting.py DATA_DIR OUT_DIR [development]

The data is up to 6,000 rows of a set, whose class shares are made unequal where all domains have
the same. "random" labels 300 random rows, or a third of fewer. "campaign" has usual rounds of as
many before that, and "bursts" repeats each row of a quarter of the data up to eight times. Labels
alone give the share among the random rows, for a domain without any that of all domains.
"The oddest domain" is, for each class, the one whose true share lies furthest from the overall one.
A width is in shares, or in deviations of the label. The last table follows the advice on how many
labels halve the widest interval, and divides the width that they gave by the wanted one.
"""

import sys
from functools import partial

import numpy as np
import pandas as pd
from cases import ALL_SETS, DEVELOPMENT, FIRST_DEVELOPMENT_SEED, kept, skewed, vectors_of
from replayed_campaigns import Replayed

import domi_jax as domi
from domi_jax.core.groups import means_by
from domi_jax.core.progress import without_notices
from domi_jax.core.seeds import generator
from domi_jax.scoring.error_model import SurveyRows
from domi_jax.scoring.survey import estimate_totals

SEEDS = {"random": 16, "campaign": 4, "bursts": 4}
EVEN_SETS = ("speech", "vowels", "signs", "watch", "handwriting", "faces")
MOST_ROWS, LABELS, RARE, ADVICE_SEEDS = 6000, 300, 0.02, 2


def population(name, folder, kind, seed):
    data, random = vectors_of(name, folder), generator(seed, "population")
    rows = np.arange(len(data))
    rows = skewed(data, rows, random) if name in EVEN_SETS else rows
    # Whole domains are left out first, so that those that stay keep a few dozen rows.
    domains = random.permutation(len(data.domain_names))[:150]
    rows = np.sort(random.permutation(rows[np.isin(data.domain_ids[rows], domains)])[:MOST_ROWS])
    if kind != "bursts":
        return data.subset(rows)
    rows = np.sort(random.permutation(rows)[: len(rows) // 4])
    rows = np.repeat(rows, random.integers(1, 9, len(rows)))
    data = data.subset(rows)
    data.sequences = rows
    return data


def case(name, folder, kind, seed):
    data = population(name, folder, kind, seed)
    campaign, count = Replayed(data, "linear", seed), min(LABELS, len(data) // 3)
    if kind == "campaign":
        campaign.label(rows=count // 3)
        campaign.label(rows=count - count // 3)
    campaign.label(rows=count, random=True)
    found, drawn = domi.estimate(campaign.data, seed=seed), campaign.chances > 0
    table = (
        data.values[:, None]
        if data.values is not None
        else data.y[:, None] == np.array(found.classes)
    )
    truth = np.vstack([table.mean(0), means_by(table, data.domain_ids)])
    owners, alone = data.domain_ids[drawn], np.tile(table[drawn].mean(0), (len(truth), 1))
    alone[1 + np.unique(owners)] = means_by(table[drawn], owners)[np.unique(owners)]
    mean, low, high = found.means
    held = (low - 1e-9 <= truth) & (truth <= high + 1e-9)
    every, rare = np.ones(table.shape[1], bool), (truth[0] < RARE) & (data.values is None)
    unfinished = np.append(False, (found.labelled < found.sizes)[1:])
    oddness = np.where(unfinished[:, None], np.abs(truth - truth[0]), -1)
    overall = np.arange(len(truth)) == 0
    parts = {
        "overall": np.outer(overall, every),
        "overall, rare classes": np.outer(overall, rare),
        "by domain": np.outer(unfinished, every),
        "by domain, rare classes": np.outer(unfinished, rare),
        "the oddest domain": np.arange(len(truth))[:, None] == oddness.argmax(0),
        "domains without labels": np.outer(found.labelled == 0, every),
    }
    unit = 1 if data.values is None else data.values.std()
    for part, place in parts.items():
        if (cells := place & ~np.isnan(mean)).any():
            ours, theirs = (np.mean((each - truth)[cells] ** 2) for each in (mean, alone))
            yield {
                "part": part,
                "given": cells.sum() / place.sum(),
                "held": held[cells].mean(),
                "width": float(np.mean((high - low)[cells]) / unit),
                "ours": ours,
                "alone": theirs,
            }
        elif place.any():
            yield {"part": part, "given": 0}
    if kind == "random" and seed % FIRST_DEVELOPMENT_SEED < ADVICE_SEEDS:
        yield from (advice_followed(campaign.copy(), found, each) for each in (False, True))


def advice_followed(campaign, found, each_domain):
    def widest(estimate):
        margins = (estimate.means.high - estimate.means.low) / 2
        return (margins[1:] if each_domain else margins[0]).max()

    if not np.isfinite(wanted := widest(found) / 2):
        return {}
    campaign.label(rows=found.labels_for(wanted, each_domain), random=True, evenly=each_domain)
    reached = widest(domi.estimate(campaign.data, seed=campaign.scoring.seed))
    return {"advice": "each domain" if each_domain else "overall", "reached": reached / wanted}


def beside_ppi_python(trials=200):
    """The simple case: one domain, and fixed predictions of a number."""
    from ppi_py import ppi_mean_ci

    known, ratios = np.arange(30_000) < LABELS, []
    for random in map(np.random.default_rng, range(trials)):
        predicted = random.normal(size=len(known))
        y = 1 + 0.8 * predicted + random.normal(0, 0.5, len(known))
        units = np.zeros(len(y), int), np.arange(len(y))
        found = estimate_totals(
            SurveyRows(predicted[:, None], y, known, known * 1.0, *units), False
        )
        mean, low, high = (end[0, 0] / len(y) for end in found)
        theirs = np.ravel(ppi_mean_ci(y[known], predicted[known], predicted[~known], alpha=0.05))
        ratios.append(np.array([abs(mean - theirs.mean()), high - low]) / np.ptp(theirs))
    print(
        "In widths of ppi-python's interval, our distance from it and our width:",
        np.mean(ratios, 0).round(3),
    )


def report(frame):
    by_set = frame.groupby(["part", "kind", "set"])[
        ["given", "held", "width", "ours", "alone"]
    ].mean()
    by_set["worth"] = by_set.alone / by_set.ours
    summary = by_set.groupby(["part", "kind"]).agg(
        {"given": "mean", "held": ["mean", "min", "size"], "width": "median", "worth": "median"}
    )
    print(summary.round(3).to_string())
    for part in ("overall", "by domain"):
        table = by_set.loc[part][["held", "width", "worth"]].unstack(0)
        print(part, table.round(2).to_string(), sep="\n")
    reached = frame.groupby(["advice", "set"]).reached.median().groupby("advice")
    print(reached.agg(["min", "median", "max"]).round(2).to_string())


def main(folder, out, development=None):
    lines, first = [], FIRST_DEVELOPMENT_SEED if development else 0
    for turn in range(max(SEEDS.values())):
        for name in DEVELOPMENT if development else ALL_SETS:
            for kind in (each for each, seeds in SEEDS.items() if turn < seeds):
                run = partial(case, name, folder, kind, seed := first + turn)
                lines += [
                    {"set": name, "kind": kind} | line
                    for line in kept(out, f"{name}-{kind}-{seed}", run)
                ]
    report(pd.DataFrame(lines))
    beside_ppi_python()


if __name__ == "__main__":
    with without_notices():
        main(*sys.argv[1:]) if len(sys.argv) in (3, 4) else sys.exit(__doc__)
