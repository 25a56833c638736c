import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from domi_jax.cli.main import main


@pytest.fixture
def domi_says(capsys, tmp_path, monkeypatch):
    """Runs a command line in an empty folder; gives its output, or its one line of refusal."""
    monkeypatch.chdir(tmp_path)

    def run(line, status=0):
        code = main(shlex.split(line))
        out, err = capsys.readouterr()
        assert code == status, err
        if status == 0:
            return out
        assert out == ""
        assert err.count("error: ") == 1
        return err.splitlines()[-1]

    return run


@pytest.fixture
def photos(tmp_path):
    """10 cameras × 24 photos. Foxes are red, owls blue, and later cameras brighter."""
    random = np.random.default_rng(0)
    for camera, number in np.ndindex(10, 24):
        pixels = random.integers(40, size=(8, 8, 3)) + 12 * camera
        pixels[2:6, 2:6, 2 * (number % 2)] += 100
        path = tmp_path / f"photos/cam{camera:02}/{('fox', 'owl')[number % 2]}/{number:02}.png"
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels.astype(np.uint8)).save(path)
    return tmp_path / "photos"


@pytest.fixture
def traps(domi_says, tiny_dinov2):
    """The guides' unlabelled photos: their classes, and a call that fills in a round's sheet."""
    shutil.copytree(tiny_dinov2, "vision")
    random, truth = np.random.default_rng(0), {}
    for camera, number in np.ndindex(10, 30):
        pixels, is_owl = random.integers(40, size=(8, 8, 3)), number < 3 * camera
        pixels[:, :, 2 * is_owl] += 200 * (number % 10 > 0)  # a tenth is too dark to tell
        truth[name := f"cam{camera:02}/{number:02}.png"] = ("fox", "owl")[is_owl]
        Path("traps", name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels.astype(np.uint8)).save(f"traps/{name}")

    def answer(said):
        sheet = pd.read_csv(path := re.search(r"survey/round-\d.csv", said)[0])
        sheet.assign(label=sheet.path.map(truth)).to_csv(path, index=False)
        return set(sheet.path)

    return truth, answer


@pytest.fixture
def molecules(tmp_path):
    """Rows of (SMILES, assay, active), also in molecules.csv. Chlorine makes a molecule active."""
    cores = ["c1ccccc1", "C1CCCCC1", "c1ccncc1", "C1CCOC1", "N", "OC(=O)", "S", "C1CC1"]
    rows = [
        (f"{core}{'C' * (1 + number // 2)}{('O', 'Cl')[number % 2]}", assay, number % 2)
        for assay, core in enumerate(cores)
        for number in range(16)
    ]
    lines = ["smiles,assay,active", *(",".join(map(str, row)) for row in rows)]
    (tmp_path / "molecules.csv").write_text("\n".join(lines))
    return rows


@pytest.fixture
def visits(tmp_path):
    """The outcomes of next-month.xlsx, which lacks them. A high dose keeps a patient in."""
    random = np.random.default_rng(0)
    dose = random.integers(5, 40, 660)
    frame = pd.DataFrame(
        {
            "site": np.resize([f"site {number}" for number in range(12)], 660),
            "date": pd.date_range("2024-01-31", periods=660),
            "dose": [f"{mg} mg" if row % 15 else None for row, mg in enumerate(dose)],
            "ward": random.choice(["surgery", "medical"], 660),
            "outcome": np.where(dose > 22, "stayed", "home"),
        }
    )
    frame[:600].to_csv(tmp_path / "visits.csv", index=False)
    frame[600:].assign(site="new site").to_csv(tmp_path / "audit.csv", index=False)
    frame[600:][["ward", "dose", "date"]].to_excel(tmp_path / "next-month.xlsx", index=False)
    return frame.outcome[600:].to_numpy()
