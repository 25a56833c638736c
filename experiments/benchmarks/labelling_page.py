"""How quickly the page of `domi label` opens a round of 20,000 photos, and shows the next one.

    python experiments/benchmarks/labelling_page.py

It needs Chromium. The photos that are shown are JPEG files of 2000×1500, and a key is pressed
twice a second. Meanwhile the server reads the data and works out the score, as usual.
"""

import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image
from playwright.sync_api import sync_playwright

import domi_jax as domi
from domi_jax.campaign.labels import journal

ROWS, SHOWN, PAUSE = 20_000, 50, 1 / 2
PRESS = """() => new Promise((resolve) => {
  const photo = () => document.querySelector("#stage img")?.alt;
  const [before, start] = [photo(), performance.now()];
  document.body.dispatchEvent(new KeyboardEvent("keydown", { key: "1", bubbles: true }));
  const painted = () => setTimeout(() => resolve(performance.now() - start));
  const wait = () => requestAnimationFrame(photo() && photo() !== before ? painted : wait);
  wait();
})"""


def make_campaign(folder):
    """Its keys. Only the first photos and the last, which are shown, are large."""
    random, place = np.random.default_rng(0), folder / "photos" / "camera"
    place.mkdir(parents=True)
    for row in range(ROWS):
        pixels = random.integers(256, size=(12, 16, 3), dtype=np.uint8)
        if not SHOWN + 5 < row < ROWS - SHOWN - 6:
            smooth = Image.fromarray(pixels).resize((2000, 1500), Image.Resampling.BICUBIC)
            pixels = np.clip(smooth + random.normal(0, 8, (1500, 2000, 1)), 0, 255).astype(np.uint8)
        Image.fromarray(pixels).save(place / f"{row:05}.jpg", quality=90)
    how = {"classes": ["fox", "owl"], "image_size": 8, "out": folder / "campaign"}
    return pd.read_csv(domi.suggest(place.parent, 1, **how).sheet).key


def measure(name, campaign, browser):
    page, start = browser.new_page(viewport={"width": 1400, "height": 900}), time.perf_counter()
    page.add_init_script("""localStorage.setItem("domi:person", '"Anna"')""")
    words = [sys.executable, "-m", "domi_jax", "label", campaign, "--no-browser", "--port", "0"]
    with subprocess.Popen(words, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as server:
        try:
            address, served = server.stdout.readline().decode().strip(), time.perf_counter()
            page.goto(address)
            page.wait_for_function("() => document.querySelector('#stage img')")
            opened, waits = time.perf_counter(), []
            for _ in range(SHOWN):
                time.sleep(PAUSE)
                waits.append(page.evaluate(PRESS))
        finally:
            server.kill()
    cells = f"{served - start:.2f} s | {opened - served:.2f} s"
    print(f"| {name} | {cells} | {np.median(waits):.0f} ms | {max(waits):.0f} ms |", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name, sync_playwright() as playwright:
        keys, campaign = make_campaign(Path(name)), Path(name, "campaign")
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        print("| | the command starts | the page opens | next photo: median | slowest |")
        measure("no labels yet", campaign, browser)
        done = enumerate(keys[SHOWN : -SHOWN - 5])
        journal.append(
            campaign, "Anna", [{"key": k, "label": ("fox", "owl")[n % 2]} for n, k in done]
        )
        measure("nearly all labelled", campaign, browser)
