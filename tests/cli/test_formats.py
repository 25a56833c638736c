"""Every format goes through `select` and `train`."""

import json
import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import tensorflow_datasets as tfds

import domi_jax as domi
from domi_jax.core.records import load_records

ROOT = Path(__file__).parents[2]


@pytest.fixture
def table(blobs):
    data = blobs()
    frame = pd.DataFrame(data.x.round(3).astype(str).astype(float), columns=list("abcdef"))
    return frame.assign(
        colour=np.resize(["red", "green"], len(data)), domain=data.domain, label=data.y
    )


@pytest.fixture
def validation_accuracy(domi_says):
    """Selects and trains on `data`, by default without a network.

    A network sees only the kind of its inputs and not their file, so one format of a kind gets one.
    """

    def run(data, network=None):
        features, learner = "--features raw", "--backbone linear"
        if network:
            features = f"--featurizer-model {network} --featurizer-epochs 1"
            learner = f"--model {network} --epochs 2 --steps-per-epoch 30"
        domi_says(f"select {data} --domains 4 {features} --out out")
        printed = domi_says(f"train {data} --selection out/selection.json {learner} --out out")
        assert all(word in printed.lower() for word in ("accuracy", "macro-f1", "worst"))
        assert len(domi.Selection.load("out/selection.json").domains) == 4
        return max(row["validation_accuracy"] for row in load_records("out")[0].history)

    return run


@pytest.mark.parametrize("name", ["a.csv", "a.tsv", "a.parquet", "a.npz"])
def test_vectors(validation_accuracy, table, name):
    if name == "a.npz":
        names = {"y": table.label.to_numpy(str), "domain": table.domain.to_numpy(str)}
        np.savez(name, x=table[list("abcdef")], **names)
    elif name == "a.parquet":
        table.to_parquet(name)
    else:
        table.to_csv(name, sep="," if name == "a.csv" else "\t")
    assert validation_accuracy(name, "mlp" if name == "a.csv" else None) > 0.9


@pytest.mark.parametrize("data", ["photos", "photos.csv"])
def test_images(validation_accuracy, photos, data):
    paths = [path.relative_to(photos.parent) for path in photos.glob("*/*/*")]
    lines = [f"{path},{path.parts[1]},{path.parts[2]}" for path in paths]
    Path("photos.csv").write_text("\n".join(["path,domain,label", *lines]))
    assert validation_accuracy(data, "convnet" if data == "photos" else None) > 0.8


@pytest.mark.parametrize(
    "data", ["molecules.csv --domain-column assay --label-column active", "a.json"]
)
def test_molecules(validation_accuracy, molecules, data):
    records = [dict(zip(("smiles", "domain_id", "cls_label"), r, strict=True)) for r in molecules]
    splits = {"train": records[:96], "ood_val": records[96:112], "ood_test": records[112:]}
    Path("a.json").write_text(json.dumps({"split": splits}))
    assert validation_accuracy(data, "mlp" if data == "a.json" else None) > 0.9


def test_tensorflow_datasets(validation_accuracy, blobs, tmp_path):
    data = blobs()

    class DomiBlobs(tfds.core.GeneratorBasedBuilder):
        VERSION = tfds.core.Version("1.0.0")
        pkg_dir_path, code_path = Path(__file__).parent, Path(__file__)

        def _info(self):
            vector = tfds.features.Tensor(shape=(6,), dtype=np.float32)
            features = tfds.features.FeaturesDict({"x": vector, "site": np.int64, "kind": np.int64})
            return tfds.core.DatasetInfo(builder=self, features=features)

        def _split_generators(self, dl_manager):
            return {"train": self._generate_examples()}

        def _generate_examples(self):
            for n, (x, site, kind) in enumerate(
                zip(data.x, data.domain_ids, data.class_ids, strict=True)
            ):
                yield n, {"x": x, "site": site, "kind": kind}

    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TFDS_DATA_DIR", str(tmp_path / "tfds"))
        assert validation_accuracy("tfds:domi_blobs --domain-column site --label-column kind") > 0.9


