"""How much more often `find` turns up a rare class than random rows do.

    python experiments/evaluations/find_rare.py DATA_DIR

A campaign labels 200 rows as usual, and then two rounds of 50 with `find`. A rare class is one
that at most a tenth of a real set's rows have.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from cases import ALL_SETS
from replayed_campaigns import Replayed

from domi_jax.core.progress import without_notices
from domi_jax.core.seeds import generator
from domi_jax.study.paper.natural import NaturalSet, read_set

HIV = {"domain_column": "scaffold", "label_column": "HIV_active", "feature_columns": ["smiles"]}
SETS = {name: ALL_SETS[name] for name in ("phone", "crisis", "meetings")}
SETS["hiv"] = NaturalSet("hiv_scaffold.csv.gz", 1, HIV)
FIRST, THEN, RARE, MOST_ROWS, SEEDS = 200, (50, 50), 0.1, 10_000, 5


def rounds(data, seed):
    data = data.subset(np.sort(generator(seed, "find").permutation(len(data))[:MOST_ROWS]))
    start = Replayed(data, "linear", seed)
    start.label(rows=FIRST)
    for name in data.class_names:
        if (share := np.mean(data.y == name)) <= RARE:
            replay = start.copy()
            plans = [replay.label(rows=count, find=name) for count in THEN]
            hits = data.y[np.concatenate([plan.rows for plan in plans])] == name
            chosen = np.concatenate([plan.chances == 0 for plan in plans])
            yield name, share, hits.mean(), hits[chosen].mean()


def main(folder):
    lines = []
    for name, wanted in SETS.items():
        data = read_set(wanted, Path(folder))
        lines += [(name, *line) for seed in range(SEEDS) for line in rounds(data, seed)]
    frame = pd.DataFrame(lines, columns=["set", "class", "share", "of the round", "of the chosen"])
    means = frame.astype({"class": str}).groupby(["set", "class"]).mean()
    print(means.assign(times=means["of the round"] / means.share).round(3).to_string())


if __name__ == "__main__":
    with without_notices():
        main(sys.argv[1]) if len(sys.argv) == 2 else sys.exit(__doc__)
