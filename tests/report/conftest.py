import numpy as np
import pytest

from domi_jax.core.records import RunRecord
from domi_jax.core.selection import Selection


def _record(arm="level0", seed=0, test=0.5, **changes):
    fields = {
        "experiment": "cpu",
        "dataset": "mnist",
        "source": "the full set",
        "protocol": "p1",
        "model": "convnet",
        "backbone": "coral",
        "arm": arm,
        "baselines": [] if arm in ("level0", "random") else ["level0", "random"],
        "seed": seed,
        "environment": {},
        "selection": {"lists": [[15, 30, 45, 60, 75]], "batch_share": 1.0},
        "history": [],
        "metric": "accuracy",
        "best_epoch": None if test is None else 1,
        "test": test,
        "maximal": None if test is None else test + 0.01,
        "failure": None,
        "seconds": 1.0,
    } | changes
    named = ("dataset", "source", "protocol", "model", "backbone", "arm", "seed")
    fields["settings"] = {name: fields[name] for name in named} | changes.get("settings", {})
    kinds = {"compare": "comparison", "train": "training"}
    return RunRecord(**{"kind": kinds.get(fields["experiment"], "study")} | fields)


def _study(arms, seeds, **changes):
    """Made-up runs. `arms` maps each arm to its true gain, `seeds` each backbone to a count."""
    rng = np.random.default_rng(len(changes.get("dataset", "")))
    records = []
    for backbone, count in seeds.items():
        level = rng.uniform(0.55, 0.7)
        for seed in range(count):
            draws = {name: sorted(rng.choice(61, 5, replace=False) + 15) for name in ("0", "1")}
            for arm, gain in arms.items():
                test = float(level + gain + rng.normal(0, 0.03))
                angles = draws["0"] if arm == "level0" else draws["1"]
                angles = [15, 31, 45, 59, 75] if arm == "greedy" else list(map(int, angles))
                share = float(arm.partition("@")[2] or (0.5 if arm == "level2" else 1))
                history = [{"phase": "match", "epoch": 1, "step": 10, "loss": 2.0}]
                history *= backbone == "matchdg"
                history += [
                    {"phase": "fit", "epoch": epoch, "step": 30 * epoch, "loss": 1 / epoch}
                    | {"validation_accuracy": 0.9, "test_accuracy": test * (1 - 0.4**epoch)}
                    for epoch in range(1, 7)
                ]
                selection = {"lists": [angles] * (3 if backbone == "fish" else 1)}
                run = {"backbone": backbone, "history": history}
                run["selection"] = selection | {"batch_share": share}
                run["maximal"] = test + float(rng.uniform(0, 0.02))
                records.append(_record(arm, seed, test, **(run | changes)))
    return records


def _save(folder, records):
    for number, record in enumerate(records):
        record.save(folder / "runs" / f"{number}.json")


def _select(data, names, **described):
    """A selection that keeps every row of the named domains, one row a batch."""
    rows = np.flatnonzero(np.isin(data.domain, names))
    owners = np.unique(data.domain_ids[rows], return_inverse=True)[1]
    return Selection([list(names)], rows[:, None], owners, "", **described)


@pytest.fixture(scope="session")
def record():
    return _record


@pytest.fixture(scope="session")
def study():
    return _study


@pytest.fixture(scope="session")
def save():
    return _save


@pytest.fixture(scope="session")
def select():
    return _select
