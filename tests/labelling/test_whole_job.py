"""The page's views Classes, Labels so far and Next, in Chromium and through their routes."""

import re
import time
from importlib import import_module
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect

import domi_jax as domi
from domi_jax.labelling.app.server import create_app
from domi_jax.labelling.app.session import Session

pytestmark = pytest.mark.usefixtures("in_an_empty_folder")

FORMULA, MARKUP = "=1+1", "<img src=x onerror=alert(1)>"
LOOK = 400  # milliseconds before a row takes a label


def animals(rows=600, own_labels=0):
    """data.csv, in which `x` tells the class. Gives each row's true class by its ID."""
    random, number = np.random.default_rng(0), np.arange(rows)
    truth = random.choice(["deer", "fox", FORMULA], rows, p=[0.6, 0.3, 0.1])
    x = 8 * (truth == "fox") - 8 * (truth == FORMULA) + random.normal(size=rows)
    frame = pd.DataFrame(
        {"id": [f"A{n:05}" for n in number], "domain": number % 6, "x": x.round(3)}
    )
    frame["domain"] = "site" + frame.domain.astype(str)
    if own_labels:
        frame["label"] = np.where(number < own_labels, truth, "")
    frame.to_csv("data.csv", index=False)
    return pd.Series(truth, frame.id)


def labels_by_id():
    data = domi.load("campaign")
    ids = pd.read_csv("data.csv").id[data.labelled]
    return dict(zip(ids, data.y[data.labelled].tolist(), strict=True))


def show(page, view):
    page.locator("#views").get_by_role("button", name=view).click()


def press(page, name):
    page.get_by_role("button", name=name).locator("visible=true").click()


def downloaded(page, name):
    with page.expect_download() as download:
        page.get_by_text(name).click()
    return download.value.path()


@pytest.fixture
def answer(fill):
    """Fills in a round's sheet with the truth, but for any `changes` by line."""

    def fill_in(truth, number=1, changes=()):
        def labels(sheet):
            return [dict(changes).get(n, label) for n, label in enumerate(truth[sheet.id])]

        return fill(labels, number)

    return fill_in


@pytest.fixture
def post():
    """Posts to a server of ./campaign, and asks again for as long as it is working on that."""
    clients = []

    def send(path, **body):
        if not clients:
            clients.append(create_app(Session(Path("campaign")), "secret").test_client())
        send.get = lambda address: clients[0].get(f"/secret/{address}")
        while True:
            state = send.get("api/state?findings=").json
            if not state["jobs"]:
                body.setdefault("after", state["versions"]["campaign"])
                reply = clients[0].post(f"/secret/api/{path}", json=body).json
                if not reply.get("isWorking"):
                    return reply
            time.sleep(0.05)

    return send


@pytest.mark.slow
def test_from_a_first_round_to_counts_and_checked_predictions(answer, sheet, serve, enter, page):
    truth = animals()
    domi.suggest("data.csv", rows=24, out="campaign")
    answer(truth)
    enter(page, serve())
    expect(page.locator("#verdict")).to_contain_text("accuracy")

    press(page, "Counts")
    expect(page.locator("#goal")).to_contain_text("There are no counts yet")
    page.get_by_label("How many").fill("60")
    page.get_by_role("button", name="Start the next round").dblclick()
    expect(page.locator("#round")).to_contain_text("for counts")
    assert len(answer(truth, 2)) == 60 and not Path("campaign/round-3.csv").exists()
    show(page, "Next")
    expect(page.locator("#goal figure img")).to_be_visible()
    counts = pd.read_csv(downloaded(page, "Download the figures")).query("scope == 'overall'")
    deer = counts.set_index("class").loc["deer"]
    assert deer.count_low <= np.sum(truth == "deer") <= deer.count_high
    estimate = domi.estimate("campaign")
    page.get_by_label("Precision").fill("2")
    for scope, each_domain in ("overall", False), ("in each domain", True):
        page.get_by_label("Where").select_option(label=scope)
        labels = estimate.labels_for(0.02, each_domain)
        expect(page.locator("#goal")).to_contain_text(f"That takes about {labels} more random")
        expect(page.get_by_label("How many")).to_have_value(str(labels))

    press(page, "A rare class")
    page.get_by_label("How many").fill("10")
    expect(page.get_by_label("Which class")).to_have_value(FORMULA)
    press(page, "Start the next round")
    expect(page.locator("#round")).to_contain_text("rare class")
    assert np.mean(truth[sheet(3).id] == FORMULA) > 0.7

    show(page, "Next")  # a change of mind
    press(page, "Checked predictions")
    expect(page.locator("#goal")).to_contain_text("the new round takes its place")
    press(page, "Start the check")
    expect(page.locator("#round")).to_contain_text("to check")
    last = max(Path("campaign").glob("round-*.csv"), key=lambda path: path.stat().st_mtime)
    checked = pd.read_csv(last, dtype=str)
    checked.assign(label=truth[checked.id].to_numpy()).to_csv(last, index=False)
    show(page, "Next")
    labelled = str(24 + 60 + len(checked))
    expect(page.locator("#goal .scores b").first).to_have_text(labelled)
    table = pd.read_csv(downloaded(page, "Download as CSV"), index_col="id")
    accepted = table.query("labelled_by == 'model' and accepted == 'yes'")
    expect(page.locator("#goal .scores b").nth(1)).to_have_text(str(len(accepted)))
    assert len(accepted) > 250 and len(table) == 600
    assert np.mean(accepted.label.str.lstrip("'") != truth[accepted.index]) <= 0.05

    press(page, "A better model")
    press(page, "Train the model")
    model = domi.Result.load(downloaded(page, "Download the model"))
    assert np.mean(model.predict("data.csv") == truth) > 0.99
    assert not re.search(r"domi [a-z]+|--[a-z]", page.locator("#progress").inner_text())


