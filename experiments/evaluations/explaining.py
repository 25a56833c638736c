"""Whether `explain` finds a planted shortcut in real tables, and names none where there is none.

    python experiments/evaluations/explaining.py DATA_DIR OUT_DIR [development]

DATA_DIR holds `natural` and `shortcuts`. Of a table with over 3,000 rows, a trial takes that many,
from random domains with up to 100 each. The planted input agrees with the label in 95% of the
rows, but less often in a sixth of the domains. Finished cases are kept.
"""

import sys
import time
from functools import cache, partial
from pathlib import Path

import numpy as np
import pandas as pd
from cases import FIRST_DEVELOPMENT_SEED, kept

import domi_jax as domi
from domi_jax.core.groups import ranks_within
from domi_jax.core.progress import without_notices
from domi_jax.core.seeds import generator

TABLES = {
    "heart": ("shortcuts/heart_hospital", "hospital", "disease"),
    "stroke": ("natural/stroke_hospital", "HOSPNUM", "outcome"),
    "weather": ("natural/weather_station", "Location", "RainTomorrow"),
    "phone": ("natural/wisdm_phone_user", "user", "class"),
    "vowels": ("natural/vowels_speaker", "speaker", "vowel"),
    "houses": ("natural/houses_zip", "zipcode", "price"),
}
ROWS, ROWS_A_DOMAIN = 3000, 100
# For each world, how often the planted input agrees with the label in the odd domains, if there
# are two classes. With more, it falls as the chance of guessing does.
AGREEMENT = {"reversed": 0.3, "useless": 0.5, "empty": 0.3}
TRIALS = {
    "linear": {"reversed": 10, "useless": 3, "empty": 3, "random domains": 10},
    "auto": {"reversed": 1, "random domains": 1},
}


@cache
def table_of(name, folder):
    file, domain, label = TABLES[name]
    table = pd.read_csv(Path(folder, f"{file}.csv.gz")).dropna(subset=[label])
    table = table.drop(columns="UNIQUE_ID", errors="ignore")
    table = table.rename(columns={domain: "domain", label: "label"})
    return table.assign(label=np.log(table.label)) if name == "houses" else table


def sample(table, random):
    """Whole domains in a random order, without the smallest, until there are enough rows."""
    if len(table) <= ROWS:
        return table
    sizes = table.domain.value_counts().clip(upper=ROWS_A_DOMAIN)
    sizes = sizes[sizes >= ROWS_A_DOMAIN / 2].sample(frac=1, random_state=random)
    table = table[table.domain.isin(sizes.index[sizes.cumsum() <= ROWS])]
    table = table.iloc[random.permutation(len(table))]
    return table[ranks_within(table.domain.to_numpy()) < ROWS_A_DOMAIN]


def planted(table, world, random):
    """The table with the column "planted", and the odd domains.

    The column names a class, or for a number one half of its range. In the world "empty" it is
    noise, which is missing where it would name every second class.
    """
    domains = table.domain.unique()
    odd = random.permutation(domains)[: max(1, len(domains) // 6)]
    labels = table.label > table.label.median() if table.label.dtype == float else table.label
    classes, count = pd.factorize(labels)[0], labels.nunique()
    chance = np.where(table.domain.isin(odd), AGREEMENT[world] * 2 / count, 0.95)
    wrong = (classes + random.integers(1, count, len(table))) % count
    mark = np.where(random.random(len(table)) < chance, classes, wrong)
    noise = np.where(mark % 2, np.nan, random.normal(size=len(table)))
    column = noise if world == "empty" else [f"kind {number}" for number in mark]
    return table.assign(planted=column), set(odd.tolist())


def trial(folder, name, learner, world, seed):
    random = generator(seed, f"explaining {name} {world}")
    table, odd = sample(table_of(name, folder), random), set()
    if world in AGREEMENT:
        table, odd = planted(table, world, random)
    else:
        table = table.assign(domain=random.permutation(table.domain.to_numpy()))
    data = domi.load(table, exact_names=True)
    times = [time.process_time()]
    model = domi.train(data, None, learner, seed=seed)
    times.append(time.process_time())
    found = domi.explain(model, data, seed=seed)
    times.append(time.process_time())
    wanted = "planted=empty" if world == "empty" else "planted"
    named = set(found.misleads_in.get(wanted, []))
    yield {
        "table": name,
        "learner": learner,
        "world": world,
        "trials": 1,
        "planted first": int(found.shortcuts[:1] == [wanted]),
        "another named": int(bool(set(found.shortcuts) - {wanted})),
        "odd domains": len(odd),
        "of them named": len(named & odd),
        "others named": len(named - odd),
        "train": times[1] - times[0],
        "explain": times[2] - times[1],
    }


def main(folder, out, phase="published"):
    first = FIRST_DEVELOPMENT_SEED if phase == "development" else 0
    lines = [
        line
        for learner, worlds in TRIALS.items()
        for name in TABLES
        for world, trials in worlds.items()
        for seed in range(first, first + trials)
        for line in kept(
            out,
            f"{name}-{learner}-{world}-{seed}",
            partial(trial, folder, name, learner, world, seed),
        )
    ]
    trials = pd.DataFrame(lines)
    counts = trials.drop(columns=["train", "explain"])
    for keys in (["world", "learner"], ["world", "table"]):
        print(counts.groupby(keys).sum(numeric_only=True).to_string(), end="\n\n")
    seconds = trials.groupby(["learner", "table"])[["train", "explain"]].median()
    print("Median CPU seconds")
    print(seconds.assign(ratio=seconds.explain / seconds.train).round(2).to_string())


if __name__ == "__main__":
    with without_notices():
        main(*sys.argv[1:])
