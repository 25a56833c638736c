"""The picture of docs/labelling.md: a second round on the bundled sample of Fashion-MNIST.

    python experiments/draw_labelling_page.py

It needs Chromium.
"""

import shutil
import tempfile
from pathlib import Path
from threading import Thread

import pandas as pd
from PIL import Image
from playwright.sync_api import sync_playwright

import domi_jax as domi
from domi_jax.data.benchmarks.base_images import base_images
from domi_jax.labelling.app.server import Server
from domi_jax.labelling.app.session import Session

CLASSES = {1: "trousers", 3: "dress", 5: "sandal", 7: "sneaker", 8: "bag", 9: "ankle boot"}
PICTURE = Path(__file__).parents[1] / "docs" / "labelling.png"


def make_campaign(folder):
    sample = base_images("fashion_mnist", "sample")
    images, labels = sample.images, sample.labels
    for row in (row for row in range(1000) if labels[row] in CLASSES):
        path = folder / "photos" / f"shop{row % 8}" / f"{row}.png"
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(images[row].squeeze()).save(path)
    first = domi.suggest(folder / "photos", rows=80, out=folder / "campaign").sheet
    sheet = pd.read_csv(first)
    sheet["label"] = [CLASSES[labels[int(Path(path).stem)]] for path in sheet.path]
    sheet.to_csv(first, index=False)
    domi.suggest(folder / "campaign", rows=90)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name, sync_playwright() as playwright:
        make_campaign(Path(name))
        server = Server(Session(Path(name, "campaign")), 0)
        Thread(target=server.run, daemon=True).start()
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1100, "height": 620})
        page.goto(server.address)
        page.locator("#name").fill("you")
        page.keyboard.press("Enter")
        page.get_by_role("button", name="Look-alikes").click()
        page.locator("#confirm").wait_for()
        page.wait_for_function("() => !document.querySelector('.tile:not(:has(img))')")
        page.screenshot(path=PICTURE)
        Image.open(PICTURE).quantize().save(PICTURE, optimize=True)
