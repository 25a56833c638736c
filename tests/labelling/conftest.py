from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import domi_jax as domi


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def sheet():
    def read(number=1, folder="campaign"):
        return pd.read_csv(f"{folder}/round-{number}.csv", dtype=str, keep_default_na=False)

    return read


@pytest.fixture
def table():
    """data.csv: 12 domains of 10 rows without labels."""
    random = np.random.default_rng(0)
    frame = pd.DataFrame({"domain": np.repeat(list("ABCDEFGHIJKL"), 10)})
    frame["a"], frame["b"] = random.normal(size=(2, 120)).round(3)
    frame.to_csv("data.csv", index=False)
    return frame


@pytest.fixture(scope="session")
def fill(sheet):
    """Types `labels` into a sheet: a list for its first rows, or a function of the sheet."""

    def type_in(labels, number=1, folder="campaign"):
        frame = sheet(number, folder)
        labels = list(labels(frame) if callable(labels) else labels)
        frame["label"] = labels + [""] * (len(frame) - len(labels))
        frame.to_csv(Path(folder, f"round-{number}.csv"), index=False)
        return frame

    return type_in


@pytest.fixture(scope="session")
def ask():
    """A round without the score, which most tests have no use for."""

    def suggest(data="data.csv", out="campaign", **how):
        how = how if {"rows", "domains", "budget"} & set(how) else how | {"domains": 3}
        return domi.suggest(data, out=out, score=False, **how)

    return suggest
