"""What `adapt=True` gains over the plain model on new domains, and loses on unusual ones.

    python experiments/evaluations/adapting.py DATA_DIR OUT_DIR [development]

A few domains get up to 60 labels each, and up to 40 others are new. A gain is in points of
accuracy, or of R² with the variance of all labels. Finished cases are kept, and several processes
may share OUT_DIR.
"""

import sys
from functools import partial

import numpy as np
import pandas as pd
from cases import (
    ALL_SETS,
    DEVELOPMENT,
    FIRST_DEVELOPMENT_SEED,
    at_most,
    kept,
    kinds_of,
    skewed,
    vectors_of,
)

import domi_jax as domi
from domi_jax.core.groups import ranks_within
from domi_jax.core.progress import without_notices
from domi_jax.core.seeds import generator
from domi_jax.loading.new_rows import read_like
from domi_jax.scoring.paired import mean_estimate

SEEDS = {"linear": 6, "erm": 2, "trees": 2}
WORLDS = {"random": tuple(SEEDS), "unequal": tuple(SEEDS), "auto": ("linear",)}
LABELS_A_DOMAIN, NEW_ROWS, NEW_DOMAINS, MOST_ON_OFFER, FEW_ROWS = 60, 100, 40, 200, 6


def split(data, seed):
    """The rows of the domains on offer, in a random order of domains, and those of new ones."""
    random = generator(seed, "new domains")
    least = min(LABELS_A_DOMAIN, np.quantile(data.domain_sizes, 0.25))
    domains = random.permutation(np.flatnonzero(data.domain_sizes >= least))
    count = min(round(0.3 * len(domains)), NEW_DOMAINS)
    return domains[count:][:MOST_ON_OFFER], np.flatnonzero(
        np.isin(data.domain_ids, domains[:count])
    )


def rows_of(data, domains):
    return np.flatnonzero(np.isin(data.domain_ids, domains))


def unsafe(data, new, random):
    """New domains that are unlike the labelled ones."""
    kinds, order = kinds_of(data), random.permutation(new)
    firsts = order[ranks_within(data.domain_ids[order]) == 0]
    kind_of_domain = np.zeros(len(data.domain_names), int)
    kind_of_domain[data.domain_ids[firsts]] = kinds[firsts]
    return {
        "one class": new[kinds[new] == kind_of_domain[data.domain_ids[new]]],
        "few rows": at_most(data, new, FEW_ROWS, random),
        "skewed": skewed(data, new, random),
    }


def points(model, result, rows, variance):
    best = model.predict(read_like(rows, result)).best
    if not model.class_names:
        return 100 * (1 - np.mean((best - rows.values) ** 2) / variance)
    return 100 * np.mean(np.array(model.class_names)[best] == rows.y)


def case(name, folder, learner, world, seed):
    data, k, random = vectors_of(name, folder), ALL_SETS[name].k, generator(seed, world)
    offered, new = split(data, seed)
    known, tests = rows_of(data, offered[:k]), {world: new}
    if world == "random":
        tests |= unsafe(data, new, random)
    elif world == "unequal":
        known, tests = skewed(data, known, random), {world: skewed(data, new, random)}
    else:
        known = at_most(data, rows_of(data, offered), LABELS_A_DOMAIN, random)
        pool = data.subset(known)
        known = known[
            domi.select(pool.relabelled(None, pool.domain), k, sampler="auto", seed=seed).indices
        ]
    known = data.subset(at_most(data, known, LABELS_A_DOMAIN, random))
    if len(np.unique(known.y)) < 2:
        return
    result = domi.train(known, None, learner, adapt=True, seed=seed)
    variance = None if data.values is None else data.values.var()
    for test, rows in tests.items():
        rows = data.subset(at_most(data, rows, NEW_ROWS, random))
        plain, adapted = (
            points(m, result, rows, variance) for m in (result.model.plain, result.model)
        )
        line = {"test": test, "plain": float(plain), "adapted": float(adapted)}
        if test == world and data.values is None and result.score is not None:
            line |= {"error": 100 * result.score.mean - adapted}
            line |= {"held": float(result.score.low <= adapted / 100 <= result.score.high)}
        yield line | {"form": result.adaptation.form}


def shown(gains):
    """With an interval over seeds, or over pairs of a learner and a seed."""
    found = mean_estimate(gains.to_numpy())
    return f"{found.mean:+z.1f} ± {found.margin or np.inf:.1f}"


def report(frame):
    frame["gain"] = frame.adapted - frame.plain
    by_set = frame.groupby(["test", "learner", "set"]).gain.mean()
    print(
        "Mean over the sets:",
        by_set.groupby(["test", "learner"]).mean().unstack().round(1),
        sep="\n",
    )
    print("The worst set:", by_set.groupby(["test", "learner"]).min().unstack().round(1), sep="\n")
    print(frame.groupby(["set", "test"]).gain.agg(shown).unstack().to_string())
    print(by_set["random"].unstack().T.round(1).to_string())
    print(frame[frame.test == "random"].form.value_counts().to_string())
    print("The score:", frame.groupby("test")[["held", "error"]].mean().dropna().round(3), sep="\n")
    both = frame[frame.learner == "linear"].pivot_table(
        ["plain", "adapted"], ["seed", "set"], "test"
    )
    for arm in (("adapted", "random"), ("plain", "auto"), ("adapted", "auto")):
        gains = (both[arm] - both["plain", "random"]).groupby("seed").mean()
        print(*arm, "against plain random:", shown(gains))


def main(folder, out, development=None):
    lines, first = [], FIRST_DEVELOPMENT_SEED if development else 0
    for turn in range(max(SEEDS.values())):
        for name in DEVELOPMENT if development else ALL_SETS:
            for world, learners in WORLDS.items():
                for learner in (each for each in learners if turn < SEEDS[each]):
                    run = partial(case, name, folder, learner, world, seed := first + turn)
                    about = {"set": name, "learner": learner, "seed": seed}
                    lines += [
                        about | line for line in kept(out, f"{name}-{learner}-{world}-{seed}", run)
                    ]
    report(pd.DataFrame(lines))


if __name__ == "__main__":
    with without_notices():
        main(*sys.argv[1:]) if len(sys.argv) in (3, 4) else sys.exit(__doc__)
