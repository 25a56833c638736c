"""`estimate` against closed forms, and against the truth of made-up surveys."""

import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from scipy.stats import binom, t

import domi_jax as domi
from domi_jax.cli.main import main
from domi_jax.scoring.error_model import SurveyRows
from domi_jax.scoring.survey import estimate_totals


def test_one_domain_gives_the_regression_estimator():
    random, known = np.random.default_rng(0), np.arange(20_000) < 400
    predicted = random.normal(size=20_000)
    y = 3 + 0.7 * predicted + random.normal(0, 0.5, 20_000)
    rows = SurveyRows(
        predicted[:, None], y, known, known * 1.0, np.zeros(20_000, int), np.arange(20_000)
    )
    mean, low, high = (end[0, 0] / 20_000 for end in estimate_totals(rows, False))
    line = np.polyfit(predicted[known], y[known], 1)
    error = np.std(y[known] - np.polyval(line, predicted[known])) * np.sqrt(1 / 400 - 1 / 20_000)
    assert mean == pytest.approx(np.polyval(line, predicted.mean()), abs=error / 20)
    assert (high - low) / 2 == pytest.approx(t.ppf(0.975, 398) * error, rel=0.02)


def survey(random, frames):
    """30 cameras of 200 photos. The model has a bias for each, and never sees class 2."""
    domains, bursts = np.repeat(np.arange(30), 200), np.arange(6000) // frames
    truth = (random.random(6000)[bursts] < random.beta(1, 2, 30)[domains]).astype(int)
    odds = 4 * truth - 1 + random.normal(size=30)[domains] + random.normal(size=6000)[bursts]
    truth[random.random(6000)[bursts] < 0.004] = 2
    known = (random.random(6000) < 0.05) & (domains >= 5)
    table = np.c_[expit(-odds), expit(odds), np.zeros(6000)]
    return SurveyRows(table, truth, known, known * 1.0, domains, bursts)


@pytest.mark.parametrize("frames", [1, 20])
def test_intervals_hold_for_rare_classes_bursts_and_domains_without_labels(frames):
    random, held, errors = np.random.default_rng(0), [], []
    for _ in range(100):
        rows = survey(random, frames)
        counts = np.bincount(rows.domains * 3 + rows.labels, minlength=90).reshape(30, 3)
        counts, (mean, low, high) = np.vstack([counts.sum(0), counts]), estimate_totals(rows, True)
        held.append((low <= counts) & (counts <= high))
        errors.append(
            np.array([mean[0, 1], np.mean(rows.labels[rows.known] == 1) * 6000]) - counts[0, 1]
        )
        np.testing.assert_allclose(mean[1:].sum(1), 200)
        np.testing.assert_allclose(mean[1:].sum(0), mean[0])
        assert ((low <= mean + 1e-6) & (mean <= high + 1e-6) & (low >= 0)).all()
    held, (ours, alone) = np.array(held), np.mean(np.square(errors), 0)
    assert held[:, 0].sum(0).min() >= binom.ppf(0.01, 100, 0.95)
    assert held[:, 1:6].mean((0, 1)).min() > 0.9 and held[:, 6:].mean((0, 1)).min() > 0.9
    assert alone > 2 * ours


@pytest.fixture
def survey_to_label(voices, tmp_path, monkeypatch):
    """Writes a.csv without labels, in which "a" is rare. Gives the truth, and fills in sheets."""
    monkeypatch.chdir(tmp_path)
    frame = voices(8, 200, offset=0.3)
    frame = frame[(frame.label != "a") | (frame.index % 20 == 0)].reset_index(drop=True)
    frame.drop(columns="label").to_csv("a.csv", index=False)

    def answer(next_):
        pd.read_csv(next_.sheet).assign(label=frame.label[next_.indices].to_numpy()).to_csv(
            next_.sheet, index=False
        )

    return frame, answer


def test_only_random_rows_speak_for_the_others(survey_to_label):
    frame, answer = survey_to_label
    answer(domi.suggest("a.csv", domains=3, classes=list("aeiou"), out="campaign", score=False))
    with pytest.raises(domi.DomiError, match=r"none is .* suggest campaign --rows 100 --random"):
        domi.estimate("campaign")
    answer(domi.suggest("campaign", rows=40, find="a", score=False))
    answer(drawn := domi.suggest("campaign", rows=100, random=True, score=False))
    np.testing.assert_allclose(drawn.chances, 100 / (len(frame) * 5 / 8 - 40))
    found, share = domi.estimate("campaign"), np.mean(frame.label == "a")
    assert found.random == 110 and found.overall["a"].low < share < found.overall["a"].high
    assert found.counts["i"].low == 0 < found.counts["i"].high
    assert sum(each["a"].margin == 0 for each in found.by_domain.values()) == 3

    rest = domi.suggest("campaign", rows=10**6, random=True, score=False)
    answer(rest)
    exact = domi.estimate("campaign")
    assert exact.overall["a"].low == exact.overall["a"].high == share and not exact.labels_to_halve