@pytest.mark.slow
def test_iwildcam_and_its_protocol(validation_accuracy, domi_says):
    make = runpy.run_path(str(ROOT / "experiments/make_iwildcam_like.py"))["make"]
    make(Path("wild"), scale=0.02, cameras=20, classes=4, size=8)
    assert validation_accuracy("wild", "convnet") > 0.3
    small = "--model mlp --features raw --schedule 20 --epochs 2 --steps-per-epoch 10 --seeds 1"
    domi_says(f"study iwildcam --data-dir wild {small} --featurizer-model mlp --out study")
    records = load_records("study")
    assert records[0].source.startswith("synthetic photos")
    assert [(r.arm, r.backbone, r.metric) for r in records] == [
        (f"level{level}", "fish-wilds", "macro_f1") for level in range(3)
    ]
    assert all(
        r.test == pytest.approx(r.history[r.best_epoch - 3]["test_macro_f1"], abs=1e-5)
        for r in records  # its last two epochs are FISH's
    )
    assert records[0].settings["hyperparameters"] == {"learning_rate": 1e-4, "meta_step": 0.001}


def test_images_without_labels_are_selected_but_not_trained_on(domi_says, photos):
    for path in list(photos.glob("*/*/*")):
        path.rename(path.parent.parent / path.name)
    domi_says("select photos --domains 2 --sampler greedy --out out")
    assert domi.Selection.load("out/selection.json").domains == ["cam00", "cam09"]
    assert "needs labels" in domi_says("train photos --out out", status=2)


def test_tables_as_people_save_them_give_the_same_selection(domi_says, table):
    table["domain"] = table.domain.replace(
        {"site00": "007", "site01": "7", "site02": "NA", "site03": "Zürich"}
    )
    shouting = table.rename(columns=lambda name: f" {name.upper()} ")
    clean = table.to_csv(index=False)
    files = {
        "clean.csv": clean.encode(),
        "european.csv": table.to_csv(index=False, sep=";", decimal=",").encode("cp1252"),
        "excel.txt": table.to_csv(index=False, sep="\t", lineterminator="\r\n").encode("utf-16"),
        "pandas.csv": shouting.to_csv().encode("utf-8-sig"),
        "titled.csv": ("Field trial\n\n" + clean.replace("\n", "\n\n")).encode(),
    }
    selections = []
    for name, content in files.items():
        Path(name).write_bytes(content)
        domi_says(f"select {name} --domains 7 --batches 0.5 --featurizer-epochs 1 --out {name}.out")
        selections.append(domi.Selection.load(f"{name}.out/selection.json"))
    assert all(selection == selections[0] for selection in selections)
    names = pd.read_csv("european.csv.out/domains.csv", dtype=str, keep_default_na=False).domain
    assert set(names) == set(table.domain)


def test_the_advice_about_a_word_among_numbers_can_be_followed(domi_says, tmp_path):
    cells = ["no reading" if row % 9 == 0 else row * 7 % 40 for row in range(60)]
    lines = [f"s{row % 3},{cell},{('+ve', '-ve')[row % 2]}" for row, cell in enumerate(cells)]
    (tmp_path / "a.csv").write_text("\n".join(["domain,dew,label", *lines, "s0,5,-1"]))
    train = "train a.csv --backbone linear --no-score --out model"
    advice = '--missing-values "no reading"'
    assert f"{advice} reads that as a missing value" in domi_says(train, 2)
    domi_says(f"{train} {advice} -1")
    domi_says("predict model a.csv --out found.csv")
    header, *lines = (tmp_path / "found.csv").read_text().splitlines()
    assert header == "prediction,probability_+ve,probability_-ve,domain,unfamiliar"
    assert len(lines) == 61 and {line[:4] for line in lines} <= {"'+ve", "'-ve"}
