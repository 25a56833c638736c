"""From a file to predictions on the next one, and what `train` does with its folder."""

import shutil
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import domi_jax as domi
from domi_jax.cli import model_commands
from domi_jax.cli.main import main
from domi_jax.core.locks import try_lock


@pytest.fixture(scope="module")
def frame(blobs):
    data = blobs()
    inputs = pd.DataFrame(data.x.astype(float).round(3), columns=list("abcdef"))
    return inputs.assign(f=inputs.f.mask(inputs.index % 9 == 0), domain=data.domain, label=data.y)


@pytest.fixture(scope="module")
def trained(frame, tmp_path_factory):
    folder = tmp_path_factory.mktemp("trained")
    frame.to_csv(folder / "a.csv", index=False)
    assert main(f"train {folder / 'a.csv'} --epochs 20 --out {folder}".split()) == 0
    return folder


def test_columns_in_another_order_give_the_same_predictions(domi_says, frame, trained):
    frame[list("fedcba")].to_excel("next.xlsx", index=False)
    assert "384 rows" in domi_says(f"predict {trained} {trained}/a.csv --out same.csv")
    domi_says(f"predict {trained}/model.safetensors next.xlsx --out next.csv")
    assert pd.read_csv("next.csv").equals(pd.read_csv("same.csv").drop(columns="domain"))
    written, model = pd.read_csv("next.csv"), domi.Result.load(trained / "model.safetensors")
    assert list(written) == [
        "prediction",
        *(f"probability_{c}" for c in ("ant", "bee", "cat")),
        "confidence",
    ]
    assert (written.prediction == frame.label).mean() > 0.95
    assert model.predict(frame.iloc[:, ::-1]).tolist() == written.prediction.tolist()
    np.testing.assert_allclose(model.probabilities(frame), written.iloc[:, 1:4], atol=1e-6)


def test_a_bad_row_keeps_its_place(domi_says, frame, trained):
    frame[:3].assign(a=[frame.a[0], "oops", frame.a[2]]).to_csv("next.csv")
    line = f"predict {trained} next.csv --out p.csv"
    assert "'a' is not a number in 1 row (row 3: 'oops')" in domi_says(line, status=2)
    domi_says(f"{line} --skip-bad")
    assert Path("p.csv").read_text().splitlines()[2] == ",,,,,"
    assert pd.read_csv("p.csv").prediction[[0, 2]].tolist() == frame.label[[0, 2]].tolist()