@pytest.fixture
def months(tmp_path, monkeypatch):
    """a.csv has the first of two months, and a round of 150 random rows waits for its labels."""
    monkeypatch.chdir(tmp_path)
    random = np.random.default_rng(0)
    is_lynx = random.random(1200) < np.repeat([0.1, 0.6], 600)
    frame = pd.DataFrame(
        {"domain": np.arange(1200) % 6, "size": random.normal(size=1200) + is_lynx}
    )
    frame[:600].to_csv("a.csv", index=False)
    domi.suggest("a.csv", rows=150, random=True, out="c", score=False)
    return frame, np.where(is_lynx, "lynx", "deer")


def fill_in_last_sheet(labels):
    sheet = pd.read_csv(path := max(Path("c").glob("round*.csv")))
    sheet.assign(label=labels[sheet.row - 2]).to_csv(path, index=False)


def follow_hint(said):
    assert main([*shlex.split(said.splitlines()[-1])[1:], "--no-score"]) == 0


@pytest.mark.parametrize("is_number", [False, True])
def test_later_rows_get_no_figure_until_the_hinted_round_reaches_them(months, is_number, capsys):
    frame, labels = months
    name, values = "lynx", labels == "lynx"
    if is_number:
        name, labels = "mean", (values := (frame["size"] + 5.5 * values).round(3).to_numpy())
    fill_in_last_sheet(labels)
    frame.to_csv("a.csv", index=False)
    assert main(["estimate", "c"]) == 0
    said, table = capsys.readouterr().out, pd.read_csv("c/estimate.csv")
    assert "No random label stands for 600 rows" in said and "nan" not in said
    if is_number:
        assert table[["mean", "low", "high"]].isna().all(axis=None)
    else:
        assert table.share.isna().all() and (table.share_high - table.share_low > 0.5).all()
    follow_hint(said)
    fill_in_last_sheet(labels)
    found = domi.estimate("c").overall[name]
    assert found.low < values.mean() < found.high and found.margin < 0.2 * values.std()


@pytest.mark.parametrize("answer", ["?", ""])
def test_hard_rows_are_not_taken_to_be_like_the_rest(months, answer):
    frame, labels = months
    is_hard = frame["size"].to_numpy() > 0.7
    fill_in_last_sheet(np.where(is_hard, answer, labels))
    found = domi.estimate("c")
    if answer:
        untold = found.overall["cannot tell"]
        assert untold.low < is_hard[:600].mean() < untold.high
        assert sum(share.mean for share in found.overall.values()) == pytest.approx(1)
    else:
        assert found.overall["lynx"].high > is_hard[:600].mean() and "passed over" in repr(found)


def test_the_hinted_round_gives_the_precision_in_each_domain(months, capsys):
    fill_in_last_sheet(labels := months[1])
    assert main(["estimate", "c", "--precision", "0.05", "--each-domain"]) == 0
    said = capsys.readouterr().out
    assert "5 points in each domain" in " ".join(said.split())
    follow_hint(said)
    fill_in_last_sheet(labels)
    found = domi.estimate("c")
    assert 0.03 < max(each["lynx"].margin for each in found.by_domain.values()) < 0.06
    assert found.labels_for(0.05) == 0
    with pytest.raises(domi.DomiError, match="is a share"):
        found.labels_for(5)


def test_two_labelled_domains_do_not_speak_for_the_others():
    x, site = np.random.default_rng(0).normal(size=(200, 1)), np.arange(200) % 5
    labels = np.where(site < 2, np.where(x[:, 0] > 0, "fox", "owl"), None)
    found = domi.estimate(domi.DomainData(x, labels, site), random_labels=True)
    assert found.overall["fox"].high - found.overall["fox"].low == pytest.approx(0.6)


def test_other_labels_count_as_random_only_if_told(survey_to_label):
    frame, _ = survey_to_label
    few = frame.assign(label=frame.low_band.where(frame.index % 9 == 0) + frame.mid_band)
    with pytest.raises(domi.DomiError, match="random_labels=True"):
        domi.estimate(few)
    found = domi.estimate(few, random_labels=True, out="counts")
    truth = (frame.low_band + frame.mid_band).groupby(frame.domain).mean()
    table = pd.read_csv("counts/estimate.csv")
    assert list(table) == ["scope", "domain", "rows", "labelled", "mean", "low", "high"]
    np.testing.assert_allclose(table["mean"][1:], truth, atol=0.01)
    assert found.overall["mean"].mean == pytest.approx(truth.mean(), abs=0.01)
    frame.to_csv("counts/estimate.csv")
    with pytest.raises(domi.DomiError, match="is no estimate"):
        domi.estimate(few, random_labels=True, out="counts")


def test_fitting_the_labelled_rows_alone_changes_no_figure(monkeypatch):
    random, rows = np.random.default_rng(0), 1500
    dose, days = random.normal(size=rows), random.integers(900, size=rows)
    labels = np.where(dose + days / 400 + random.normal(size=rows) > 1, "fox", "deer")
    frame = pd.DataFrame(
        {
            "domain": random.integers(12, size=rows),
            "day": np.datetime64("2020-01-03") + days,
            "dose": np.where(random.random(rows) < 0.2, np.nan, dose),
            "label": np.where(random.random(rows) < 0.1, labels, None),
        }
    )
    alone = domi.estimate(frame, random_labels=True).to_frame()
    # Other learners are given all rows.
    monkeypatch.setattr("domi_jax.prediction.estimate.ArrayLearner", type(None))
    pd.testing.assert_frame_equal(alone, domi.estimate(frame, random_labels=True).to_frame())
