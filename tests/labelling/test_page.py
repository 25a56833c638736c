"""The page of `domi label` in Chromium: no ordinary action gives a wrong label, or loses one."""

import errno
import os
import re
from pathlib import Path

import pytest
from playwright.sync_api import expect

import domi_jax as domi
from domi_jax.campaign.files import read_campaign_files
from domi_jax.campaign.labels.annotations import effective_annotations

pytestmark = pytest.mark.usefixtures("in_an_empty_folder")

MARKUP = "<img src=x onerror=alert(1)>"
LOOK = 350  # milliseconds that a person looks at a row, at least
PAUSE = 650  # after which a key is no longer part of the same word


def stored():
    """By the row's name, the labels that count, read from the disk."""
    files = read_campaign_files([Path("campaign")])
    return {
        files.recorded[key].name: "|".join(sorted({a.text for a in effective_annotations(labels)}))
        for key, labels in files.annotations_by_key.items()
    }


def expect_stored(page, labels):
    expect(page.locator("#saved")).to_contain_text("All saved")
    assert stored() == labels


def look(page, milliseconds=LOOK):
    """Waits as a person would until the rows show, and gives the name of the first photo."""
    expect(page.locator("#stage .item").first).to_be_visible()
    expect(page.locator("#stage .item:not(:has(.edge))")).to_have_count(0)
    page.evaluate("new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))")
    page.wait_for_timeout(milliseconds)
    return page.evaluate("document.querySelector('#stage img')?.alt")


def give(page, keys):
    """Types at the row in sight, and gives its name once the page has gone on."""
    name, before = look(page, PAUSE), page.locator("#last-text").text_content()
    page.keyboard.type(keys)
    expect(page.locator("#last-text")).not_to_have_text(before)
    expect(page.locator("#saved")).to_contain_text("All saved")
    return name


def expect_done(page, text):
    expect(page.locator("#done-text")).to_have_text(f"{text} done")


def expect_keys(page, keys):
    expected = [re.compile(rf"^{key}{re.escape(name)}\d*$") for name, key in keys.items()]
    expect(page.locator("#offers button")).to_have_text(expected)


def show(page, view):
    page.locator("#views").get_by_role("button", name=re.compile(rf"^{view}\b")).click()


def tile_names(page, selector=".tile"):
    return [tile.get_attribute("title") for tile in page.locator(selector).all()]


@pytest.fixture
def foxes_and_owls(cameras, ask, serve, enter, page):
    """The page is open on one camera's ten photos. It gives the address."""
    ask("photos", domains=1, classes=["fox", "owl"])
    enter(page, address := serve())
    return address


@pytest.mark.slow
def test_two_rounds_by_keyboard_with_the_second_made_in_the_terminal(
    cameras, species, serve, enter, page
):
    domi.suggest("photos", rows=16, out="campaign")
    enter(page, serve())
    expect(page.locator("#what")).to_be_visible()
    page.keyboard.press("Enter")  # classes
    expect(page.locator("#stage")).to_be_focused()
    keys = {}
    for _ in range(16):
        name = species(look(page, 0))
        give(page, keys.get(name, f"{name}\n"))
        keys.setdefault(name, str(len(keys) + 1))
        expect_keys(page, keys)
    expect(page.locator("#progress")).to_contain_text("accuracy")
    page.keyboard.press("u")
    expect_done(page, "15 of 16")
    page.keyboard.press(keys[species(look(page))])
    expect(page.locator("#progress")).to_be_visible()
    expect(page.locator("#saved")).to_contain_text("All saved")

    domi.suggest("campaign", rows=12)
    rows = read_campaign_files([Path("campaign")]).recorded.values()
    random = {r.name for r in rows if r.record.round == 2 and r.record.chances[r.position]}
    show(page, "Label")
    expect_done(page, "0 of 12")
    page.get_by_role("button", name="Look-alikes").click()
    expect(page.locator("#working")).to_be_hidden()
    for _ in range(12):
        if page.locator("#label").is_hidden():
            break
        look(page)
        open_tiles = tile_names(page, ".tile:not(:has(.chip))")
        assert set(open_tiles) <= random
        if page.locator("#confirm").is_visible():
            page.keyboard.press("Enter")
        else:
            page.locator(".tile:not(:has(.chip))").first.dblclick()
            page.keyboard.press(keys[species(look(page))])
    expect(page.locator("#saved")).to_contain_text("All saved")
    data = domi.load("campaign")
    assert data.y[data.labelled].tolist() == list(map(species, data.origins[data.labelled]))
    assert data.labelled.sum() == 28 and data.added.prompted.sum() == 12 - len(random) > 0


