"""`explain` on photos with a planted mark: a red corner, which the table's column `ruler` notes."""

import re

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import domi_jax as domi
from domi_jax.cli.main import main

ROWS = 360
SITE = np.arange(ROWS) % 6


def small_copies(photos):
    return photos[:, ::4, ::4].reshape(len(photos), -1) / 255


@pytest.fixture(scope="module")
def clinic(tmp_path_factory):
    """The mark is on 95% of the ill and 5% of the well, and the reverse at the last site."""
    folder, random = tmp_path_factory.mktemp("clinic"), np.random.default_rng(0)
    ill = random.random(ROWS) < 0.5
    ruler = ill == (random.random(ROWS) < np.where(SITE == 5, 0.2, 0.95))
    pixels = random.normal(100, 30, (ROWS, 12, 12, 3)) + 12 * ill[:, None, None, None]
    pixels[ruler, :6, :6] = 255, 0, 0
    paths = [f"{row}.png" for row in range(ROWS)]
    for path, photo in zip(paths, pixels.clip(0, 255).astype(np.uint8), strict=True):
        Image.fromarray(photo).save(folder / path)
    frame = pd.DataFrame({"path": paths, "domain": SITE, "label": np.where(ill, "ill", "well")})
    frame["ruler"], frame["room"] = np.where(ruler, "yes", "no"), random.choice(list("abc"), ROWS)
    for name, part in {"all": frame, "old": frame[SITE < 5], "new": frame[SITE == 5]}.items():
        part.to_csv(folder / f"{name}.csv", index=False)
    return folder, frame.set_index("path")


def check_groups(found, frame):
    """The largest group that is taken for ill: well, but with the mark, as what it resembles."""
    group = next(group for group in found.mistakes.groups if group.predicted == "ill")
    wrong = frame.loc[[photo.origin for photo in group.photos]]
    resembled = frame.loc[[photo.origin for photo in group.resembled]]
    assert len(wrong) > 10 and (wrong.label == "well").all() and (wrong.ruler == "yes").all()
    assert resembled.index.is_unique and (resembled.ruler == "yes").sum() == 6
    assert (resembled.domain.to_numpy() != wrong.domain.to_numpy()[:6]).all()
    assert [mark for mark, _, _ in group.marks] == ["ruler = yes"]
    assert found.suspects == ["ruler"]


def test_mistakes_are_grouped_beside_what_they_resemble_and_the_column_is_named(clinic):
    folder, frame = clinic
    data = domi.load(folder / "all.csv", encoder=small_copies, image_size=12)
    found = domi.explain(domi.train(data, None, "linear", score=False), data)
    check_groups(found, frame)
    assert [rows.column for rows in found.mistakes.columns] == ["ruler"]
    assert {name: worth.mean for name, worth in found.reliance.items()} == {"ruler": 0, "room": 0}
    assert "spurious='ruler'" in repr(found) and "training=" not in repr(found)

    mended = domi.train(data, None, "linear", spurious="ruler")
    assert domi.explain(mended, data).mistakes.suspects == []


@pytest.mark.slow
def test_a_network_is_explained_on_new_photos_and_asks_for_those_of_training(
    clinic, tmp_path, monkeypatch, capsys
):
    folder, frame = clinic
    monkeypatch.chdir(tmp_path)
    options = ["--model", "mlp", "--epochs", "8", "--image-size", "12", "--no-score"]
    assert main(["train", str(folder / "old.csv"), *options, "--out", "m"]) == 0
    capsys.readouterr()
    assert main(["explain", "m", str(folder / "new.csv")]) == 0
    printed = capsys.readouterr().out
    assert "holds no training photo" in printed and "--spurious ruler" in printed
    alone = (tmp_path / "m/explanation.html").read_text("utf-8").count("image/jpeg")
    (line,) = re.findall(r"domi (explain .*--training .*)", printed)
    assert main(line.replace('"', "").split()) == 0
    assert "holds no training photo" not in capsys.readouterr().out
    assert (tmp_path / "m/explanation.html").read_text("utf-8").count("image/jpeg") == 2 * alone > 0
    check_groups(domi.explain("m", folder / "new.csv", training=folder / "old.csv"), frame)


def test_for_a_number_the_photos_that_are_far_off_are_shown(tmp_path):
    random = np.random.default_rng(0)
    age = random.uniform(20, 80, ROWS)
    pixels = random.normal(0, 5, (ROWS, 8, 8, 3)) + 2 * age[:, None, None, None]
    glare = np.flatnonzero((SITE == 2) & (age < 40))[:8]
    pixels[glare, :4] += 80
    np.savez(tmp_path / "a.npz", x=pixels.clip(0, 255).astype(np.uint8), y=age, domain=SITE)
    data = domi.load(tmp_path / "a.npz", encoder=small_copies)
    (group,) = domi.explain(domi.train(data, None, "linear", score=False), data).mistakes.groups
    assert group.predicted == "too high"
    assert sorted(photo.origin for photo in group.photos) == glare.tolist()
