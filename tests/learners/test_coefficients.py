"""A linear model's coefficients, against scikit-learn on the raw columns."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression, LogisticRegression

import domi_jax as domi

UNPENALISED = {"hyperparameters": {"penalty": 1e-4}, "score": False}


@pytest.fixture(scope="module")
def table():
    """A frame as a user has it, the same as plain numbers by term, and a noisy sum of those."""
    random, rows = np.random.default_rng(0), 600
    age, dose = random.integers(20, 90, rows), random.integers(5, 40, rows)
    share, days = random.integers(1, 99, rows), random.integers(0, 5, rows)
    ward = random.choice(["icu", "medical", "surgery"], rows, p=[0.2, 0.5, 0.3])
    boxes, is_gap = random.choice(["1", "2", "1;2", ""], rows), random.random(rows) < 0.1
    frame = pd.DataFrame(
        {
            "domain": np.arange(rows) % 4,
            "age": age,
            "dose": np.where(is_gap, "", [f"{mg} mg" for mg in dose]),
            "fat": [f"{percent}%" for percent in share],
            "clock": 1.7e9 + random.integers(100, size=rows),
            "ward": ward,
            "boxes": boxes,
            "date": pd.Timestamp("2024-01-01") + pd.to_timedelta(days, "D"),
        }
    )
    raw = pd.DataFrame(
        {
            "age": age,
            "dose": np.where(is_gap, np.median(dose[~is_gap]), dose),
            "dose is missing": is_gap,
            "fat": share,
            "clock": frame.clock - 1.7e9,
            "ward=icu": ward == "icu",
            "ward=surgery": ward == "surgery",
            "boxes=1": np.char.count(boxes, "1"),
            "boxes=2": np.char.count(boxes, "2"),
            "date": days / 365.2425,
        }
    ).astype(float)
    sums = ((raw - raw.mean()) / raw.std()) @ np.resize([0.5, -0.4], raw.shape[1])
    return frame, raw, (sums + random.logistic(size=rows)).to_numpy()


def test_of_a_number(table):
    frame, raw, y = table
    model = domi.train(frame.assign(label=1000 * y), None, "linear", **UNPENALISED)
    found, peer = model.coefficients, LinearRegression(tol=1e-12).fit(raw, 1000 * y)
    np.testing.assert_allclose([found[name] for name in raw], peer.coef_, rtol=2e-3)
    # The clock's offset is rounded for storing, by under 1% of its range.
    at_first_reading = found["(intercept)"] + 1.7e9 * found["clock"]
    assert at_first_reading == pytest.approx(peer.intercept_, abs=abs(found["clock"]))
    changes = {name: term.change for name, term in found.terms.items()}
    assert changes["dose"] == "per mg" and changes["ward=icu"] == "against medical"
    assert changes["dose is missing"] == f"against {raw.dose.median():g} mg"
    assert changes["date"] == "per year after 2024-01-01" and "ward=medical" not in found

    new = frame[:2].assign(ward=["medical", "a new one"], age=50, dose="9 mg", fat="5%")
    new = new.assign(clock=1.7e9, boxes="1", date=frame.date[0])
    assert np.diff(model.predict(new)) == pytest.approx(found["ward=(rare or new)"])


@pytest.mark.parametrize("cuts", [[0], [-1, 1]])
def test_of_classes(table, cuts):
    frame, raw, y = table
    labels = np.array(["a", "b", "c"])[np.digitize(y, cuts)]
    found = domi.train(frame.assign(label=labels), None, "linear", **UNPENALISED).coefficients
    raw = raw.assign(date=raw.date * 365.2425)  # in years, the solver fails on so short a span
    peer = LogisticRegression(C=1e6, solver="newton-cg", tol=1e-9).fit(raw, labels).coef_
    if len(cuts) == 1:
        given, expected = np.array([[found[name] for name in raw]]), peer
    else:
        given = np.array([[found[name][label] for name in raw] for label in "bc"])
        expected = peer[1:] - peer[0]
    given[:, -1] /= 365.2425
    spreads = raw.std().to_numpy()
    np.testing.assert_allclose(given * spreads, expected * spreads, atol=0.005)
    assert "against a" in repr(found)


def test_they_are_shown_and_stored_but_only_for_a_linear_model(table, tmp_path):
    frame, _, y = table
    frame = frame.rename(columns={"age": "<b>age"}).assign(label=y)
    model = domi.train(frame, None, "linear", out=tmp_path, **UNPENALISED)
    cell = f"{model.coefficients['dose']:+.4g}"
    (page,) = tmp_path.glob("*.html")
    for html in (page.read_text("utf-8"), model._repr_html_()):
        assert cell in html and "per mg" in html and "<b>age" not in html
    assert dict(domi.Result.load(tmp_path).coefficients) == dict(model.coefficients)
    assert domi.train(frame, None, "trees", score=False).coefficients is None
