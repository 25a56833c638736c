"""The pages as headless Chromium sees them."""

import html
import json
import os
import re
import shutil
import subprocess

import numpy as np
import pytest

from domi_jax import DomainData, suggest
from domi_jax.report import diagnose, write_selection_report, write_study_report

CHROMIUM = next(filter(None, map(shutil.which, ["chromium", "chromium-browser"])), None)
pytestmark = pytest.mark.skipif(CHROMIUM is None, reason="Chromium is not on PATH")

NAMES = ["<script>document.title=1</script>", '"><img src=x>', "=1+1", r"$\nope^$ 漢", "_a&b{{7}}"]
FLAGS = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync --window-size=520,900 --dump-dom"
)
PROBE = """<script>addEventListener("load", () => {
  const all = selector => [...document.querySelectorAll(selector)];
  const root = document.documentElement;
  document.body.textContent = JSON.stringify({
    title: document.title,
    text: document.body.innerText,
    scripts: all("script").length - 1,
    images: all("img").map(image => image.naturalWidth),
    external: all("[src], [href]").map(e => e.getAttribute("src") ?? e.getAttribute("href"))
      .filter(address => !/^(data:|#)/.test(address)),
    cards: all(".card h3").map(heading => heading.textContent),
    overflow: root.scrollWidth - root.clientWidth,
  });
})</script>"""


def rendered_facts(page):
    # Without the page's policy the probe can run, and so could a name that escaped.
    source = re.sub('<meta http-equiv="Content-Security-Policy".*>', "", page.read_text("utf-8"))
    probed = page.with_name("probed.html")
    probed.write_text(source.replace("</body>", f"{PROBE}</body>"), "utf-8")
    command = [CHROMIUM, *FLAGS.split(), f"--user-data-dir={page.parent / 'profile'}"]
    command.append("--host-resolver-rules=MAP * ~NOTFOUND")  # Chromium looks up hosts of its own
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        command.append("--no-sandbox")
    run = subprocess.run([*command, probed.as_uri()], capture_output=True, timeout=120, check=True)
    facts = json.loads(html.unescape(re.search("<body>(.*)</body>", run.stdout.decode(), re.S)[1]))
    assert (facts["scripts"], facts["external"], facts["overflow"]) == (0, [], 0)
    assert all(facts["images"]), "an image did not decode"
    return facts


def test_the_selection_page(tmp_path, select):
    domain = np.repeat(NAMES + [f"camera{number}" for number in range(15)], 3)
    images = np.random.default_rng(0).integers(256, size=(60, 8, 8, 3), dtype=np.uint8)
    data = DomainData(images, ["cat"] * 59 + ["<b>lion</b>"], domain)
    features = np.arange(20.0)[:, None]
    features[data.domain_names.index(NAMES[0])] = 500
    selection = select(data, NAMES, settings={"sampler": "<i>dpp"}, details={"rank": 12})
    write_selection_report(tmp_path, diagnose(data, selection, features))

    facts = rendered_facts(tmp_path / "report.html")
    assert facts["title"] == "DOMI selection"
    assert facts["cards"] == [NAMES[0], *sorted(NAMES[1:])]
    assert len(facts["images"]) == len(NAMES) + 2
    for words in ("5 of 20", "<b>lion</b>", f"may be broken: {NAMES[0]}", "camera14", "<i>dpp"):
        assert words in facts["text"]


def test_the_study_page(tmp_path, study, save):
    arms = {"random": 0, NAMES[3]: 0.3, NAMES[4]: 0}
    named = {"experiment": "compare", "dataset": NAMES[0], "source": NAMES[1]}
    save(tmp_path, study(arms, {"fish": 3, NAMES[2]: 3}, **named))
    write_study_report(tmp_path)

    facts = rendered_facts(tmp_path / "report.html")
    assert (facts["title"], len(facts["images"])) == ("DOMI results", 2)
    assert all(name in facts["text"] for name in NAMES)
    assert f"{NAMES[3]} beat random domains" in facts["text"]


def test_the_campaign_page(tmp_path):
    images = np.random.default_rng(0).integers(256, size=(30, 8, 8, 3), dtype=np.uint8)
    data = DomainData(images, ["cat", NAMES[1]] * 9 + [None] * 12, np.repeat(NAMES[::-1], 6))
    suggest(data, domains=2, out=tmp_path)

    facts = rendered_facts(tmp_path / "campaign.html")
    assert len(facts["images"]) == 12 + 1
    assert all(words in facts["text"] for words in (*NAMES[:2], "rows of 3 domains"))
