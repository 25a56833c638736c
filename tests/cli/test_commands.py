import csv
import re
import sys
from collections import Counter
from pathlib import Path

import nbformat
import numpy as np
import pandas as pd
import pytest

import domi_jax as domi
from domi_jax.cli import model_commands
from domi_jax.cli.main import main
from domi_jax.core.records import load_records
from domi_jax.learners.network import loop
from domi_jax.method import invdann
from domi_jax.study.paper.running import changed_preset, study_sweep

ROOT = Path(__file__).parents[2]
SMALL = "--train-per-domain 32 --validation-per-domain 2 --test-per-domain 20"


def code_blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


def test_the_guide(domi_says, photos, molecules, visits):
    lines = "".join(code_blocks("docs/your-data.md", "sh")).splitlines()
    printed = {line.split()[1]: domi_says(line.removeprefix("domi ")) for line in lines}
    assert set(printed) == {"select", "train", "evaluate", "predict", "compare", "report"}
    assert np.mean(pd.read_csv("predictions.csv").prediction == visits) > 0.8
    gains = pd.read_csv("verdict/table.csv").query("quantity == 'gain'").set_index("arm")
    for sampler in ("auto", "dpp"):
        low, mean, high = gains.loc[sampler, ["low", "value", "high"]]
        verdict = "better" if low > 0 else "worse" if high < 0 else "unresolved"
        (line,) = re.findall(
            rf"^{sampler} .*{verdict}.*", printed["compare"].partition("erdict for")[0], re.M
        )
        assert f"{mean:+.1f} ± {high - mean:.1f}" in line
    assert len(load_records("verdict")) == 3 * (3 + 3)
    assert all(text.splitlines()[-1].startswith("    domi ") for text in printed.values())
    page = Path("outcomes/report.html").read_text()
    order = ["On new domains, expect", "visits.csv", "“site”", "“outcome”", "Domains, the weakest"]
    places = [page.index(text) for text in [*order, "Classes (%)", "Terms", "Seed: 0"]]
    assert places == sorted(places)
    assert "data:image/png" in Path("model/report.html").read_text()  # a network's epochs

    names = {}
    exec(code_blocks("docs/your-data.md", "python")[0], names)
    assert names["labels"].tolist() == ["fox"] * 12
    added = set(domi.Selection.load("next/selection.json").domains)
    assert {"cam00", "cam01"} < added and "cam07" not in added
    assert domi.Selection.load("assays/selection.json").details["kernel"] == "tanimoto"
    with Path("chosen/rows.csv").open(encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    assert [int(row["index"]) for row in rows] == domi.Selection.load(
        "chosen/selection.json"
    ).indices.tolist()
    assert all(row["path"].startswith(f"{row['domain']}/{row['label']}/") for row in rows)


def test_the_page_on_scores(domi_says, visits):
    names = {}
    exec(code_blocks("docs/scores.md", "python")[0], names)
    assert names["model"].score.domains == 12
    assert names["audit"].mean == np.mean(names["model"].predict("next-month.xlsx") == visits)
    names["model"].save("model")
    (line,) = re.findall(r"^    domi (evaluate .*)", (ROOT / "docs/scores.md").read_text(), re.M)
    assert "the recall of stayed" in domi_says(line)


def test_the_readmes_library_example(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    exec(code_blocks("README.md", "python")[0], names)
    assert names["result"].test_accuracy > 0.5
    selection = names["selection"]
    assert selection.details["sampler"] == "auto" and "level2" not in selection.details
    assert min(selection.domains) < 20 and max(selection.domains) > 70  # both ends of 15° to 75°


@pytest.mark.slow
def test_pytorch_trains_from_the_selection_without_jax(domi_says, photos, python):
    pytest.importorskip("torch")
    domi_says("select photos --domains 3 --features raw --out chosen")
    script = ROOT / "experiments/train_in_pytorch.py"
    out, imports = python(
        "-X", "importtime", script, "photos", "chosen/selection.json"
    ).communicate()
    assert out.endswith("72 of 72 training rows right\n")
    assert re.search(r"\| +torch\n", imports) and not re.search(r"\| +jax\n", imports)


@pytest.mark.slow
def test_the_notebook_runs_and_keeps_its_work_in_its_folder(
    tmp_path, blobs, monkeypatch, tweets, tiny_bert
):
    data = blobs()
    table = pd.DataFrame(data.x, columns=list("abcdef")).assign(domain=data.domain, label=data.y)
    table.to_csv(tmp_path / "own.csv", index=False)
    tweets.assign(label=tweets.label[:120]).to_csv(tmp_path / "raw.csv", index=False)
    monkeypatch.setenv("MPLBACKEND", "agg")
    notebook = nbformat.read(ROOT / "experiments/notebooks/colab_tpu.ipynb", as_version=4)
    nbformat.validate(notebook)
    small = {
        "SOURCE": "sample",
        "MODEL": "convnet",
        "IMAGES": (64, 2, 200),
        "EPOCHS": 4,
        "SEEDS": 1,
        "LEARNERS": ["linear", "trees"],
        "SEARCH": 1,
    }
    own_files = {"TABLE": tmp_path / "own.csv", "RAW": tmp_path / "raw.csv", "ENCODER": tiny_bert}
    names = {}
    for cell in notebook.cells:
        if cell.cell_type != "code":
            continue
        if re.search("^if (TABLE|RAW):", cell.source, re.M):
            exec(cell.source, {"TABLE": "", "RAW": ""})  # as for a reader who has no such files
        if cell.id == "mark-images":  # to give the mark up takes some images that contradict it
            names |= {"IMAGES": (500, 2, 500), "MODEL": "mlp", "EPOCHS": 10}
        exec(cell.source, names)
        if "parameters" in cell.metadata.get("tags", ()):
            names |= small | own_files | {"OUT": str(tmp_path)}
    sys.modules["matplotlib.pyplot"].close("all")

    assert len(names["study"].records) == 3 and len(names["typical"].domains) == 5
    assert names["result"].test_accuracy > 0.2 and list(names["verdict"].gains) == ["auto", "dpp"]
    assert len(names["next_"].indices) == 100 and names["next_"].indices.min() >= 120
    assert list(names["ranking"].gains) == ["trees"] and len(names["predicted"]["set"]) == len(data)
    plain, without_mark = (
        each.by_value["value = true"].mean - each.by_value["value = misleading"].mean
        for each in names["by_mark"].values()
    )
    assert plain > 0.3 and abs(without_mark) < plain / 2
    # A second session goes on from these files.
    assert domi.Selection.load(tmp_path / "selection.json") == names["selection"]
    assert (tmp_path / "resume.safetensors").exists()
    stored = load_records(tmp_path)
    assert all(run in stored for run in [*names["study"].records, *names["ranking"].records])


def test_a_study_prints_its_table_and_repeats_itself(domi_says):
    line = (
        f"study --levels 0,1,2 --seeds 2 --beta 0.05 --delta 0.5 --features raw --epochs 1 {SMALL}"
    )
    assert "6 of 6 runs are left: about" in domi_says(f"{line} --dry-run")
    assert not Path("results").exists()
    printed = domi_says(line)
    ending = " ".join(printed.partition("In short")[2].split())
    assert "level1 against random domains" in ending or "level1 beat random" in ending
    assert ending.endswith("domi compare YOUR_DATA --domains 5")
    assert printed.replace("results/quick", "again") == domi_says(f"{line} --out again")
    assert "bundled sample" in printed
    records = load_records("results")
    assert len(records) == 6
    for record in records:
        assert " ".join(map(str, record.selection["lists"][0])) in printed
        assert len(record.selection["lists"][0]) == 3
    assert Path("results/quick/accuracy.png").read_bytes().startswith(b"\x89PNG")


def test_the_first_run_gives_every_level_all_seeds_and_trains_one_featurizer(monkeypatch):
    assert Counter(
        spec.arm.name for spec in study_sweep(*changed_preset("quick", {}), None).specs
    ) == dict.fromkeys(["level0", "level1", "level2", "auto"], 10)
    trained, fit_one = [], invdann.fit_one
    monkeypatch.setattr(invdann, "fit_one", lambda *a: trained.append(a) or fit_one(*a))
    small = {"model": "mlp", "featurizer_model": "mlp", "featurizer_epochs": 1, "epochs": 1}
    sizes = {"train_per_domain": 16, "validation_per_domain": 2, "test_per_domain": 10}
    records = domi.run_study("quick", levels=[1], seeds=3, **small, **sizes).records
    assert len(trained) == 1 and len({str(r.selection["lists"]) for r in records}) == 3
    (alone,) = domi.run_study("quick", levels=[1], seed=2, seeds=1, **small, **sizes).records
    assert alone.selection["lists"] == records[2].selection["lists"]


def test_the_side_studies_reach_the_report(domi_says):
    domi_says("study toy --out out")
    domi_says(
        f"study angles --source sample --dataset mnist --model mlp --epochs 1 {SMALL} --out out"
    )
    printed = domi_says("report out")
    assert re.search(r"random +0\.86 +0\.83", printed)
    assert re.search(r"mnist +angle", printed)


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("study --domains 62", "domains must be a whole number from 1 to 61, not 62"),
        ("study --delta 0", "(δ) must be a share in (0, 1]"),
        ("study --beta 1.5", "(β) must be a share in (0, 1]"),
        ("study fast", "unknown preset 'fast'; choose from quick, paper"),
        ("study --backbones corral", "unknown --backbones 'corral'; choose from erm"),
        ("study --levels 3", "unknown level '3'; choose from 0, 1, 2"),
        ("study --levels spurious", "needs data with a planted mark"),
        ("study --dataset cifar", "unknown --dataset 'cifar'; choose from mnist"),
        ("study --sampler best", "unknown --sampler 'best'; choose from dpp"),
        ("study --model vgg", "unknown --model 'vgg'; choose from resnet18"),
        ("study --sedes 3", "unknown option --sedes; did you mean --seeds?"),
        ("study --seeds many", "--seeds: invalid int value: 'many'"),
        ("study --shard 3/2", "must be I/N"),
        ("study --set lr=1", "unknown hyperparameter 'lr'; choose from learning_rate"),
        ("study --data-dir nowhere", "nowhere"),
        ("study writers", "give --source"),
        ("select nan.npz --out out", "say how many domains"),
        ("select nan.npz --domains 1 --out out", "NaN"),
        ("select nan.npz --domains 1 --out nan.npz/out", "is not a folder"),
        ("train nan.npz --selection nan.npz --out out", "not valid JSON"),
        ("report .", "nothing to report"),
        ("", "required"),
    ],
)
def test_mistakes_are_refused_in_one_line_before_any_training(domi_says, monkeypatch, line, words):
    monkeypatch.delattr(loop.TrainingLoop, "fit")
    np.savez("nan.npz", x=[[1.0], [np.nan]], y=[0, 1], domain=[0, 1])
    assert words in domi_says(line, status=2)
    assert [path.name for path in Path().iterdir()] == ["nan.npz"]