def test_a_row_without_any_input_is_named(frame, trained, caplog, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    later = frame[:3].astype(object)
    later.iloc[1] = "-"
    later.to_csv("next.csv", index=False)
    assert len(domi.Result.load(f"{trained}/model.safetensors").predict("next.csv")) == 3
    assert "1 row without any input, for which a model can only guess: row 3" in caplog.text


def test_refusals(domi_says, frame, trained):
    frame.drop(columns="c").to_csv("next.csv")
    line = f"predict {trained} next.csv --out"
    assert "no column 'c'" in domi_says(f"{line} p.csv", status=2)
    assert "the data itself" in domi_says(f"{line} next.csv --overwrite", status=2)
    assert ".csv file" in domi_says(f"{line} folder", status=2)
    Path("p.csv").write_text("mine")
    assert "--overwrite" in domi_says(f"{line} p.csv", status=2)
    assert "as a model file" in domi_says("predict next.csv next.csv --out q.csv", status=2)


@pytest.mark.parametrize("damage", ["half", "one bit", "a class", "cut"])
def test_a_damaged_model_is_refused(domi_says, trained, damage):
    content = (trained / "model.safetensors").read_bytes()
    half = len(content) // 2
    damaged = {
        "half": content[:half] + bytes(len(content) - half),
        "one bit": content[:half] + bytes([content[half] ^ 1]) + content[half + 1 :],
        "a class": content.replace(b"bee", b"bed"),
        "cut": content[:half],
    }
    Path("model").write_bytes(damaged[damage])
    message = domi_says(f"predict model {trained}/a.csv --out p.csv", status=2)
    assert message.startswith(("error: model is damaged", "error: cannot read model"))


def test_photos_are_named_beside_their_predictions(domi_says, photos):
    domi_says("train photos --model mlp --epochs 30 --out model")
    Path("new").mkdir()
    shutil.copy(photos / "cam03/owl/01.png", "new/a.png")
    shutil.copy(photos / "cam03/fox/00.png", "new/b.png")
    domi_says("predict model new --out p.csv")
    written = pd.read_csv("p.csv")[["path", "prediction"]]
    assert written.to_numpy().tolist() == [["a.png", "owl"], ["b.png", "fox"]]


def test_measured_labels_are_predicted_as_numbers(domi_says, frame):
    frame.assign(label=100 + 3 * frame.a).to_csv("a.csv")
    domi_says("train a.csv --epochs 30 --out model")
    domi_says("predict model a.csv --out p.csv")
    written = pd.read_csv("p.csv")
    assert list(written) == ["prediction", "domain"]
    assert np.abs(written.prediction - 100 - 3 * frame.a).mean() < 1


def test_held_out_data_is_matched_by_name_and_its_unknown_labels_are_named(frame, caplog):
    data, reversed_columns = domi.load(frame), frame.iloc[:, ::-1]
    renamed = frame.drop(columns="domain").replace({"label": {"ant": "emmet"}})
    scores = domi.train(
        data, validation=domi.load(reversed_columns), test=renamed, epochs=10
    ).metrics
    assert scores["validation_accuracy"] > 0.95 > 0.75 > scores["test_accuracy"]
    assert "test has labels that are no training class" in caplog.text
    assert "'emmet'" in caplog.text


def test_gaps_are_filled_from_the_rows_that_are_trained_on(frame):
    data = domi.load(frame.assign(f=frame.f + 10 * frame.d))
    selection = domi.select(data, 1, features="raw", include=["site07"])
    fill = domi.train(data, selection, epochs=1).encoding.columns[-1].fill
    assert fill == pytest.approx([(frame.f + 10 * frame.d)[frame.domain == "site07"].median()])


def test_one_class_is_refused(domi_says, frame):
    frame[frame.label == "bee"].to_csv("a.csv")
    assert "the one class 'bee'" in domi_says("train a.csv --out model", status=2)
    compare = "compare a.csv --domains 2 --features raw --out verdict"
    assert "the one class 'bee'" in domi_says(compare, status=2)


def test_the_same_command_goes_on_after_an_interrupted_overwrite(domi_says, trained, monkeypatch):
    shutil.copytree(trained, "out")
    train, epochs = model_commands.train, []

    def interrupted(*arguments, **options):
        def progress(task, done, total):
            if task == "scoring":
                return
            epochs.append(4 * done // total)
            if len(epochs) in (3, 8):
                raise KeyboardInterrupt

        return train(*arguments, **options | {"progress": progress})

    monkeypatch.setattr(model_commands, "train", interrupted)
    line, before = "train out/a.csv --epochs 4 --overwrite --out out", model_bytes("out")
    assert main(line.split()) == 130
    assert model_bytes("out") == before
    domi_says(line)
    assert epochs == [1, 2, 3, 3, 4] and model_bytes("out") != before

    assert main(line.split()) == 130
    domi_says(f"{line} --seed 1")
    assert epochs[8:] == [1, 2, 3, 4]


def model_bytes(folder):
    return Path(folder, "model.safetensors").read_bytes()


def test_two_trainings_do_not_share_a_folder(domi_says, trained, monkeypatch):
    line = f"train {trained}/a.csv --epochs 1 --out out"
    with ExitStack() as held:
        assert try_lock(Path("out"), "train", held)
        assert "another domi train" in domi_says(f"{line} --overwrite", status=2)

    def finishes_meanwhile(precision):
        shutil.copy(trained / "model.safetensors", "out")

    monkeypatch.setattr(model_commands.common, "announce_devices", finishes_meanwhile)
    assert "exists" in domi_says(line, status=2)
    assert model_bytes("out") == model_bytes(trained)
