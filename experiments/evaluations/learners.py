"""Does any learner beat ERM on real domains? All of them, at their defaults, on the natural sets.

    python experiments/evaluations/learners.py DATA_DIR OUT_DIR [SET ...]

Each set gives at most 3,000 rows, spread over at most 100 of its domains. A third of those are the
test domains. Several of these can share OUT_DIR, and one that was stopped goes on.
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
DOMAINS_PER_STEP, SEED = 5, 0
MOST_ROWS, MOST_DOMAINS, FEWEST_ROWS = 3000, 100, 5


def part_of(data, seed):
    large = np.flatnonzero(data.domain_sizes >= FEWEST_ROWS)
    domains = generator(seed, "learners").permutation(large)[:MOST_DOMAINS]
    rows = np.flatnonzero(np.isin(data.domain_ids, domains))
    return data.subset(spread_over_domains(data, rows, MOST_ROWS, seed))


def compared(name, folder, out):
    data = part_of(vectors_of(name, folder), SEED)
    learners = [one for one in LEARNERS if data.class_names or one != "matchdg"]
    tested = generator(SEED, "test domains").permutation(len(data.domain_names))[::3]
    return domi.compare_learners(
        data,
        learners,
        metric="roc_auc" if name == "stroke" else None,
        test_domains=[data.domain_names[domain] for domain in tested],
        seed=SEED,
        seeds=1,
        domains_per_step=DOMAINS_PER_STEP,
        out=Path(out, name),
    )


def points(gain):
    return f"{100 * gain.mean:+z.1f} ± {100 * gain.margin:.1f}"


def report(found):
    others, rows = LEARNERS[1:], []
    for name, each in found.items():
        gains = [f"{100 * each.gains[n].mean:+z.1f}" if n in each.gains else "–" for n in others]
        rows.append([name, f"{100 * each.scores['erm'].mean:.1f}", *gains])
    print(table_text(Table("ERM's score, and the gains over it", ["Set", *LEARNERS], rows)))
    rows = []
    for learner in others:
        means = [each.gains[learner].mean for each in found.values() if learner in each.gains]
        overall = [points(mean_estimate(means, n)) if means[1:] else "–" for n in (1, len(others))]
        rows.append([learner, *overall])
    runs = [record for each in found.values() for record in each.records]
    note = f"{len(runs):,} runs, of which {sum(bool(run.failure) for run in runs)} diverged."
    print(
        table_text(Table("Over the sets", ["Learner", "Mean gain", "Allowing for all"], rows, note))
    )


def main(folder, out, *names):
    report({name: compared(name, folder, out) for name in names or ALL_SETS})


if __name__ == "__main__":
    main(*sys.argv[1:])
