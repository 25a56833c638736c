"""Exported files, run by ONNX Runtime, against the models' own predictions."""

import json
import unicodedata
from dataclasses import replace
from pathlib import Path

import flax.linen as nn
import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest
from PIL import Image
from sklearn.linear_model import LogisticRegression

import domi_jax as domi
from domi_jax.backbones import Phase
from domi_jax.core.encoding import InputColumn
from domi_jax.prediction.export import columns
from domi_jax.prediction.export.categories import category_patterns, positions_of
from domi_jax.prediction.export.graph import Graph, declared

pytestmark = pytest.mark.usefixtures("in_an_empty_folder")
RELEASES = Path(__file__).parents[1] / "cli/releases"
QUICK = {"score": False, "validation": None}


def patients(rows=240, seed=0):
    """Raw numbers and categories, with gaps, a code, clock readings and ticked boxes."""
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "domain": np.arange(rows) % 4,
            "age": random.integers(20, 90, rows).astype(float),
            "level": random.normal(5, 1, rows).round(2),
            "clock": 1.7e9 + random.integers(0, 900, rows) / 4,
            "ward": random.choice(["Intensive Care", "surgery", "Zürich", ""], rows),
            "boxes": random.choice(["1", "2", "3", "1;3", "1;2;3", "2;3"], rows),
        }
    )
    risk = (frame.age - 55) / 20 + (frame.level - 5) + (frame.clock - 1.7e9 - 110) / 60
    risk += (frame.ward == "surgery") + frame.boxes.str.contains("3") + random.normal(0, 0.3, rows)
    frame.loc[::9, "age"], frame.loc[::11, "level"] = np.nan, -999
    frame.loc[5, "ward"] = "Ward of Jane Doe"
    labels = {
        "two": np.where(risk > 1, "stayed", "home"),
        "three": np.digitize(risk, [0, 1.5]) * 10,
        "price": 3e5 * np.exp(risk),
    }
    return frame, labels


def run(path, table):
    """From raw columns, with nothing but ONNX Runtime."""
    session = onnxruntime.InferenceSession(path)
    types = {"tensor(string)": object, "tensor(double)": float}
    inputs = {i.name: table[[i.name]].to_numpy(types[i.type]) for i in session.get_inputs()}
    return dict(
        zip([o.name for o in session.get_outputs()], session.run(None, inputs), strict=True)
    )


def by_its_code(exported, rows, **names):
    exec(exported.code, names)
    return names["predict"](rows)


def assert_agrees(outputs, model, rows):
    expected = model.predict(rows)
    if model.class_names:
        np.testing.assert_allclose(outputs["probabilities"], model.probabilities(rows), atol=1e-5)
        assert outputs["prediction"].tolist() == expected.tolist()
    else:
        assert list(outputs) == ["prediction"]
        np.testing.assert_allclose(outputs["prediction"], expected, atol=1e-5 * expected.std())


@pytest.mark.parametrize("label", ["two", "three", "price"])
@pytest.mark.parametrize(
    "learner", ["auto", "linear", "trees", pytest.param("erm", marks=pytest.mark.slow)]
)
def test_the_file_predicts_raw_columns_as_the_model_does(learner, label):
    frame, labels = patients()
    options = {"epochs": 2} if learner == "erm" else {}
    task = "regression" if label == "price" else "classification"
    data = domi.load(frame.assign(label=labels[label]), task=task)
    model = domi.train(data, None, learner, **QUICK, **options)
    _, level, clock, _, boxes = model.encoding.columns
    assert level.codes == (-999,) and clock.offset and boxes.ticked
    if (learner, label) == ("auto", "price"):
        assert any(name.endswith(".highest") for name in model.model.arrays)
    model.export("model.onnx")

    new = pd.concat([frame, patients(60, seed=1)[0]], ignore_index=True)
    new.loc[240:247, "ward"] = [
        *("INTENSIVE_CARE", " intensivecare ", "Surgery.", "a new ward", "NA", "nan", "ZÜRICH"),
        unicodedata.normalize("NFD", "Zürich"),
    ]
    new.loc[250:254, "boxes"] = ["3,1", "1 | 2", "", "13", "2;7"]
    new.loc[255:258, "age"] = [9999, -99, 99, 120]  # two codes that training never had
    new.loc[259:260, "clock"] = [np.nan, 1.7e9 + 0.125]
    assert_agrees(run("model.onnx", new), model, new)
    assert [len(run("model.onnx", new[:rows])["prediction"]) for rows in (0, 1)] == [0, 1]
    content = Path("model.onnx").read_bytes()
    assert b"Jane" not in content and b"surgery" in content


