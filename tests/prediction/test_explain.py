"""`explain` on made-up tables, whose causes and shortcuts are known."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.tree import DecisionTreeClassifier

import domi_jax as domi
from domi_jax.core.progress import silent
from domi_jax.prediction.explain.held_out import held_out_rows

ODD = {0, 1}


def table(seed=0, domains=10, rows=100, odd_agreement=0.25):
    """`cause` decides the label. `mark` agrees with it, except in the `ODD` domains."""
    random, domain = np.random.default_rng(seed), np.repeat(np.arange(domains), rows)
    cause = random.normal(size=len(domain))
    label = 2 * cause + random.logistic(size=len(domain)) > 0
    agrees = random.random(len(domain)) < np.where(domain < len(ODD), odd_agreement, 0.95)
    columns = {"cause": cause, "noise": random.normal(size=len(domain))}
    columns |= {"mark": np.where(label == agrees, "a", "b"), "domain": domain}
    return pd.DataFrame(columns | {"label": np.where(label, "ill", "well")})


def explained(frame, learner="linear", **options):
    return domi.explain(domi.train(frame, None, learner, **options), frame)


def misled(found):
    return {name: set(map(int, domains)) for name, domains in found.misleads_in.items()}


def test_the_worth_of_independent_inputs_is_their_share_of_the_variance():
    random = np.random.default_rng(0)
    x, weights = random.normal(size=(6000, 3)), np.array([2, 1, 0])
    data = domi.DomainData(x, x @ weights + random.normal(size=6000), np.arange(6000) % 20)
    found = explained(data)
    for name, truth in zip(("x[0]", "x[1]", "x[2]"), weights**2 / 6, strict=True):
        worth = found.reliance[name]
        assert worth.mean == pytest.approx(truth, abs=0.02)
        assert worth.low - 1e-3 < truth < worth.high + 1e-3
    effect, rows = found.findings[0].effect, np.sort(x[:, 0]).reshape(6, -1)
    np.testing.assert_allclose(effect.changes, 2 * rows.mean(1), atol=0.15)
    assert found.shortcuts == [] and found.label_from_domain < 0.01


def test_a_shortcut_is_named_with_its_domains_also_from_the_file(tmp_path):
    frame = table()
    found = domi.explain(model := domi.train(frame, None, "linear", out=tmp_path), frame)
    assert misled(found) == {"mark": ODD} and found.suspects == ["mark"]
    assert found.reliance["cause"].low > 0 and abs(found.reliance["noise"].mean) < 0.01
    assert domi.explain(tmp_path, frame).reliance == found.reliance
    held_out, _ = held_out_rows(model, domi.load(frame), False, 0, silent)
    assert len(held_out.predictions) == len(frame)
    for fold in held_out.folds:
        assert not set(frame.domain[fold.scored]) & set(frame.domain[fold.trained])


def test_random_domains_show_no_shortcut():
    frame = table()
    for seed in range(3):
        dealt = frame.assign(domain=np.random.default_rng(seed).permutation(frame.domain))
        assert explained(dealt).shortcuts == []


def test_a_cause_is_no_shortcut_where_whole_domains_are_shifted():
    random, domain = np.random.default_rng(0), np.repeat(np.arange(12), 200)
    cause = random.normal(size=2400) + np.where(domain == 0, -1.5, 0)
    label = cause + np.where(domain == 0, 3, 0) + random.normal(0, 0.5, 2400)
    found = explained(domi.DomainData(cause[:, None], label, domain))
    assert found.findings[0].domains[0].gain < -1 and found.shortcuts == []


@pytest.mark.parametrize("code", [np.nan, 0])
def test_not_measured_is_an_input_of_its_own(code):
    frame = table(odd_agreement=0.1)
    is_unmeasured = (frame.pop("mark") == "a") & (frame.domain < 7)
    frame["lab"] = np.where(is_unmeasured, code, np.random.default_rng(1).normal(9, 1, 1000))
    found, name = explained(frame, "trees"), "lab=0" if code == 0 else "lab=empty"
    assert found.shortcuts == [name] and abs(found.reliance["lab"].mean) < 0.02


def test_a_value_for_each_domain_marks_it_and_can_mislead():
    random, domain = np.random.default_rng(0), np.repeat(np.arange(20), 60)
    share = np.where((domain % 2 == 1) != (domain < 2), 0.85, 0.15)
    frame = pd.DataFrame({"scanner": np.where(domain % 2, "new", "old"), "domain": domain})
    frame = frame.assign(noise=random.normal(size=1200), label=random.random(1200) < share)
    found = explained(frame)
    assert misled(found) == {"scanner": ODD}
    assert found.marks_domain == pytest.approx({"scanner": 1, "noise": 0}, abs=0.02)
    assert found.label_from_domain == pytest.approx(0.35**2 / 0.25, abs=0.06)


def test_stand_ins_are_judged_together_and_a_date_is_one_input():
    frame = table().drop(columns="mark")
    alone = explained(frame).reliance["cause"].mean
    frame["twin"] = 3 * frame.cause + np.random.default_rng(1).normal(0, 0.1, 1000)
    found = explained(frame.assign(day=pd.date_range("2020-01-01", periods=1000)))
    assert set(found.reliance) == {"cause", "twin", "noise", "day"}
    assert found.reliance["twin"] == found.reliance["cause"]
    assert found.reliance["twin"].mean == pytest.approx(alone, abs=0.05)


def test_new_domains_need_no_training_and_may_all_be_odd():
    frame = table()
    model = domi.train(frame[frame.domain > 2], None, "linear")
    new = domi.explain(model, frame[frame.domain < 2])
    assert misled(new) == {"mark": ODD} and new.basis.refits == 0
    assert "say nothing of new ones" in " ".join(repr(new).split())
    both = domi.explain(model, frame)
    assert misled(both) == {"mark": ODD} and both.basis.rows == len(frame)


def test_rows_that_the_model_learnt_are_never_predicted_by_it():
    frame = table()
    model = domi.train(frame, None, "linear")
    with pytest.raises(domi.DomiError, match="give all of the training data"):
        domi.explain(model, frame[frame.domain == 3])
    further = domi.explain(model, table(seed=1, rows=30))
    assert further.basis.refits == 0 and not further.basis.new_domains
    # A tree knows its own rows by heart, so noise would seem to be worth much.
    frame = frame.drop(columns="mark")
    model = domi.train(frame, None, DecisionTreeClassifier(random_state=0))
    renamed, rounded = frame.assign(domain=frame.domain + 100), frame.round(3)
    for rows in (frame, renamed, rounded, frame.drop(columns="domain")):
        assert domi.explain(model, rows).reliance["noise"].mean < 0.02


def test_one_domain_gives_worths_and_nothing_about_domains():
    found = explained(table().assign(domain="here"))
    assert found.reliance["cause"].low > 0 and not found.basis.domains_vary
    assert (found.shortcuts, found.marks_domain, found.label_from_domain) == ([], {}, None)
    assert "cannot show a shortcut" in found._repr_html_()


def test_class_weights_do_not_turn_a_cause_into_a_harm():
    random = np.random.default_rng(0)
    x = random.normal(size=(4000, 1))
    data = domi.DomainData(x, x[:, 0] + random.logistic(size=4000) > 3.5, np.arange(4000) % 10)
    plain, weighted = (
        explained(data, class_weights=weights).reliance["x[0]"].mean
        for weights in (None, "balanced")
    )
    assert weighted == pytest.approx(plain, abs=0.01) and plain > 0.02


def test_a_pipeline_that_reads_the_frame():
    columns = make_column_transformer((OneHotEncoder(), ["mark"]), ("passthrough", ["cause"]))
    found = explained(table(), make_pipeline(columns, LogisticRegression()))
    assert misled(found) == {"mark": ODD} and found.reliance["noise"].mean == pytest.approx(0)


def test_an_adapted_model_is_explained_beside_its_domains():
    random, domain = np.random.default_rng(0), np.repeat(np.arange(12), 60)
    cause = random.normal(size=720)
    x = np.c_[cause + random.normal(0, 3, 12)[domain], random.normal(size=720)]
    data = domi.DomainData(x, cause > 0, domain)
    model = domi.train(data, None, "linear", adapt=True)
    assert model.adaptation.form != "none"
    found = domi.explain(model, data)
    assert found.reliance["x[0]"].low > 0.3 and abs(found.reliance["x[1]"].mean) < 0.02


@pytest.mark.slow
def test_a_saved_network_is_trained_again(tmp_path):
    domi.train(frame := table(), None, "erm", epochs=20, out=tmp_path)
    assert misled(domi.explain(tmp_path, frame)) == {"mark": ODD}


@pytest.mark.slow
def test_a_wide_array_keeps_every_name_and_a_short_answer():
    frame = table()
    x = np.random.default_rng(1).normal(size=(1000, 120))
    x[:, 70], x[:, 99] = frame.cause, frame.mark == "a"
    found = explained(domi.DomainData(x, frame.label, frame.domain), "trees")
    assert misled(found) == {"x[99]": ODD} and len(found.findings) == 41
    assert len(found.reliance) == len(found.marks_domain) == 120
    assert len(repr(found).splitlines()) < 70


@pytest.mark.parametrize("by_name", [True, False])
def test_a_model_that_gave_the_shortcut_up(by_name):
    frame = table()
    data = domi.load(frame if by_name else frame.drop(columns="mark"))
    values = None if by_name else frame.mark.to_numpy()
    model = domi.train(data, None, "linear", spurious="mark" if by_name else values)
    found = domi.explain(model, data, spurious=values)
    assert found.shortcuts == [] and found.reliance["cause"].low > 0.1
    if by_name:
        assert found.reliance["mark"].high == 0
    else:
        with pytest.raises(domi.DomiError, match="a value for each row"):
            domi.explain(model, data)
    new = table(seed=1).drop(columns="mark").assign(domain=frame.domain + 100)
    assert domi.explain(model, new).reliance["cause"].low > 0.1


@pytest.mark.slow
def test_of_a_campaign_only_the_random_rows_are_scored(tmp_path):
    frame, folder = table(), tmp_path / "campaign"
    frame.drop(columns="label").to_csv(tmp_path / "rows.csv", index=False)
    for number, options in enumerate([{"random": True}, {}], 1):
        domi.suggest(tmp_path / "rows.csv", rows=200, out=folder, learner="linear", **options)
        sheet = pd.read_csv(path := folder / f"round-{number}.csv")
        sheet.assign(label=frame.label.to_numpy()[sheet.row - 2]).to_csv(path, index=False)
    found = domi.explain(domi.train(folder), folder)
    assert found.basis.rows == 250
    assert found.basis.left_out == ["Left out, as the campaign chose them: 150 rows."]


def test_a_domain_with_swapped_labels_makes_no_input_a_shortcut():
    x, domain = np.random.default_rng(0).normal(size=(1000, 3)), np.arange(1000) % 10
    found = explained(domi.DomainData(x, (x.sum(1) > 0) != (domain == 4), domain))
    assert (found.shortcuts, found.suspects, found.failing_domains) == ([], [], [4])


def test_a_model_of_an_earlier_release_is_not_scored_on_its_training_rows():
    folder = Path(__file__).parents[1] / "cli/releases/e3cfad5"
    found = domi.explain(folder / "calibrated-classes", folder / "sites.csv")
    assert found.basis.refits == 5 and found.findings[0].reliance.low > 0


def test_what_goes_with_the_label_only_across_domains_is_a_suspect():
    random, domain = np.random.default_rng(0), np.repeat(np.arange(10), 150)
    rate, cause = np.linspace(0.2, 0.8, 10)[domain], random.normal(size=1500)
    frame = pd.DataFrame({"altitude": 100 * rate + random.normal(size=1500), "domain": domain})
    frame["label"] = random.random(1500) < rate + 0.2 * np.sign(cause)
    frame["cause"] = cause + random.normal(size=10)[domain]
    # It marks the domain and adds nothing to the cause, but goes with the label within domains too.
    frame["echo"] = frame.cause + random.normal(0, 1.5, 1500) + random.normal(0, 1.5, 10)[domain]
    found = explained(frame)
    assert [each.title for each in found.findings if each.is_confounded] == ["altitude"]
    assert found.suspects == ["altitude"]
