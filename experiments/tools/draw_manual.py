"""Runs the manual's examples, and writes their output and pictures into it.

    python experiments/tools/draw_manual.py [PAGE ...]      such as docs/scores.md; by default all

Each page starts in a fresh copy of what example_data.py writes. Its blocks run from top to bottom:

    ```sh, ```python         are run. Indented code is not, and nor is a line of `sh` that is
                             no `domi` command.
    ```text                  is replaced by what the block before it printed; for `sh`, with notices
    ```text lines=8          ... by the first 8 lines of that
    ```text from=Round       ... by the part from the first line that begins with "Round"
    ```text until=Next       ... by the part before the first line that begins with "Next"
    ```text file=a.csv       ... by that file instead
    ![](a.png "b.html")      becomes a screenshot of the top of b.html
    ![](a.png "b.html: Map") ... of b.html from the heading "Map" on
    ![](a.png "domi label C") ... of the labelling page of the campaign C
    ![](a.png "domi label C: Counts") ... of that goal in its view Next, once the rows have labels

A `text` block stays as it is if the block before it printed nothing here.
Nobody labels by hand: before each command, the open sheets are filled in from true-labels.csv.
It needs Chromium and the `test` extra, and downloads the encoders once.
"""

import contextlib
import io
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from example_data import write_examples
from PIL import Image, ImageOps
from playwright.sync_api import Page, sync_playwright

import domi_jax as domi
from domi_jax.cli.main import main as run_domi

ROOT = Path(__file__).resolve().parents[2]
BLOCK = re.compile(r"^```(?P<language>\w+)(?P<options>[^\n]*)\n(?P<code>.*?)^```$", re.M | re.S)
SCREENSHOT = re.compile(r'!\[[^\]]*\]\((?P<picture>\S+) "(?P<source>[^"]+)"\)')
BLOCK_OR_SCREENSHOT = re.compile(f"{BLOCK.pattern}|{SCREENSHOT.pattern}", re.M | re.S)
PROGRESS_LINE = re.compile(r"^.*: \d+ of \d+, [\d:]+ left\n", re.M)
SECTION_SPACE = 26  # blank rows of pixels above a report's headings
README_PICTURE = ROOT / "docs/images/rotations.png"


def fill_in_sheets() -> None:
    truth = pd.read_csv("true-labels.csv", dtype=str, index_col="row").label
    for path in Path().glob("*/round-*.csv"):
        sheet = pd.read_csv(path, dtype=str, keep_default_na=False)
        rows = sheet["path" if "path" in sheet else "row"]
        sheet.assign(label=rows.map(truth)).to_csv(path, index=False)


def run_block(language: str, code: str, variables: dict[str, object]) -> str:
    """Runs one block of a page, and returns what it printed."""
    output = io.StringIO()
    if language == "python":
        with contextlib.redirect_stdout(output):
            exec(code, variables)
    else:
        with contextlib.redirect_stdout(output), contextlib.redirect_stderr(output):
            for arguments in re.findall(r"^domi (?!label )(.*)", code, re.M):
                fill_in_sheets()
                if run_domi(shlex.split(arguments)) != 0:
                    raise RuntimeError(f"domi {arguments}\n{output.getvalue()}")
    return PROGRESS_LINE.sub("", output.getvalue())


def excerpt(output: str, options: dict[str, str]) -> str:
    """The lines that a `text` block asks for. "[...]" marks what is left out."""
    if "file" in options:
        output = Path(options["file"]).read_text("utf-8-sig")
    lines = [line.rstrip() for line in output.strip("\n").splitlines()]

    def first_line(prefix: str, after: int = 0) -> int:
        return next(n for n in range(after, len(lines)) if lines[n].startswith(prefix))

    start = first_line(options.get("from", ""))
    if "until" in options:
        end = first_line(options["until"], start)
    else:
        end = start + int(options.get("lines", len(lines)))
    before, after = "[...]\n" if start > 0 else "", "\n[...]" if end < len(lines) else ""
    return before + "\n".join(lines[start:end]).rstrip() + after


@contextlib.contextmanager
def browser_page(width: int, height: int) -> Iterator[Page]:
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": width, "height": height})
        page.set_default_timeout(300_000)
        yield page


def as_image(png: bytes) -> Image.Image:
    return Image.open(io.BytesIO(png)).convert("RGB")


def save_small(image: Image.Image, path: Path) -> None:
    image.quantize(256, Image.Quantize.FASTOCTREE).save(path, optimize=True)


def screenshot_of_report(source: str) -> Image.Image:
    file, _, heading = source.partition(": ")
    with browser_page(width=960, height=1000) as page:
        page.goto(Path(file).resolve().as_uri())
        if heading:
            element = page.get_by_role("heading", name=heading).first
            element.evaluate("heading => scrollTo(0, heading.getBoundingClientRect().top - 16)")
        image = as_image(page.screenshot())
    # End it between two sections, so that no table or plot is cut through.
    is_blank = np.ptp(np.asarray(image), axis=(1, 2)) == 0
    ends = range(SECTION_SPACE, image.height)
    bottom = max(row for row in ends if is_blank[row - SECTION_SPACE : row].all())
    return image.crop((0, 0, image.width, bottom))


