"""`train(spurious=)`: what the model earns nothing from, and what the result says of it."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array
from scipy.special import softmax
from scipy.stats import norm
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_predict
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import SVC

import domi_jax as domi
from domi_jax.backbones import BACKBONES, Backbone, Phase, cross_entropy, head
from domi_jax.cli.main import main
from domi_jax.core.selection import select_all_domains
from domi_jax.data.spurious import UNNAMED, with_spurious
from domi_jax.learners import find_learner
from domi_jax.learners.base import TrainRequest
from domi_jax.learners.config import TrainConfig
from domi_jax.learners.correction import Correction
from domi_jax.learners.logistic import logistic_path
from domi_jax.learners.refitting import refitter_of
from domi_jax.sklearn import DomiClassifier

BEST = norm.cdf(1)  # the accuracy from `signal` alone


def scans(rows=1200, agreement=0.9, seed=0, ill=0.5):
    """`scanner` follows the label, and `grain` gives the scanner away."""
    random = np.random.default_rng(seed)
    label = (random.random(rows) < ill).astype(int)
    scanner = np.where(random.random(rows) < agreement, label, 1 - label)
    return pd.DataFrame(
        {
            "signal": 2 * label - 1 + random.normal(size=rows),
            "grain": scanner + 0.05 * random.normal(size=rows),
            "scanner": np.array(["old", "new"])[scanner],
            "domain": np.arange(rows) % 6,
            "label": label,
        }
    )


REVERSED = scans(2000, agreement=0.1, seed=1)


def accuracy(model, rows=REVERSED):
    return np.mean(model.predict(rows).astype(int) == rows.label)


def trained(table=None, learner="linear", **options):
    options = {"spurious": "scanner", "score": False} | options
    return domi.train(scans() if table is None else table, backbone=learner, **options)


def test_the_offsets_are_the_logarithms_of_the_classes_shares():
    table = scans(20_000, ill=0.3)
    data, rows = with_spurious(domi.load(table), "scanner"), np.arange(len(table))
    shares = pd.crosstab(table.scanner, table.label, normalize="index").loc[table.scanner]
    config = TrainConfig(spurious=("scanner",))
    offsets = Correction.of(data, rows, config).offsets(rows)
    np.testing.assert_allclose(softmax(offsets, 1), shares, atol=0.003)
    kept = Correction.of(data, rows, replace(config, class_weights={})).offsets(rows)
    np.testing.assert_allclose(
        np.exp(kept) * np.bincount(table.label) / len(rows), shares, atol=0.003
    )


def test_without_offsets_the_logistic_regression_is_scikit_learns():
    random = np.random.default_rng(0)
    x, y, weights = random.normal(size=(90, 4)), np.arange(90) % 3, random.random(90)
    ((slopes, _),) = logistic_path(x, np.eye(3)[y] * weights[:, None], 0.0, [2.0], 500)
    expected = LogisticRegression(C=0.5, tol=1e-8).fit(x, y, weights).coef_.T
    np.testing.assert_allclose(slopes, expected, atol=1e-3)


def test_the_plain_model_fails_where_the_shortcut_turns_even_without_the_column():
    assert accuracy(trained(scans().drop(columns="scanner"), spurious=None)) < 0.55


@pytest.mark.parametrize(
    ("learner", "loss"),
    [
        ("linear", 0.04),
        (LogisticRegression(), 0.04),
        ("trees", 0.12),  # they overfit two inputs
        pytest.param("auto", 0.05, marks=pytest.mark.slow),
        ("erm", 0.05),
        *(
            pytest.param(name, 0.08, marks=pytest.mark.slow)
            for name in BACKBONES
            if name not in ("erm", "fish-wilds")
        ),
    ],
)
def test_every_learner_gives_up_the_column_and_what_gives_it_away(learner, loss):
    is_network = isinstance(learner, str) and learner in BACKBONES
    options = {"epochs": 8, "validation": "none"} if is_network else {}
    assert accuracy(trained(learner=learner, **options)) > BEST - loss


def test_new_rows_need_not_have_it_and_a_stored_model_is_refitted_without_it(tmp_path):
    table = scans().rename(columns={"scanner": "scanner #"})
    trained(table, spurious="scanner #").save(tmp_path / "model")
    model = domi.Result.load(tmp_path / "model")
    without = table.drop(columns="scanner #")
    for rows in (table, table.assign(**{"scanner #": "other"}), domi.load(table)):
        np.testing.assert_array_equal(model.probabilities(rows), model.probabilities(without))
    assert domi.evaluate(model, REVERSED.drop(columns="scanner")).mean > BEST - 0.04

    data = domi.load(table, like=model)
    request = TrainRequest(data, select_all_domains(data, 16, 0), model.config, 0)
    again = replace(model, model=refitter_of(model.model)[1](request))
    np.testing.assert_allclose(again.probabilities(table), model.probabilities(table), atol=1e-3)


def test_every_way_of_naming_the_same_values_gives_the_same_model():
    table = scans()
    expected = trained(table).probabilities(REVERSED)
    others = table.drop(columns="scanner")
    for model in (
        trained(table, spurious=["Scanner"]),
        trained(table, spurious=table.scanner),
        trained(table, spurious=table.scanner.to_numpy()),
        trained(table, feature_columns=["signal", "grain"]),
        trained(table, class_weights="balanced"),
        trained(others, spurious=table.scanner.tolist()),
        trained(others, spurious=(table.scanner == "old").to_numpy()),
    ):
        np.testing.assert_allclose(model.probabilities(REVERSED), expected, atol=1e-3)


@pytest.mark.parametrize(
    ("name", "column"),
    [
        ("dose", lambda is_new, noise: is_new + 0.2 * noise),
        ("dose", lambda is_new, noise: np.where(is_new, 0, 200 + 30 * noise)),
        ("dose", lambda is_new, noise: np.where(is_new, np.nan, noise)),
        ("dose=empty", lambda is_new, noise: np.where(is_new, np.nan, noise)),
        ("dose=0", lambda is_new, noise: np.where(is_new, 0, 200 + 30 * noise)),
        ("dose", lambda is_new, noise: [f"{a}{b:.1f}" for a, b in zip(is_new, noise, strict=True)]),
    ],
    ids=["measured", "lump", "empty cells", "is empty", "is 0", "rare values"],
)
def test_values_of_every_kind(name, column):
    def with_dose(table):
        noise = np.random.default_rng(5).normal(size=len(table))
        return table.assign(dose=column((table.scanner == "new").to_numpy(), noise))

    model = trained(with_dose(scans()).drop(columns="scanner"), spurious=name)
    assert accuracy(model, with_dose(REVERSED)) > BEST - 0.07


def test_the_penalty_is_tuned_well_though_one_domain_reverses_the_shortcut():
    table = pd.concat([scans(1000, 0.97), scans(250, 0.1, seed=3).assign(domain=6)])
    model = trained(table)
    assert model.history[0]["penalty"] <= 100 and accuracy(model) > BEST - 0.04


def test_a_network_is_corrected_for_the_domains_as_it_sees_them():
    """It sees the one large domain, in which alone the shortcut holds, in a sixth of its rows."""
    large, small = scans(3000, 0.97).assign(domain=6), scans(1000, 0.5, seed=3)
    model = trained(pd.concat([large, small[small.domain < 5]]), "erm", epochs=8, validation="none")
    assert abs(accuracy(model) - accuracy(model, scans(2000, seed=4))) < 0.08


def test_the_domain_and_a_column_of_an_array():
    table = scans()
    sites = table.assign(domain=table.scanner + table.domain.astype(str)).drop(columns="scanner")
    assert accuracy(trained(sites, spurious="domain")) > BEST - 0.05
    x, new = (each[["signal", "grain"]].to_numpy() for each in (table, REVERSED))
    model = trained(domi.DomainData(x, table.label, table.domain), spurious="x[1]")
    np.testing.assert_array_equal(model.probabilities(new), model.probabilities(new * [1, 0]))
    assert np.mean(model.predict(new) == REVERSED.label) > BEST - 0.04


@pytest.mark.parametrize("form", [np.asarray, csr_array])
@pytest.mark.parametrize("learner", ["linear", SVC()])
def test_an_arrays_column_changes_no_prediction(form, learner):
    table = scans(300)
    x = table[["signal", "grain"]].to_numpy() * [1, 10]
    model = trained(domi.DomainData(form(x), table.label, table.domain), learner, spurious="x[1]")
    np.testing.assert_array_equal(model.predict(form(x * [1, -3])), model.predict(form(x)))


def test_values_that_are_an_input_are_given_up_as_that_input():
    table = scans(300)
    assert trained(table, spurious=table.grain.tolist()).config.spurious == ("grain",)
    data = domi.DomainData(x := table[["signal", "grain"]].to_numpy(), table.label, table.domain)
    assert trained(data, spurious=x[:, 1]).config.spurious == ("x[1]",)
    assert trained(data, spurious=np.r_[x[:-1, 1], 9]).config.spurious == UNNAMED


def test_a_series_in_another_order_than_the_frame_is_refused(refusal):
    table = scans().sample(frac=1, random_state=0)
    others, values = table.drop(columns="scanner"), table.scanner
    assert accuracy(trained(others, spurious=values)) > BEST - 0.04
    assert "another order" in refusal(trained, others, spurious=values.sort_index())
    model, part = trained(scans(seed=2)), domi.load(table).subset(np.arange(500))
    assert "another order" in refusal(domi.evaluate, model, part, by=values[:500].sort_index())


def test_a_condition_on_a_column_is_not_named_as_that_columns_value():
    found = domi.evaluate(trained(), REVERSED, by=REVERSED.signal > 0)
    assert found.by_value["signal: True"].count == np.sum(REVERSED.signal > 0)


def test_names_may_repeat_and_come_from_a_frames_columns():
    table = scans(300)
    for names in (["scanner", "scanner"], ["scanner", "Scanner"], table.columns[2:3]):
        assert trained(table, spurious=names).config.spurious == ("scanner",)


def test_a_copy_of_the_label_is_only_left_out(refusal, caplog):
    table = scans().drop(columns=["grain", "scanner"])
    assert "tells the label of every" in refusal(trained, table, spurious=table.label.to_numpy())
    assert accuracy(trained(table.assign(copy=table.label), spurious="copy")) > BEST - 0.04
    assert "only left out" in caplog.text

    table["label"] = table.signal + np.random.default_rng(3).normal(size=len(table))
    model = trained(table.assign(inches=table.label / 2.54), spurious="inches")
    assert np.std(model.predict(table) - table.label) < 1.05  # the noise is 1


def test_the_exported_model_has_no_such_input(tmp_path):
    runtime = pytest.importorskip("onnxruntime")
    (model := trained()).export(tmp_path / "model.onnx")
    inputs = {name: REVERSED[[name]].to_numpy() for name in ("signal", "grain")}
    (found,) = runtime.InferenceSession(tmp_path / "model.onnx").run(["probabilities"], inputs)
    np.testing.assert_allclose(found, model.probabilities(REVERSED), atol=1e-5)


def test_a_model_that_adapts_gives_it_up_too():
    def shifted(table):
        return table.assign(signal=table.signal + 3 * table.domain)

    model = trained(shifted(scans()), adapt=True)
    new = shifted(REVERSED).assign(domain=REVERSED.domain + 6)
    assert model.adaptation.form != "none" and accuracy(model, new) > BEST - 0.05


def test_the_classes_count_alike_unless_class_weights_say_otherwise():
    table, middle = scans(6000, ill=0.2), pd.DataFrame({"signal": [0.0], "grain": [0.5]})
    for weights, share in ((None, 0.5), ({1: 4}, 0.5), ({}, 0.2)):
        found = trained(table, class_weights=weights).probabilities(middle)[0, 1]
        assert found == pytest.approx(share, abs=0.05)


def test_values_follow_their_rows_past_bad_ones_and_into_a_selection(tmp_path):
    table = scans(2400)
    table.drop(columns="scanner").to_csv(file := tmp_path / "scans.csv", index=False)
    lines = file.read_text().splitlines()
    file.write_text("\n".join([*lines[:3], lines[3] + ",1,2", *lines[4:]]))
    selection = domi.select(file, 3, sampler="random", skip_bad=True)
    model = trained(file, selection=selection, spurious=table.scanner, skip_bad=True)
    assert len(model.trained_on) == 3 and accuracy(model) > BEST - 0.05


@pytest.mark.parametrize("role", ["cause", "echo"])
def test_a_number_is_learnt_as_if_the_value_told_nothing(role):
    def rows(seed, is_new):
        a, b, noise, other = np.random.default_rng(seed).normal(size=(4, 1500))
        if role == "cause":  # it also moves `a`
            a, value = a + b, b
            label = 2 * a + noise + (0 if is_new else 3 * value)
        else:
            label = 2 * a + noise
            value = b + (label[::-1] if is_new else label)
        columns = {"a": a, "value": value, "proxy": value + 0.1 * other, "label": label}
        return pd.DataFrame(columns).assign(domain=np.arange(1500) % 6)

    new = rows(1, True)
    error = np.std(trained(rows(0, False), spurious="value").predict(new) - new.label)
    plain = np.std(trained(rows(0, False), spurious=None).predict(new) - new.label)
    assert error < 1.1 and plain > 1.5  # the noise is 1


def test_the_trade_is_of_held_out_rows_and_reaches_the_file_and_the_page(tmp_path, capsys):
    (table := scans()).to_csv(tmp_path / "scans.csv", index=False)
    command = ["train", tmp_path / "scans.csv", "--backbone", "linear", "--out", tmp_path / "model"]
    assert not main([*map(str, command), "--spurious", "scanner"])
    model = domi.Result.load(tmp_path / "model")
    before, after = model.trade.before, model.trade.after
    assert before.whole.mean == domi.train(table, backbone="linear").score.mean > 0.9
    assert after.whole.mean == model.score.mean and after.whole.low < BEST < after.whole.high
    assert before.worst_group.high < after.worst_group.mean < BEST + 0.02
    (page,) = (tmp_path / "model").glob("*.html")
    for text in (capsys.readouterr().out, page.read_text(), model._repr_html_()):
        assert "Giving up scanner" in text and f"{after.worst_group.mean:.1%}" in text
    assert model.sets(REVERSED, 0.9)[np.arange(2000), REVERSED.label].mean() > 0.87


def test_validation_rows_pick_the_epoch_by_the_groups_that_go_against_the_shortcut():
    validation = scans(3000, seed=2)
    model = trained(
        learner="erm", epochs=8, validation=validation, test=REVERSED.drop(columns="scanner")
    )
    right = pd.Series(model.predict(validation) == validation.label)
    fair = [row["validation_without_shortcut"] for row in model.history]
    by_group = right.groupby([validation.scanner, validation.label]).mean()
    assert fair[model.best_epoch - 1] == max(fair) == pytest.approx(by_group.mean(), abs=0.02)
    assert model.metrics["validation_accuracy"] == pytest.approx(right.mean())

    model = trained(learner="erm", epochs=8, validation=validation.drop(columns="scanner"))
    assert "lacks the values" in " ".join(model.remarks) and "test_accuracy" in model.metrics


@pytest.mark.slow
def test_a_checkpoint_resumes_only_with_the_same_values(tmp_path, refusal):
    table = scans()
    values = table.pop("scanner").to_numpy()
    options = {"learner": "erm", "epochs": 8, "validation": "none"}

    def interrupt(task, done, total):
        if done > total / 2:
            raise KeyboardInterrupt

    whole, options["checkpoint"] = trained(table, spurious=values, **options), tmp_path / "resume"
    with pytest.raises(KeyboardInterrupt):
        trained(table, spurious=values, progress=interrupt, **options)
    for others in (values[::-1], None):
        assert "other data or settings" in refusal(trained, table, spurious=others, **options)
    assert trained(table, spurious=values, **options).history == whole.history


@pytest.mark.slow
def test_stacked_runs_each_get_their_own_offsets():
    config, learner = (
        TrainConfig(epochs=3, average=True, spurious=("scanner",)),
        find_learner("erm"),
    )
    parts = [with_spurious(domi.load(scans(300, share)), "scanner") for share in (0.9, 0.2)]
    requests = [TrainRequest(data, select_all_domains(data, 16, 0), config, 0) for data in parts]
    for position, outcome in learner.fit_all(requests, 2, lambda *_: None):
        models = outcome.model, learner.fit_untuned(requests[position]).model
        np.testing.assert_allclose(*(m.predict(parts[0]).probabilities for m in models), atol=1e-3)


class OwnLoss(Phase):
    def loss(self, params, features, batch, settings):
        return cross_entropy(head(params["classes"], features), batch.y, batch.mask)


class ShiftedLoss(Phase):
    def loss(self, params, features, batch, settings):
        return cross_entropy(batch.shifted(head(params["classes"], features)), batch.y, batch.mask)


@pytest.mark.slow
def test_what_cannot_give_it_up_is_refused(refusal):
    own, shifted = (
        Backbone("own", (p,), (8,), {"learning_rate": 1e-3}) for p in (OwnLoss, ShiftedLoss)
    )
    assert "batch.shifted" in refusal(trained, learner=own)
    assert accuracy(trained(learner=shifted, epochs=8, validation="none")) > BEST - 0.05
    assert "sample_weight" in refusal(trained, learner=KNeighborsClassifier())
    assert "no input left" in refusal(trained, spurious=["grain"], feature_columns=["grain"])
    assert "no column 'scaner'" in refusal(trained, spurious="scaner")
    assert "3 values" in refusal(trained, spurious=[1, 2, 1])
    assert "spurious" in refusal(
        domi.compare_learners, scans(), ["linear", "trees"], spurious="scanner"
    )


def test_scikit_learn_cuts_the_values_with_the_rows():
    table = scans()
    predicted = cross_val_predict(
        DomiClassifier(backbone="linear"),
        table[["signal", "grain"]],
        table.label,
        cv=2,
        params={"spurious": table.scanner.to_numpy()},
    )
    assert (predicted == table.label).groupby([table.scanner, table.label]).mean().min() > 0.7


@pytest.mark.slow
def test_a_text_model_whose_only_column_is_given_up_still_reads_loaded_rows(tweets, tiny_bert):
    data = domi.load(tweets, encoder=tiny_bert)
    model = trained(data, spurious="hour")
    expected = model.probabilities(tweets.text.tolist())
    np.testing.assert_allclose(model.probabilities(data), expected, atol=1e-4)


def test_a_campaign_bounds_its_errors_by_refits_that_give_it_up_too(tmp_path, capsys):
    table = scans(2000)
    table.drop(columns="label").to_csv(tmp_path / "scans.csv", index=False)
    folder = tmp_path / "campaign"
    asked = domi.suggest(tmp_path / "scans.csv", out=folder, rows=700, random=True, score=False)
    sheet = pd.read_csv(asked.sheet, dtype=str, keep_default_na=False)
    sheet.assign(label=table.label[asked.indices].to_numpy()).to_csv(asked.sheet, index=False)
    trained(folder).save(tmp_path / "model")
    columns = domi.Result.load(tmp_path / "model").predictions(folder, error=0.1)
    accepted = columns.acceptance.accepted
    assert accepted.mean() > 0.2 and "again" not in " ".join(columns.acceptance.sentences)
    assert np.mean(columns["prediction"][accepted].astype(int) != table.label[accepted]) <= 0.1

    command = ["train", str(folder), "--backbone", "linear", "--no-score"]
    assert not main(["train", "--spurious", "scanner", "--spurious", "grain", *command[1:]])
    assert not main(command)
    assert "last model gave up 'scanner', 'grain'" in " ".join(capsys.readouterr().err.split())


def test_rows_whose_value_was_not_noted_do_not_teach_the_shortcut():
    frame = scans()
    frame.loc[np.random.default_rng(1).random(len(frame)) < 0.2, "scanner"] = None
    model = domi.train(frame, None, "linear", spurious="scanner", score=False)
    standard_error = np.sqrt(BEST * (1 - BEST) / len(REVERSED))
    assert np.mean(model.predict(REVERSED) == REVERSED.label) > BEST - 3 * standard_error
    ticked = scans().assign(scanner=lambda rows: rows.scanner.where(rows.scanner == "new"))
    data = domi.load(ticked)
    assert not with_spurious(data, "scanner").spurious.is_unknown.any()
