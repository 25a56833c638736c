from dataclasses import asdict

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import domi_jax as domi
from domi_jax.data.duplicates import copy_numbers, input_codes
from domi_jax.data.seen_rows import SeenRows

THINGS = np.tile(np.arange(150), 4)
SITES = np.random.default_rng(0).integers(20, size=600)


def numbers_of(x, domains=SITES):
    return copy_numbers(domi.DomainData(x, None, domains)).tolist()


@pytest.mark.parametrize("kind", ["two numbers", "rounded", "30 bits", "sparse", "pixels"])
def test_the_rows_of_one_thing_are_copies(kind):
    random = np.random.default_rng(1)
    x = {
        "two numbers": random.normal(size=(150, 2)),
        "rounded": random.normal(size=(150, 8)).round(1),
        "30 bits": random.integers(2, size=(150, 30)),
        "sparse": random.random((150, 2048)) < 0.02,
        "pixels": random.integers(256, size=(150, 8, 8, 3), dtype=np.uint8),
    }[kind]
    assert numbers_of(x[THINGS]) == THINGS.tolist()
    assert numbers_of(x, SITES[:150]) == [-1] * 150


@pytest.mark.parametrize("differing", ["by site", "a dose", "two readings"])
def test_columns_that_differ_do_not_hide_copies(differing):
    random = np.random.default_rng(1)
    others = {
        "by site": random.normal(size=(20, 9))[SITES],
        "a dose": random.integers(3, size=(600, 1)),
        "two readings": random.normal(size=(600, 2)),
    }[differing]
    assert numbers_of(np.c_[others, random.normal(size=(150, 8))[THINGS]]) == THINGS.tolist()


@pytest.mark.parametrize("kind", ["3 bits", "20 bits", "symptoms", "by site", "body mass"])
def test_rows_that_are_equal_by_chance_are_no_copies(kind):
    random, count = np.random.default_rng(1), 5000
    sites, is_ill = np.arange(count) % 50, random.random((count, 1)) < 0.5
    height, weight = random.normal([[170], [75]], 9, (2, count)).round()
    x = {
        "3 bits": random.integers(2, size=(count, 3)),
        "20 bits": random.integers(2, size=(count, 20)),
        "symptoms": random.random((count, 12)) < np.where(is_ill, 0.6, 0.02),
        "by site": np.c_[random.normal(size=(50, 6))[sites], random.integers(4, size=(count, 2))],
        "body mass": np.c_[is_ill, height, weight, weight / height**2],
    }[kind]
    assert len(np.unique(x, axis=0)) < count
    assert set(numbers_of(x, sites)) == {-1}


def test_a_text_has_copies_whatever_its_other_columns_but_a_stock_reply_has_none():
    texts = [f"yes the pump number{thing} leaks" for thing in THINGS[:300]] + ["Yes."] * 20
    frame = pd.DataFrame({"text": texts, "hours": np.arange(320) % 37, "domain": SITES[:320]})
    data = domi.load(frame, encoder=lambda some: [[len(t)] for t in some], text_columns=["text"])
    assert copy_numbers(data).tolist() == [*THINGS[:300], *[-1] * 20]


def test_a_compound_has_copies_in_any_spelling_but_one_of_two_solvents_has_none():
    pytest.importorskip("rdkit")
    smiles = ["CCO", "OCC", "C[C@H](N)O", "C[C@@H](N)O"]  # the last two share a fingerprint
    frame = pd.DataFrame({"smiles": smiles, "dose": [1.5, 2, 3, 3], "domain": list("abab")})
    assert copy_numbers(domi.load(frame)).tolist() == [0, 0, -1, -1]
    frame = pd.DataFrame({"smiles": ["CCO", "O"] * 300, "heat": np.sqrt(range(600))})
    assert set(copy_numbers(domi.load(frame.assign(domain=SITES)))) == {-1}


def test_photos_that_begin_alike_are_told_apart(tmp_path):
    pixels = np.zeros((4, 64, 64, 3), np.uint8)
    pixels[1, 0, 0] = pixels[3] = 255  # a BMP file ends with its top row
    for number, photo in enumerate(pixels):
        (folder := tmp_path / f"site{number}" / "fox").mkdir(parents=True)
        Image.fromarray(photo).save(folder / "photo.bmp")
    data = domi.load(tmp_path)
    assert copy_numbers(data).tolist() == [0, -1, 0, -1]
    assert len(set(input_codes(data))) == 3


def patients(count, seed, columns=6):
    random = np.random.default_rng(seed)
    x = random.normal(size=(count, columns))
    return domi.DomainData(x, random.integers(2, size=count), np.arange(count) % 10)


@pytest.mark.parametrize("own", [0, 60, 600])
@pytest.mark.parametrize("trained_on", [range(10), ["renamed"]])
def test_what_is_left_of_a_set_is_new_and_a_set_of_new_rows_stays_whole(own, trained_on):
    data = patients(700, 0)
    seen = SeenRows.of(data, np.arange(600))
    suspected = seen.suspected(data.subset(np.r_[:own, 600:700]), list(trained_on))
    assert suspected[:own].all()
    assert suspected[own:].mean() == (pytest.approx(0.5, abs=4 * 0.05) if own else 0)


def test_new_domains_beside_the_training_domains_stay_whole():
    data = patients(1000, 0)
    is_trained = data.domain < 6
    seen = SeenRows.of(data, np.flatnonzero(is_trained))
    np.testing.assert_array_equal(seen.suspected(data, range(6)), is_trained)


def test_a_few_things_that_recur_in_new_domains_are_noticed():
    data = patients(1600, 0)
    seen, rows = SeenRows.of(data, np.arange(600)), np.r_[np.repeat(range(20), 10), 600:1600]
    elsewhere = domi.DomainData(data.x[rows], data.y[rows], 10 + np.arange(len(rows)) // 3 % 70)
    assert seen.suspected(elsewhere, range(10))[:200].all()


def test_the_filter_confirms_no_single_record_and_knows_no_label():
    data = patients(600, 0)
    seen = SeenRows.of(data, np.arange(600))
    assert np.unpackbits(seen.bits).mean() == 0.5
    assert not seen.suspected(data.subset([3] * 100), range(10)).any()
    other_labels = SeenRows.of(data.relabelled(1 - data.y, data.domain), np.arange(600))
    np.testing.assert_equal(asdict(other_labels), asdict(seen))


def test_rows_that_recur_by_chance_are_recognised_only_all_together():
    x = np.random.default_rng(0).integers(2, size=(1200, 8))
    data = domi.DomainData(x, x[:, 0], np.arange(1200) % 10)
    seen = SeenRows.of(data, np.arange(600))
    assert seen.suspected(data.subset(np.arange(600)[::-1]), range(10)).all()
    assert not seen.suspected(data.subset(np.arange(600, 1200)), range(10)).any()
