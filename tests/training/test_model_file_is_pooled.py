"""No row can be read from the files that `train` writes."""

import json
import re

import numpy as np
import pandas as pd
import pytest
from safetensors import safe_open
from safetensors.numpy import load_file

import domi_jax as domi

PLANTED = {"age": 103.71, "pressure": 287.37, "dose": 41.93, "rare_test": 77.77}
COST = 7654.3


@pytest.fixture(scope="module")
def patients():
    """The last one is alone in a hospital, and extreme or alone in every column."""
    random, site = np.random.default_rng(0), np.arange(401) // 50
    offsets = random.normal(0, 8, 9)[site]
    table = pd.DataFrame(
        {
            "age": random.normal(60, 6, 401) + offsets,
            "pressure": random.normal(140, 20, 401),
            "dose": 0.0,
            "rare_test": np.nan,
            "job": random.choice(["farmer", "teacher"], 401),
            "born": pd.Timestamp("1940-01-01")
            + pd.to_timedelta(random.integers(9000, size=401), "D"),
            "domain": [f"h{number}" for number in site],
        }
    )
    table["cost"] = 20 * (table.age - offsets) + random.normal(0, 30, 401)
    table.loc[400, [*PLANTED, "cost"]] = [*PLANTED.values(), COST]
    table.loc[400, ["job", "born"]] = ["astronaut", pd.Timestamp("1921-03-17")]
    return table


def train(table, out, task, backbone, **options):
    labels = table.cost if task == "numbers" else np.where(table.cost > 1200, "dead", "alive")
    rows = table.drop(columns="cost").assign(label=labels)
    return domi.train(rows, None, backbone, out=out, **options)


@pytest.mark.parametrize(
    ("task", "backbone", "options"),
    [
        ("classes", "linear", {"adapt": True}),
        ("numbers", "linear", {}),
        ("classes", "trees", {}),
        pytest.param("numbers", "erm", {"epochs": 1}, marks=pytest.mark.slow),
    ],
)
def test_planted_values_are_in_no_array_and_no_text(patients, tmp_path, task, backbone, options):
    model = train(patients, tmp_path, task, backbone, **options)
    path = tmp_path / "model.safetensors"
    with safe_open(path, "numpy") as file:
        description = file.metadata()["domi"]
    text = description + (tmp_path / "runs/train.json").read_text()
    assert "astronaut" not in text and "farmer" in text

    arrays = load_file(path)
    numbers = [np.array(re.findall(r"-?\d+\.\d+", text), float)]
    numbers += [array.ravel() for array in arrays.values() if array.dtype.kind == "f"]
    born = (patients.born.iloc[-1] - pd.Timestamp(0)).days
    # A column that is 0 in all other rows would give the value away by its mean.
    for secret in (*PLANTED.values(), COST, born, PLANTED["dose"] / 401):
        assert not np.isclose(np.concatenate(numbers), secret, rtol=2e-5, atol=0).any(), secret
    assert not any(len(array) in (400, 401) for array in arrays.values())
    if score := json.loads(description)["score"]:
        by_domain = {entry[0]: entry[1] for entry in score["by_domain"]}
        assert by_domain.get("h8", [None])[0] is None

    new = patients.drop(columns="cost")
    np.testing.assert_array_equal(domi.Result.load(path).predict(new), model.predict(new))


def test_no_weight_tells_the_outcome_of_a_rare_category(patients, tmp_path):
    model = train(patients, tmp_path, "numbers", "linear")
    new = patients.drop(columns="cost").iloc[[0, 0, 0]]
    new = new.assign(job=["astronaut", "pilot", "pilot"], dose=[0, 0, PLANTED["dose"]])
    assert np.ptp(model.predict(new)) == 0


@pytest.mark.parametrize("form", ["dates", "offset", "array"])
def test_hiding_the_first_and_last_value_moves_no_prediction(form):
    days = np.random.default_rng(0).permutation(np.arange(1019))
    rows = pd.DataFrame({"domain": days % 6, "label": days + 0.5})
    rows["at"] = pd.Timestamp("2020-01-06") + pd.to_timedelta(days, "D")
    if form != "dates":
        rows["at"] = 1_700_000_003 + days
    if form == "array":
        rows = domi.DomainData(rows[["at"]].to_numpy(), days + 0.5, days % 6)
    model = domi.train(rows, None, "linear", hyperparameters={"penalty": 1e-6})
    assert form == "dates" or model.encoding.offsets[0] != 1_700_000_003
    np.testing.assert_allclose(model.predict(rows), days + 0.5, atol=0.05)
