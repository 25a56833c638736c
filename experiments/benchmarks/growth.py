"""How the time of some work grows with ten times the rows.

python experiments/benchmarks/growth.py [table] [wide] [examples] [matching] [camera_traps]
    [photo_files] [answers] [default_learner]
"""

import io
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from PIL import Image
from pyarrow import csv

import domi_jax as domi
from domi_jax.learners.network.matching import match

TURNS = 3
DOMAINS, CLASSES, FEATURES = 5, 2, 64
LOADING = """
import re, sys, time
from domi_jax import load
start, data = time.perf_counter(), load(sys.argv[1])
peak = int(re.search(r"VmHWM:\\s+(\\d+)", open("/proc/self/status").read())[1]) / 2**20
print(f"{data.place}: {len(data):,} records, {time.perf_counter() - start:.1f} s, {peak:.2f} GB")
"""
COMMAND = """
import re, sys, time
start = time.perf_counter()
from domi_jax.cli.main import main
assert main(sys.argv[1:]) == 0
peak = int(re.search(r"VmHWM:\\s+(\\d+)", open("/proc/self/status").read())[1]) / 2**20
print(f"{time.perf_counter() - start:.1f} s ({time.process_time():.0f} s of CPU), {peak:.2f} GB")
"""


def in_turns(works: list[Callable[[], object]]) -> np.ndarray:
    """Their median seconds, after a first call of each that compiles."""
    times = np.empty((1 + TURNS, len(works)))
    for turn, size in np.ndindex(times.shape):
        start = time.perf_counter()
        works[size]()
        times[turn, size] = time.perf_counter() - start
    return np.median(times[1:], axis=0)


def growth(title: str, rows: int, work_for: Callable[[int], Callable[[], object]]) -> None:
    small, large = in_turns([work_for(rows), work_for(10 * rows)])
    print(f"{title}: {rows:,} rows {small:.2f} s; ten times {large:.2f} s, {large / small:.1f}×")


def table() -> None:
    def loading(folder: str, rows: int) -> Callable[[], object]:
        rng, path = np.random.default_rng(0), Path(folder, f"{rows}.csv")
        columns = {
            "domain": rng.integers(500, size=rows),
            "label": rng.choice(["yes", "no"], rows),
            "day": np.datetime64("2020-01-01") + rng.integers(1500, size=rows),
            "ward": rng.choice(list("abcdefgh"), rows),
            "dose": np.char.add(rng.integers(900, size=rows).astype(str), " mg"),
        }
        for name in "pqrstu":
            columns[name] = pa.array(rng.normal(size=rows).round(4), mask=rng.random(rows) < 0.05)
        csv.write_csv(pa.table(columns), path)
        return partial(domi.load, path)

    with tempfile.TemporaryDirectory() as folder:
        growth("a CSV with gaps, dates, units and text", 100_000, partial(loading, folder))


def wide() -> None:
    """Two million numbers, in 20 columns and in 2,000."""

    def frame(rows: int, columns: int) -> pd.DataFrame:
        rng = np.random.default_rng(0)
        numbers = pd.DataFrame(rng.normal(size=(rows, columns)).round(4)).add_prefix("gene")
        sites = np.char.add("site", rng.integers(50, size=rows).astype(str))
        names = pd.DataFrame({"domain": sites, "label": rng.choice(["yes", "no"], rows)})
        return pd.concat([names, numbers], axis=1)

    frames = frame(100_000, 20), frame(1_000, 2_000)
    with tempfile.TemporaryDirectory() as folder:
        paths = Path(folder, "tall.csv"), Path(folder, "wide.csv")
        for own, path in zip(frames, paths, strict=True):
            own.to_csv(path, index=False)
        for title, sources in {"a pandas frame": frames, "a CSV": paths}.items():
            tall, broad = in_turns([partial(domi.load, source) for source in sources])
            print(
                f"{title}: 100,000 × 20 {tall:.2f} s; 1,000 × 2,000 {broad:.2f} s, "
                f"{broad / tall:.1f}×"
            )


def write_traps(folder: Path, rows: int) -> None:
    """The same records in both formats, in bursts of five. They share one small photo."""
    Image.new("RGB", (8, 8)).save(folder / "0.png")
    own = pd.DataFrame({"id": np.arange(rows), "file_name": "0.png"})
    own["seq_id"], own["location"], kinds = own.id // 5, own.id // 5 % 500, own.id % 20
    parts = {
        "images": own,
        "annotations": pd.DataFrame({"image_id": own.id, "category_id": kinds}),
        "categories": pd.DataFrame({"id": range(20), "name": [f"kind {n}" for n in range(20)]}),
    }
    document = {name: part.to_dict("records") for name, part in parts.items()}
    (folder / "coco.json").write_text(json.dumps(document))
    media = pd.DataFrame({"mediaID": own.id, "deploymentID": own.location, "filePath": "0.png"})
    tables = {
        "deployments": pd.DataFrame({"deploymentID": range(500), "locationID": range(500)}),
        "media": media,
        "observations": media.assign(
            eventID=own.seq_id, observationType="animal", scientificName=kinds
        ),
    }
    for name, part in tables.items():
        part.to_csv(folder / f"{name}.csv", index=False)
    resources = [{"name": name, "path": f"{name}.csv"} for name in tables]
    (folder / "datapackage.json").write_text(json.dumps({"resources": resources}))


