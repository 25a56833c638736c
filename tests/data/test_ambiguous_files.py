"""Files that could be read in more than one way."""

import struct
import zlib

import numpy as np
import pandas as pd
import pytest

import domi_jax as domi
from domi_jax.loading.new_rows import read_like, with_training_encoding
from domi_jax.scoring.splits import comparison_splits


@pytest.fixture
def write(tmp_path):
    def write(*lines, name="table.csv"):
        (tmp_path / name).write_text("".join(f"{line}\n" for line in lines))
        return tmp_path / name

    return write


@pytest.fixture
def trained(write):
    """Data with the one input column `u`, which has these cells."""

    def load(*cells, mark=",", **options):
        rows = (mark.join(["ab"[n % 2], cell, "xy"[n % 2]]) for n, cell in enumerate(cells))
        return domi.load(write(mark.join(["domain", "u", "label"]), *rows), **options)

    return load


def year_of(data):
    return (1970 + data.raw.exact["u"] // 365.2425).tolist()


def test_codes_with_zeros_in_front_are_categories(trained, write, caplog):
    data = trained("0060", "0301", "1100", "")
    assert data.feature_names == ["u=", "u=0060", "u=0301", "u=1100"]
    assert read_like(pd.DataFrame({"u": [301, 60]}), data).x.argmax(1).tolist() == [2, 1]
    assert trained(*["4110"] * 300, "0871").feature_names == ["u=0871", "u=4110"]
    assert trained("0.6", "0", "301").feature_names == ["u"]
    many = write("domain,zip,v", *(f"a,{37 * n:05},{n % 3}" for n in range(40)))
    assert domi.load(many).feature_names == ["v"] and "too many for categories" in caplog.text
    assert domi.load(many, feature_columns=["zip"]).x[2] == 74


def test_a_number_finds_the_name_that_is_written_so(write):
    rows = (f"{2015 + n % 6},{n * 7 % 11},{n // 6 % 3 + 1}" for n in range(36))
    data = domi.load(write("domain,u,label", *rows))
    assert "2020" not in domi.select(data, 5, sampler="random", exclude=[2020]).domains
    costs = {year: 1 if year == 2016 else 9 for year in np.arange(2015.0, 2021)}
    assert domi.select(data, budget=2, costs=costs, sampler="random").domains == ["2016"]
    assert set(domi.train(data, None, "linear", class_weights={3: 99}).predict(data)) == {"3"}


def test_later_files_are_read_as_training_was(trained, write):
    def later(like, *cells):
        return read_like(write("u\tother", *(f"{cell}\t0" for cell in cells), name="new.tsv"), like)

    rents = trained("1.200,25", "2.209,25", mark="\t")
    assert later(rents, "2.300", "5.750").x.ravel().tolist() == [2300, 5750]
    with pytest.raises(domi.DomiError, match="decimal mark or a thousands separator"):
        read_like(write("u,other", "2.300,0"), rents)
    built = trained("01/21/1935", "03/23/1994")
    assert year_of(later(built, "07/19/48", "19 Jul 61")) == [1948, 1961]
    april = later(built, "03.04.1975").raw.exact["u"]
    assert april == (np.datetime64("1975-04-03") - np.datetime64("1970-01-01")).astype(int)
    smells = trained("none", "faint", "none", "strong")
    assert later(smells, "?", "unknown", "", "None").x.sum(1).tolist() == [0, 0, 0, 1]


def test_years_of_two_digits_stay_together(trained, caplog):
    assert year_of(trained("07/19/48", "11/23/71", "05/14/03")) == [1948, 1971, 2003]
    assert year_of(trained("19-Jul-66", "23-Nov-71")) == [1966, 1971]
    assert year_of(trained("07/19/98", "11/23/31")) == [1998, 2031]
    assert "as in 07/19/98, are 1969 to 2068" in caplog.text


def test_exif_dates(trained):
    exif = trained("2024:01:31 10:00:00", "2023:05:01 22:30:00")
    np.testing.assert_array_equal(exif.x, trained("2024-01-31 10:00", "2023-05-01 22:30").x)


@pytest.mark.parametrize("place", range(3))
def test_an_empty_row_gets_its_prediction(write, place):
    data = domi.load(write("domain,depth,salt,label", "a,1.5,30,x", "b,2.5,37,y"))
    rows = ["4.5,31", "6.1,35"]
    rows.insert(place, ",")
    path = write("depth,salt", *rows)
    np.testing.assert_array_equal(read_like(path, data).x, read_like(pd.read_csv(path), data).x)


def test_an_extra_cell_is_no_row_name(write):
    data = domi.load(write("domain,depth,salt,label", "a,1.5,30,x", "b,2.5,37,y"))
    for first in (("4.5", "6.1"), ("4", "6")):
        with pytest.raises(domi.DomiError, match="more cells than the header"):
            read_like(write("depth,salt", *(f"{cell},31,2" for cell in first)), data)
    for first in (('"4"', '"6"'), ("1", "2"), ("north", "south")):
        path = write("depth,salt", *(f"{cell},31,2" for cell in first))
        assert read_like(path, data).x.tolist() == [[31, 2]] * 2


@pytest.mark.parametrize("mark", ["\t", ","])
def test_lone_quotes_do_not_swallow_rows(trained, mark):
    with pytest.raises(domi.DomiError, match="row 3: a quoted cell takes in the 2 rows below"):
        trained("a", '"', "b", '"', "a", mark=mark)
    assert len(trained("a", '"two\nlines"', "a", mark=mark)) == 3


def test_limits_are_refused_for_their_own_cause(write):
    with pytest.raises(
        domi.DomiError, match="header in row 51, and it must be within the first 50"
    ):
        domi.load(write(*["a note"] * 50, "domain,u,label", "a,1,x"))
    with pytest.raises(domi.DomiError, match="row 2: a cell is over the 131,072 characters"):
        domi.load(write("domain,u,label", f"a,{'z' * 150_000},x"))


def test_one_row_as_a_series_names_the_remedy(trained):
    frame = pd.DataFrame({"u": [1.5], "other": ["a"]})
    with pytest.raises(domi.DomiError, match=r"frame.iloc\[\[0\]\]"):
        read_like(frame.iloc[0], trained("1", "2"))


def test_nothing_is_fitted_on_held_out_domains():
    def training_rows(frame):
        given = domi.data.load_splits(frame)
        return with_training_encoding(comparison_splits(given, 0.2)(0))

    rows = np.arange(100)
    days = pd.Timestamp("2024-01-01") + pd.to_timedelta(rows * 7 % 90, "D")
    columns = {"seen": days, "ward": np.resize(["a", "b", "c"], 100), "dose": rows * 3.0 % 7}
    frame = pd.DataFrame(columns | {"domain": rows % 10, "label": rows // 10 % 2})
    before = training_rows(frame)
    held = frame.domain.isin(before.test.domain_names)
    frame.loc[held, "seen"] += pd.Timedelta(days=900, hours=5)
    frame.loc[held, ["ward", "dose"]] = "new", np.nan
    after = training_rows(frame)
    assert after.train.feature_names == before.train.feature_names
    np.testing.assert_array_equal(after.train.x, before.train.x)
    assert (after.test.x[:, 0] > 1).all()


def test_smiles_go_with_further_columns(write, tmp_path, caplog):
    molecules = ["C" * n + end for n in range(1, 5) for end in ("O", "N", "Cl")]
    rows = [(s, ph, "water" if ph < 9 else "oil") for s in molecules for ph in (2.0, 7.4, 10.0)]
    frame = pd.DataFrame(rows, columns=["smiles", "ph", "solvent"])
    frame = frame.assign(domain=np.arange(36) % 4, label=frame.ph + 5 * frame.smiles.str.count("N"))
    frame.loc[0, "ph"] = None
    caplog.set_level("INFO", "domi_jax")
    alone = domi.load(frame, task="regression")
    assert "unused: 'ph', 'solvent'; feature_columns can name them beside it" in caplog.text
    for more in ({}, {"smiles_column": "smiles"}):
        data = domi.load(
            frame, feature_columns=["smiles", "ph", "solvent"], task="regression", **more
        )
        assert data.feature_names == ["ph", "ph is missing", "solvent=oil", "solvent=water"]
        np.testing.assert_array_equal(data.x[:][:, 4:], alone.x[:])
    domi.train(data, domi.select(data, 3, sampler="auto"), "linear").save(tmp_path / "model")
    new = write("solvent,ph,smiles", "water,2,CCCCCO", "water,7.4,CCCCCO", "water,2,CCCCCN")
    low, high, amine = domi.Result.load(tmp_path / "model").predict(new)
    assert high - low > 3 and amine - low > 3  # they are 5.4 and 5
    runs = domi.compare(data, 2, samplers=["auto"], learner="linear", seeds=2).records
    # The molecule explains under half of the label's variance, and the pH the rest.
    assert min(run.test for run in runs if run.arm == "all") > 0.5


def deep_png(values):
    def chunk(kind, body):
        return (
            struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))
        )

    height, width, channels = values.shape
    header = struct.pack(">IIBBBBB", width, height, 16, {2: 4, 3: 2, 4: 6}[channels], 0, 0, 0)
    lines = zlib.compress(b"".join(b"\0" + row.astype(">u2").tobytes() for row in values))
    return (
        b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + chunk(b"IDAT", lines) + chunk(b"IEND", b"")
    )


@pytest.mark.parametrize("kind", ["rgba", "grey and alpha", "ppm", "plain ppm"])
def test_sixteen_bit_images_are_rescaled(tmp_path, kind):
    grey = 1000 + 4 * np.arange(256).reshape(16, 16, 1)
    colour, alpha = np.repeat(grey, 3, 2), np.full_like(grey, 65535)
    alpha[8, 8] = 0
    content = {
        "rgba": deep_png(np.dstack([colour, alpha])),
        "grey and alpha": deep_png(np.dstack([grey, alpha])),
        "ppm": b"P6 16 16 65535\n" + colour.astype(">u2").tobytes(),
        "plain ppm": f"P3 16 16 4095\n{' '.join(map(str, colour.ravel()))}\n".encode(),
    }[kind]
    (tmp_path / "site").mkdir()
    (tmp_path / "site" / f"scan.{'ppm' if 'ppm' in kind else 'png'}").write_bytes(content)
    expected = np.arange(256).reshape(16, 16)
    expected[8, 8] = expected[8, 8] if "ppm" in kind else 255
    np.testing.assert_array_equal(domi.load(tmp_path).x[0][..., 1], expected)


def test_encoded_arrays_follow_each_seed_s_encoding():
    rows = np.arange(100)
    days = pd.Timestamp("2024-01-01") + pd.to_timedelta(rows * 7 % 90, "D")
    frame = pd.DataFrame({"seen": days, "ward": (rows % 10).astype(str), "dose": rows * 3.0 % 7})
    frame = frame.assign(ward="w" + frame.ward, domain=rows % 10, label=frame.dose > 3)
    data, options = domi.load(frame), {"samplers": ["auto"], "learner": "linear", "seeds": 2}
    by_array, by_frame = (
        domi.compare(data, 2, target=t, **options) for t in (data.x[:30], frame[:30])
    )
    assert [r.selection["lists"] for r in by_array.records] == [
        r.selection["lists"] for r in by_frame.records
    ]
