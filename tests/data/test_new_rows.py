"""Later rows get the encoding of the training data, or are refused by name."""

import numpy as np
import pandas as pd
import pytest

import domi_jax as domi
from domi_jax.loading.new_rows import read_like


@pytest.fixture
def frame():
    n = np.arange(30)
    times = pd.Timestamp("2022-01-01") + pd.to_timedelta(n * 611, "h")
    return pd.DataFrame(
        {
            "domain": n % 3,
            "label": n % 2,
            "a": np.where(n % 4 == 1, np.nan, n * n / 4),
            "b": n * 7 % 11,
            "rate": [f"{value}%" for value in n * 3 % 17],
            "when": times,
            "colour": np.array(["red", "blue", "NA"])[n % 3],
        }
    )


def test_columns_are_matched_by_name_in_every_form(frame, tmp_path):
    frame.to_csv(tmp_path / "train.csv", index=False)
    train = domi.load(tmp_path / "train.csv")
    later = frame[1:26:3].iloc[:, ::-1].rename(columns=str.upper).assign(extra=1)
    later.to_csv(tmp_path / "labelled.csv", index=False)
    later.drop(columns=["DOMAIN", "LABEL"]).to_csv(tmp_path / "bare.csv", sep=";", decimal=",")
    sources = (tmp_path / "bare.csv", later, domi.load(tmp_path / "labelled.csv"))
    for source in sources:
        np.testing.assert_allclose(read_like(source, train).x, train.x[1:26:3], atol=1e-5)
    through_pandas = read_like(pd.read_csv(tmp_path / "train.csv"), train, labels=True)
    np.testing.assert_array_equal(through_pandas.x, train.x)
    assert through_pandas.class_names == train.class_names == ["0", "1"]


def test_a_frame_of_numbers_is_matched_by_name_too(frame, refusal):
    inputs = frame[["b"]].assign(c=-frame.b)
    train = domi.DomainData(inputs, frame.label, frame.domain)
    np.testing.assert_array_equal(read_like(inputs[["c", "b"]], train).x, inputs)
    assert "no column 'c'" in refusal(read_like, inputs.rename(columns={"c": "d"}), train)


def test_what_cannot_be_matched_is_named(frame, refusal, caplog):
    train = domi.load(frame)
    for source in (frame.drop(columns=["b", "when"]), domi.load(frame.drop(columns=["b", "when"]))):
        assert "no column 'b', 'when', which the training" in refusal(read_like, source, train)
    assert "shape (3,)" in refusal(read_like, np.zeros((2, 3)), train)
    assert "no column 'label'" in refusal(read_like, frame.iloc[:, 2:], train, labels=True)
    read_like(train.x, train)
    assert "no column names in the input" in caplog.text


def test_categories_in_another_spelling(frame, caplog):
    train = domi.load(frame)
    x = read_like(frame[:2].assign(colour=["RED", "pink"]), train).x
    assert x[:, -3:].tolist() == [[0, 0, 1], [0, 0, 0]]
    assert "'RED' as 'red'" in caplog.text and "as zeros: 'pink'" in caplog.text


PIXELS = np.random.default_rng(0).integers(256, size=(4, 5, 5, 3))


@pytest.mark.parametrize(
    "trained", [PIXELS.astype(np.uint8), PIXELS / 255, PIXELS * 1.0], ids=range(3)
)
@pytest.mark.parametrize(
    "given",
    [PIXELS, PIXELS.astype(np.float32), PIXELS.astype(np.uint8), PIXELS / 255],
    ids=range(4),
)
def test_pixels_reach_the_network_on_the_scale_of_training(trained, given):
    def seen(x):
        return x / 255 if x.dtype == np.uint8 else x

    train = domi.DomainData(trained, None, [0] * 4)
    np.testing.assert_allclose(seen(read_like(given, train).x), seen(train.x), rtol=1e-5)


@pytest.mark.parametrize("given", [PIXELS * 16, (PIXELS - 128) / 60], ids=["12 bits", "centred"])
def test_pixels_on_an_unknown_scale_are_refused(given, refusal):
    train = domi.DomainData(PIXELS.astype(np.uint8), None, [0] * 4)
    assert "and training had 0 to 1; scale them" in refusal(read_like, given, train)


def test_one_hot_pixel_or_a_dark_photo_is_no_other_scale():
    spot = PIXELS / 255
    spot[0, 0, 0, 0] = -0.9
    assert read_like(spot, domi.DomainData(PIXELS / 255, None, [0] * 4)).x.min() < 0
    dark = np.full((1, 5, 5, 3), 2, np.uint8)
    assert read_like(dark, domi.DomainData(PIXELS * 1.0, None, [0] * 4)).x.max() == 2


def test_image_files_follow_the_scale_of_training(tmp_path, save_image, refusal):
    save_image(tmp_path / "plain/0.png", PIXELS[0].astype(np.uint8))
    floats = domi.DomainData(PIXELS * 1.0, None, [0] * 4)
    found = read_like(tmp_path / "plain", floats).x
    assert found.dtype == np.float32 and found[0].tolist() == PIXELS[0].tolist()
    for name, least in {"cold": 1000, "warm": 1040, "hot": 30_000}.items():
        save_image(tmp_path / name / "site/0.png", (PIXELS[0, ..., 0] + least).astype(np.uint16))
    cold = domi.load(tmp_path / "cold")
    assert len(read_like(tmp_path / "warm", cold)) == 1
    for hot in (tmp_path / "hot", domi.load(tmp_path / "hot")):
        assert "as those were" in refusal(read_like, hot, cold)


def test_images_need_no_domain_or_class(tmp_path, save_image, refusal):
    pixels = [save_image(tmp_path / f"train/x/{c}/1.png", seed) for seed, c in enumerate("ab")]
    train = domi.load(tmp_path / "train")
    for name, image in zip(("b.png", "a.png"), pixels, strict=True):
        save_image(tmp_path / "new" / name, image)
    paths = [tmp_path / "new/a.png", tmp_path / "new/b.png"]
    for source in (tmp_path / "new", paths, pd.DataFrame({"file": list(map(str, paths))})):
        np.testing.assert_array_equal(read_like(source, train).x[:], pixels[::-1])
    assert read_like(tmp_path / "train/x", train, labels=True).y.tolist() == ["a", "b"]
    save_image(tmp_path / "large.png", np.zeros((20, 30), np.uint8))
    assert read_like(tmp_path / "large.png", train).x[:].shape == (1, 8, 8, 3)
    assert "shape (5, 5, 3)" in refusal(read_like, PIXELS, train)


def test_molecules_need_only_their_smiles(table, refusal):
    pytest.importorskip("rdkit")
    train = domi.load(table("domain,mol\na,CCO\nb,c1ccccc1\n"), smiles_column="mol")
    for source in (
        ["C1=CC=CC=C1", "OCC"],
        table("mol\nc1ccccc1\nCCO\n"),
        table("id,SMILES\n1,c1ccccc1\n2,CCO\n", "b.csv"),
    ):
        np.testing.assert_array_equal(read_like(source, train).x[:], train.x[::-1])
    assert "smiles_column" in refusal(read_like, table("a,b\n1,2\n"), train)