def test_a_double_click_or_a_held_key_labels_one_row(foxes_and_owls, page):
    first = look(page)
    page.locator("#stage img").click(button="right")
    expect(page.locator(".frame.zoomable")).to_be_visible()
    page.locator("#offers button", has_text="fox").dblclick(delay=150)
    second = look(page)
    page.keyboard.down("2")
    third = look(page)
    page.keyboard.down("2")
    page.keyboard.up("2")
    expect_stored(page, {first: "fox", second: "owl"})
    expect(page.locator("#last-action img")).to_have_attribute("alt", second)
    expect(page.locator("#last-text")).to_contain_text(f"owl for {second}")

    page.locator("#round").focus()
    page.keyboard.press("ArrowRight")
    fourth = look(page)
    assert fourth != third
    page.locator("#round").focus()
    page.keyboard.type("11")
    expect_stored(page, {first: "fox", second: "owl", fourth: "fox"})

    page.reload()
    show(page, "Review")
    page.keyboard.type("sure")
    page.wait_for_timeout(PAUSE)
    page.keyboard.type("uu")
    expect(page.locator("#last-text")).to_contain_text(f"Taken backowl for {second}")
    assert look(page) == second
    expect_stored(page, {first: "fox"})


def test_a_name_is_safe_to_type_and_a_class_keeps_its_key(cameras, ask, serve, enter, page):
    ask("photos", domains=1, task="classification")
    enter(page, serve())
    labels = {give(page, "bobcat\n"): "bobcat"}
    expect_keys(page, {"bobcat": 1})
    labels[give(page, "1")] = "bobcat"
    give(page, "tpyo\n")
    expect_keys(page, {"bobcat": 1, "tpyo": 2})
    page.keyboard.press("Control+z")
    expect_done(page, "2 of 10")
    for name in ("urchin", "1st instar", "Rüppell’s fox"):
        look(page, PAUSE)
        page.keyboard.type(name)
        expect(page.locator("#search")).to_have_value(name)
        expect_done(page, f"{len(labels)} of 10")
        labels[give(page, "\n")] = name
    keys = {"bobcat": 1, "urchin": 3, "1st instar": 4, "Rüppell’s fox": 5}
    expect_keys(page, keys)

    for typed, meant, answer in [("cat", "bobcat", "↓"), ("ruppell's", "Rüppell’s fox", "")]:
        page.keyboard.type(f"{typed}\n")
        expect(page.locator("#question")).to_contain_text(f"Did you mean “{meant}”")
        if answer:
            page.keyboard.press("ArrowDown")
        labels[give(page, "\n")] = typed if answer else meant
    labels[give(page, "cat\n")] = "cat"
    page.keyboard.type("#N/A\n")
    expect(page.locator("#question")).to_contain_text("means no label")
    expect_stored(page, labels)
    enter(page, serve())  # on another port, where the browser remembers nothing
    expect_keys(page, keys | {"cat": 6})


def test_digits_give_their_own_class_and_a_slip_is_asked_about(cameras, ask, serve, enter, page):
    ask("photos", domains=1, classes=[*"0123456789", "1.10", "badger"])
    enter(page, serve())
    labels = {give(page, "3"): "3", give(page, "1\n"): "1"}
    for typed, meant, steps, label in [
        ("badgre", "badger", 0, "badger"),
        ("1.1", "1.10", 20, "1.1"),
    ]:
        page.keyboard.type(f"{typed}\n")
        expect(page.locator("#question")).to_contain_text(f"Did you mean “{meant}”")
        for _ in range(steps):
            page.keyboard.press("ArrowDown")
        labels[give(page, "\n")] = label
    labels[give(page, "1.10\n")] = "1.10"
    expect_stored(page, labels)
    assert sorted(domi.load("campaign").class_names) == sorted(labels.values())


def test_an_unticked_frame_stays_so(foxes_and_owls, page):
    page.get_by_role("button", name="Bursts").click()
    look(page)
    unticked, closer, *others = tile_names(page)
    expect(page.locator("#about")).to_contain_text(f"Burst 1 of 2 · {Path(closer).parent}")
    page.locator(".tile").first.click()
    page.locator(".tile").nth(1).dblclick()
    assert look(page) == closer
    page.keyboard.press("Escape")
    page.set_viewport_size({"width": 400, "height": 700})
    page.reload()
    look(page)
    page.locator("#offers button", has_text="fox").dblclick()
    expect_stored(page, labels := dict.fromkeys([closer, *others], "fox"))
    labels[give(page, "2")] = "owl"
    page.keyboard.press("PageUp")
    look(page)
    page.keyboard.press("1")
    expect(page.locator("#notice")).to_contain_text("Nothing is ticked")
    expect_stored(page, labels)
    assert labels[unticked] == "owl"


