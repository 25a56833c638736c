"""Large tables: `domi predict` and `load` beside pandas with scikit-learn, and a million rows.

python experiments/benchmarks/tables.py [--keep FOLDER] [--turns N] [--only WORD] [PART...]

The parts are `predict`, `load` and `million`. Each command is a whole process, from Python's start
to the written file. `--keep` stores the tables and the models for the next run, and `--only` runs
the rows whose title has that word.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa

TRAINING_ROWS, ROWS, MILLION = 3_000, 500_000, 1_000_000
RANDOM_LABELS = 1_000  # among the new rows, for `estimate`
# Each has its rows, its hospitals, its labelled rows and its seed.
TABLES = {
    "training.csv": (TRAINING_ROWS, 20, TRAINING_ROWS, 1),
    "new.csv": (ROWS, 50, RANDOM_LABELS, 2),
    "million.csv": (MILLION, 50, RANDOM_LABELS, 3),
    "million_in_5000_domains.csv": (MILLION, 5_000, RANDOM_LABELS, 4),
}
OUTCOMES = ["home", "ward", "transfer"]
CATEGORIES = {
    "sex": ["female", "male"],
    "arrival": ["ambulance", "walk-in", "referral", "helicopter"],
    "complaint": ["chest pain", "fall", "fever", "breathless", "headache", "pain, other", "wound"],
}
# Each has its mean, its standard deviation, its decimals and its share of missing values.
NUMBERS = {
    "age": (55, 18, 0, 0.0),
    "pulse": (82, 15, 0, 0.01),
    "systolic": (131, 21, 0, 0.01),
    "temperature": (37.1, 0.7, 1, 0.03),
    "weight": (78, 15, 1, 0.1),
    "sodium": (139, 4, 1, 0.05),
    "creatinine": (1.1, 0.25, 2, 0.05),
    "lactate": (2.4, 0.6, 2, 0.2),
    "risk_score": (0, 1, 4, 0.0),
}
PEER = Path(__file__).with_name("tables_peer.py")
LOADING = """
import sys, time
from {} import {} as read
start = time.perf_counter()
read(sys.argv[1])
print(time.perf_counter() - start)
"""


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    gigabytes: float

    def __str__(self) -> str:
        return f"{self.seconds:.2f} s ({self.cpu_seconds:.1f} s of CPU), {self.gigabytes:.2f} GB"


def visits(rows: int, hospitals: int, labelled: int, seed: int) -> pa.Table:
    """Visits to hospitals in 15 columns: numbers with gaps, categories, a date and an outcome."""
    world, rng = np.random.default_rng(0), np.random.default_rng(seed)
    hospital = rng.integers(hospitals, size=rows)
    z = rng.normal(size=(rows, len(NUMBERS)))
    logits = 0.6 * z @ world.normal(size=(len(NUMBERS), len(OUTCOMES)))
    logits[:, 1] += 1.5 * z[:, 0] * z[:, 1]
    logits[:, 2] += 2 * (z[:, 3] > 1) - 1
    z += 0.3 * rng.normal(size=(hospitals, len(NUMBERS)))[hospital]
    columns = {
        "domain": np.char.add(f"hospital {seed}-", np.arange(hospitals).astype(str))[hospital],
        "admitted": np.datetime64("2020-01-01") + rng.integers(1500, size=rows),
    }
    for name, kinds in CATEGORIES.items():
        codes = rng.integers(len(kinds), size=rows)
        logits += 0.5 * world.normal(size=(len(kinds), len(OUTCOMES)))[codes]
        columns[name] = np.array(kinds)[codes]
    for (name, (mean, spread, decimals, gaps)), values in zip(NUMBERS.items(), z.T, strict=True):
        numbers = (mean + spread * values).round(decimals)
        columns[name] = pa.array(numbers, mask=rng.random(rows) < gaps)
    outcomes = np.array(OUTCOMES)[np.argmax(logits + rng.gumbel(size=logits.shape), axis=1)]
    return pa.table(columns | {"label": pa.array(outcomes, mask=rng.permutation(rows) >= labelled)})


def write_table(path: Path) -> None:
    # pandas quotes only the cells that need it, as most programs do.
    visits(*TABLES[path.name]).to_pandas().to_csv(path, index=False, float_format="%g")


def table(folder: Path, name: str) -> str:
    """Writes it, unless it is there."""
    if not (folder / name).exists():
        with ProcessPoolExecutor(1) as other:  # our own peak memory would pass to every command
            other.submit(write_table, folder / name).result()
    return name


def model(folder: Path, learner: str) -> str:
    """Trains it, unless it is there."""
    if not (folder / learner).exists():
        training = table(folder, "training.csv")
        run(folder, domi(f"train {training} --backbone {learner} --out {learner}"))
    return learner


def domi(command: str) -> list[str]:
    return ["-m", "domi_jax", *command.split()]


def run(folder: Path, arguments: list[str]) -> tuple[Cost, str]:
    """What Python costs with these arguments, and what it prints."""
    start = time.perf_counter()
    with subprocess.Popen(
        [sys.executable, *arguments],
        cwd=folder,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    ) as process:
        assert process.stdout is not None
        printed = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, printed
    cpu_seconds = usage.ru_utime + usage.ru_stime
    return Cost(time.perf_counter() - start, cpu_seconds, usage.ru_maxrss / 2**20), printed


def in_turns(folder: Path, turns: int, programs: list[list[str]]) -> list[Cost]:
    """The median cost of each."""
    costs = [[run(folder, arguments)[0] for arguments in programs] for _ in range(turns)]
    return [Cost(*medians) for medians in np.median(costs, axis=0)]


def predict(folder: Path, turns: int, only: str) -> None:
    for learner in ("linear", "trees"):
        if only not in (title := f"predict {ROWS:,} rows with {learner}"):
            continue
        new, fitted = table(folder, "new.csv"), f"{learner}.joblib"
        if not (folder / fitted).exists():
            run(folder, [str(PEER), "train", learner, table(folder, "training.csv"), fitted])
        programs = [
            domi(f"predict {model(folder, learner)} {new} --out ours.csv --overwrite"),
            [str(PEER), "predict", fitted, new, "peer.csv"],
        ]
        ours, peer = in_turns(folder, turns, programs)
        print(f"{title}: {ours}; the peer {peer}; {peer.seconds / ours.seconds:.2f}×", flush=True)


def load(folder: Path, turns: int, only: str) -> None:
    """The first call in a process, without the import of the function."""
    if only not in (title := f"load {ROWS:,} rows"):
        return
    readers = [("domi_jax", "load"), ("pandas", "read_csv"), ("pyarrow.csv", "read_csv")]
    programs = [["-c", LOADING.format(*reader), table(folder, "new.csv")] for reader in readers]
    times = [[float(run(folder, own)[1].split()[-1]) for own in programs] for _ in range(turns)]
    ours, peer, arrow = np.median(times, axis=0)
    print(f"{title}: {ours:.2f} s; pandas.read_csv {peer:.2f} s; {peer / ours:.2f}×")
    print(f"  for reference, Arrow's reader alone: {arrow:.2f} s", flush=True)


def million(folder: Path, turns: int, only: str) -> None:
    """Each command runs once."""
    promises = "--error 0.3 --coverage 0.9"
    for name, command, learner, flags in [
        ("million.csv", "predict", "linear", ""),
        ("million.csv", "predict", "trees", ""),
        ("million.csv", "predict", "auto", ""),
        ("million_in_5000_domains.csv", "predict", "auto", promises),
        ("million.csv", "estimate", "linear", ""),
        ("million.csv", "estimate", "trees", ""),
        ("million.csv", "estimate", "auto", ""),
        ("million_in_5000_domains.csv", "estimate", "linear", ""),
    ]:
        if only not in (title := f"{command} {name} with {learner} {flags}".strip()):
            continue
        data = table(folder, name)
        if command == "predict":
            line = f"predict {model(folder, learner)} {data} {flags} --out ours.csv --overwrite"
        else:
            line = f"estimate {data} --learner {learner} --random-labels --out counts"
        print(f"{title}: {run(folder, domi(line))[0]}", flush=True)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (predict, load, million)}
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("parts", nargs="*")
    parser.add_argument("--keep", type=Path)
    parser.add_argument("--turns", type=int, default=3)
    parser.add_argument("--only", default="")
    options = parser.parse_args()
    if not set(options.parts) <= set(parts):
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as temporary:
        folder = options.keep or Path(temporary)
        folder.mkdir(parents=True, exist_ok=True)
        for name in options.parts or parts:
            parts[name](folder, options.turns, options.only)
