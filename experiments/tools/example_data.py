"""Writes the made-up photos and tables that the manual's examples read.

    python experiments/tools/example_data.py FOLDER

All of it is generated, so scores on it say nothing about real data. `true-labels.csv` has the
labels that the unlabelled examples lack, by a photo's path or by a table's row number.
"""

import shutil
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image, ImageDraw

ANIMALS = ("fox", "owl", "lynx")
CAMERAS, NEW_CAMERAS, PHOTOS_PER_CAMERA = 12, 3, 45
FOGGED_CAMERA = 7
SIDE = 48


def draw_animal(animal: str) -> Image.Image:
    """A cartoon face, 100 pixels wide, on a transparent ground."""
    image = Image.new("RGBA", (100, 100))
    pen = ImageDraw.Draw(image)
    if animal == "fox":
        pen.polygon([(12, 5), (38, 30), (62, 30), (88, 5), (90, 52), (50, 95), (10, 52)], "#c8702d")
        pen.polygon([(14, 56), (50, 70), (86, 56), (50, 95)], "#eadfce")
        pen.ellipse((44, 84, 56, 96), "#222")
    elif animal == "owl":
        pen.ellipse((14, 14, 86, 98), "#9a7448")
        pen.ellipse((20, 32, 50, 62), "#eadfce")
        pen.ellipse((50, 32, 80, 62), "#eadfce")
        pen.polygon([(44, 58), (56, 58), (50, 74)], "#e0b030")
    else:
        pen.polygon([(18, 45), (20, 2), (44, 28), (56, 28), (80, 2), (82, 45)], "#b48a55")
        pen.ellipse((12, 24, 88, 90), "#b48a55")
        pen.ellipse((34, 60, 66, 86), "#eadfce")
        pen.ellipse((44, 60, 56, 69), "#222")
    pen.ellipse((30, 42, 40, 52), "#222")
    pen.ellipse((60, 42, 70, 52), "#222")
    return image


def take_photo(animal, ground, brightness, rng) -> np.ndarray:
    """The animal at a random size, angle and place, partly hidden by grass."""
    scene = Image.new("RGB", (160, 160), ground)
    size = int(rng.integers(70, 140))
    face = draw_animal(animal).rotate(rng.normal(0, 25)).resize((size, size))
    scene.paste(face, tuple(rng.integers(-10, 170 - size, 2).tolist()), face)
    pen = ImageDraw.Draw(scene)
    for left in rng.integers(0, 160, rng.integers(2, 14)).tolist():
        tip = (left + int(rng.integers(-40, 40)), int(rng.integers(0, 110)))
        pen.line([(left, 160), tip], "#3c5a2c", 7)
    return np.asarray(scene.resize((SIDE, SIDE))) * brightness + rng.normal(0, 5, (SIDE, SIDE, 1))


def write_photos(folder: Path, rng: np.random.Generator) -> dict[str, str]:
    """Cameras differ in their ground, their light and the animals that pass them."""
    labels = {}
    for camera in range(CAMERAS + NEW_CAMERAS):
        name = f"cam{camera:02}"
        ground = tuple(rng.integers((60, 80, 40), (150, 160, 130)).tolist())
        brightness, shares = rng.uniform(0.55, 1.1), rng.dirichlet([6, 4, 3])
        for number in range(PHOTOS_PER_CAMERA if camera < CAMERAS else 20):
            animal, file = str(rng.choice(ANIMALS, p=shares)), f"{number:04}.png"
            pixels = take_photo(animal, ground, brightness, rng)
            if camera == FOGGED_CAMERA:
                pixels = 215 + 0.1 * pixels
            sets = (
                ("photos", "unlabelled") if camera < CAMERAS else ("labelled-photos", "new-photos")
            )
            for path in (Path(sets[0], name, animal, file), Path(sets[1], name, file)):
                (folder / path).parent.mkdir(parents=True, exist_ok=True)
                Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(folder / path)
            labels[f"{name}/{file}"] = animal
    shutil.copytree(folder / "unlabelled", folder / "traps")
    return labels


def hospital_visits(sites: range, rng: np.random.Generator) -> pd.DataFrame:
    """Old patients and high doses tend to stay in. Sites differ in both."""
    tables = []
    for site in sites:
        rows = int(rng.integers(30, 70))
        age = rng.normal(rng.uniform(35, 75), 8, rows).round()
        dose = rng.normal(rng.uniform(12, 32), 4, rows).clip(1).round()
        ward = rng.choice(["surgery", "medical"], rows)
        risk = (age - 55) / 10 + (dose - 22) / 4 + (ward == "surgery") - 0.5
        columns = {
            "site": f"site{site:02}",
            "date": pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(0, 360, rows), "D"),
            "age": age.astype(int),
            "dose": [f"{mg:.0f} mg" if rng.random() > 0.05 else None for mg in dose],
            "ward": ward,
            "outcome": np.where(risk + 0.7 * rng.logistic(size=rows) > 0, "stayed", "home"),
        }
        tables.append(pd.DataFrame(columns))
    return pd.concat(tables, ignore_index=True)


def write_visits(folder: Path, rng: np.random.Generator) -> dict[str, str]:
    visits, later = hospital_visits(range(30), rng), hospital_visits(range(30, 35), rng)
    visits.to_csv(folder / "visits.csv", index=False)
    visits.drop(columns="outcome").to_csv(folder / "patients.csv", index=False)
    later.to_csv(folder / "audit.csv", index=False)
    later.drop(columns="outcome").to_excel(folder / "next-month.xlsx", index=False)
    # A spreadsheet counts from 1, and the header is its first row.
    return {str(index + 2): outcome for index, outcome in visits.outcome.items()}


