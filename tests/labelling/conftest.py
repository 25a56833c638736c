import shutil
import threading
from pathlib import Path

import numpy as np
import pytest
from PIL import ExifTags, Image
from playwright.sync_api import expect, sync_playwright

from domi_jax.labelling.app.server import Server
from domi_jax.labelling.app.session import Session

CHROMIUM = next(filter(None, map(shutil.which, ["chromium", "chromium-browser"])), None)
FLAGS = [
    *("--disable-gpu", "--disable-quic", "--disable-background-networking"),
    *("--disable-component-update", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"),
]
PATIENCE = 60_000  # milliseconds; other tests share the cores


@pytest.fixture
def cameras(in_an_empty_folder):
    """photos/: 6 cameras × 2 bursts of 5 frames. Even ones are red foxes, odd ones blue owls."""
    random = np.random.default_rng(0)
    for camera, number in np.ndindex(6, 10):
        pixels, tags = random.integers(60, size=(12, 32, 3)), Image.Exif()
        pixels[..., 2 * (number % 2)] += 150
        time = f"2024:05:01 0{number // 5}:00:0{number}"
        tags[ExifTags.IFD.Exif] = {ExifTags.Base.DateTimeOriginal: time}
        Path(f"photos/cam{camera}").mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels.astype(np.uint8)).save(f"photos/cam{camera}/{number}.png", exif=tags)


@pytest.fixture(scope="session")
def species():
    """The truth about one of the `cameras`' photos."""
    return lambda path: ("fox", "owl")[int(Path(path).stem) % 2]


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
    """Serves ./campaign in this process, which has JAX at hand, and gives the address."""
    running = []

    def start(port=0):
        session = Session(Path("campaign").resolve())
        server = Server(session, port)
        running.append((session, server))
        threading.Thread(target=server.run, daemon=True).start()
        return server.address

    yield start
    for session, server in running:
        server.close()
        done = threading.Event()  # no job may run on into the next test
        session.jobs.start("last", lambda progress, done=done: done.set(), "")
        done.wait(PATIENCE / 1000)


@pytest.fixture(scope="session")
def enter():
    """Opens the page in a tab, as that person."""

    def open_as(page, address, person="Anna"):
        page.goto(address)
        page.locator("#person:not(:empty), #who[open]").first.wait_for()
        if not page.locator("#who").is_visible():
            page.locator("#person").click()
        page.locator("#name").fill(person)
        page.keyboard.press("Enter")
        expect(page.locator("#who")).to_be_hidden()

    return open_as
