"""Does any learner beat ERM on real domains? All of them, at their defaults, on the natural sets.

    python experiments/evaluations/learners.py DATA_DIR OUT_DIR [SET ...]

Each set gives at most 3,000 rows, spread over at most 100 of its domains. The best of many learners
is partly lucky, so it meets ERM again on fresh seeds, with rows drawn anew. Several of these can
share OUT_DIR, and one that was stopped goes on.
"""

import sys
from pathlib import Path

import numpy as np
from cases import ALL_SETS, vectors_of

import domi_jax as domi
from domi_jax.backbones import BACKBONES
from domi_jax.core.seeds import generator
from domi_jax.report.tables import Table, table_text
from domi_jax.scoring.holdout import spread_over_domains
from domi_jax.scoring.paired import mean_estimate

LEARNERS = [*BACKBONES, "erm+average", "linear", "trees"]
TRAINING = {"domains_per_step": 5}  # one shape of step for all folds of a set, and a cheap one
MOST_ROWS, MOST_DOMAINS, FEWEST_ROWS = 3000, 100, 5


def part_of(data, seed):
    large = np.flatnonzero(data.domain_sizes >= FEWEST_ROWS)
    domains = generator(seed, "learners").permutation(large)[:MOST_DOMAINS]
    rows = np.flatnonzero(np.isin(data.domain_ids, domains))
    return data.subset(spread_over_domains(data, rows, MOST_ROWS, seed))


def compared(name, folder, out, learners=LEARNERS, seed=0, seeds=1):
    data = part_of(vectors_of(name, folder), seed)
    learners = [one for one in learners if data.class_names or one != "matchdg"]
    metric = "roc_auc" if name == "stroke" else None
    options = {"metric": metric, "seed": seed, "seeds": seeds, "out": Path(out, name), **TRAINING}
    return domi.compare_learners(data, learners, **options)


def points(gain):
    return "–" if gain is None else f"{100 * gain.mean:+z.1f} ± {100 * gain.margin:.1f}"


def gains_of(learner, found):
    return {name: each.gains[learner] for name, each in found.items() if learner in each.gains}


def report(found, learners):
    rows = [
        [
            name,
            f"{100 * each.scores['erm'].mean:.1f}",
            *(points(each.gains.get(n)) for n in learners[1:]),
        ]
        for name, each in found.items()
    ]
    print(table_text(Table("ERM's score, and the gains over it", ["Set", *learners], rows)))
    rows = []
    for learner in learners[1:]:
        gains = gains_of(learner, found)
        means = [gain.mean for gain in gains.values()]
        sides = [[name for name, gain in gains.items() if gain.sign == s] for s in (1, -1)]
        tries = 1, len(learners) - 1
        overall = [points(mean_estimate(means, n) if means[1:] else None) for n in tries]
        rows.append([learner, *overall, *map(", ".join, sides)])
    header = ["Learner", "Mean gain", "Allowing for all", "Clearly better", "Clearly worse"]
    runs = [record for each in found.values() for record in each.records]
    note = f"{len(runs):,} runs, of which {sum(bool(run.failure) for run in runs)} diverged."
    print(table_text(Table("Over the sets", header, rows, note)))


def main(folder, out, *names):
    found = {name: compared(name, folder, out) for name in names or ALL_SETS}
    report(found, LEARNERS)
    best = max(LEARNERS[1:], key=lambda one: sum(g.mean for g in gains_of(one, found).values()))
    pair, again = ["erm", best], Path(out, "again")
    report({name: compared(name, folder, again, pair, seed=1, seeds=2) for name in found}, pair)


if __name__ == "__main__":
    main(*sys.argv[1:])
