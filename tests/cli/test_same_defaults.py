"""The library, the commands and the scikit-learn estimators have the same defaults."""

import inspect
from dataclasses import fields

import numpy as np
import pandas as pd
import pytest

import domi_jax as domi
from domi_jax.cli.main import _parse, main
from domi_jax.labelling.options import SuggestRequest
from domi_jax.learners.config import TrainConfig, Tuning
from domi_jax.selection.config import SelectConfig
from domi_jax.sklearn import DomiClassifier, DomiRegressor
from domi_jax.study.compare.learners import SearchOptions
from domi_jax.study.compare.samplers import CompareOptions


def defaults_of(function):
    parameters = inspect.signature(function).parameters.values()
    return {each.name: each.default for each in parameters if each.default is not each.empty}


@pytest.mark.parametrize(
    ("words", "configs"),
    [
        ("train DATA", [TrainConfig, Tuning]),
        ("select DATA --out DIR", [SelectConfig]),
        ("suggest DATA", [SuggestRequest]),
        ("evaluate MODEL DATA", []),
        ("explain MODEL DATA", []),
        ("estimate DATA", []),
        ("compare DATA", [CompareOptions, SelectConfig, TrainConfig]),
        ("compare-learners DATA", [SearchOptions, SelectConfig, TrainConfig]),
    ],
    ids=lambda words: words.split()[0] if isinstance(words, str) else "",
)
def test_a_command_has_the_defaults_of_its_function(words, configs):
    """None leaves an option to the other side. The help states a config's defaults."""
    library = defaults_of(getattr(domi, words.split()[0].replace("-", "_")))
    _, options = _parse(words.split())
    for name, value in vars(options).items():
        if value is not None and name in library and value not in words.split():
            assert value == library[name], name
    for config in configs:
        for field in fields(config):
            assert library.get(field.name) in (None, field.default), field.name


@pytest.mark.parametrize("backbone", [None, "erm", "linear"])
@pytest.mark.parametrize("estimator", [DomiClassifier, DomiRegressor])
def test_all_three_give_the_same_model(backbone, estimator, tmp_path, quick_auto):
    random = np.random.default_rng(0)
    x = pd.DataFrame(random.integers(-64, 64, (120, 3)) / 32, columns=list("abc"))
    y, domain = x.a + random.integers(-64, 64, 120) / 64, np.arange(120) % 6
    y = np.where(y > 0, "east", "west") if estimator is DomiClassifier else y
    x.assign(label=y, domain=domain).to_csv(table := tmp_path / "table.csv", index=False)

    named = {} if backbone is None else {"backbone": backbone}
    flags = [] if backbone is None else ["--backbone", backbone]
    assert main(["train", str(table), "--no-score", "--out", str(tmp_path), *flags]) == 0
    models = (
        domi.train(table, score=False, **named),
        domi.Result.load(tmp_path),
        estimator(**named).fit(x, y, domain).result_,
    )
    library, *others = (
        model.probabilities(x) if model.class_names else model.predict(x) for model in models
    )
    for other in others:
        np.testing.assert_allclose(other, library, atol=1e-5)