@pytest.fixture
def archive(blobs, tmp_path):
    data = blobs()
    names = {"site00": "<script>", "site07": "=1+1"}
    np.savez(tmp_path / "a.npz", x=data.x, y=data.y, domain=[names.get(d, d) for d in data.domain])


def test_results_are_not_overwritten_unasked_and_names_stay_text(domi_says, archive):
    select = "select a.npz --domains 2 --features raw --sampler greedy --out out"
    domi_says(select)
    assert domi.Selection.load("out/selection.json").domains == ["<script>", "=1+1"]
    assert "<script>" not in Path("out/report.html").read_text()
    assert ",'=1+1," in Path("out/rows.csv").read_text()
    assert "--overwrite" in domi_says(select, status=2)
    domi_says(f"{select} --overwrite")
    domi_says("train a.npz --epochs 1 --out out")
    assert "--overwrite" in domi_says("train a.npz --epochs 1 --out out", status=2)


def test_a_selection_is_refused_once_an_image_has_changed(domi_says, photos):
    domi_says("select photos --domains 2 --features raw --sampler greedy --out out")
    (photos / "cam00/fox/00.png").write_bytes((photos / "cam00/fox/02.png").read_bytes())
    assert "different data" in domi_says("train photos --selection out/selection.json --out out", 2)


def test_a_diverged_training_leaves_no_result(domi_says, archive):
    line = "train a.npz --backbone dann --set learning_rate=1e9 --out out"
    assert "diverged" in domi_says(line, status=2)
    assert not Path("out/model.safetensors").exists()
    domi_says("train a.npz --backbone dann --epochs 1 --out out")


def test_an_interrupted_training_resumes(domi_says, archive, monkeypatch):
    train, first_steps = model_commands.train, []

    def interrupted(*arguments, **options):
        def progress(task, done, total):
            first_steps.extend([done] if task == "erm" else [])
            if len(first_steps) == 3:
                raise KeyboardInterrupt

        return train(*arguments, **options | {"progress": progress})

    domi_says("train a.npz --epochs 4 --out whole")
    monkeypatch.setattr(model_commands, "train", interrupted)
    line = "train a.npz --epochs 4 --out out"
    assert main(line.split()) == 130
    domi_says(line)
    assert first_steps == [3, 6, 9, 9, 12]
    assert (
        Path("out/model.safetensors").read_bytes() == Path("whole/model.safetensors").read_bytes()
    )
    assert not Path("out/resume.safetensors").exists()