def test_no_label_goes_to_a_text_that_was_not_in_sight(tweets, ask, serve, enter, page):
    frame = tweets.drop(columns="label").assign(text=(tweets.text + " ") * 6)
    encoder = lambda texts: [[len(text), sum(text.encode())] for text in texts]  # noqa: E731
    ask(frame, rows=8, classes=["fire", "flood"], encoder=encoder, cache=False, random=True)
    page.set_viewport_size({"width": 400, "height": 700})
    enter(page, serve())
    page.get_by_role("button", name="Look-alikes").click()
    look(page)
    is_cut = "(tiles) => tiles.some((tile) => tile.scrollHeight > tile.clientHeight)"
    assert not page.locator(".tile, .tile .cells").evaluate_all(is_cut)
    last = page.locator(".tile .cells").last
    expect(last).not_to_be_in_viewport()
    for _ in range(16):
        if page.evaluate("stage.scrollTop + stage.clientHeight > stage.scrollHeight - 40"):
            break
        page.keyboard.press("1")
        expect(page.locator("#notice")).to_contain_text("more to see")
        look(page)
    expect_stored(page, {})
    page.keyboard.press("1")
    expect(page.locator("#saved")).to_contain_text("All saved")
    assert list(stored().values()) == ["fire"] * 8


def test_two_people_in_two_tabs(foxes_and_owls, enter, page):
    anna, ben = page, page.context.new_page()
    enter(ben, foxes_and_owls, "Ben")

    def switch(to, away):
        for tab in (to, away):  # after each load, Playwright has a tab believe it has the focus
            session = page.context.new_cdp_session(tab)
            session.send("Emulation.setFocusEmulationEnabled", {"enabled": False})
        to.bring_to_front()
        to.wait_for_function("() => document.hasFocus()", polling=50)
        away.wait_for_function("() => !document.hasFocus()", polling=50)

    switch(anna, ben)
    anna.reload()
    expect(anna.locator("#person")).to_have_text("Anna")
    rows = [give(anna, "1"), give(anna, "1")]
    switch(ben, anna)
    for row in rows:
        expect(ben.locator("#about")).to_contain_text("fox from Anna")
        assert look(ben) == row
        ben.keyboard.press("2")
        if row == rows[0]:  # it has gone on to the next open row
            ben.keyboard.press("ArrowLeft")
    expect_stored(ben, dict.fromkeys(rows, "fox|owl"))

    def open_review(tab):
        show(tab, "Review")
        expect(tab.locator(".case img")).to_have_count(2)
        tab.wait_for_timeout(LOOK)
        return tab.locator(".case img").first.get_attribute("alt")

    first = open_review(ben)
    ben.get_by_role("button", name="It is owl").first.dblclick(delay=150)
    expect_stored(ben, dict.fromkeys(rows, "fox|owl") | {first: "owl"})
    ben.locator("#undo").click()
    expect_stored(ben, dict.fromkeys(rows, "fox|owl"))

    # Both settle the same row before either hears of the other.
    open_review(ben)
    ben.route("**/api/state*", lambda route: route.abort())
    expect(ben.locator("#alarm")).to_contain_text("not up to date")
    switch(anna, ben)
    open_review(anna)
    anna.get_by_role("button", name="It is fox").first.focus()
    for _ in range(2):
        anna.keyboard.down("Enter")
        anna.wait_for_timeout(LOOK)
    anna.keyboard.up("Enter")
    expect_stored(anna, dict.fromkeys(rows, "fox|owl") | {first: "fox"})
    switch(ben, anna)
    ben.get_by_role("button", name="It is owl").first.click()
    expect_stored(ben, dict.fromkeys(rows, "fox|owl"))
    switch(anna, ben)
    expect(anna.locator(".case")).to_have_count(2)


@pytest.mark.slow
def test_review_follows_the_sheets_and_settles_a_doubt(cameras, species, serve, enter, page, fill):
    domi.suggest("photos", 4, classes=["fox", "owl"], out="campaign")
    other = {"fox": "owl", "owl": "fox"}
    enter(page, serve())
    show(page, "Review")
    filled = fill(lambda sheet: [other[species(sheet.path[0])], *map(species, sheet.path[1:])])
    filled[1:3].replace({"label": other}).to_csv("campaign/ben.csv", index=False)
    expect(page.locator(".case", has_text="It is")).to_have_count(2)
    filled[1:2].replace({"label": other}).to_csv("campaign/ben.csv", index=False)
    expect(page.locator(".case", has_text="It is")).to_have_count(1)
    expect(page.locator("#working")).to_be_hidden()
    page.locator(".case", has_text="The model expects").get_by_text("Look closer").click()
    assert look(page) == filled.path[0]
    page.keyboard.type(f"{species(filled.path[0])}\n")
    expect(page.locator(".case")).to_have_count(1)
    page.wait_for_timeout(LOOK)
    page.get_by_role("button", name=f"It is {filled.label[1]}").click()
    expect(page.locator("#review h2")).to_have_text("Nothing to review")
    data = domi.load("campaign")
    assert data.y[data.labelled].tolist() == list(map(species, data.origins[data.labelled]))
    assert data.labelled.sum() == len(filled)


