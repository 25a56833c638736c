"""Whether `explain` finds a word planted in real tweets, and a fragment planted on real molecules.

    python experiments/evaluations/explaining_contents.py DATA_DIR OUT_DIR [development]

DATA_DIR holds `natural`. A trial takes 12 domains with up to 100 rows each. What is planted agrees
with one class in 95% of the rows, but in 30% in two of the domains. The same rows are then dealt
into random domains. Finished cases are kept.
"""

import sys
import time
from functools import cache, partial
from pathlib import Path

import numpy as np
import pandas as pd
from cases import FIRST_DEVELOPMENT_SEED, kept
from rdkit import Chem

import domi_jax as domi
from domi_jax.core.progress import without_notices
from domi_jax.core.seeds import generator

DOMAINS, ROWS_A_DOMAIN, TRIALS = 12, 100, 10


def with_word(text):
    words = text.split()
    return " ".join([*words[: len(words) // 2], "zebra", *words[len(words) // 2 :]])


def with_nitro(smiles):
    """On the first carbon that has a hydrogen."""
    carbon, nitro = (
        Chem.MolFromSmarts("[#6;!H0]"),
        Chem.MolFromSmiles("[N+](=O)[O-]"),
    )
    molecule = Chem.MolFromSmiles(Chem.MolToSmiles(Chem.MolFromSmiles(smiles), False))
    joined = Chem.RWMol(Chem.CombineMols(molecule, nitro))
    (atom,) = molecule.GetSubstructMatch(carbon)
    joined.AddBond(atom, molecule.GetNumAtoms(), Chem.BondType.SINGLE)
    Chem.SanitizeMol(joined)
    return Chem.MolToSmiles(joined)


SETS = {
    "text:zebra": ("crisis_event", ["event", "kind", "text"], with_word, {"encoder": "minilm"}),
    "smiles:nitro": (
        "chembl_all_assay",
        ["assay_chembl_id", "active", "canonical_smiles"],
        with_nitro,
        {},
    ),
}


@cache
def table_of(name, folder):
    """Up to 100 rows of each of the 24 largest domains."""
    file, columns, _, _ = SETS[name]
    table = pd.read_csv(Path(folder, "natural", f"{file}.csv.gz"))[columns]
    table.columns = ["domain", "label", name.partition(":")[0]]
    table = table[table.domain.isin(table.domain.value_counts().index[: 2 * DOMAINS])]
    return table.sample(frac=1, random_state=0).groupby("domain").head(ROWS_A_DOMAIN)


def trial(folder, name, seed):
    (_, _, plant, reading), column = SETS[name], name.partition(":")[0]
    random, table = generator(seed, "planted"), table_of(name, folder)
    domains = random.permutation(sorted(set(table.domain)))[:DOMAINS]
    table = table[table.domain.isin(domains)].copy()
    agrees = random.random(len(table)) < np.where(table.domain.isin(domains[:2]), 0.3, 0.95)
    has_it = (table.label == table.label.mode()[0]) == agrees
    table.loc[has_it, column] = table.loc[has_it, column].map(plant)
    lines = []
    for world, dealt in {
        "planted": table.domain,
        "random": random.permutation(table.domain),
    }.items():
        data = domi.load(table.assign(domain=dealt), **reading)
        start = time.process_time()
        model = domi.train(data, None, "linear", seed=seed)
        trained = time.process_time()
        found = domi.explain(model, data, seed=seed)
        seconds = {"train": trained - start, "explain": time.process_time() - trained}
        counts = {"trials": 1, "first": found.shortcuts[:1] == [name], "any": bool(found.shortcuts)}
        lines.append({"planted": name, "world": world, "named": found.shortcuts} | counts | seconds)
    return lines


def main(folder, out, phase="published"):
    first = FIRST_DEVELOPMENT_SEED if phase == "development" else 0
    trials = pd.DataFrame(
        line
        for seed in range(first, first + TRIALS)
        for number, name in enumerate(SETS)
        for line in kept(out, f"contents-{number}-{seed}", partial(trial, folder, name, seed))
    )
    print(trials.groupby(["planted", "world"]).sum(numeric_only=True).round().to_string())


if __name__ == "__main__":
    with without_notices():
        main(*sys.argv[1:])
