"""What the experiments on the natural sets share: the data, and cases that are run only once."""

import json
from contextlib import ExitStack
from functools import cache
from pathlib import Path

import numpy as np

from domi_jax.core.data import DomainData
from domi_jax.core.files import write_atomically
from domi_jax.core.groups import ranks_within
from domi_jax.core.locks import try_lock
from domi_jax.learners.estimator import flatten_rows
from domi_jax.study.paper.natural import HOSPITALS, RAW_SETS, SETS, NaturalSet, read_set

DEVELOPMENT = ("vowels", "phone", "weather", "chembl_ca2")
FIRST_DEVELOPMENT_SEED = 1000
ALL_SETS = SETS | RAW_SETS | HOSPITALS
ALL_SETS |= {
    "faces": NaturalSet("faces_person.zip", 3, {"encoder": "dinov2"}),
    "meetings": NaturalSet("meetings_speaker.csv.gz", 8, {"encoder": "minilm"}),
}


def kept(out, name, run):
    """The lines that `run` gives, from a file if it has run. None yet while another runs it."""
    path = Path(out, f"{name}.json")
    with ExitStack() as held:
        if not path.exists() and try_lock(Path(out), name, held):
            write_atomically(path, json.dumps(list(run())))
    return json.loads(path.read_text()) if path.exists() else []


@cache
def vectors_of(name, folder):
    """The labelled rows of a set, with pixels as vectors."""
    data = read_set(ALL_SETS[name], Path(folder))
    if data.x.ndim == 4:
        return DomainData(flatten_rows(data.x[:]), data.y, data.domain)
    return data.subset(data.labelled)


def at_most(data, rows, most, random):
    """So many of each domain's `rows`, at random."""
    rows = random.permutation(rows)
    return np.sort(rows[ranks_within(data.domain_ids[rows]) < most])


def kinds_of(data):
    """The class, or for numbers the quarter."""
    if data.values is None:
        return data.class_ids
    return np.searchsorted(np.quantile(data.values, [0.25, 0.5, 0.75]), data.values)


def skewed(data, rows, random):
    """Thinned, so that each domain keeps its classes in proportions from Dirichlet(0.5)."""
    kinds, owners = kinds_of(data)[rows], data.domain_ids[rows]
    shares = random.dirichlet(np.full(kinds.max() + 1, 0.5), len(data.domain_names))[owners, kinds]
    greatest = np.zeros(len(data.domain_names))
    np.maximum.at(greatest, owners, shares)
    return rows[random.random(len(rows)) < shares / greatest[owners]]
