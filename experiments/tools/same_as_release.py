"""Does this checkout give exactly the results that a release gave, on real data?

    python experiments/tools/same_as_release.py DATA_DIR [COMMIT] [--out DIR] [--only WORD ...]

It takes the release's code from git, runs the same jobs with that code and with the checkout's,
and prints for each job whether the results are the same. The exit status is 1 if any differ.
The jobs use only the names that the manual shows, and no tolerance: a number must have the same
bits. Left out of the comparison are only run times, library versions, absolute paths and a
campaign's random ID. A change in printed text or a caption is pointed out, but is no failure.

DATA_DIR holds the files of the natural-domain benchmark that `DATA_SETS` names. With `--out`, the
release's results are kept, so that a second check takes half as long. That folder holds rows of
the data, so do not commit it.
"""

import argparse
import hashlib
import io
import json
import logging
import os
import shutil
import subprocess
import sys
import tarfile
import tempfile
import traceback
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from safetensors import safe_open

import domi_jax as domi

CHECKOUT = Path(__file__).resolve().parents[2]
LAST_RELEASE = "e3cfad5"
MOST_DOMAINS, MOST_ROWS_PER_DOMAIN, NEW_DOMAINS = 30, 48, 5
VARYING_KEYS = {"seconds", "environment", "absolute", "id", "sha256"}  # the last covers the others
MOST_DIFFERENCES_SHOWN = 4


@dataclass(frozen=True)
class DataSet:
    """A table with these columns, or else a zipped folder of photos."""

    file: str
    domain_column: str | None = None
    label_column: str | None = None
    input_columns: tuple[str, ...] | None = None
    is_regression: bool = False
    can_adapt: bool = False

    @property
    def is_table(self) -> bool:
        return self.domain_column is not None

    def path(self, part: str) -> str:
        """`part` is "known", "unlabelled" (the same rows) or "new" (other domains)."""
        return f"{part}.csv" if self.is_table else part

    @property
    def load_options(self) -> dict[str, object]:
        if not self.is_table:
            return {"image_size": 12}
        return {"task": "regression"} if self.is_regression else {}


DATA_SETS = {
    "vowels": DataSet(
        "vowels_speaker.csv.gz", "speaker", "vowel", ("dur", "f0", "f1", "f2", "f3"), can_adapt=True
    ),
    "houses": DataSet("houses_zip.csv.gz", "zipcode", "price", is_regression=True, can_adapt=True),
    "molecules": DataSet(
        "chembl_ca2_assay.csv.gz",
        "assay_chembl_id",
        "pchembl_value",
        ("canonical_smiles",),
        is_regression=True,
    ),
    "faces": DataSet("faces_person.zip"),
}


# The files that the jobs read. They are cut to a size that runs in seconds.


def write_table(data_set: DataSet, data_dir: Path) -> None:
    table = pd.read_csv(data_dir / data_set.file, dtype=str, keep_default_na=False)
    table = table.rename(columns={data_set.domain_column: "domain", data_set.label_column: "label"})
    if data_set.input_columns:
        table = table[["domain", "label", *data_set.input_columns]]
    domains = sorted(set(table.domain))[: MOST_DOMAINS + NEW_DOMAINS]
    table = table[table.domain.isin(domains)].groupby("domain").head(MOST_ROWS_PER_DOMAIN)
    is_new = table.domain.isin(domains[-NEW_DOMAINS:])
    table[is_new].to_csv("new.csv", index=False)
    table[~is_new].to_csv("known.csv", index=False)
    table[~is_new].drop(columns="label").to_csv("unlabelled.csv", index=False)


def write_photos(data_set: DataSet, data_dir: Path) -> None:
    with zipfile.ZipFile(data_dir / data_set.file) as archive:
        photos = [Path(name) for name in sorted(archive.namelist()) if name.endswith(".png")]
        new_domains = sorted({photo.parts[1] for photo in photos})[-NEW_DOMAINS:]
        for photo in photos:
            _, domain, label, name = photo.parts
            copies = [Path("known", domain, label, name), Path("unlabelled", domain, name)]
            for copy in [Path("new", domain, label, name)] if domain in new_domains else copies:
                copy.parent.mkdir(parents=True, exist_ok=True)
                copy.write_bytes(archive.read(photo.as_posix()))