def test_trees_agree_on_both_sides_of_every_threshold():
    random = np.random.default_rng(0)
    x = random.normal(50, 9, (400, 1))
    data = domi.DomainData(x, np.sin(x[:, 0]) + 1e9, np.arange(400) % 4, task="regression")
    model = domi.train(data, None, "trees", **QUICK)
    arrays = model.model.arrays
    cuts = np.unique(arrays["threshold"][arrays["left"] != arrays["right"]])
    middle = (cuts / arrays["scale"] + arrays["shift"]).astype(np.float32)
    rows = (middle + np.arange(-4, 5)[:, None] * np.spacing(middle)).astype(float)
    given = by_its_code(model.export("model.onnx"), rows.reshape(-1, 1))["prediction"]
    np.testing.assert_allclose(given, model.predict(rows.reshape(-1, 1)), rtol=0, atol=1e-5)
    assert np.ptp(given.reshape(rows.shape), axis=0).all()


@pytest.mark.parametrize(
    "categories",
    [
        ("", "None", "New York", "café", "St. Mary's", "a+b (c)", "007", "2.5", "A 1", "男"),
        ("Straße", "Kırşehir", "Kirşehir", "İzmir", "Σοφός", "a|b", "[x]", "\\d", "<5", "1,5"),
        ("NA", "EU", "AS", "aa", "AA", "Aa", "i", "I", "1 23", "12 3", "-1"),
        ("?", "unknown", "NA", "na", "yes", "No", "True", "0", "1.0", "x_y", "NewYork"),
    ],
)
def test_the_patterns_find_the_spellings_that_predict_finds(categories):
    column = InputColumn("c", "category", categories)
    changes = [str.upper, str.lower, str.title, " {}\t".format, "{}.0".format, "{}.".format]
    changes += ["0{}".format, "{}x".format, "x{}".format]
    changes += [lambda c, mark=mark: c.replace(" ", mark) for mark in ("", "_", "  ")]
    cells = [change(category) for category in categories for change in changes]
    cells += ["", "NaN", "n/a", "none", "Missing", "7", "1", "A1", "a1", "New York", "x y", "123"]
    graph = Graph()
    matches = [graph("RegexFullMatch", "c", pattern=p) for p in category_patterns(column)]
    graph.output("found", graph.side_by_side(matches))
    takes, gives = [declared("c", object, ["n", 1])], [declared("found", bool, None)]
    file = onnx.helper.make_model(
        onnx.helper.make_graph(graph.nodes, "test", takes, gives),
        opset_imports=[onnx.helper.make_opsetid("", 20)],
        ir_version=9,
    )
    session = onnxruntime.InferenceSession(file.SerializeToString())
    (found,) = session.run(None, {"c": np.array(cells, object)[:, None]})
    expected = positions_of([cell.strip() for cell in cells], column)
    differing = {
        cell: (np.flatnonzero(row).tolist(), position)
        for cell, row, position in zip(cells, found, expected, strict=True)
        if np.flatnonzero(row).tolist() != [position][: position >= 0]
    }
    assert not differing


@pytest.mark.parametrize("missing_values", [["UNK", 77], "off"])
def test_declared_gaps_and_codes_that_are_turned_off(missing_values):
    frame, labels = patients()
    frame.loc[::7, "ward"] = "UNK"
    data = domi.load(frame.assign(label=labels["two"]), missing_values=missing_values)
    model = domi.train(data, None, "linear", **QUICK)
    model.export("model.onnx")
    frame.loc[:3, "ward"], frame.loc[4:5, "age"] = ["unk", "77", "77.0", ""], [77, -99]
    assert_agrees(run("model.onnx", frame), model, frame)