def camera_traps() -> None:
    for rows in (100_000, 1_000_000):
        with tempfile.TemporaryDirectory() as folder:
            write_traps(Path(folder), rows)
            for name in ("coco.json", "datapackage.json"):
                subprocess.run([sys.executable, "-c", LOADING, Path(folder, name)], check=True)


def photo_files() -> None:
    """COCO records that each have a JPEG of their own, with EXIF, as from 100 cameras."""
    rows, exif, photo = 200_000, Image.Exif(), io.BytesIO()
    exif.update({271: "maker", 274: 1, 306: "2020:01:01 00:00:00"})
    Image.new("RGB", (320, 240)).save(photo, "JPEG", exif=exif)
    images = [
        {"id": n, "location": n % 100, "file_name": f"{n % 100}/{n}.jpg"} for n in range(rows)
    ]
    with tempfile.TemporaryDirectory() as folder:
        for image in images:
            path = Path(folder, str(image["file_name"]))
            path.parent.mkdir(exist_ok=True)
            path.write_bytes(photo.getvalue())
        Path(folder, "coco.json").write_text(json.dumps({"images": images}))
        subprocess.run([sys.executable, "-c", LOADING, Path(folder, "coco.json")], check=True)


def vectors(rows: int) -> domi.DomainData:
    rng, domain = np.random.default_rng(0), np.arange(rows) % DOMAINS
    y = rng.integers(CLASSES, size=rows)
    x = rng.standard_normal((rows, FEATURES), np.float32) + y[:, None].astype(np.float32)
    return domi.DomainData(x, y, domain)


def examples() -> None:
    def selecting(rows: int) -> Callable[[], object]:
        return partial(domi.select, vectors(rows), DOMAINS, examples=0.25, features="raw")

    growth("a quarter of the examples by dpp", 10_000, selecting)


def matching() -> None:
    def one_epoch(rows: int) -> Callable[[], object]:
        data, kept = vectors(rows), np.arange(rows)
        steps = kept.reshape(-1, 16, DOMAINS).transpose(0, 2, 1)
        return partial(match, steps, data, kept, data.x, np.random.default_rng(0))

    growth("MatchDG's matching", 40_000, one_epoch)


def write_voices(path: Path, rows: int, labelled: int) -> None:
    """Domains of 100 rows, each with an offset of its own. So many random rows have a label."""
    rng, domain = np.random.default_rng(0), np.arange(rows) // 100
    centres, y = rng.normal(size=(5, 20)), rng.integers(5, size=rows)
    x = centres[y] + rng.normal(size=(rows, 20)) + 1.5 * rng.normal(size=(rows // 100, 20))[domain]
    labels = pa.array(np.array(list("aeiou"))[y], mask=rng.permutation(rows) >= labelled)
    columns = {f"band_{at}": column.round(3) for at, column in enumerate(x.T)}
    csv.write_csv(pa.table({"domain": domain, "label": labels} | columns), path)


def cost_of(command: str, folder: str) -> str:
    words = [sys.executable, "-c", COMMAND, *command.split()]
    done = subprocess.run(words, cwd=folder, capture_output=True, text=True, check=True)
    return done.stdout.splitlines()[-1]


def answers() -> None:
    """Whole commands, each in a process of its own, once."""
    commands = {
        "plain predict": "predict plain new.csv --out p.csv --overwrite",
        "adapting and sets": "predict adapted new.csv --coverage 0.9 --out p.csv --overwrite",
        "estimate": "estimate new.csv --random-labels --out counts",
    }
    with tempfile.TemporaryDirectory() as folder:
        write_voices(Path(folder, "all.csv"), 2000, 2000)
        for name, adapt in {"plain": False, "adapted": True}.items():
            model = domi.train(
                Path(folder, "all.csv"), None, "linear", adapt=adapt, out=Path(folder, name)
            )
        assert model.adaptation.form != "none"
        for rows in (100_000, 1_000_000):
            write_voices(Path(folder, "new.csv"), rows, 1000)
            for title, words in commands.items():
                print(f"{rows:,} rows, {title}: ", end="", flush=True)
                print(cost_of(words, folder))


def default_learner() -> None:
    """`domi train` with its score and no further option, once for each size."""
    with tempfile.TemporaryDirectory() as folder:
        for rows in (20_000, 1_000_000):
            write_voices(Path(folder, "all.csv"), rows, rows)
            print(f"{rows:,} rows: {cost_of(f'train all.csv --out {rows}', folder)}", flush=True)


if __name__ == "__main__":
    every_part = (
        table,
        wide,
        examples,
        matching,
        camera_traps,
        photo_files,
        answers,
        default_learner,
    )
    parts = {part.__name__: part for part in every_part}
    if not set(sys.argv[1:]) <= set(parts):
        sys.exit(__doc__)
    for name in sys.argv[1:] or parts:
        parts[name]()
