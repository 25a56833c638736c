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
import subprocess
import sys
import tempfile
import urllib.request
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
from PIL import Image

import domi_jax as domi
from domi_jax.cli.main import main

PACKAGES = ("", ".sampling", ".data", ".backbones", ".models", ".report", ".selection", ".training")
SINGLE_NAMES = {
    "domi_jax.core.records": ["load_records"],
    "domi_jax.cli.main": ["main"],
    "domi_jax.sklearn": ["DomiClassifier", "DomiRegressor", "DomainSelector"],
    "domi_jax.strategies": ["Strategy"],
}
# Inner attributes that share their name with something else that the manual shows.
NAMESAKES = (
    *("DomainData.cache", "DomainData.photos", "DomainData.raw"),
    *("Result.domains", "Result.record", "Selection.version1"),
)
GUIDES = ("your-data", "library", "sampling", "datasets", "choosing", "comparing")
INNER_PAGES = ("architecture.md", "contributing.md")  # the names that they show are not public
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
SEARCH = (
    "compare-learners speakers.csv --learners linear trees erm --search 2 --seeds 1 --epochs 1 "
    "--test-domains s0 s1 --out search"
)
CALIBRATED_MODELS = {
    "adapted": "speakers.csv --backbone linear --adapt",
    "calibrated-classes": "sites.csv --backbone linear",
    "calibrated-numbers": "yields.csv --backbone linear",
}
NEXT_ROUNDS = {"survey": {"rows": 12}, "traps": {"rows": 4}, "weights": {"domains": 1}}


def run_command(line):
    with contextlib.redirect_stdout(io.StringIO()) as out, contextlib.suppress(SystemExit):
        assert main(line.split()) == 0
    return out.getvalue()


def flags(command):
    return sorted(set(re.findall(r"(?:^  |, )(--[a-z-]+)", run_command(f"{command} --help"), re.M)))


def parameters(function):
    """Those that can be given by position, in order, and those that need their name."""
    declared = inspect.signature(function).parameters.values()
    kinds = {"positional": "POSITIONAL_OR_KEYWORD", "named": "KEYWORD_ONLY"}
    return {key: [p.name for p in declared if p.kind.name == kind] for key, kind in kinds.items()}


def public_names():
    """Every exported name and attribute, with its parameters if it is called."""
    modules = {f"domi_jax{name}": None for name in PACKAGES} | SINGLE_NAMES
    signatures = {}
    for path, names in modules.items():
        module = importlib.import_module(path)
        for name in names or module.__all__:
            thing = getattr(module, name)
            members = {name: thing}
            if inspect.isclass(thing):
                attributes = (n for n in vars(thing) if not n.startswith("_"))
                members |= {f"{name}.{n}": getattr(thing, n) for n in attributes}
            for key, member in members.items():
                is_function = inspect.isfunction(member) or inspect.ismethod(member)
                is_class = inspect.isclass(member) and not issubclass(member, Exception)
                signatures[f"{path}:{key}"] = (
                    parameters(member) if is_function or is_class else None
                )
    return signatures


def seeded_selection(options):
    chosen = domi.select(domi.load("data.npz"), **options)
    return [chosen.lists, int(chosen.indices.sum())]


def write_selection_network_and_studies():
    random = np.random.default_rng(0)
    domain, y = np.repeat(np.arange(8), 32), random.integers(2, size=256)
    x = (random.normal(size=(256, 3)) + np.stack([2 * y, domain, 0 * y], 1)).astype(np.float32)
    np.savez_compressed("data.npz", x=x, y=y, domain=domain)
    for line in COMMANDS:
        run_command(line)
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
        "seeded": [[options, seeded_selection(options)] for options in SELECTIONS],
        "losses": [row["loss"] for row in domi.train(data, None, "dann", epochs=4).history],
    }
    remove_pages(Path())
    return expected