@pytest.mark.slow
def test_texts_stay_text_and_a_kill_loses_none_of_their_labels(tweets, ask, enter, page, python):
    frame = tweets.drop(columns="label").assign(
        text=MARKUP + " " + tweets.text, domain=MARKUP + tweets.domain
    )
    classes = [MARKUP, *(f"topic {number}" for number in range(300))]
    encoder = lambda texts: [[len(text), sum(text.encode())] for text in texts]  # noqa: E731
    ask(frame, rows=4, classes=classes, encoder=encoder, cache=False)

    def start(port):
        process = python("-m", "domi_jax", "label", "campaign", "--no-browser", "--port", port)
        return process, process.stdout.readline().strip()

    process, address = start(0)
    try:
        enter(page, address, MARKUP)
        give(page, "1")
        give(page, "topic 217\n")
        expect(page.locator("#stage p")).to_contain_text(MARKUP)
        look(page)
        process.kill()
        process.communicate()
        page.keyboard.press("2")
        expect(page.locator("#alarm")).to_contain_text("1 label could not be saved")
        expect_done(page, "2 of 4")
        assert list(stored().values()) == [MARKUP, "topic 217"]
        process, again = start(address.split(":")[2].partition("/")[0])
        new_tab = page.context.new_page()
        new_tab.goto(again)
        expect_done(new_tab, "3 of 4")
        expect(page.locator("#saved")).to_contain_text("All saved")
        expect(page.locator("#alarm")).to_contain_text("started anew")
        give(new_tab, "3")
        assert page.locator("img").count() == new_tab.locator("img").count() == 0
        assert list(stored().values()) == [MARKUP, "topic 217", "topic 0", "topic 1"]
    finally:
        process.kill()
        process.communicate()


def test_numbers_in_a_narrow_window_and_on_a_full_disk(
    unlabelled_table, ask, serve, enter, page, monkeypatch
):
    own = [f"{300_000 + 3137 * n} kg" for n in range(30)]
    unlabelled_table.assign(label=own + [""] * 90).to_csv("data.csv", index=False)
    ask(rows=4, task="regression")
    page.set_viewport_size({"width": 380, "height": 720})
    enter(page, serve())
    expect(page.locator("#unit")).to_have_text("kg")
    assert page.evaluate("document.documentElement.scrollWidth") == 380
    expect(page.locator("#hint")).to_contain_text(re.compile("Suggested|at random"))
    if "at random" in page.locator("#hint").text_content():
        page.keyboard.press("ArrowRight")
    expect(page.locator("#confirm")).to_have_text(re.compile(r"Suggested: \d{6} kg"))
    look(page)
    for typed, question in [("1e99", "too large"), ("450.000", "450000 kg or 450 kg")]:
        page.keyboard.press("Escape")
        page.keyboard.type(f"{typed}\n\n")
        expect(page.locator("#question")).to_contain_text(question)
    page.locator("#next").click()
    expect(page.locator("#notice")).to_contain_text("Press Enter to save")
    expect(page.locator("#number")).to_have_value("450.000")
    page.get_by_role("button", name="450000 kg").click()
    give(page, "12,5\n\n")
    expect_done(page, "2 of 4")

    def full(handle):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", full)
        look(page)
        page.keyboard.type("-2\n")
        expect(page.locator("#alarm")).to_contain_text("No space left")
        expect(page.locator("#saved")).to_have_text("Not saved")
        expect_done(page, "2 of 4")
        page.reload()
        expect(page.locator("#alarm")).to_contain_text("No space left")
    expect_done(page, "3 of 4")
    data = domi.load("campaign")
    assert sorted(data.values[30:][data.labelled[30:]]) == [-2, 12.5, 450_000]


def test_the_kind_of_label_can_be_changed(unlabelled_table, ask, serve, enter, page):
    ask(rows=4)
    enter(page, serve())
    page.get_by_role("button", name="A class").click()
    expect(page.locator("#what")).to_be_hidden()
    give(page, "7\n")
    page.get_by_role("button", name="Keys and settings").click()
    page.get_by_role("button", name="Change…").click()
    page.get_by_role("button", name="A number").click()
    expect(page.locator("#number")).to_be_focused()
    give(page, "2.5\n")
    data = domi.load("campaign")
    assert sorted(data.values[data.labelled]) == [2.5, 7]
