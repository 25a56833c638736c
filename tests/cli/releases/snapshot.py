"""Records what a release offers and writes, for test_releases.py to hold later ones to.

With that release installed: python snapshot.py ITS_CHECKOUT NEW_FOLDER
"""

import contextlib
import importlib
import inspect
import io
import json
import os
import re
import shutil
import sys
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd

import domi_jax as domi
from domi_jax.cli.main import main

PACKAGES = ("", ".sampling", ".data", ".backbones", ".models", ".report", ".selection", ".training")
SINGLE_NAMES = {"domi_jax.core.records": ["load_records"], "domi_jax.cli.main": ["main"]}
GUIDES = ("your-data", "library", "sampling", "datasets", "choosing", "comparing")
PAGES = ("README.md", *(f"docs/{name}.md" for name in GUIDES))
SELECTIONS = [
    {"domains": 3, "sampler": sampler, "features": "raw", "seed": 1, **more}
    for sampler in ("dpp", "greedy", "kcenter", "coverage", "random", "proxy", "herding")
    for more in (
        {},
        {"include": [2], "exclude": [7]},
        {"lists": 3},
        {"domains": None, "budget": 70},
    )
] + [
    {"domains": 3, "sampler": "proxy", "labels": labels, "examples": 0.25}
    for labels in (True, False)
]
COMMANDS = (
    "select data.npz --domains 3 --batches 0.5 --features raw --out chosen",
    "train data.npz --selection chosen/selection.json --backbone coral --epochs 2 --out trained",
    "compare data.npz --domains 3 --samplers greedy --features raw --epochs 1 --seeds 2 --out both",
    "study --levels 0 1 --seeds 1 --model mlp --features raw --epochs 1 --train-per-domain 16 "
    "--validation-per-domain 2 --test-per-domain 10 --out study",
    "study toy --out study",
)
MODELS = {
    "linear": "classes.csv --backbone linear",
    "trees": "classes.csv --backbone trees",
    "ridge": "numbers.csv --backbone linear",
}
INTERRUPTED = "train data.npz --epochs 4"


def says(line):
    with contextlib.redirect_stdout(io.StringIO()) as out, contextlib.suppress(SystemExit):
        assert main(line.split()) == 0
    return out.getvalue()


def flags(command):
    return sorted(set(re.findall(r"(?:^  |, )(--[a-z-]+)", says(f"{command} --help"), re.M)))


def parameters(function):
    """Those that can be given by position, in order, and those that need their name."""
    found = inspect.signature(function).parameters.values()
    kinds = {"positional": "POSITIONAL_OR_KEYWORD", "named": "KEYWORD_ONLY"}
    return {key: [p.name for p in found if p.kind.name == kind] for key, kind in kinds.items()}


def surface():
    modules = {f"domi_jax{name}": None for name in PACKAGES} | SINGLE_NAMES
    found = {}
    for path, names in modules.items():
        module = importlib.import_module(path)
        for name in names or module.__all__:
            thing = getattr(module, name)
            members = {name: thing}
            if inspect.isclass(thing):
                own = (n for n in vars(thing) if not n.startswith("_"))
                members |= {f"{name}.{n}": getattr(thing, n) for n in own}
            for key, member in members.items():
                plain = inspect.isfunction(member) or inspect.ismethod(member)
                built = inspect.isclass(member) and not issubclass(member, Exception)
                found[f"{path}:{key}"] = parameters(member) if plain or built else None
    return found


def seeded(options):
    chosen = domi.select(domi.load("data.npz"), **options)
    return [chosen.lists, int(chosen.indices.sum())]


def write_files():
    random = np.random.default_rng(0)
    domain, y = np.repeat(np.arange(8), 32), random.integers(2, size=256)
    x = (random.normal(size=(256, 3)) + np.stack([2 * y, domain, 0 * y], 1)).astype(np.float32)
    np.savez_compressed("data.npz", x=x, y=y, domain=domain)
    for line in COMMANDS:
        says(line)
    data = domi.load("data.npz")

    def stop(task, done, total):
        if done > total / 2:
            raise KeyboardInterrupt

    with contextlib.suppress(KeyboardInterrupt):
        domi.train(data, None, "dann", epochs=4, checkpoint="resume.safetensors", progress=stop)
    model = domi.Result.load("trained/model.safetensors")
    expected = {
        "predictions": model.predict(x).tolist(),
        "features": model.features(x[:2])[:, :8].tolist(),
        "indices": domi.Selection.load("chosen/selection.json").indices.tolist(),
        "seeded": [[options, seeded(options)] for options in SELECTIONS],
        "losses": [row["loss"] for row in domi.train(data, None, "dann", epochs=4).history],
    }
    for path in [p for p in Path().rglob("*.*") if p.suffix in (".html", ".png", ".tex", ".md")]:
        path.unlink()
    return expected