def write_table_models_and_sheets():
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
        run_command(f"train {line} --out {name}")
    for number, amount in enumerate(["--domains 3", "--rows 12"], 1):
        run_command(f"suggest unlabelled.csv {amount} --out campaign")
        sheet = pd.read_csv(path := f"campaign/round-{number}.csv", dtype=str)
        sheet.assign(label=outcome[sheet.row.astype(int) - 2]).to_csv(path, index=False)

    def interrupted(*arguments):
        save(*arguments)
        if len(arguments[-1].history) == 2:
            raise KeyboardInterrupt

    run_command(f"{INTERRUPTED} --out whole")
    history = domi.Result.load("whole/model.safetensors").history
    shutil.rmtree("whole")
    (resuming,) = (m.ResumeFile for n, m in sys.modules.items() if n.endswith(".resume"))
    save = resuming.save
    with mock.patch.object(resuming, "save", interrupted):
        main(f"{INTERRUPTED} --out interrupted".split())
    remove_pages(Path())
    models = {name: domi.Result.load(f"{name}/model.safetensors") for name in MODELS}
    return {
        "tables": {name: last_answer_column(model).tolist() for name, model in models.items()},
        "labels": domi.load("unlabelled.csv", label_sheets="campaign").y.tolist(),
        "interrupted": [row["loss"] for row in history],
    }


def last_answer_column(model):
    """A class's probability, or the predicted number."""
    columns = model.predictions("classes.csv")
    return [columns[name] for name in columns if name.startswith(("prediction", "prob"))][-1]


def write_calibrated_models():
    """An adapted model, and two models that store how they erred on held-out domains."""
    random = np.random.default_rng(2)

    def table(domains, rows, offset, prefix):
        """Three classes in two columns, which each domain shifts by about `offset`."""
        domain, kind = np.repeat(np.arange(domains), rows), np.arange(domains * rows) % 3
        x = 2.5 * np.eye(3, 2)[kind] + random.normal(0, 0.7, (len(kind), 2))
        x += random.normal(0, offset, (domains, 2))[domain]
        columns = {"domain": [f"{prefix}{number}" for number in domain], "a": x[:, 0], "b": x[:, 1]}
        return pd.DataFrame(columns).round(2).assign(label=np.array(["ant", "bee", "cat"])[kind])

    table(8, 24, 2.0, "s").to_csv("speakers.csv", index=False)
    sites = table(12, 24, 0.2, "site")
    sites.to_csv("sites.csv", index=False)
    yields = sites.assign(label=(sites.a - sites.b + random.normal(0, 0.5, len(sites))).round(2))
    yields.to_csv("yields.csv", index=False)
    new_rows = table(6, 18, 0.4, "new").drop(columns="label")
    new_rows.loc[new_rows.domain == "new5", "a"] += 30  # a domain unlike all training domains
    new_rows.to_csv("new.csv", index=False)
    for name, line in CALIBRATED_MODELS.items():
        run_command(f"train {line} --out {name}")


def model_answers(folder):
    """All that a stored model says about itself and about new.csv."""
    model = domi.Result.load(folder)
    answers = {"score": interval(model.score), "unlike": model.unlike("new.csv")}
    if model.adaptation is not None:
        answers["adaptation"] = [model.adaptation.form, interval(model.adaptation.gain)]
    if folder == "calibrated-numbers":
        columns = model.predictions("new.csv", coverage=0.8)
        answers["intervals"] = model.intervals("new.csv", coverage=0.8).tolist()
    else:
        columns = model.predictions("new.csv", coverage=0.9, error=0.15)
        answers["sets"] = model.sets("new.csv", coverage=0.97).astype(int).tolist()
        accepted = model.accepted("new.csv", error=0.15, misses={"cat": 0.2})
        answers["accepted"] = accepted.astype(int).tolist()
    return answers | {"columns": {name: column.tolist() for name, column in columns.items()}}


def interval(estimate):
    return None if estimate is None else [estimate.mean, estimate.low, estimate.high]