def test_classes_are_renamed_and_merged_everywhere_and_no_file_changes(
    ask, answer, serve, enter, page
):
    truth = animals(60, own_labels=20)
    ask(rows=12)
    answer(truth, changes={0: "red fox", 1: MARKUP})
    before, files = labels_by_id(), [Path("data.csv"), Path("campaign/round-1.csv")]
    contents = [file.read_bytes() for file in files]
    enter(page, serve())
    show(page, "Classes")
    own = np.sum(truth[:20] == "deer")
    expect(page.locator(".class", has_text="deer")).to_contain_text(f"({own} from the data)")

    def rename(old, new):
        page.get_by_label(f"Rename {old}", exact=True).click()
        page.keyboard.type(f"{new}\n")

    rename("deer", "?")
    expect(page.locator(".class .fault")).to_contain_text("cannot name a class")
    page.keyboard.type("roe deer\n")
    expect(page.locator("#last-text")).to_contain_text("Renamed deer to roe deer")
    rename("fox", "Red Fox")
    expect(page.locator(".class form")).to_contain_text("will count as")
    assert "fox" in labels_by_id().values()
    press(page, "Merge them")
    expect(page.locator(".class")).to_have_count(4)
    names = {"deer": "roe deer", "fox": "red fox"}
    assert labels_by_id() == {row: names.get(label, label) for row, label in before.items()}

    press(page, "Undo")
    expect(page.locator(".class")).to_have_count(5)
    press(page, "Take this back")
    expect(page.get_by_label("Rename deer", exact=True)).to_be_visible()
    assert labels_by_id() == before and [file.read_bytes() for file in files] == contents


@pytest.mark.slow
def test_labels_of_the_data_and_of_sheets_are_found_and_corrected(ask, answer, serve, enter, page):
    truth = animals(3000, own_labels=2900)
    ask(rows=12)
    in_sheet = answer(truth).id
    before, data = labels_by_id(), Path("data.csv").read_bytes()
    enter(page, serve())
    show(page, "Labels so far")
    status, tiles = page.locator("#browse [role=status]"), page.locator("#found .label")
    expect(status).to_have_text("2,912 labels.")
    page.get_by_label("Which people").select_option("the data")
    page.get_by_label("Which classes").select_option("fox")
    page.get_by_label("Which domains").select_option("site2")
    expect(status).to_have_text(f"{np.sum(truth[2:2900:6] == 'fox')} of 2,912 labels.")
    for field in ("people", "classes", "domains"):
        page.get_by_label(f"Which {field}").select_option("")

    def correct(row, label):
        page.get_by_label("Search").fill(row.lower())
        expect(tiles).to_have_text([re.compile(row)])
        press(page, "Correct")
        expect(page.locator("#stage")).to_contain_text(row)
        page.wait_for_timeout(LOOK)
        page.keyboard.type(f"/{label}\n")
        expect(tiles.locator(".chip")).to_have_text([label])
        expect(tiles).to_contain_text("Anna")

    correct(in_sheet[0], "owl")
    correct("A00007", "owl")
    correct("A00007", "lynx")
    assert labels_by_id() == before | {in_sheet[0]: "owl", "A00007": "lynx"}
    for _ in range(2):
        press(page, "Undo")
    expect(tiles).to_contain_text("the data")
    assert labels_by_id() == before | {in_sheet[0]: "owl"} and Path("data.csv").read_bytes() == data
    show(page, "Next")
    expect(page.locator("#progress-title")).to_have_text("Round 1 is done")


@pytest.mark.slow
def test_the_score_follows_the_sheet_and_the_advice_ends_with_the_rows(
    ask, answer, serve, enter, page
):
    truth = animals(60)
    ask(rows=60)
    answer(truth, changes=dict.fromkeys(range(30, 60), ""))
    enter(page, serve())
    show(page, "Next")
    expect(page.locator("#details")).to_contain_text("That comes from")
    press(page, "Train the model")
    expect(page.get_by_text("Download the model")).to_be_visible()
    answer(truth)
    expect(page.locator("#details")).to_contain_text("That comes from 60 rows")
    expect(page.locator("#verdict h3")).to_have_text("Every row is labelled")
    expect(page.locator("#goal")).to_contain_text("It is out of date")
    expect(page.get_by_role("button", name="Start the next round")).to_be_hidden()