def write_later_files():
    """Tables' models, a campaign, and a `domi train` that was interrupted."""
    random = np.random.default_rng(1)
    table = pd.DataFrame(
        {"domain": np.repeat(list("ABCDEFGH"), 12), "dose": random.normal(size=96)}
    )
    table = table.round(2).assign(day=pd.date_range("2024-01-13", periods=96, freq="5D"))
    table["ward"] = random.choice(["surgery", "medical"], 96)
    outcome = np.where(table.dose > 0, "stayed", "home")
    table.loc[::11, "dose"] = None
    table.to_csv("unlabelled.csv", index=False)
    table.assign(label=outcome).to_csv("classes.csv", index=False)
    table.assign(label=random.normal(size=96).round(2)).to_csv("numbers.csv", index=False)
    for name, line in MODELS.items():
        says(f"train {line} --out {name}")
    for number, amount in enumerate(["--domains 3", "--rows 12"], 1):
        says(f"suggest unlabelled.csv {amount} --out campaign")
        sheet = pd.read_csv(path := f"campaign/round-{number}.csv", dtype=str)
        sheet.assign(label=outcome[sheet.row.astype(int) - 2]).to_csv(path, index=False)
    Path("campaign/campaign.html").unlink()

    def interrupted(*arguments):
        save(*arguments)
        if len(arguments[-1].history) == 2:
            raise KeyboardInterrupt

    says(f"{INTERRUPTED} --out whole")
    history = domi.Result.load("whole/model.safetensors").history
    shutil.rmtree("whole")
    (resuming,) = (m.ResumeFile for n, m in sys.modules.items() if n.endswith(".resume"))
    save = resuming.save
    with mock.patch.object(resuming, "save", interrupted):
        main(f"{INTERRUPTED} --out interrupted".split())
    for path in list(Path().rglob("*.html")):
        path.unlink()
    models = {name: domi.Result.load(f"{name}/model.safetensors") for name in MODELS}
    return {
        "tables": {
            name: list(model.predictions("classes.csv").values())[-1].tolist()
            for name, model in models.items()
        },
        "labels": domi.load("unlabelled.csv", label_sheets="campaign").y.tolist(),
        "interrupted": [row["loss"] for row in history],
    }


def shown_only(snapshot, manual):
    """Only what the manual shows is promised."""
    code = " ".join(re.findall(r"```.*?```|`[^`]+`", manual, re.S))
    words = set(re.findall(r"\w+", code))

    def is_shown(place):
        module, name = place.split(":")
        in_its_module = module == "domi_jax" or module in manual
        return name == "main" or (in_its_module and words.issuperset(name.split(".")))

    names = {place: form for place, form in snapshot["names"].items() if is_shown(place)}
    # Of these classes, the manual shows only what the library gives back.
    for place in filter(re.compile(r":(Result|Selection|Diagnosis)$").search, names):
        names[place] = None
    for namesake in ("Result.domains", "Selection.version1"):  # of something that it does show
        names.pop(f"domi_jax:{namesake}", None)
    return {"names": names}


if __name__ == "__main__":
    checkout, folder = (Path(name).resolve() for name in sys.argv[1:])
    folder.mkdir(parents=True)
    os.chdir(folder)
    fences = r"```(python|sh)\n(.*?)```"
    commands = ("study", "select", "train", "predict", "compare", "report", "suggest")
    snapshot = {
        "names": surface(),
        "flags": {name: flags(name) for name in commands},
        "examples": {p: re.findall(fences, (checkout / p).read_text(), re.S) for p in PAGES},
        "expected": write_files() | (write_later_files() if hasattr(domi, "suggest") else {}),
    }
    snapshot |= shown_only(snapshot, "".join(p.read_text() for p in checkout.glob("docs/*.md")))
    Path("snapshot.json").write_text(json.dumps(snapshot) + "\n")