@contextlib.contextmanager
def labelling_page(folder):
    """Starts `domi label`, and gives a function that posts labels as its page does."""
    command = [sys.executable, "-m", "domi_jax", "label", folder, "--no-browser", "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        address = server.stdout.readline().strip()
        without_proxy = urllib.request.build_opener(urllib.request.ProxyHandler({}))

        def post(person, entries):
            body = json.dumps({"person": person, "entries": entries}).encode()
            headers = {"Content-Type": "application/json"}
            without_proxy.open(urllib.request.Request(f"{address}api/labels", body, headers))

        try:
            yield post
        finally:
            server.terminate()


def write_campaigns():
    """Campaigns of classes, photos and numbers, with labels from sheets and from the page."""

    def next_sheet(line, folder):
        run_command(f"suggest {line}")
        path = max(Path(folder).glob("round-*.csv"))
        return path, pd.read_csv(path, dtype=str)

    def entries(keys, labels, **flags):
        return [{"key": k, "label": label} | flags for k, label in zip(keys, labels, strict=True)]

    sites = pd.read_csv("sites.csv")
    sites.drop(columns="label").to_csv("survey.csv", index=False)
    species = sites.label.to_numpy()
    path, sheet = next_sheet("survey.csv --domains 3 --out survey", "survey")
    labels = species[sheet.row.astype(int) - 2]
    mistaken_key, right_label = sheet.key[0], labels[0]
    wrong_label = "bee" if right_label == "ant" else "ant"
    sheet.assign(label=[wrong_label, "?", *labels[2:]]).to_csv(path, index=False)
    _, sheet = next_sheet("survey --rows 40 --random", "survey")
    with labelling_page("survey") as post:
        labels = species[sheet.row.astype(int) - 2]
        post("Labeller A", entries(sheet.key[:30], labels[:30]))
        post("Labeller B", entries(sheet.key[25:], labels[25:]))
        post(
            "Labeller B",
            entries([mistaken_key], [right_label], overrules=[wrong_label], reviewed=True),
        )
    _, sheet = next_sheet("survey --rows 16", "survey")
    labels = species[sheet.row.astype(int) - 2]
    with labelling_page("survey") as post:
        post("Labeller A", entries(sheet.key[:6], labels[:6], suggested=True))
        post("Labeller A", entries(sheet.key[6:14], labels[6:14]))
        post("Labeller A", entries(sheet.key[12:14], ["", "?"]))  # taken back; cannot tell

    random = np.random.default_rng(3)
    for camera, number in np.ndindex(4, 6):
        pixels = random.integers(60, size=(6, 6, 3))
        pixels[..., 2 * (number % 2)] += 150
        Path(f"frames/cam{camera}").mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels.astype(np.uint8)).save(f"frames/cam{camera}/{number}.png")
    _, sheet = next_sheet("frames --domains 3 --classes fox owl --out traps", "traps")
    with labelling_page("traps") as post:
        animals = [("fox", "owl")[int(Path(path).stem) % 2] for path in sheet.path]
        post("Labeller A", entries(sheet.key, animals))

    weights = pd.read_csv("yields.csv").label.to_numpy() + 20
    path, sheet = next_sheet("survey.csv --domains 3 --out weights", "weights")
    labels = [f"{weight:.2f} kg" for weight in weights[sheet.row.astype(int) - 2]]
    sheet.assign(label=labels).to_csv(path, index=False)
    _, sheet = next_sheet("weights --rows 8", "weights")
    with labelling_page("weights") as post:
        labels = [f"{weight:.2f}" for weight in weights[sheet.row.astype(int) - 2]]
        post("Labeller B", entries(sheet.key, labels))


def campaign_answers(folder):
    """A campaign's labels, its scores, and its next round, which this adds to the folder."""
    data = domi.load(folder)
    answers = {
        "labelled": np.flatnonzero(data.labelled).tolist(),
        "labels": data.y[data.labelled].tolist(),
    }
    if folder == "survey":
        counts = domi.estimate(folder).counts
        answers["counts"] = {name: interval(count) for name, count in counts.items()}
    suggestion = domi.suggest(folder, **NEXT_ROUNDS[folder])
    return answers | {
        "scores": [interval(suggestion.score), interval(suggestion.score_here)],
        "advice": suggestion.advice,
        "next rows": suggestion.indices.tolist(),
        "next sheet": [suggestion.sheet.name, pd.read_csv(suggestion.sheet).key.tolist()],
    }