def test_the_download_says_who_gave_each_label(ask, answer, post):
    truth = animals(200, own_labels=40)
    ask(rows=20)
    in_sheet = answer(truth, changes={0: "?", 1: ""}).id
    address = post("predictions", error=0.05)["files"]["labels-and-predictions.csv"]
    Path("all.csv").write_bytes(post.get(address).data)
    table = pd.read_csv("all.csv", index_col="id", keep_default_na=False)
    columns = ["label", "labelled_by", "accepted"]
    assert table.loc[in_sheet[0], columns].tolist() == ["?", "person", "no"]
    assert table.labelled_by[in_sheet[1]] == "model"
    given = table.loc[[*truth.index[:40], *in_sheet[2:]]]
    assert (given.labelled_by == "person").all() and (given.accepted == "yes").all()
    assert given.label.tolist() == truth[given.index].replace(FORMULA, f"'{FORMULA}").tolist()
    assert np.sum(table.labelled_by == "person") == 59 and np.sum(table.person == "the data") == 40


def test_numbers_are_counted_and_downloaded_with_intervals(ask, fill, post):
    animals(200)
    ask(rows=60, random=True, task="regression")
    given = fill(lambda sheet: (sheet.x.astype(float) / 7 + np.arange(60) % 3).round(9))
    assert post("counts", precision=0.05)["labelsNeeded"] > 0
    address = post("predictions", error=0.05)["files"]["labels-and-predictions.csv"]
    Path("all.csv").write_bytes(post.get(address).data)
    table = pd.read_csv("all.csv", index_col="id")
    assert table.label[given.id].tolist() == given.label.tolist()
    predicted = table.query("labelled_by == 'model'")
    assert len(predicted) == 140 and predicted.label.between(predicted.low, predicted.high).all()


def test_without_a_model_the_download_has_the_labels(ask, fill, post):
    animals(60)
    ask(rows=6, classes=["deer", "fox"])
    reply = post("predictions", error=0.05)
    assert reply["noModel"] and "--" not in reply["noModel"]
    fill(["deer"] * 6)
    address = post("predictions", error=0.05)["files"]["labels-and-predictions.csv"]
    lines = post.get(address).text.splitlines()
    assert len(lines) == 61 and sum("deer,person,yes" in line for line in lines) == 6


def test_a_stale_tab_starts_no_round_and_takes_back_no_other_renaming(ask, answer, post):
    truth = animals(60)
    ask(rows=12, classes=list(set(truth)))
    answer(truth)
    post("rounds", rows=5, after="an earlier version")
    first = post("classes/rename", old="deer", new="elk")["undo"]
    assert "just been started" in post.get("api/state").json["errors"]["round"]
    assert not Path("campaign/round-2.csv").exists()
    assert "just changed" in post("classes/rename", old="fox", new="elk")["error"]
    post("classes/rename", old="fox", new="vixen")
    assert "undo that first" in post(first["path"], **first["body"])["error"]
    assert {"elk", "vixen"} <= set(labels_by_id().values())


def test_many_requests_share_one_count_until_the_labels_change(ask, answer, post, monkeypatch):
    truth, module, calls = animals(60), import_module("domi_jax.prediction.estimate"), []
    ask(rows=12, random=True)
    estimate = module.estimate
    monkeypatch.setattr(module, "estimate", lambda *a, **k: calls.append(1) or estimate(*a, **k))
    answer(truth, changes=dict.fromkeys(range(5, 12), ""))
    assert "only 5" in post("counts")["tooFew"] and "domi" not in post("counts")["tooFew"]
    answer(truth)
    assert (
        post("counts", precision=0.1)["labelsNeeded"]
        < post("counts", precision=0.02)["labelsNeeded"]
    )
    assert len(calls) == 2


def test_a_disagreement_points_to_review(ask, answer, post):
    truth = animals(60)
    ask(rows=12, random=True)
    answer(truth).assign(label="owl")[:2].to_csv("campaign/ben.csv", index=False)
    for path in ("counts", "predictions"):
        assert post(path, error=0.05)["error"].endswith(
            "2 rows disagree; settle that in Review first"
        )


@pytest.mark.slow
def test_a_check_lets_a_network_accept_rows(ask, answer, post):
    truth = animals(900)
    ask(rows=60, learner="erm")
    answer(truth)
    assert post("predictions", error=0.05)["accepted"] == 0
    post("rounds", rows=120, error=0.05, **{"with": "check"})
    post("model")  # waits for the round
    answer(truth, 2)
    assert post("predictions", error=0.05)["accepted"] > 300
