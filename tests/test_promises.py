"""The quick part of the simulation of all promises, on seeds that its table does not use."""

import importlib
from pathlib import Path

import pandas as pd
import pytest

from domi_jax.core.progress import without_notices

FIRST_SEED = 2000


@pytest.fixture
def promises(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[1])
    return lambda name: importlib.import_module(f"experiments.evaluations.promises.{name}")


def broken(promises, situations, kinds, seeds):
    """So few trials say little of one situation, so they are judged together."""
    with without_notices():
        checks = [
            check | {"situation": "any"}
            for name in situations
            for kind in kinds
            for seed in range(FIRST_SEED, FIRST_SEED + seeds)
            for check in promises("trials").trial(name, kind, seed)
        ]
    summary = promises("summary").summarised(pd.DataFrame(checks))
    assert (summary.gave > 0.4).all()
    return promises("summary").broken_promises(summary).to_dict("index")


@pytest.mark.slow
def test_the_promises_hold_across_all_situations(promises):
    assert not broken(promises, promises("trials").SITUATIONS, promises("trials").KINDS, 1)


@pytest.mark.slow
def test_the_promises_hold_where_rows_have_twins(promises):
    assert not broken(promises, ["copies", "bursts"], ["model", "campaign"], 4)


def test_the_verdict_tells_a_broken_promise_from_noise(promises):
    held = {"noise": [1] * 34 + [0] * 6, "broken": [1] * 24 + [0] * 16, "low": [0.8, 0.82] * 20}
    checks = pd.DataFrame(
        {"promise": promise, "situation": "any", "held": value, "use": 1.0, "hindsight": 1.0}
        for promise, values in held.items()
        for value in values
    )
    summary = promises("summary").summarised(checks)
    found = promises("summary").broken_promises(summary).index.unique("promise")
    assert list(found) == ["broken", "low"]
