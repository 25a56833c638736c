"""Writes this folder's files. Run it here, with the release fd9b31f installed."""

import json
import runpy
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image
from sklearn.feature_extraction.text import HashingVectorizer

import domi_jax as domi

HERE = Path(__file__).parent
ROWS = np.arange(48)
SITES = np.resize(["North", "north", "East", "West", "east ", "South"], 48)
KINDS = np.where(ROWS == 13, "", np.resize(["fox", "Fox", "owl", "NA", "'+ve"], 48))
CLOCKS = np.c_[1.7e9 + ROWS * 7 % 41 * 9, ROWS % 5]
HASHED = HashingVectorizer(n_features=8).transform


def visits():
    return pd.DataFrame(
        {
            "domain": SITES,
            "label": KINDS,
            "age": np.where(ROWS % 7, 20 + ROWS * 11 % 50, 999),
            "ward": np.resize(["007", "012", "130"], 48),
            "coat": np.resize(["red", "Red", "grey", "grey"], 48),
            "born": [f"03/{13 + n % 9}/{50 + n * 5 % 40}" for n in ROWS],
            "_input_hash": ROWS**3 % 1009,
            "_task_hash": ROWS**2 % 503,
            "answer": np.where(ROWS % 8, "accept", "reject"),
        }
    )


def texts():
    words = [f"{('fire', 'flood', 'help')[n % 3]} {n % 7} {chr(0x1F600 + n)}" for n in ROWS]
    return pd.DataFrame({"domain": ROWS % 4, "label": ROWS % 3, "text": words})


def photos(folder):
    """Wide ones, in a format whose bytes do not depend on a library."""
    paths = [f"plot{n % 4}/{('Cam_A', 'Cam_B')[n // 4 % 2]}/{n}.ppm" for n in range(16)]
    for number, path in enumerate(paths):
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        pixels = np.random.RandomState(number).randint(256, size=(12, 24, 3), dtype=np.uint8)
        Image.fromarray(pixels).save(folder / path)
    return paths


def camera_traps(folder, paths):
    images = [{"id": n, "file_name": path, "location": n % 4} for n, path in enumerate(paths)]
    seen = [(n, 0) for n in range(16)] + [(n, 1) for n in range(0, 16, 3)]
    coco = {
        "images": images,
        "categories": [{"id": 0, "name": "vide"}, {"id": 1, "name": "fox"}],
        "annotations": [{"image_id": n, "category_id": kind} for n, kind in seen],
    }
    (folder / "coco.json").write_text(json.dumps(coco))
    times = [f"2024-01-31T10:{n:02}:00Z" for n in range(16)]
    media = {"mediaID": range(16), "deploymentID": ROWS[:16] % 4, "timestamp": times}
    media |= {"filePath": paths, "captureMethod": ["", "timeLapse"] * 8}
    columns = "deploymentID mediaID eventStart eventEnd observationType classificationMethod"
    observations = [
        (0, 0, "", "", "unknown", "human"),
        (0, 0, "", "", "blank", "machine"),
        (1, "", times[0], times[15], "vehicle", "human"),
        (1, "", times[5], times[5], "unclassified", ""),
    ]
    tables = {
        "deployments": pd.DataFrame({"deploymentID": range(4), "locationID": list("aŁbc")}),
        "media": pd.DataFrame(media),
        "observations": pd.DataFrame(observations, columns=columns.split()),
    }
    for name, table in tables.items():
        table.to_csv(folder / f"{name}.csv", index=False, encoding="iso-8859-2")
    resources = [{"name": n, "path": f"{n}.csv", "encoding": "iso-8859-2"} for n in tables]
    (folder / "package.json").write_text(json.dumps({"resources": resources}))


def sources(folder, encoders=HERE, **today):
    """By name, a function that gives data which is now read differently."""
    frame = visits()
    frame.to_csv(folder / "visits.csv", index=False)
    frame.assign(label=1000 + ROWS**2)[["domain", "label", "age"]].to_csv(folder / "prices.csv")
    np.savez(folder / "clocks.npz", x=CLOCKS, y=KINDS, domain=SITES)
    camera_traps(folder / "plots", photos(folder / "plots"))
    readable = texts().assign(text=texts().text.str[:-2])
    return {
        "file": lambda: domi.load(folder / "visits.csv"),
        "part": lambda: domi.load(frame).subset(ROWS[6:]),
        "inputs": lambda: domi.DomainData(frame[["age", "ward", "coat"]], KINDS, SITES),
        "prices": lambda: domi.load(folder / "prices.csv", **today),
        "array": lambda: domi.DomainData(CLOCKS, KINDS, SITES),
        "archive": lambda: domi.load(folder / "clocks.npz"),
        "folder": lambda: domi.load(folder / "plots"),
        "coco": lambda: domi.load(folder / "plots/coco.json"),
        "camtrap": lambda: domi.load(folder / "plots/package.json"),
        "photos": lambda: domi.load(folder / "plots", encoder=encoders / "dinov2"),
        "texts": lambda: domi.load(readable, encoder=encoders / "bert"),
        "function": lambda: domi.load(readable, encoder=HASHED),
    }


def new_rows(folder):
    """By the name of a model's data, the raw rows that it is asked about."""
    return {
        "file": folder / "visits.csv",
        "inputs": visits(),
        "array": CLOCKS,
        "photos": folder / "plots",
        "texts": texts(),
        "function": texts(),
    }


def make_encoders(folder):
    tiny = runpy.run_path(str(HERE.parents[1] / "encoders" / "tiny.py"))
    tiny["make_dinov2"](folder / "dinov2")
    how = {"prompts": {"query": "send "}, "default_prompt_name": "query", "truncate_dim": 8}
    path = tiny["make_bert"](folder / "bert") / "config_sentence_transformers.json"
    path.write_text(json.dumps(how))
    shutil.copytree(folder, HERE, dirs_exist_ok=True)


if __name__ == "__main__":
    import tempfile

    from domi_jax.data.sheets.keys import key_columns, row_keys

    expected = {}
    with tempfile.TemporaryDirectory() as scratch, tempfile.TemporaryDirectory() as weights:
        make_encoders(Path(weights))
        for name, read in sources(Path(scratch), Path(weights)).items():
            data = read()
            chosen = domi.select(data, len(data.domain_names) - 1, sampler="random")
            chosen.save(HERE / f"{name}.json")
            keys = row_keys(data, key_columns(data, None))[:12].tolist()
            origins = getattr(data, "origins", ROWS)  # arrays had none
            expected[name] = {"chosen": origins[chosen.indices].tolist(), "keys": keys}
            if (rows := new_rows(Path(scratch)).get(name)) is not None:
                model = domi.train(data, None, "linear")
                model.save(HERE / f"{name}.safetensors")
                expected[name]["raw"] = model.probabilities(rows).round(6).tolist()
                expected[name]["loaded"] = model.probabilities(data).round(6).tolist()
    (HERE / "expected.json").write_text(json.dumps(expected) + "\n")