def write_search_campaigns_and_calibrated_models():
    write_calibrated_models()
    write_campaigns()
    run_command(SEARCH)
    for folder in ("search", *CALIBRATED_MODELS, *NEXT_ROUNDS):
        remove_pages(Path(folder))
    with tempfile.TemporaryDirectory() as copy:  # so that the next rounds are not stored
        shutil.copytree(".", copy, dirs_exist_ok=True)
        with contextlib.chdir(copy):
            return {
                "calibrated": {name: model_answers(name) for name in CALIBRATED_MODELS},
                "campaigns": {name: campaign_answers(name) for name in NEXT_ROUNDS},
            }


def remove_pages(folder):
    """Pages and figures are large, and are rebuilt from the records."""
    for path in list(folder.rglob("*.*")):
        if path.suffix in (".html", ".png", ".tex", ".md"):
            path.unlink()


def remove_traces_of_this_machine(folder):
    """Files name their data by a relative and an absolute path. Only the first is of use here."""
    for path in folder.rglob("*.json"):
        path.write_bytes(path.read_bytes().replace(bytes(folder), b"/somewhere/else"))
    for locks in list(folder.rglob(".locks")):
        shutil.rmtree(locks)


def shown_imports(manual):
    """The dotted names in the manual, such as `domi_jax.data.load`, however they are imported."""
    manual = re.sub(r"\bdomi\.(?=\w)", "domi_jax.", manual)
    names = set(re.findall(r"\bdomi_jax(?:\.\w+)+", manual))
    for module, imported in re.findall(r"from (domi_jax[\w.]*) import ([\w, ]+)", manual):
        names |= {f"{module}.{name.strip()}" for name in imported.split(",")}
    return sorted(names)


def shown_only(all_names, manual):
    """Only what the manual shows is promised."""
    code = " ".join(re.findall(r"```.*?```|`[^`]+`", manual, re.S))
    words = set(re.findall(r"\w+", code))

    def is_shown(place):
        module, name = place.split(":")
        in_its_module = module == "domi_jax" or module in manual
        return name == "main" or (in_its_module and words.issuperset(name.split(".")))

    names = {place: form for place, form in all_names.items() if is_shown(place)}
    # Of these classes, the manual shows only what the library gives back.
    for place in filter(re.compile(r":(Result|Selection|Diagnosis)$").search, names):
        names[place] = None
    for namesake in NAMESAKES:
        names.pop(f"domi_jax:{namesake}", None)
    return names


if __name__ == "__main__":
    checkout, folder = (Path(name).resolve() for name in sys.argv[1:])
    folder.mkdir(parents=True)
    os.chdir(folder)
    fences = r"```(python|sh)\n(.*?)```"
    commands = re.findall(r"^    ([a-z-]+)(?:  |$)", run_command("--help"), re.M)
    guides = [page for page in checkout.glob("docs/*.md") if page.name not in INNER_PAGES]
    notebook = json.loads((checkout / "experiments/notebooks/colab_tpu.ipynb").read_text())
    cells = ["".join(cell["source"]) for cell in notebook["cells"]]
    manual = "\n".join(page.read_text() for page in [checkout / "README.md", *guides])
    expected = write_selection_network_and_studies()
    expected |= write_table_models_and_sheets()
    expected |= write_search_campaigns_and_calibrated_models()
    remove_traces_of_this_machine(folder)
    snapshot = {
        "names": shown_only(public_names(), manual),
        "imports": shown_imports("\n".join([manual, *cells])),
        "flags": {name: flags(name) for name in commands},
        "examples": {p: re.findall(fences, (checkout / p).read_text(), re.S) for p in PAGES},
        "expected": expected,
    }
    Path("snapshot.json").write_text(json.dumps(snapshot) + "\n")
