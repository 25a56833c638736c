"""The scores and the advice of a campaign, on made-up data whose learning curve is known."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import domi_jax as domi

pytestmark = pytest.mark.usefixtures("in_an_empty_folder")


def sites(count, per_site=100, seed=0, width=2):
    """data.csv, without labels."""
    x = np.random.default_rng(seed).normal(size=(count * per_site, width)).round(3)
    frame = pd.DataFrame(x, columns=[f"x{n}" for n in range(width)])
    frame.insert(0, "domain", [f"site{n // per_site}" for n in range(len(x))])
    return frame


def sign(frame):
    return np.where(frame.x0.astype(float) > 0, "up", "down")


def printed(suggestion):
    return " ".join(repr(suggestion).split())


@pytest.fixture
def flat_curve(ask, fill):
    """Two classes that lie far apart, with many labels."""
    frame = sites(20)
    frame["x0"] += 4 * np.sign(frame.x0)
    frame.to_csv("data.csv", index=False)
    ask(rows=600)
    fill(sign)


def test_it_says_stop_once_the_curve_is_flat_but_not_after_half_a_round(flat_curve, fill):
    suggestion = domi.suggest("campaign", rows=150)
    assert suggestion.advice == "stop" and suggestion.score_here.mean == 1
    fill(lambda sheet: sign(sheet)[:2], 2)
    suggestion = domi.suggest("campaign")
    assert suggestion.advice == "unclear" and "Only 2 of the 150 rows of round 2" in printed(
        suggestion
    )


def test_it_says_go_on_while_labels_are_few_whatever_their_file_is_called(ask, sheet):
    frame = sites(20, width=30)
    frame.to_csv("data.csv", index=False)
    ask(rows=40)
    total = sheet().filter(like="x").astype(float).sum(axis=1)
    sheet().assign(label=np.where(total > 0, "up", "down")).to_csv("campaign/anna.csv")
    suggestion = domi.suggest("campaign", out="first")
    assert suggestion.advice == "go on" and "Twice the labels (80)" in printed(suggestion)
    Path("campaign/anna.csv").rename("campaign/round-1-anna.csv")
    assert domi.suggest("campaign", out="second").forecasts == suggestion.forecasts


def test_a_rare_class_keeps_it_going_and_is_found(ask, fill):
    frame = sites(40, width=8)
    frame.to_csv("data.csv", index=False)
    chance = 1 / (1 + np.exp(5.5 - 2 * frame.x1))
    truth = np.where(np.random.default_rng(1).random(len(frame)) < chance, "red lynx", "deer")
    share = np.mean(truth == "red lynx")
    assert 0.01 < share < 0.03
    ask(rows=500)
    fill(lambda sheet: truth[sheet.row.astype(int) - 2])
    suggestion = domi.suggest("campaign", rows=100, find="Red Lynx")
    assert suggestion.score.mean > 0.9 and (suggestion.advice, suggestion.to_find) == (
        "go on",
        "red lynx",
    )
    in_advice = re.search(r"a recall of (\S+) \((.*?)\)", printed(suggestion))
    assert re.search(rf"red lynx \d+ {in_advice[1]} {in_advice[2]}", printed(suggestion))
    assert np.mean(truth[suggestion.indices] == "red lynx") > 3 * share
    with pytest.raises(domi.DomiError, match="none of the classes"):
        domi.suggest("campaign", rows=5, find="wolf")


def test_with_a_target_the_advice_follows_the_target(flat_curve, fill, sheet):
    target = sites(1, 800, seed=1).assign(domain="new")
    target.to_csv("new.csv", index=False)
    suggestion = domi.suggest("campaign", rows=60, target="new.csv")
    assert (sheet(2).file == "new.csv").mean() > 0.9
    fill(lambda rows: np.where(rows.x1.astype(float) > 0, "up", "down"), 2)  # another rule
    suggestion = domi.suggest("campaign", rows=60)
    assert suggestion.score_here.mean < suggestion.score.mean and suggestion.advice != "stop"
    assert set(suggestion.forecasts) == {"here"} and "On the target" in printed(suggestion)
    asked = sheet(2)[sheet(2).file == "new.csv"]
    rows = 2000 + asked.row.astype(int) - 2
    assert suggestion.data.y[rows].tolist() == asked.label.tolist()


@pytest.mark.parametrize("skipped", [False, True])
def test_a_skipped_line_is_pointed_out(ask, fill, skipped):
    sites(10).to_csv("data.csv", index=False)
    ask(rows=120)
    fill(lambda sheet: np.delete(sign(sheet), [84] if skipped else []))
    said = printed(domi.suggest("campaign"))
    assert ("look shifted" in said) == skipped
    if skipped:
        first = int(said.partition("round-1.csv, from about row ")[2].split()[0])
        assert abs(first - 86) <= 5 and "the row below" in said


def test_a_target_gets_no_score_from_the_labels_of_other_rows(flat_curve):
    suggestion = domi.suggest("campaign", rows=20, target=sites(1, 50, seed=1).assign(domain="new"))
    assert suggestion.score_here is None and "no score on the target yet" in printed(suggestion)
    assert set(suggestion.forecasts) == {"new"}


def test_added_rows_get_a_score_only_once_random_labels_reach_them(ask, fill):
    early, late = sites(6), sites(6, seed=1).assign(x1=lambda frame: frame.x1 + 9)
    early.to_csv("data.csv", index=False)
    ask(rows=120, random=True)
    fill(sign)
    pd.concat([early, late]).to_csv("data.csv", index=False)
    suggestion = domi.suggest("campaign", rows=30, random=True)
    assert suggestion.score_here is None
    assert "the 600 rows that no label stands for" in printed(suggestion)
    random = np.random.default_rng(0)  # nothing tells the label of a late row
    guesses = random.choice(["up", "down"], 30)
    fill(lambda sheet: np.where(sheet.x1.astype(float) > 5, guesses, sign(sheet)), 2)
    suggestion = domi.suggest("campaign", rows=5)
    model = domi.train("campaign", None, "linear")
    right = np.append(model.predict(early) == sign(early), np.full(600, 0.5))
    here, truth = suggestion.score_here, right[~suggestion.data.labelled].mean()
    assert here.low < truth < here.high


def test_with_every_row_labelled_it_says_to_train_or_to_add_data(ask, fill, sheet):
    sites(4, per_site=10, width=30).to_csv("data.csv", index=False)
    ask(rows=40)
    total = sheet().filter(like="x").astype(float).sum(axis=1)
    fill(["?", *np.where(total > 0, "up", "down")[1:]])
    suggestion = domi.suggest("campaign")
    assert (suggestion.advice, suggestion.to_find) == ("stop", None)
    assert "so train on the labels that you have. More data would help." in printed(suggestion)