def true_labels(data_set: DataSet, sheet: pd.DataFrame) -> list[str]:
    if data_set.is_table:
        labels = pd.read_csv("known.csv", dtype=str, keep_default_na=False).label
        return labels[sheet.row.astype(int) - 2].tolist()  # a sheet counts from 1, with the header
    label_by_name = {photo.name: photo.parent.name for photo in Path("known").glob("*/*/*")}
    return [label_by_name[Path(path).name] for path in sheet.path]


# Results as JSON.


def interval(estimate: object) -> list[float] | None:
    return None if estimate is None else [estimate.mean, estimate.low, estimate.high]


def intervals(estimates: dict[str, object]) -> dict[str, list[float] | None]:
    return {str(name): interval(estimate) for name, estimate in estimates.items()}


def file_contents(path: Path) -> object:
    if path.suffix == ".json":
        return json.loads(path.read_text())
    if path.suffix == ".csv":
        return path.read_text("utf-8").splitlines()
    if path.suffix == ".tex":
        lines = path.read_text("utf-8").splitlines()
        captions = [line for line in lines if line.startswith(r"\caption")]
        return {"tables": [line for line in lines if line not in captions], "printed": captions}
    with safe_open(path, "numpy") as file:
        names = sorted(file.keys())
        digests = {name: hashlib.sha256(file.get_tensor(name).tobytes()) for name in names}
        return {
            "about": json.loads(file.metadata()["domi"]),
            "tensors": {name: digest.hexdigest() for name, digest in digests.items()},
        }


def stored_files(folder: str) -> dict[str, object]:
    """By name, which for a run holds its identity. Pages are left out."""
    suffixes = (".json", ".csv", ".tex", ".safetensors")
    paths = sorted(path for path in Path(folder).rglob("*") if path.suffix in suffixes)
    return {path.as_posix(): file_contents(path) for path in paths}


# The jobs. Each runs in the folder of one data set, and yields its results by name.

Results = Iterator[tuple[str, object]]


def select_job(data_set: DataSet) -> Results:
    data = domi.load(data_set.path("known"), **data_set.load_options)
    both_levels = {"batches": 0.5, "batch_size": 4, "featurizer_epochs": 2, "erm_epochs": 1}
    calls = {f"dpp, seed {seed}": both_levels | {"seed": seed} for seed in range(3)}
    calls |= {
        "dpp, global": both_levels | {"scope": "global"},
        "auto": {"sampler": "auto"},
        "auto, examples": {"sampler": "auto", "examples": 0.5},
        "auto, target": {"sampler": "auto", "target": domi.load(data_set.path("new"), like=data)},
        "greedy, raw": {"sampler": "greedy", "features": "raw"},
    }
    for name, options in calls.items():
        selection = domi.select(data, 5, **options)
        selection.save(file := Path(f"selections/{name}.json"))
        chosen = {"domains": selection.domains, "rows": selection.indices}
        yield name, chosen | {"file": file_contents(file)}


def train_job(data_set: DataSet) -> Results:
    known, new = data_set.path("known"), data_set.path("new")
    data = domi.load(known, **data_set.load_options)
    selection = domi.select(data, 6, sampler="random", features="raw")
    network = {"model": "mlp" if data_set.is_table else "convnet", "epochs": 2}
    calls = {
        "linear": {"backbone": "linear"},
        "trees": {"backbone": "trees", "hyperparameters": {"rounds": 5}, "selection": selection},
        "coral": {"backbone": "coral", "selection": selection, "validation": "auto", **network},
    }
    if data_set.can_adapt:
        calls["linear, adapted"] = {"backbone": "linear", "adapt": True}
    trust = {"coverage": 0.8} if data_set.is_regression else {"coverage": 0.8, "error": 0.3}
    for name, options in calls.items():
        model = domi.train(known, **options, **data_set.load_options, out=(out := f"train/{name}"))
        stored_model = domi.Result.load(out)
        results = {
            "score": interval(model.score),
            "predictions": model.predict(new),
            "stored model's columns": dict(stored_model.predictions(new, **trust)),
            "unlike domains": {str(k): reason for k, reason in stored_model.unlike(new).items()},
            "score on new domains": interval(domi.evaluate(stored_model, new)),
            "files": stored_files(out),
        }
        yield name, results


