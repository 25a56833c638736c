"""Ways of giving up a shortcut, on three real sets that have one.

    python experiments/evaluations/shortcuts.py DATA_DIR OUT_DIR [development]

Each arm learns from the same rows, and is scored on the same others. A group is a class together
with a value of the shortcut. Level 2 keeps half of the batches, so its rival is a random half.
Finished cases are kept in OUT_DIR.
"""

import sys
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from cases import FIRST_DEVELOPMENT_SEED, kept

import domi_jax as domi
from domi_jax.core.groups import means_by, ranks_within
from domi_jax.core.progress import without_notices
from domi_jax.data.named_inputs import row_groups
from domi_jax.scoring.paired import mean_estimate

SEEDS = 3
TRAINING_ROWS = 5000  # at most; a seed draws them
DEALT_DOMAINS = 5  # where the training rows have none
BASELINE = "balanced classes"
ARMS = (
    "plain",
    BASELINE,
    "spurious=",
    "column dropped",
    "balanced groups",
    "GroupDRO",
    "level 2",
    "random half",
)
LEARNERS = {"auto": [arm for arm in ARMS if arm != "GroupDRO"], "erm": ARMS}


class ShortcutSet(NamedTuple):
    file: str
    label: str
    shortcut: str
    encoder: str | None = None


SETS = {
    "heart": ShortcutSet("heart_hospital.csv.gz", "disease", "chol=0"),
    "NLI": ShortcutSet("nli_negation.csv.gz", "label", "negation", "minilm"),
    "adult": ShortcutSet("adult.csv.gz", "income", "sex"),
}


@cache
def table_of(name, folder):
    return pd.read_csv(Path(folder, "shortcuts", SETS[name].file))


def splits(name, folder, seed):
    """Pairs of training and test rows: each hospital in turn, or else the set's own split."""
    table = table_of(name, folder)
    if name == "heart":
        table = table.rename(columns={"hospital": "domain"})
        return [(table[table.domain != d], table[table.domain == d]) for d in table.domain.unique()]
    is_training = table.part == "train"
    # The shortcut of NLI lies in the hypothesis, so that text alone is read.
    table = table.drop(columns=["part", "protocol", "author", "premise"], errors="ignore")
    training = table[is_training].sample(TRAINING_ROWS, random_state=seed)
    domains = np.arange(len(training)) % DEALT_DOMAINS
    return [(training.assign(domain=domains), table[~is_training].assign(domain="test"))]


@cache
def loaded_splits(name, folder, seed, dropped):
    spec, pairs = SETS[name], []
    for training, test in splits(name, folder, seed):
        column = spec.shortcut.partition("=")[0]
        training = training.drop(columns=column) if dropped else training
        data = domi.load(training, label_column=spec.label, encoder=spec.encoder)
        pairs.append((data, domi.load(test, label_column=spec.label, like=data)))
    return pairs


def with_groups_alike(data, groups, seed):
    """Every row, and repeats of those of the smaller groups until all groups are of one size."""
    random, size = np.random.default_rng(seed), np.bincount(groups).max()
    members = (random.permutation(np.flatnonzero(groups == group)) for group in np.unique(groups))
    return data.subset(np.concatenate([np.resize(rows, size) for rows in members]))


def group_dro(data, groups, seed):
    """The groups are its domains, and the worst of them on a fifth of the rows picks the epoch."""
    data, rows = data.relabelled(data.y, groups), np.random.default_rng(seed).permutation(len(data))
    held_out = ranks_within(groups[rows]) % 5 == 1
    options = {"validation": data.subset(rows[held_out]), "metric": "worst_domain_accuracy"}
    return domi.train(
        data.subset(rows[~held_out]), None, "group_dro", seed=seed, score=False, **options
    )


def trained(arm, learner, data, shortcut, seed):
    train = partial(domi.train, backbone=learner, seed=seed, score=False)
    if arm == "plain":
        return train(data)
    if arm == "spurious=":
        return train(data, spurious=shortcut)
    if arm in ("balanced groups", "GroupDRO"):
        groups = row_groups(data, shortcut).ids * len(data.class_names) + data.class_ids
        if arm == "GroupDRO":
            return group_dro(data, groups, seed)
        return train(with_groups_alike(data, groups, seed))
    selection = None
    if arm in ("level 2", "random half"):
        sampler = "dpp" if arm == "level 2" else "random"
        everything = {"domains": len(data.domain_names), "sampler": "random"}
        selection = domi.select(data, **everything, batches=0.5, batch_sampler=sampler, seed=seed)
    return train(data, selection, class_weights="balanced")


def scores(name, learner, arm, seed, folder):
    """The accuracy in the worst group and in all rows, over the test rows of all splits."""
    spec, right, groups = SETS[name], [], []
    column, _, value = spec.shortcut.partition("=")
    with without_notices():
        loaded = loaded_splits(name, folder, seed, arm == "column dropped")
        for (data, test), (_, table) in zip(loaded, splits(name, folder, seed), strict=True):
            right.append(trained(arm, learner, data, spec.shortcut, seed).predict(test) == test.y)
            shortcut = table[column] == float(value) if value else table[column]
            groups.append(shortcut.astype(str) + " " + table[spec.label].astype(str))
    right, groups = np.concatenate(right), pd.factorize(pd.concat(groups))[0]
    return 100 * means_by(1.0 * right, groups).min(), 100 * right.mean()


def with_margin(values):
    estimate = mean_estimate(values)
    return f"{estimate.mean:+.1f} ± {estimate.margin or np.inf:.1f}"


def main(folder, out, development=None):
    first = FIRST_DEVELOPMENT_SEED if development else 0
    seeds = range(first, first + SEEDS)
    found = {
        (seed, name, learner, arm): kept(
            out, f"{name}-{learner}-{arm}-{seed}", partial(scores, name, learner, arm, seed, folder)
        )
        for seed in seeds
        for name in SETS
        for learner, arms in LEARNERS.items()
        for arm in arms
    }
    print(f"Accuracy (%) in the worst group; in all rows. Seeds {first} to {seeds[-1]}.")
    print(f"Gains are over {BASELINE}, in the mean of the sets, ± their 95% interval over seeds.")
    for learner, arms in LEARNERS.items():
        print(f"\n| `{learner}` | {' | '.join(SETS)} | gain, worst group | gain, all rows |")
        by_arm = {
            arm: np.array([[found[seed, name, learner, arm] for name in SETS] for seed in seeds])
            for arm in arms
        }
        for arm, table in by_arm.items():
            cells = [f"{worst:.1f}; {whole:.1f}" for worst, whole in table.mean(0)]
            gains = (table - by_arm[BASELINE]).mean(1).T
            cells += [with_margin(gain) if arm != BASELINE else "" for gain in gains]
            print(f"| {arm} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main(*sys.argv[1:]) if len(sys.argv) in (3, 4) else sys.exit(__doc__)
