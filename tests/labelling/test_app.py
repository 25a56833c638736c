"""`domi label`: its server through a test client, and its page in Chromium."""

import errno
import io
import json
import os
import shutil
import threading
import time
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect, sync_playwright

import domi_jax as domi
from domi_jax.labelling.app.server import Server, create_app
from domi_jax.labelling.app.session import Session

pytestmark = pytest.mark.usefixtures("in_an_empty_folder")

CHROMIUM = next(filter(None, map(shutil.which, ["chromium", "chromium-browser"])), None)
FLAGS = [
    *("--disable-gpu", "--disable-quic", "--disable-background-networking"),
    *("--disable-component-update", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"),
]
MARKUP = "<img src=x onerror=alert(1)>"
PATIENCE = 40_000  # milliseconds; other tests share the cores


@pytest.fixture
def cameras():
    """photos/: 6 cameras × 10 wide frames. Even ones are red foxes, and odd ones blue owls."""
    random = np.random.default_rng(0)
    for camera, number in np.ndindex(6, 10):
        pixels = random.integers(60, size=(12, 32, 3))
        pixels[..., 2 * (number % 2)] += 150
        Path(f"photos/cam{camera}").mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels.astype(np.uint8)).save(f"photos/cam{camera}/{number}.png")


def species(path):
    return ("fox", "owl")[int(Path(path).stem) % 2]


def saved():
    files = Path("campaign/labels").glob("*.jsonl")
    return [json.loads(line) for path in sorted(files) for line in path.read_text().splitlines()]


@pytest.fixture
def client(cameras, ask):
    ask("photos", domains=1, classes=["fox", "owl"])
    return create_app(Session(Path("campaign")), "secret").test_client()


def test_the_server_answers_only_its_own_page(client, sheet):
    key = sheet().key[0]
    labels = {"person": "Anna", "entries": [{"key": key, "label": "fox"}]}
    for path in ("", "main.js", "api/campaign", f"picture/{key}"):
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
    for other in (
        "picture/r" + "0" * 16,
        "picture/..%2Fcampaign.json",
        "..%2Fserver.py",
        "api/cells/1",
    ):
        assert client.get(f"/secret/{other}").status_code in (400, 404)
    shutil.copy(Path("photos", sheet().path[1]), Path("photos", path))
    while client.get("/secret/api/analysis").json["jobs"]:  # it may turn up elsewhere in the data
        time.sleep(0.05)
    assert "no longer what it was" in client.get(f"/secret/picture/{key}").json["error"]
    good = {"key": key, "label": "fox"}
    for bad in ({"key": "x"}, {"label": 7}, {"label": "x" * 999}, {"overrules": "owl"}):
        request = {"person": "Anna", "entries": [good, good | bad]}
        assert client.post("/secret/api/labels", json=request).status_code == 400
    client.post("/secret/api/labels", json={"person": "../../Anna", "entries": [good]})
    assert [file.name for file in Path().rglob("*.jsonl")] == ["by-anna.jsonl"] and len(
        saved()
    ) == 1


@pytest.fixture(scope="module")
def browser():
    if CHROMIUM is None:
        pytest.skip("Chromium is not on PATH")
    expect.set_options(timeout=PATIENCE)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=FLAGS)


@pytest.fixture
def page(browser):
    context, faults = browser.new_context(viewport={"width": 1100, "height": 700}), []
    context.set_default_timeout(PATIENCE)
    context.on("weberror", lambda fault: faults.append(fault.error))
    context.on("dialog", lambda dialog: dialog.accept())
    yield context.new_page()
    context.close()
    assert not faults


@pytest.fixture
def serve():
    """In this process, which has JAX at hand. It gives the address."""
    servers = []

    def start():
        servers.append(Server(Session(Path("campaign").resolve()), 0))
        threading.Thread(target=servers[-1].run, daemon=True).start()
        return servers[-1].address

    yield start
    for server in servers:
        server.close()


def enter(page, address, person="Anna"):
    page.goto(address)
    page.locator("#name").fill(person)
    page.keyboard.press("Enter")


def shown_photo(page):
    return page.locator("#stage img").get_attribute("alt")


def expect_done(page, text):
    expect(page.locator("#done-text")).to_have_text(text)


def test_two_rounds_of_photos_by_keyboard_alone(cameras, serve, page):
    domi.suggest("photos", rows=16, out="campaign")
    enter(page, serve())
    expect(page.locator("#what")).to_be_visible()
    page.keyboard.press("Enter")  # classes
    expect(page.locator("#search")).to_be_focused()
    keys = {}
    for done in range(16):
        name = species(shown_photo(page))
        if name not in keys:
            page.keyboard.type(f"{'/' if keys else ''}{name}\n")
            keys[name] = str(len(keys) + 1)
        elif done == 8:
            page.keyboard.press("?")
            expect_done(page, "9 of 16 done")
            page.keyboard.press("u")
            expect_done(page, "8 of 16 done")
            assert species(shown_photo(page)) == name
            page.keyboard.press("+")
            assert "scale(1.5)" in page.locator("#stage img").get_attribute("style")
            page.keyboard.press(keys[name])
        else:
            page.keyboard.press(keys[name])
    expect(page.locator("#progress-title")).to_have_text("Round 1 is done")
    expect(page.locator("#verdict")).to_contain_text("accuracy on")
    page.keyboard.press("Tab")
    page.keyboard.type("12\n")

    expect_done(page, "0 of 12 done")
    chances = json.loads(Path("campaign/campaign.json").read_text())["asked"][1]
    random = {
        path
        for path, chance in zip(chances["rows"]["origins"], chances["chances"], strict=True)
        if chance
    }
    page.set_viewport_size({"width": 1100, "height": 900})
    page.keyboard.press("g")
    expect(page.locator("#confirm")).to_contain_text("Confirm 9 suggestions")
    expect(page.locator(".tile img")).to_have_count(12)
    assert {
        tile.get_attribute("title") for tile in page.locator(".tile:not(:has(.chip))").all()
    } == random
    page.keyboard.press("Enter")
    expect_done(page, "9 of 12 done")
    page.keyboard.press("g")
    while shown_photo(page) not in random:
        page.keyboard.press("ArrowRight")
    for _ in random:
        path = shown_photo(page)
        expect(page.locator("#hint")).to_contain_text("drawn at random")
        page.keyboard.press("Enter")
        page.keyboard.press(keys[species(path)])
    expect(page.locator("#progress-title")).to_have_text("Round 2 is done")
    expect(page.locator("#saved")).to_contain_text("All saved")
    data = domi.load("campaign")
    assert data.y[data.labelled].tolist() == list(map(species, data.origins[data.labelled]))
    assert data.labelled.sum() == 28 and data.added.prompted.sum() == 9