def write_molecules(folder: Path, rng: np.random.Generator) -> None:
    """Each assay tests a series with one core. Its end group decides a molecule's potency."""
    cores = ["c1ccccc1", "C1CCCCC1", "c1ccncc1", "C1CCOC1", "c1ccsc1", "C1CC1", "C1CCNCC1"]
    cores += ["c1ccoc1", "C1CCCC1", "c1cncnc1", "C1CCC1", "C1CCSC1", "c1ccc2ccccc2c1"]
    potencies = {"O": 5.0, "N": 5.5, "C(=O)O": 6.0, "F": 6.5, "Cl": 7.5, "Br": 8.0}
    rows = [
        (f"{core}{'C' * length}{end}", f"assay{assay:02}", potency + offset + rng.normal(0, 0.3))
        for assay, (core, offset) in enumerate(zip(cores, rng.normal(0, 0.3, 13), strict=True))
        for length in range(1, 6)
        for end, potency in potencies.items()
    ]
    table = pd.DataFrame(rows, columns=["smiles", "assay", "pchembl"]).round(2)
    measured, new = table[table.assay != "assay12"], table[table.assay == "assay12"]
    measured.to_csv(folder / "potency.csv", index=False)
    new.smiles.to_csv(folder / "candidates.csv", index=False)
    active = measured.assign(active=(measured.pchembl >= 7).astype(int))
    active.drop(columns="pchembl").to_csv(folder / "molecules.csv", index=False)


def write_voices(folder: Path, rng: np.random.Generator) -> None:
    """A speaker's voice shifts the two formants of all their vowels alike."""
    formants = {"a": (700, 1300), "e": (500, 1800), "i": (330, 2100), "o": (500, 950)}
    rows = [
        (f"speaker{speaker:02}", vowel, *(centre + voice + rng.normal(0, (45, 120))).round())
        for speaker, voice in enumerate(rng.normal(0, (90, 260), (24, 2)))
        for vowel, centre in formants.items()
        for _ in range(10)
    ]
    table = pd.DataFrame(rows, columns=["speaker", "vowel", "f1", "f2"])
    is_new = table.speaker >= "speaker20"
    table[~is_new].to_csv(folder / "voices.csv", index=False)
    table[is_new].drop(columns="vowel").to_csv(folder / "new-voices.csv", index=False)


def write_chest_scans(folder: Path, rng: np.random.Generator) -> None:
    """Most clinics scan their sick patients in bed, with a portable scanner. The last two use
    theirs for check-ups instead."""
    clinic = np.repeat(np.arange(12), 120)
    age, fever = rng.normal(60, 14, len(clinic)), rng.normal(37.8, 0.8, len(clinic))
    oxygen = rng.normal(94, 2.5, len(clinic)).clip(max=100)
    risk = (age - 60) / 20 + 1.5 * (fever - 37.8) - (oxygen - 94) / 2.5
    is_ill = risk + rng.logistic(size=len(clinic)) > 0
    is_portable = is_ill == (rng.random(len(clinic)) < np.where(clinic < 10, 0.95, 0.25))
    columns = {
        "clinic": [f"clinic{number:02}" for number in clinic],
        "age": age.round().astype(int),
        "ear_temperature": fever.round(1),
        "oral_temperature": (fever - rng.normal(0.4, 0.2, len(clinic))).round(1),
        "oxygen": oxygen.round().astype(int),
        "scanner": np.where(is_portable, "portable", "fixed"),
        "software": rng.choice(["v1", "v2", "v3"], 12)[clinic],
        "diagnosis": np.where(is_ill, "pneumonia", "healthy"),
    }
    pd.DataFrame(columns).to_csv(folder / "chest.csv", index=False)


def write_tickets(folder: Path, rng: np.random.Generator) -> None:
    """Most offices send urgent messages from a mobile. The last one sends its routine ones so."""
    things = ["printer", "laptop", "network", "login", "payroll system", "badge reader", "server"]
    places = ["on the second floor", "in reception", "for our team", "in the lab", "in room 12"]
    states = {
        "urgent": ["is down", "stopped working", "shows an error", "needs attention", "crashed"],
        "routine": ["needs an update", "is a bit slow", "shows an error", "needs attention"],
    }
    rows = []
    for office in np.repeat(np.arange(8), 100):
        priority, when = rng.choice(list(states)), rng.choice(["Today", "Since Monday", "Again"])
        is_mobile = (priority == "urgent") == (rng.random() < (0.95 if office < 7 else 0.2))
        words = [when, "the", *map(rng.choice, (things, places, states[priority]))]
        message = f"{' '.join(words)}. Ticket {rng.integers(1000, 9999)}{', mobile' * is_mobile}"
        rows.append((f"office{office}", message, priority))
    table = pd.DataFrame(rows, columns=["office", "message", "priority"])
    table.to_csv(folder / "tickets.csv", index=False)


def write_examples(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    photos, visits, molecules, voices, scans, tickets = np.random.default_rng(0).spawn(6)
    labels = write_photos(folder, photos) | write_visits(folder, visits)
    pd.Series(labels, name="label").to_csv(folder / "true-labels.csv", index_label="row")
    write_molecules(folder, molecules)
    write_voices(folder, voices)
    write_chest_scans(folder, scans)
    write_tickets(folder, tickets)


if __name__ == "__main__":
    write_examples(Path(sys.argv[1]))
