"""The server of `domi label`, through a test client."""

import io
import json
import shutil
import time
from pathlib import Path

import pytest
from PIL import Image

import domi_jax as domi
from domi_jax.campaign.files import read_campaign_files
from domi_jax.labelling.app.server import create_app
from domi_jax.labelling.app.session import Session
from domi_jax.labelling.app.snapshot import keys_for_new_classes


def saved():
    return [label.text for label in read_campaign_files([Path("campaign")]).annotations]


def batch(*entries, person="Anna", action="first"):
    return {"person": person, "action": action, "time": int(1000 * time.time()), "entries": entries}


@pytest.fixture
def client(cameras, ask):
    ask("photos", domains=1, classes=["fox", "owl"])
    return create_app(Session(Path("campaign").resolve()), "secret").test_client()


def state_once_idle(client, **query):
    while (state := client.get("/secret/api/state", query_string=query).json)["jobs"]:
        time.sleep(0.05)
    return state


def test_the_server_answers_only_its_own_page(client, sheet):
    key = sheet().key[0]
    labels = batch({"key": key, "label": "fox"})
    for path in ("", "main.js", f"api/cells/{key}", f"picture/{key}"):
        assert client.get(f"/secret/{path}").status_code == 200
        assert client.get(f"/other/{path}").status_code == client.get(f"/{path}").status_code == 403
        assert client.get(f"/secret/{path}", headers={"Host": "example.test"}).status_code == 403
    for origin in ("http://example.test", "http://localhost:1", "null"):
        sent = client.post("/secret/api/labels", json=labels, headers={"Origin": origin})
        assert sent.status_code == 403
    assert client.post("/secret/api/labels", data=json.dumps(labels)).status_code == 415
    assert not saved()
    assert "default-src 'self'" in client.get("/secret/").headers["Content-Security-Policy"]


def test_it_serves_only_the_campaigns_rows_and_takes_only_labels(client, sheet):
    key, path = sheet().key[0], sheet().path[0]
    assert Image.open(io.BytesIO(client.get(f"/secret/picture/{key}").data)).size == (32, 12)
    others = "picture/r" + "0" * 16, "picture/..%2Fcampaign.json", "..%2Fserver.py", "api/cells/1"
    for other in others:
        assert client.get(f"/secret/{other}").status_code in (400, 404)
    shutil.copy(Path("photos", sheet().path[1]), Path("photos", path))
    state_once_idle(client)  # it may turn up elsewhere in the data
    assert "no longer what it was" in client.get(f"/secret/picture/{key}").json["error"]
    good = {"key": key, "label": "fox"}
    labels = [{"label": label} for label in (7, "x" * 999, "#N/A")]
    for bad in ({"key": "x"}, {"overrules": ["outside Review"]}, *labels):
        assert client.post("/secret/api/labels", json=batch(good, good | bad)).status_code == 400
    client.post("/secret/api/labels", json=batch(good, person="../../Anna"))
    assert {file.parent for file in Path().rglob("*.jsonl")} == {Path("campaign/labels")}
    assert saved() == ["fox"]


def test_the_state_sends_what_has_changed_and_outlasts_a_bad_sheet(client, sheet, fill):
    versions = state_once_idle(client)["versions"]
    assert not {"campaign", "labels", "findings"} & state_once_idle(client, **versions).keys()
    client.post("/secret/api/labels", json=batch({"key": sheet().key[5], "label": "owl"}))
    state = state_once_idle(client, **versions)
    assert "campaign" not in state and state["isStale"] and len(state["labels"]["answers"]) == 1
    assert not state_once_idle(client, **versions, analyse=1)["isStale"]
    fill(["fox", "wolf"])
    state = state_once_idle(client)
    assert "wolf" in state["readError"] and len(state["labels"]["answers"]) == 1
    fill(["fox", "owl"])
    state = state_once_idle(client)
    assert not (state["readError"] or state["isStale"]) and len(state["labels"]["answers"]) == 3


def test_a_label_that_is_saved_late_replaces_no_newer_one(client, sheet):
    late = batch({"key": sheet().key[0], "label": "fox"}, action="late")
    late["time"] -= 5000
    for request in (batch({"key": sheet().key[0], "label": "owl"}), late, late):
        assert client.post("/secret/api/labels", json=request).status_code == 200
    assert saved() == ["owl"]


@pytest.mark.parametrize(
    ("classes", "stored", "new"),
    [
        (["empty", "3", "1", "12"], {}, {"empty": "2", "3": "3", "1": "1"}),
        (["fox", "lynx"], {"fox": "1", "mistyped": "2"}, {"lynx": "3"}),
        (["fox", "1"], {"fox": "1"}, {}),
        (["1st instar", "egg"], {}, {"1st instar": "2", "egg": "3"}),
        (list("abcdefghijk"), {}, dict(zip("abcdefghij", "1234567890", strict=True))),
    ],
)
def test_a_new_class_gets_a_key_that_means_nothing_else(classes, stored, new):
    assert keys_for_new_classes(classes, stored) == new


def test_a_key_that_starts_another_name_still_leads_to_its_class(client, sheet):
    client.post("/secret/api/labels", json=batch({"key": sheet().key[0], "label": "1st instar"}))
    state_once_idle(client)
    reading = client.post("/secret/api/reading", json={"text": "1"}).json
    assert [offer["label"] for offer in reading["offers"]] == ["fox", "1st instar", "1"]
    assert not reading["isCertain"]
    refusal = client.post("/secret/api/task", json={"task": "regression"}).json["error"]
    assert "not all numbers" in refusal and "jsonl" not in refusal


def test_a_merge_and_a_review_round_from_the_terminal_show(cameras, species, ask, fill, sheet):
    ask("photos", domains=3, classes=["fox", "owl"])
    client = create_app(Session(Path("campaign").resolve()), "secret").test_client()
    state_once_idle(client)
    shutil.copytree("campaign", "copy")
    fill(lambda rows: map(species, rows.path), folder="copy")
    domi.merge("campaign", "copy")
    assert len(state_once_idle(client)["labels"]["answers"]) == 30
    domi.train("campaign").save("model")
    domi.suggest("campaign", rows=5, review="model", score=False)
    state, rows = state_once_idle(client), sheet(2)
    assert "review" in state["campaign"]["rounds"][1]["purpose"]
    assert state["findings"]["suggestions"] == dict(
        zip(rows.key, map(species, rows.path), strict=True)
    )