def test_texts_stay_text_and_a_kill_loses_none_of_their_labels(tweets, ask, page, python):
    frame = tweets.drop(columns="label").assign(
        text=MARKUP + " " + tweets.text, domain=MARKUP + tweets.domain
    )
    classes = [MARKUP, *(f"topic {number}" for number in range(300))]
    ask(
        frame,
        rows=6,
        classes=classes,
        encoder=lambda texts: [[len(text), sum(text.encode())] for text in texts],
        cache=False,
    )

    def start(port):
        process = python("-m", "domi_jax", "label", "campaign", "--no-browser", "--port", port)
        return process, process.stdout.readline().strip()

    process, address = start(0)
    try:
        enter(page, address, MARKUP)
        for done, keys in enumerate(["1", "/pic 217\n"], 1):
            expect(page.locator("#stage p")).to_contain_text(MARKUP)
            page.keyboard.type(keys)
            expect_done(page, f"{done} of 6 done")
        expect(page.locator("#stage p")).to_contain_text(MARKUP)
        process.kill()
        process.communicate()
        page.keyboard.press("2")
        expect(page.locator("#alarm")).to_contain_text("1 label could not be saved")
        expect_done(page, "2 of 6 done")
        assert [line["label"] for line in saved()] == [MARKUP, "topic 217"]
        process, again = start(address.split(":")[2].partition("/")[0])
        page.goto(again)
        for done in (3, 4, 5):
            expect_done(page, f"{done} of 6 done")
            expect(page.locator("#stage p")).to_contain_text(MARKUP)
            page.keyboard.press("3")
        expect(page.locator("#progress-title")).to_have_text("Round 1 is done")
        assert page.locator("img").count() == 0
        assert [line["label"] for line in saved()] == [
            MARKUP,
            "topic 217",
            "topic 0",
            *["topic 1"] * 3,
        ]
    finally:
        process.kill()
        process.communicate()


def test_numbers_in_a_narrow_window_on_a_full_disk_and_in_two_tabs(
    unlabelled_table, ask, serve, page, monkeypatch
):
    own = [f"{20 + n / 7:.1f} kg" for n in range(30)]
    unlabelled_table.assign(label=own + [""] * 90).to_csv("data.csv", index=False)
    rows = ask(rows=4).indices
    page.set_viewport_size({"width": 380, "height": 720})
    enter(page, address := serve())
    other = page.context.new_page()
    other.goto(address)

    def type_in(tab, row, text):
        expect(tab.locator("#stage dd").first).to_have_text(str(unlabelled_table.a[row]))
        tab.locator("#number").fill(text)
        tab.locator("#number").press("Enter")

    expect(page.locator("#unit")).to_have_text("kg")
    assert page.evaluate("document.documentElement.scrollWidth") == 380
    type_in(page, rows[0], "12,500")
    expect(page.locator("#number-fault")).to_contain_text("12500 or 12.500")
    type_in(page, rows[0], "12,5")
    expect_done(page, "1 of 4 done")
    type_in(other, rows[0], "13")
    expect_done(other, "1 of 4 done")

    def full(handle):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", full)
        type_in(page, rows[1], "-2")
        expect(page.locator("#alarm")).to_contain_text("No space left")
        expect(page.locator("#saved")).to_have_text("Not saved")
        expect_done(page, "1 of 4 done")
        page.reload()
        expect(page.locator("#alarm")).to_contain_text("No space left")
    expect(page.locator("#saved")).to_contain_text("All saved")
    for row in rows[2:]:
        type_in(page, row, "7")
    expect(page.locator("#progress-title")).to_have_text("Round 1 is done")
    assert domi.load("campaign").values[rows].tolist() == [13, -2, 7, 7]


def test_a_review_settles_a_disagreement_and_a_doubt(cameras, serve, page, fill):
    domi.suggest("photos", 4, classes=["fox", "owl"], out="campaign")
    filled = fill(lambda sheet: ["owl", *map(species, sheet.path[1:])])
    filled[1:2].assign(label="fox").to_csv("campaign/ben.csv", index=False)
    enter(page, serve())
    page.get_by_role("button", name="Review").click()
    page.get_by_role("button", name="It is owl").click()
    page.locator(".case", has_text="The model expects").get_by_role(
        "button", name="Look closer"
    ).click()
    assert shown_photo(page) == filled.path[0]
    page.keyboard.press("1")
    expect(page.locator("#review h2")).to_have_text("Nothing to review")
    expect(page.locator("#saved")).to_contain_text("All saved")
    data = domi.load("campaign")
    assert data.y[data.labelled].tolist() == list(map(species, filled.path))