@pytest.mark.parametrize("decimal", [".", ","])
def test_its_code_prepares_dates_times_and_units(decimal):
    random, rows = np.random.default_rng(0), 120
    days = pd.Timestamp("1968-11-01") + pd.to_timedelta(random.integers(0, 900, rows), "D")
    marks = str.maketrans(".,", f"{decimal}{'.' if decimal == ',' else ','}")
    amounts = {
        "dose": "{:.1f} mg",
        "cost": "${:,.2f}",
        "share": "{:.1f}%",
        "stay": "{:.0f} days",
        "plain": "{:.2f}",
    }
    frame = pd.DataFrame(
        {
            name: [form.format(value).translate(marks) for value in random.uniform(2, 3000, rows)]
            for name, form in amounts.items()
        }
    ).assign(
        born=days.strftime("%d/%m/%y"),
        seen=(days + pd.to_timedelta(random.integers(0, 24, rows), "h")).astype(str),
        at=[f"{1 + row % 12}:{row % 60:02} {'AP'[row % 5 > 1]}M" for row in range(rows)],
        prediction=random.choice(["1", "2", "other", "more"], rows),
        domain=np.arange(rows) % 4,
        label=random.integers(2, size=rows),
    )
    frame.loc[::10, ["dose", "born", "at"]] = ["", "n/a", ""]
    frame[:90].to_csv("train.csv", index=False)
    frame.loc[100, "seen"] = "2031-01-02 00:00:00"
    frame[90:].to_csv("new.csv", index=False)
    model = domi.train("train.csv", None, "linear", hyperparameters={"penalty": 1}, **QUICK)
    kinds = [column.unit or column.kind for column in model.encoding.columns]
    assert kinds == ["mg", "$", "%", "day", "number", "date", "date", "time", "category"]
    exported = model.export("model.onnx")
    new = pd.read_csv("new.csv", dtype=str)
    assert_agrees(by_its_code(exported, new), model, "new.csv")

    file = onnx.load("model.onnx")
    stored = {entry.key: entry.value for entry in file.metadata_props}
    assert stored["python"] == exported.code and json.loads(stored["classes"]) == ["0", "1"]
    assert repr(exported).endswith(file.doc_string)
    for phrase in ("days since 1970", "number in mg", "0.12 for 12%", "input 'prediction_input'"):
        assert phrase in " ".join(file.doc_string.split())
    with pytest.raises(ValueError, match="year-month-day"):
        by_its_code(exported, new.assign(seen="01/02/1970"))
    with pytest.raises(ValueError, match="month"):
        by_its_code(exported, new.assign(born="02/13/69"))
    for wrong in ("5 g", "5 mmg", f"1{'.' if decimal == ',' else ','}5,5 mg"):
        with pytest.raises(ValueError, match="could not convert"):
            by_its_code(exported, new.assign(dose=wrong))


def test_its_code_prepares_molecules_beside_a_column():
    smiles = [f"{core}{'C' * n}{end}" for core in "NSO" for n in range(1, 9) for end in ("F", "Cl")]
    frame = pd.DataFrame({"smiles": smiles, "ph": np.arange(48) % 7, "domain": np.arange(48) % 3})
    frame["label"] = frame.smiles.str.endswith("Cl")
    data = domi.load(frame, smiles_column="smiles", feature_columns=["ph"])
    model = domi.train(data, None, "linear", **QUICK)
    exported = model.export("model.onnx")
    assert_agrees(by_its_code(exported, frame), model, frame)
    with pytest.raises(ValueError, match="no SMILES"):
        by_its_code(exported, frame.assign(smiles="CC O"))


def test_its_code_runs_the_encoder(tweets, tiny_bert):
    def lengths(texts):
        return [[len(text), text.count("fire")] for text in texts]

    for encoder in (tiny_bert, lengths):
        model = domi.train(tweets, None, "linear", encoder=encoder, **QUICK)
        exported = model.export("model.onnx", overwrite=True)
        assert_agrees(by_its_code(exported, tweets, lengths=lengths), model, tweets)