def suggest_job(data_set: DataSet) -> Results:
    rounds = [
        {"domains": 4},
        {"rows": 24},
        {"rows": 30, "random": True},
        {"budget": 40, "domain_cost": 5},
        {"rows": 10},
    ]
    for number, request in enumerate(rounds, 1):
        if number == 1:
            unlabelled = data_set.path("unlabelled")
            suggestion = domi.suggest(
                unlabelled, **request, **data_set.load_options, out="campaign"
            )
        else:
            suggestion = domi.suggest("campaign", **request)
        results = {
            "domains": suggestion.domains,
            "rows": suggestion.indices,
            "score": interval(suggestion.score),
            "score here": interval(suggestion.score_here),
            "advice": suggestion.advice,
            "printed": repr(suggestion).splitlines(),
            "files": stored_files("campaign"),
        }
        yield f"round {number}", results
        sheet = pd.read_csv(suggestion.sheet, dtype=str, keep_default_na=False)
        sheet.assign(label=true_labels(data_set, sheet)).to_csv(suggestion.sheet, index=False)
    yield "estimate", intervals(domi.estimate("campaign").overall)
    yield "model", domi.train("campaign", None, "linear").predict(data_set.path("new"))


def compare_job(data_set: DataSet) -> Results:
    options = {"samplers": ["auto", "dpp"], "features": "raw", "learner": "linear", "seeds": 3}
    known = data_set.path("known")
    comparison = domi.compare(known, 4, **options, **data_set.load_options, out="compare")
    yield "gains", intervals(comparison.gains | comparison.controls)
    yield "verdicts", {name: gain.verdict for name, gain in comparison.gains.items()}
    yield "printed", str(comparison).splitlines()
    yield "files", stored_files("compare")


def compare_learners_job(data_set: DataSet) -> Results:
    ranking = domi.compare_learners(
        data_set.path("known"),
        ["linear", "erm"],
        search=2,
        seeds=1,
        test=data_set.path("new"),
        model="mlp",
        epochs=1,
        out="ranking",
        **data_set.load_options,
    )
    yield "scores", intervals(ranking.scores)
    yield "gains", intervals(ranking.gains)
    yield "best", [ranking.best, ranking.settings]
    yield "printed", str(ranking).splitlines()
    yield "files", stored_files("ranking")


JOBS = {
    "select": select_job,
    "train": train_job,
    "suggest": suggest_job,
    "compare": compare_job,
    "compare_learners": compare_learners_job,
}
CASES = [f"{data_set}-{job}" for data_set in DATA_SETS for job in JOBS]


def run_cases(cases: list[str], data_dir: Path, results_dir: Path) -> None:
    """Runs them with the `domi_jax` that this process has imported. A failed case gets no file."""
    logging.getLogger("domi_jax").setLevel(logging.ERROR)
    for case in cases:
        name, job = case.split("-")
        data_set = DATA_SETS[name]
        with tempfile.TemporaryDirectory() as folder:
            os.chdir(folder)
            (write_table if data_set.is_table else write_photos)(data_set, data_dir)
            try:
                results = dict(JOBS[job](data_set))
                text = json.dumps(results, default=lambda array: np.asarray(array).tolist())
                (results_dir / f"{case}.json").write_text(text)
            except Exception:
                print(f"{case} failed:\n{traceback.format_exc()}", file=sys.stderr)
            os.chdir(results_dir)


# The comparison.


def results_of(code: Path, cases: list[str], data_dir: Path, results_dir: Path) -> dict[str, dict]:
    """What the package in the folder `code` gives. Cases that `results_dir` has are not run."""
    results_dir.mkdir(parents=True, exist_ok=True)
    files = {case: results_dir / f"{case}.json" for case in cases}
    if missing := [case for case in cases if not files[case].exists()]:
        print(f"Running {len(missing)} jobs with the code in {code}", file=sys.stderr)
        environment = os.environ | {
            "PYTHONPATH": str(code),
            "JAX_PLATFORMS": "cpu",
            # The number of threads changes the order of sums, and so the last bits.
            "OMP_NUM_THREADS": "1",
            "OPENBLAS_NUM_THREADS": "1",
            # A compiled program is found by its full text, so both sides can share them.
            "JAX_COMPILATION_CACHE_DIR": str(results_dir.parent / "xla"),
            "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
        }
        command = [sys.executable, __file__, data_dir, "--run-with", code, "--out", results_dir]
        subprocess.run([*command, "--only", *missing], env=environment, check=True)
    return {case: json.loads(file.read_text()) for case, file in files.items() if file.exists()}


def release_code(commit: str, folder: Path) -> Path:
    if not folder.exists():
        archive = subprocess.check_output(["git", "archive", commit, "domi_jax"], cwd=CHECKOUT)
        with tarfile.open(fileobj=io.BytesIO(archive)) as files:
            files.extractall(folder, filter="data")
    return folder


