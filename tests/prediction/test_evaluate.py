"""`evaluate` against scikit-learn's metrics, on files as users give them."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from sklearn import metrics

import domi_jax as domi
from domi_jax.cli.main import main


@pytest.fixture
def wards(tmp_path, monkeypatch):
    """Trains `model` on known.csv. It gives the rows of new.csv, whose sites differ in size."""
    monkeypatch.chdir(tmp_path)
    random, site = np.random.default_rng(0), np.repeat(np.arange(10), [30] * 6 + [200, 40, 20, 2])
    frame = pd.DataFrame({"site": site, "dose": random.normal(size=len(site)).round(2)})
    kinds = np.digitize(frame.dose + random.normal(0, 0.5, len(site)), [-0.5, 0.5])
    frame["outcome"] = np.array(["home", "<b>stayed</b>", "moved"])[kinds]
    frame[site < 6].to_csv("known.csv", index=False)
    frame[site >= 6].to_csv("new.csv", index=False)
    domi.train(
        "known.csv", None, "linear", domain_column="site", label_column="outcome", out="model"
    )
    return frame[site >= 6]


def test_its_figures_are_scikit_learns(wards):
    predicted = domi.Result.load("model").predict("new.csv")
    found, right = domi.evaluate("model", "new.csv"), wards.outcome == predicted
    assert found.low < found.mean == pytest.approx(right.mean())
    assert found.over_domains.mean == pytest.approx(right.groupby(wards.site).mean().mean())
    assert found.guessing == pytest.approx(wards.outcome.value_counts(normalize=True).max())
    by_site = {str(site): mean for site, mean in right.groupby(wards.site).mean().items()}
    assert {str(k): each.mean for k, each in found.by_domain.items()} == pytest.approx(by_site)
    expected = metrics.confusion_matrix(wards.outcome, predicted, labels=found.class_names)
    np.testing.assert_array_equal(found.confusion, expected)
    home = wards.outcome == "home", predicted == "home"
    for name, truth in {
        "recall": metrics.recall_score(*home),
        "precision": metrics.precision_score(*home),
    }.items():
        assert getattr(found.by_class["home"], name).mean == pytest.approx(truth)
        assert domi.evaluate(
            "model/model.safetensors", wards, metric=f"{name}:home"
        ).mean == pytest.approx(truth)


def test_the_command_its_page_and_its_hint(wards, capsys):
    assert main(["evaluate", "model", "new.csv"]) == 0
    said = capsys.readouterr().out
    assert "Confusion matrix" in said and "Not ranked" in said and "was trained on" not in said
    assert main(said.splitlines()[-1].split()[1:]) == 0
    page = Path("evaluation/evaluation.html").read_text()
    assert "&lt;b&gt;stayed" in page and "<b>stayed" not in page and "Always guessing" in page
    assert page.count("<figure>") == 4


def test_a_models_own_rows_are_not_scored(wards):
    with pytest.raises(domi.DomiError, match=r"learnt from these very rows.* accuracy is \d"):
        domi.evaluate("model", "known.csv")
    found = domi.evaluate("model", pd.concat([pd.read_csv("known.csv"), wards]))
    assert found.mean == domi.evaluate("model", "new.csv").mean
    assert "or may have: 180 rows" in " ".join(found.sentences)


def test_a_campaigns_rows_count_by_their_chances(wards):
    """Half of the labels are of a small site, in which the model is always wrong."""
    rows = pd.DataFrame({"site": [0] * 900 + [1] * 100, "dose": np.linspace(2, 3, 1000)})
    rows.to_csv("later.csv", index=False)
    asked = domi.suggest(
        "later.csv", domain_column="site", rows=100, random=True, evenly=True, out="c", score=False
    )
    labels = np.where(asked.indices < 900, "moved", "home")
    pd.read_csv(asked.sheet).assign(label=labels).to_csv(asked.sheet, index=False)
    assert domi.evaluate("model", "c").mean == pytest.approx(0.9)


def test_rows_without_a_domain_a_label_or_a_known_class(wards, caplog):
    rows = wards.drop(columns="site").copy()
    rows.iloc[:5, 1], rows.iloc[5:8, 1] = None, "died"
    found = domi.evaluate("model", rows)
    assert (found.rows, found.domains, found.by_class["died"].mean) == (len(rows) - 5, 1, 0)
    assert "'died'" in caplog.text and "nothing about new ones" in " ".join(found.sentences)


@pytest.mark.parametrize(
    ("change", "options", "cause"),
    [
        (lambda rows: rows.drop(columns="outcome"), {}, "outcome"),
        (lambda rows: rows.assign(outcome="other"), {}, "shares no label"),
        (lambda rows: rows.assign(outcome="home"), {"metric": "roc_auc"}, "undefined"),
        (lambda rows: rows, {"metric": "recall:lynx"}, "names no class"),
        (lambda rows: rows, {"metric": "recall"}, "recall:CLASS"),
        (lambda rows: rows, {"metric": "r2"}, "unknown classification metric"),
        (lambda rows: rows, {"metric": "worst_domain_accuracy"}, "no honest interval"),
    ],
)
def test_refusals(wards, change, options, cause):
    with pytest.raises(domi.DomiError, match=cause):
        domi.evaluate("model", change(wards), **options)


@pytest.mark.parametrize(
    "labels", [lambda x: (x > 0).astype(int), lambda x: x > 0, lambda x: (100 * x).round()]
)
def test_a_files_labels_are_read_as_the_model_knows_them(labels, tmp_path):
    x = np.random.default_rng(0).normal(size=400).round(4)
    frame = pd.DataFrame({"domain": np.arange(400) % 5, "a": x, "label": labels(x)})
    frame[200:].to_csv(tmp_path / "a.csv", index=False)
    task = "regression" if frame.label.nunique() > 2 else None
    model = domi.train(frame[:200], None, "linear", task=task)
    assert domi.evaluate(model, tmp_path / "a.csv").mean > 0.95


def test_photos_in_class_folders_alone(tmp_path):
    for number in range(24):
        name = ("fox", "owl")[number % 2]
        for shade, place in ((0, f"known/cam{number // 8}"), (25, "new")):
            (folder := tmp_path / place / name).mkdir(parents=True, exist_ok=True)
            Image.new("L", (4, 4), 200 * (number % 2) + number + shade).save(
                folder / f"{number}.png"
            )
    found = domi.evaluate(domi.train(tmp_path / "known", None, "linear"), tmp_path / "new")
    assert (found.mean, set(found.by_class)) == (1, {"fox", "owl"})


def test_groups_by_a_column_that_the_model_never_had(wards, capsys):
    wards = wards.assign(ward=np.resize(["<i>east</i>", "west", "west"], len(wards)))
    wards.to_csv("new.csv", index=False)
    right = wards.outcome == domi.Result.load("model").predict("new.csv")
    pairs = right.groupby([wards.ward, wards.outcome]).mean()
    expected = {f"ward = {ward}, outcome = {kind}": mean for (ward, kind), mean in pairs.items()}
    loaded = domi.load(wards, domain_column="site", label_column="outcome")
    for data, by in [("new.csv", "ward"), (wards, wards.ward), (loaded, ["ward"])]:
        found = domi.evaluate("model", data, by=by)
        assert {name: each.mean for name, each in found.by_group.items()} == pytest.approx(expected)
        assert found.worst_group.name == min(expected, key=expected.get)
        assert found.worst_group.low < found.worst_group.mean == pytest.approx(pairs.min())
        west = found.by_value["ward = west"].mean
        assert west == pytest.approx(right[wards.ward == "west"].mean())
    assert found.document()["groups"]["worst"][0] == found.worst_group.name
    assert domi.evaluate("model", "new.csv").worst_group is None

    assert main(["evaluate", "model", "new.csv", "--by", "ward", "site", "--out", "page"]) == 0
    said = " ".join(capsys.readouterr().out.split())
    assert "By ward, site and class, the worst of" in said and "with fewer than 5 rows" in said
    page = Path("page/evaluation.html").read_text()
    assert "&lt;i&gt;east" in page and "<i>east" not in page and page.count("<figure>") == 5
    assert main(["evaluate", "model", "new.csv", "--by", "wards"]) == 2


def test_groups_for_numbers_include_a_category_that_training_lacked():
    random, site = np.random.default_rng(0), np.arange(600) % 10
    frame = pd.DataFrame({"domain": site, "dose": random.normal(size=600)})
    frame["pump"] = np.where((site > 5) & (random.random(600) < 0.3), "new", "old")
    frame["label"] = frame.dose + random.normal(0, np.where(frame.pump == "new", 1, 0.2))
    model, new = domi.train(frame[site <= 5], None, "linear", score=False), frame[site > 5]
    is_new = (new.pump == "new").to_numpy()
    labels, predicted = new.label[is_new], model.predict(new)[is_new]
    for metric, score in {"r2": metrics.r2_score, "mae": metrics.mean_absolute_error}.items():
        worst = domi.evaluate(model, new, by="pump", metric=metric).worst_group
        assert worst.name == "pump = new"
        assert worst.low < worst.mean == pytest.approx(score(labels, predicted), abs=1e-5)
        assert worst.mean < worst.high
