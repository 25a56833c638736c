"""A saved model, applied to the campaign that it learnt from."""

import numpy as np
import pandas as pd
import pytest

import domi_jax as domi


@pytest.fixture
def label(tmp_path, monkeypatch):
    """Labels so many random rows of the campaign `c`, and gives them with their labels."""
    monkeypatch.chdir(tmp_path)
    random = np.random.default_rng(0)
    x = random.normal(size=(2000, 10)).round(3)
    truth = np.where(x[:, 0] + 0.45 * random.normal(size=len(x)) > 0, "yes", "no")
    rows = pd.DataFrame(x).add_prefix("x").assign(domain=np.arange(len(x)) % 2)
    rows.to_csv("rows.csv", index=False)

    def label(count):
        asked = domi.suggest("rows.csv", rows=count, random=True, out="c", score=False)
        pd.read_csv(asked.sheet).assign(label=truth[asked.indices]).to_csv(asked.sheet, index=False)
        return rows.iloc[asked.indices], truth[asked.indices]

    return label


@pytest.mark.parametrize("option", ["class_weights", "selection"])
def test_a_selection_or_class_weights_cost_no_random_label(label, option):
    label(400)
    value = domi.select("c", 1, sampler="random") if option == "selection" else {"yes": 3}
    domi.train("c", backbone="linear", out="model", **{option: value})
    acceptance = domi.Result.load("model").assess("c").acceptance(0.2)
    assert acceptance.accepted.any() and "400 random labels of these" in acceptance.sentences[0]


def test_evaluate_scores_all_later_rounds_and_no_training_row(label):
    label(30)
    model = domi.train("c", None, "linear")
    later, truth = label(600)
    found = domi.evaluate(model, "c")
    assert found.rows == 600
    assert found.mean == pytest.approx(np.mean(model.predict(later) == truth))