def without_keys(keys: set[str], value: object) -> object:
    if isinstance(value, dict):
        return {key: without_keys(keys, item) for key, item in value.items() if key not in keys}
    return [without_keys(keys, item) for item in value] if isinstance(value, list) else value


def differences(before: object, now: object, place: str) -> Iterator[str]:
    if json.dumps(before) == json.dumps(now):  # as text, since NaN does not equal itself
        return
    if isinstance(before, dict) and isinstance(now, dict):
        for key in before | now:
            if key in before and key in now:
                yield from differences(before[key], now[key], f"{place} > {key}")
            else:
                yield f"{place} > {key} is {'gone' if key in before else 'new'}"
    elif isinstance(before, list) and isinstance(now, list):
        for position, (old_item, new_item) in enumerate(zip(before, now, strict=False)):
            yield from differences(old_item, new_item, f"{place} > {position}")
        if len(before) != len(now):
            yield f"{place} had {len(before)} items, and has {len(now)}"
    else:
        yield f"{place} was {before!r:.150}, and is {now!r:.150}"


def print_comparison(cases: list[str], before: dict[str, dict], now: dict[str, dict]) -> int:
    """Gives the number of cases that are not the same."""
    different_cases = 0
    for case in cases:
        if case in before and case in now:
            old, new = (without_keys(VARYING_KEYS, side[case]) for side in (before, now))
            old_results, new_results = (without_keys({"printed"}, side) for side in (old, new))
            lines = list(differences(old_results, new_results, case))
            outcome = f"same: {'; '.join(old_results)}"
            if any(differences(old, new, case)):
                outcome += " (the printed text has changed)"
        else:
            lines = [f"it failed with the {'checkout' if case in before else 'release'}'s code"]
        print(f"{case:28}{'DIFFERENT' if lines else outcome}")
        for line in lines[:MOST_DIFFERENCES_SHOWN]:
            print(f"    {line}")
        if len(lines) > MOST_DIFFERENCES_SHOWN:
            print(f"    and {len(lines) - MOST_DIFFERENCES_SHOWN} more differences")
        different_cases += bool(lines)
    return different_cases


def compare_with_release(commit: str, cases: list[str], data_dir: Path, out: Path) -> int:
    revision = ["git", "rev-parse", "--short=12", f"{commit}^{{commit}}"]
    commit = subprocess.check_output(revision, cwd=CHECKOUT, text=True).strip()
    code = release_code(commit, out / f"code-{commit}")
    # Kept results hold only for the same jobs on the same data.
    jobs = hashlib.sha256(Path(__file__).read_bytes() + bytes(data_dir)).hexdigest()[:8]
    before = results_of(code, cases, data_dir, out / f"results-{commit}-{jobs}")
    shutil.rmtree(checkout_results := out / f"results-of-{CHECKOUT.name}", ignore_errors=True)
    now = results_of(CHECKOUT, cases, data_dir, checkout_results)
    different_cases = print_comparison(cases, before, now)
    print(f"{len(cases) - different_cases} of {len(cases)} jobs give what {commit} gave.")
    return 1 if different_cases else 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data_dir", type=lambda name: Path(name).resolve())
    parser.add_argument("commit", nargs="?", default=LAST_RELEASE)
    parser.add_argument("--out", type=lambda name: Path(name).resolve(), help="keeps the results")
    parser.add_argument("--only", nargs="+", metavar="WORD", help="such as train, or vowels-train")
    parser.add_argument("--run-with", type=Path, help=argparse.SUPPRESS)  # runs one side
    arguments = parser.parse_args()
    words = set(arguments.only or JOBS)
    if unknown := words - {*CASES, *DATA_SETS, *JOBS}:
        parser.error(f"unknown job or data set {min(unknown)!r}")
    cases = [case for case in CASES if words & {case, *case.split("-")}]
    if arguments.run_with:
        if not Path(domi.__file__).is_relative_to(arguments.run_with):
            parser.error(f"domi_jax came from {domi.__file__}, and not from {arguments.run_with}")
        run_cases(cases, arguments.data_dir, arguments.out)
        return 0
    with tempfile.TemporaryDirectory() as temporary:
        out = arguments.out or Path(temporary)
        return compare_with_release(arguments.commit, cases, arguments.data_dir, out)


if __name__ == "__main__":
    sys.exit(main())