@pytest.mark.slow
def test_photos_through_several_encoders_and_as_pixels(tiny_dinov2):
    def colours(photos):
        return photos.mean((1, 2))

    pixels = np.random.default_rng(0).integers(256, size=(24, 8, 8, 3), dtype=np.uint8)
    paths = [Path(f"photos/cam{row % 3}/{'ab'[row % 2]}/{row}.png") for row in range(24)]
    for path, photo in zip(paths, pixels, strict=True):
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(photo).save(path)
    model = domi.train("photos", None, "linear", encoder=[tiny_dinov2, colours], **QUICK)
    outputs = by_its_code(model.export("model.onnx"), {"path": paths}, colours=colours)
    assert_agrees(outputs, model, paths)
    model = domi.train("photos", None, "linear", **QUICK)
    assert_agrees(by_its_code(model.export("pixels.onnx"), pixels / 255), model, paths)


def test_arrays_with_an_offset_and_rows_that_predict_refuses():
    random = np.random.default_rng(0)
    x = np.c_[1.7e9 + random.integers(0, 60, 200), random.normal(size=200)]
    data = domi.DomainData(x, x[:, 0] > 1.7e9 + 30, np.arange(200) % 4)
    model = domi.train(data, None, "trees", **QUICK)
    exported = model.export("model.onnx")
    assert model.encoding.array_offsets
    assert_agrees(by_its_code(exported, x), model, x)
    for bad in (np.nan, np.inf, 1e300):
        with pytest.raises(Exception, match="An input is infinite"):
            by_its_code(exported, [[1.7e9, bad]])


@pytest.mark.parametrize(
    "path", sorted(RELEASES.glob("*/*/model.safetensors")), ids=lambda p: "/".join(p.parts[-3:-1])
)
def test_models_of_earlier_releases(path, refusal):
    model = domi.Result.load(path)
    if path.parent.name == "adapted":
        assert "adapted model" in refusal(model.export, "model.onnx")
        return
    exported = model.export("model.onnx")
    if not model.encoding.columns:
        rows = np.load(path.parents[1] / "data.npz")["x"]
        assert_agrees(by_its_code(exported, rows), model, rows)
        return
    names = {column.name for column in model.encoding.columns}
    table = next(p for p in sorted(path.parents[1].glob("*.csv")) if names <= set(pd.read_csv(p)))
    assert_agrees(by_its_code(exported, pd.read_csv(table)), model, table)


def test_an_earlier_model_that_learnt_from_a_single_row_is_refused(refusal):
    frame, labels = patients()
    frame.loc[:2, "ward"] = "Ward of Jane Doe"
    model = domi.train(frame.assign(label=labels["two"]), None, "linear", **QUICK)
    earlier = replace(model, seen=None)
    earlier.export("four rows.onnx")
    shift = model.model.arrays["shift"]
    shift[np.isclose(shift, 4 / 240)] = 1 / 240
    assert "'Ward of Jane Doe'" in refusal(earlier.export, "one row.onnx")


def test_what_cannot_be_exported_is_refused_by_name(blobs, refusal):
    class Wide(nn.Module):
        @nn.compact
        def __call__(self, x):
            return nn.Dense(4)(x)

    class Own(Phase):
        def predict(self, params, stats, x):
            return x, x

    mlp = domi.Result.load(RELEASES / "e3cfad5/trained")

    def network(model, **changes):
        config = replace(mlp.config, model=model)
        return replace(mlp, model=replace(mlp.model, config=config, **changes))

    models = {
        "LogisticRegression": domi.train(blobs(2, 16), None, LogisticRegression(), **QUICK),
        "module Wide": network(Wide()),
        "image network convnet": network("convnet"),
        "image network mlp": network("mlp", input_shape=(4, 4, 1)),
        f"backbone {mlp.backbone}": network("mlp", phase=Own),
    }
    for name, model in models.items():
        assert f"{name} cannot be exported" in refusal(model.export, "model.onnx")
    assert not list(Path().iterdir())


def test_it_replaces_nothing_unasked_and_writes_no_file_that_disagrees(refusal, monkeypatch):
    frame, labels = patients()
    model = domi.train(frame.assign(label=labels["two"]), None, "linear", **QUICK)
    Path("model.onnx").write_text("mine")
    assert "overwrite=True" in refusal(model.export, "model.onnx")
    assert ".onnx file" in refusal(model.export, "model.safetensors")
    monkeypatch.setattr(columns, "gap_numbers", lambda *_: ([], []))
    assert "differs from the model" in refusal(model.export, "model.onnx", overwrite=True)
    assert [path.read_text() for path in Path().iterdir()] == ["mine"]