def screenshot_of_labelling_page(source: str) -> Image.Image:
    campaign, _, goal = source.partition(": ")
    if goal:
        fill_in_sheets()
    command = [sys.executable, "-m", "domi_jax", "label", campaign, "--no-browser", "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            with browser_page(width=1100, height=620) as page:
                page.goto(server.stdout.readline().strip())
                page.locator("#name").fill("you")
                page.keyboard.press("Enter")
                if goal:
                    page.get_by_role("button", name=goal).click()
                    page.locator("#goal img").wait_for()
                    page.locator("#working").wait_for(state="hidden")
                else:
                    page.get_by_role("button", name="Look-alikes").click()
                    page.locator("#confirm").wait_for()
                    page.wait_for_function("() => !document.querySelector('.tile:not(:has(img))')")
                return as_image(page.screenshot())
        finally:
            server.terminate()


def example_variables() -> dict[str, object]:
    """The variables that the Python examples take as given."""
    return {
        "data": domi.load("visits.csv", domain_column="site", label_column="outcome"),
        "selection": None,
        "visits": pd.read_csv("visits.csv"),
        "later_visits": pd.read_csv("audit.csv").drop(columns=["site", "outcome"]),
    }


def redraw_page(path: Path) -> None:
    variables, output = example_variables(), ""

    def redraw(match: re.Match[str]) -> str:
        nonlocal output
        if source := match["source"]:
            if source.startswith("domi label "):
                image = screenshot_of_labelling_page(source.removeprefix("domi label "))
            else:
                image = screenshot_of_report(source)
            save_small(ImageOps.expand(image, 1, "#c8c8c8"), path.parent / match["picture"])
        elif match["language"] == "text":
            options = dict(option.split("=") for option in shlex.split(match["options"]))
            if output or "file" in options:
                return f"```text{match['options']}\n{excerpt(output, options)}\n```"
        else:
            output = run_block(match["language"], match["code"], variables)
            print(match["code"], output, sep="\n", flush=True)
        return match[0]

    path.write_text(BLOCK_OR_SCREENSHOT.sub(redraw, path.read_text("utf-8")), "utf-8")


def show_digits(
    panel: plt.Axes, data: domi.DomainData, angles: np.ndarray, digits: list[int], mean: bool
) -> None:
    """A column for each angle, with its first image of each digit, or its mean image."""

    def image(angle: int, digit: int) -> np.ndarray:
        images = data.x[np.flatnonzero((data.domain == angle) & (data.y == digit))][..., 0]
        return images.mean(axis=0) if mean else images[0]

    panel.imshow(np.block([[image(angle, digit) for angle in angles] for digit in digits]), "gray")
    panel.set_xticks(14 + 28 * np.arange(len(angles)), [f"{angle}°" for angle in angles])
    panel.set_yticks([])


def draw_rotations(draws: int = 10) -> None:
    """The README's picture. It shows every draw of seed 0, and the digits of the median one."""
    data = domi.rotated("mnist", source="sample", train_per_domain=200).train
    angles = np.asarray(data.domain_names)
    samplers = {
        "random": ("Random domains", "#6b6b6b"),
        "dpp": ("DOMI, as in the paper", "#0b6bb5"),
        "auto": ("Our sampler auto", "#00875a"),
    }
    layout = [["all"] * 3, list(samplers), [f"{sampler} digits" for sampler in samplers]]
    figure, panels = plt.subplot_mosaic(
        layout, figsize=(9.6, 6), height_ratios=[1.1, 3.4, 2.8], layout="constrained"
    )
    show_digits(panels["all"], data, angles[::4], [7], mean=True)
    panels["all"].set_title("61 domains, one for each angle: the mean 7 of every fourth")
    for sampler, (title, colour) in samplers.items():
        lists = np.sort(domi.select(data, 5, sampler=sampler, lists=draws, seed=0).lists)
        spans = np.ptp(lists, axis=1)
        panel = panels[sampler]
        for number, chosen in enumerate(lists, 1):
            panel.plot(angles, [number] * len(angles), ".", color="#d0d0d0", markersize=2)
            panel.plot(chosen, [number] * len(chosen), "o", color=colour, markersize=6)
        panel.set_title(f"{title}\nmean span {spans.mean():.0f}°")
        panel.set(ylabel="draw", yticks=range(1, draws + 1), ylim=(draws + 0.7, 0.3))
        panel.xaxis.set_major_formatter("{x:.0f}°")
        panel.spines[["top", "right"]].set_visible(False)
        median = np.argsort(spans, kind="stable")[draws // 2]
        show_digits(panels[f"{sampler} digits"], data, lists[median], [1, 4, 7], mean=False)
        panels[f"{sampler} digits"].set_title(f"draw {median + 1}, of median span", size="medium")
    png = io.BytesIO()
    figure.savefig(png, dpi=100)
    save_small(as_image(png.getvalue()), README_PICTURE)


def main(names: list[str]) -> None:
    pages = [Path(name).resolve() for name in names] or [
        ROOT / "README.md",
        *ROOT.glob("docs/*.md"),
    ]
    for page in pages:
        if "```text" in (text := page.read_text("utf-8")) or SCREENSHOT.search(text):
            with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
                write_examples(Path())
                redraw_page(page)
    if ROOT / "README.md" in pages:
        draw_rotations()


if __name__ == "__main__":
    main(sys.argv[1:])
