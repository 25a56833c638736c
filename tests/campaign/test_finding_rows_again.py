"""A label stays on its row, whatever happens to the data."""

import io
import json
import os
import shutil
from collections import Counter
from hashlib import sha256
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import ExifTags, Image

import domi_jax as domi
from domi_jax.campaign.identity.content_keys import content_columns, content_keys
from domi_jax.campaign.identity.description import photo_digest

pytestmark = pytest.mark.usefixtures("in_an_empty_folder")

TRIALS = int(os.environ.get("DOMI_TRIALS", 40))  # more for a longer search


def made_up_table(random, count=48):
    """Its rows differ in little, and `who` is the test's own name for each."""
    frame = pd.DataFrame(
        {"domain": random.choice(list("AB"), count), "sex": random.choice(list("fm"), count)}
    )
    start = pd.Timestamp("2024-01-01")
    swapped = [*(1 + np.argwhere(np.ones((7, 7))))[: count - 1], (1, 25)]
    kinds = {
        "day": lambda: [pd.Timestamp(2024, *pair) for pair in swapped],
        "hour": lambda: start + pd.to_timedelta(np.arange(count) * 7 + 12 * 24, "h"),
        "second": lambda: start + pd.to_timedelta(np.arange(count) * 41 + 20 * 86400, "s"),
        "dose": lambda: random.normal(size=count),
        "level": lambda: 1 + random.integers(400, size=count) / 1e4,
        "patient_id": lambda: np.arange(1, count + 1),
        "index": lambda: np.arange(count),
        "barcode": lambda: 4006381333931 + 1000 * random.permutation(count),
        "code": lambda: random.choice(["007", "7", "V57", "x1", "y2", "z3"], count),
    }
    for name in random.choice(list(kinds), random.integers(1, 4), replace=False):
        frame[name] = kinds[name]()
    return frame.assign(who=[f"row{n}x" for n in range(count)])


def as_a_spreadsheet_saves(frame, random):
    frame = frame.copy()
    for name, column in frame.items():
        if column.dtype.kind == "M":
            frame[name] = column.dt.strftime("%d/%m/%Y" + (" %H:%M" if name != "day" else ""))
        elif column.dtype.kind == "f":
            frame[name] = column.round(random.choice([2, 9]))
        elif name == "barcode":
            frame[name] = column.map("{:.5E}".format)
        elif name == "code":
            frame[name] = column.replace("007", "7")
    return frame


def changed(frame, random):
    steps = [
        step
        for step in ("delete", "add", "sort", "renumber", "column", "save")
        if random.random() < 0.4
    ]
    if "delete" in steps:
        frame = frame.drop(random.choice(frame.index[:-1], 4, replace=False))
    if "add" in steps:
        more = frame[:3].assign(domain="C", who=["new1x", "new2x", "new3x"])
        for name in {"patient_id", "index"} & set(frame):
            more[name] = frame[name].max() + np.arange(1, 4)
        frame = pd.concat([frame, more], ignore_index=True)
    if "sort" in steps:
        frame = frame.sample(frac=1, random_state=random)
    if "renumber" in steps and "index" in frame:
        frame = frame.assign(index=range(len(frame)))
    if "column" in steps:
        frame = frame.assign(weight=random.normal(size=len(frame)).round(3))
    return (as_a_spreadsheet_saves(frame, random) if "save" in steps else frame), steps


def hand_in(filled, random):
    """As people return a sheet. Spreadsheets and people spell its labels in their own ways."""
    path, way = Path("campaign/round-1.csv"), random.integers(5)
    filled = filled.assign(label=[t.upper() if random.random() < 0.2 else t for t in filled.label])
    if way == 0:
        filled.sample(frac=1, random_state=random).to_csv(path, index=False, sep=";")
    elif way == 1:
        Path("campaign/back").mkdir()
        filled[["key", "label"]].to_csv("campaign/back/anna.csv", index=False)
    elif way == 2:
        filled.assign(Label=filled.label, label="").to_csv(path, index=False)
    elif way == 3:
        lines = path.read_text("utf-8-sig").splitlines()
        path.write_text("\n".join(map(";".join, zip(lines, ["", *filled.label], strict=True))))
    else:
        with pd.ExcelWriter("campaign/labels.xlsx") as book:
            filled[::2].to_excel(book, sheet_name="Anna", index=False)
            filled[1::2].to_excel(book, sheet_name="Ben", index=False)


def start_as_version1(path, rows):
    """What the first release wrote for those rows."""
    data = domi.load(path)
    columns, cells = content_columns(data), pd.read_csv(path, dtype=str).iloc[rows]
    Path("campaign").mkdir()
    record = {"format": "domi-campaign", "version": 1, "key_columns": columns}
    Path("campaign/campaign.json").write_text(json.dumps(record))
    cells.insert(0, "key", [f"r{key:016x}" for key in content_keys(data, columns)[rows]])
    cells.insert(2, "row", np.array(rows) + 2)
    cells.assign(label="").to_csv("campaign/round-1.csv", index=False)


@pytest.mark.parametrize("version", [1, 2])
def test_no_mix_of_changes_puts_a_label_on_a_wrong_row(version, ask, sheet):
    outcomes = Counter()
    for seed in range(TRIALS):
        random = np.random.default_rng(seed)
        shutil.rmtree("campaign", ignore_errors=True)
        before = made_up_table(random)
        before.drop(columns="who").to_csv("data.csv", index=False)
        if version == 1:
            start_as_version1("data.csv", np.sort(random.permutation(len(before))[:20]))
        else:
            ask(domains=1, repeats=True)
        filled = sheet().assign(label=lambda s: before.who.to_numpy()[s.row.astype(int) - 2])  # noqa: B023
        hand_in(filled, random)
        after, steps = changed(before, random)
        after.drop(columns="who").to_csv("data.csv", index=False)
        try:
            data = domi.load("data.csv", label_sheets="campaign")
        except domi.DomiError as error:
            assert "row " in str(error) or "round-1" in str(error), (seed, steps)
            assert {"sort", "delete", "save"} & set(steps), (seed, steps, error)
            outcomes["refused"] += "delete" not in steps
            continue
        outcomes["read"] += 1
        labels = pd.Series(data.y).str.lower()
        # Rows that were, and are, equal in every cell can stand for each other.
        # Version 1 noted no lookalikes, so there it is enough that they are equal now.
        known = before if version == 2 else pd.concat([before, after])
        cells = dict(
            zip(known.who, known.drop(columns="who").astype(str).values.tolist(), strict=True)
        )
        for who, label in zip(after.who, labels, strict=True):
            assert label in ("", who) or (
                cells[label] == cells.get(who) and "column" not in steps
            ), (seed, steps)
        twins = set(before.who[before.drop(columns="who").duplicated(keep=False)])
        assert set(filled.label) - twins <= set(labels), (seed, steps)
    assert outcomes["read"] > 2 * outcomes["refused"]


def labelled_by_place(frame, ask, fill, **how):
    frame.to_csv("data.csv", index=False)
    ask(**how or {"domains": 1})
    return fill(lambda sheet: [f"row{int(row) - 2}x" for row in sheet.row])


def assert_on_their_rows(frame, count, **saving):
    frame.to_csv("data.csv", index=False, **saving)
    data = domi.load("data.csv", label_sheets="campaign")
    assert data.labelled.sum() == count
    assert (data.y == [f"row{n}x" for n in frame.index])[data.labelled].all()


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize(
    "column",
    [
        {"day": pd.date_range("2024-01-01", periods=150)},
        {"time": pd.date_range("2024-03-04", periods=150, freq="h")},
        {"patient_id": np.arange(1, 151)},
    ],
    ids=["days", "hours", "patients"],
)
def test_rows_that_differ_in_one_cell_survive_sorting(version, column, ask, fill):
    frame = pd.DataFrame({"domain": "A", "age": np.arange(150) % 2, **column})
    if version == 1:
        frame.to_csv("data.csv", index=False)
        start_as_version1("data.csv", np.arange(150))
        fill([f"row{n}x" for n in range(150)])
    else:
        labelled_by_place(frame, ask, fill, domains=1, repeats=True)
    shuffled = frame.assign(ward="east").sample(frac=1, random_state=0)
    assert_on_their_rows(shuffled, 150)
    ask(rows=1)  # which records the rows of version 1
    assert json.loads(Path("campaign/campaign.json").read_text())["version"] == 3
    assert_on_their_rows(shuffled[::-1], 150)


def test_a_spreadsheet_may_drop_seconds_digits_and_zeros(ask, fill):
    random = np.random.default_rng(0)
    frame = pd.DataFrame({"domain": "A", "dose": random.normal(size=60), "ok": True})
    frame["time"] = pd.Timestamp("2024-01-13") + pd.to_timedelta(np.arange(60) * 4321, "s")
    frame["barcode"], frame["zip"] = 4006381333931 + np.arange(60), "00501"
    labelled_by_place(frame, ask, fill)
    saved = frame.assign(barcode="4,00638E+12", zip=501, ok="TRUE").sample(frac=1, random_state=0)
    how = {"sep": ";", "decimal": ",", "date_format": "%d.%m.%Y %H:%M", "float_format": "%.4f"}
    assert_on_their_rows(saved, 60, **how)


def test_rows_that_have_become_alike_are_refused_once_they_move(ask, fill):
    times = pd.Timestamp("2024-01-13") + pd.to_timedelta(np.arange(12) * 20, "s")
    frame = pd.DataFrame({"domain": "A", "time": times})
    labelled_by_place(frame, ask, fill, domains=1, repeats=True)
    assert_on_their_rows(frame, 12, date_format="%Y-%m-%d %H:%M")
    # Of each three that share a minute, only the last is left.
    for moved in (frame[::-1], frame[2::3]):
        moved.to_csv("data.csv", index=False, date_format="%Y-%m-%d %H:%M")
        with pytest.raises(domi.DomiError, match=r"round-1.csv, row 2 \(then row 2\).*seconds"):
            domi.load("campaign")
    assert domi.load("campaign", skip_bad=True).y is None


def measurements(count=60, **more):
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.normal(size=(count, 3)).round(4), columns=list("abc"))
    return frame.assign(domain=[f"site{n % 4}" for n in range(count)], **more)


def survey(count=60, **more):
    """Most of its rows have twins, at their own site and at others."""
    random = np.random.default_rng(0)
    answers = {"sex": random.choice(["f", "m"], count), "smokes": random.integers(2, size=count)}
    return pd.DataFrame({"domain": [f"site{n % 4}" for n in range(count)], **answers, **more})


ALL_ROWS = {"domains": 4, "repeats": True}
SHUFFLED = np.random.default_rng(1).permutation(9000)[:60]


def assert_stops(frame, cause="cannot be found"):
    frame.to_csv("data.csv", index=False)
    with pytest.raises(domi.DomiError, match=cause):
        domi.load("campaign")


@pytest.mark.parametrize("table", [measurements, survey])
@pytest.mark.parametrize(
    "column",
    [
        {"accession": [f"S24-{n}" for n in SHUFFLED]},
        {"MRN": 4_000_000 + SHUFFLED},
        {"case": [f"C{n}" if at != 30 else "" for at, n in enumerate(SHUFFLED)]},
        {"patient_id": SHUFFLED},
        {"id": np.arange(1, 61)},
        {"sample": [f"S{n:03}" for n in range(60)]},
    ],
    ids=lambda column: next(iter(column)),
)
def test_a_corrected_cell_keeps_its_label_if_the_row_has_an_id(table, column, ask, fill):
    frame = table(**column)
    labelled_by_place(frame, ask, fill, **ALL_ROWS)
    number = "a" if table is measurements else "smokes"
    frame.loc[[5, 58], number] = 1 - frame[number]
    frame.loc[20, "domain"] = "site1"
    assert_on_their_rows(frame.sample(frac=1, random_state=0), 60)


@pytest.mark.parametrize("name", ["Unnamed: 0", "id", "serial"])
@pytest.mark.parametrize("gone", [0, 30, 57, 59])
def test_numbering_the_rows_anew_moves_no_label(name, gone, ask, fill):
    frame = measurements()[["a"]].assign(domain="A", **{name: np.arange(60)})
    frame.to_csv("data.csv", index=False)
    ask(domains=1)
    fill(lambda sheet: ["fox" if int(row) - 2 == gone else "" for row in sheet.row])
    frame = pd.concat([frame.drop(gone), frame[:1].assign(a=0.5)]).assign(**{name: np.arange(60)})
    assert_stops(frame, rf"then row {gone + 2}\b")
    assert domi.load("campaign", skip_bad=True).y is None


def test_labels_outlast_numbers_that_are_no_longer_given(ask, fill):
    frame = measurements(index=np.arange(60)).assign(domain=np.repeat(list("ABC"), 20))
    labelled_by_place(frame, ask, fill, domains=1, exclude=["A", "B"])
    assert_on_their_rows(frame[20:].assign(index=np.arange(40)), 20)


def test_equal_rows_outlast_a_new_index_unless_one_is_gone(ask, fill):
    frame = pd.concat([measurements(20), measurements(20)[:5]]).assign(index=np.arange(25))
    frame.to_csv("data.csv", index=False)
    ask(**ALL_ROWS)
    fill(lambda sheet: np.where(sheet.row.astype(int) < 20, "a" + sheet.a + "x", ""))
    frame[::-1].assign(index=np.arange(25)).to_csv("data.csv", index=False)
    data = domi.load("campaign")
    assert sorted(data.y[data.labelled]) == sorted(f"a{a}x" for a in frame.a[:18])
    assert (data.y == [f"a{a}x" for a in frame.a[::-1]])[data.labelled].all()
    assert_stops(frame[1:].assign(index=np.arange(24)), r"1 label .*then row 2\)")


def test_ids_that_went_to_other_rows_move_no_label(ask, fill):
    frame = measurements(accession=[f"S24-{n}" for n in SHUFFLED])[["domain", "a", "accession"]]
    labelled_by_place(frame.assign(domain="A"), ask, fill)
    frame.loc[[3, 4], "accession"] = frame.accession[[4, 3]].to_numpy()
    assert_stops(frame.assign(domain="A"), "2 labels")


@pytest.mark.parametrize("table", [measurements, survey])
@pytest.mark.parametrize(
    "names",
    [
        {"site1": "North ridge"},
        {"site1": "site2"},
        {"site1": 1, "site2": 2},
        {"site1": "site0", "site2": "site1"},
        {"f": "w"},
    ],
)
def test_renaming_while_dropping_a_site_loses_nothing(table, names, ask, fill):
    frame = table(sex=list("ffm" * 20))
    labelled_by_place(frame, ask, fill, **ALL_ROWS)
    filled = fill(lambda s: np.where(s.domain == "site0", "", s.sex + "ox"))
    if table is measurements or "f" not in names:
        frame = frame[frame.domain != "site0"]
    frame.replace(names).to_csv("data.csv", index=False)
    data = domi.load("campaign")
    if table is measurements or names != {"site1": "site2"}:  # there, twins have met
        assert data.labelled.sum() == (filled.label != "").sum()
        assert (data.labelled == (frame.domain != "site0")).all()
    assert (data.y == frame.sex + "ox")[data.labelled].all()


def test_labels_follow_sites_whose_names_were_swapped(ask, fill):
    frame = survey()
    labelled_by_place(frame, ask, fill, **ALL_ROWS)
    assert_on_their_rows(frame.replace({"site0": "site1", "site1": "site0"}), 60)


@pytest.mark.parametrize("as_arrays", [False, True])
def test_a_dropped_site_leaves_no_label_to_another_with_the_same_rows(as_arrays, ask, fill):
    compounds = measurements(20).drop(columns="domain")

    def assays(*names):
        frame = pd.concat([compounds.assign(domain=name) for name in names])
        if as_arrays:
            np.savez(
                "data.npz", x=frame[list("abc")].to_numpy(), domain=np.array(list(frame.domain))
            )
        else:
            frame.to_csv("data.csv", index=False)
        return "data.npz" if as_arrays else "data.csv"

    ask(assays("A", "B"), domains=1, exclude=["B"], repeats=True)
    fill(["fox"] * 20)
    assays("B")
    with pytest.raises(domi.DomiError, match="20 labels"):
        domi.load("campaign")
    assays("North")
    assert domi.load("campaign").labelled.all()


def test_columns_may_go_change_their_names_or_be_filled_in(ask, fill):
    frame = measurements(notes="")
    labelled_by_place(frame, ask, fill, **ALL_ROWS)
    assert_on_their_rows(frame.assign(notes=list("xyz" * 20))[::-1], 60)
    assert_on_their_rows(frame.drop(columns="a").rename(columns={"b": "mass"})[::-1], 60)
    assert_stops(frame.drop(columns=list("ab")).assign(c=0), "no column 'a', 'b'")


def test_skip_bad_holds_for_the_faults_that_it_was_given_for(ask, fill):
    frame = measurements()
    rows = labelled_by_place(frame, ask, fill, rows=10).row.astype(int) - 2
    first, second = frame.index.difference(rows)[:2]
    frame = frame.drop(rows[0]).astype({"a": object})
    assert_stops(frame, rf"1 label .*round-1.csv, row 2 \(then row {rows[0] + 2}\).*skip_bad")
    frame.loc[first, "a"] = "broken"
    frame.to_csv("data.csv", index=False)
    for how in ({"skip_bad": True}, {}):
        ask("campaign", None, rows=5, **how)
        data = domi.load("campaign")
        assert (len(data), data.labelled.sum()) == (58, 9)
    frame[::-1].to_csv("data.csv", index=False)
    assert domi.load("campaign").labelled.sum() == 9

    assert_stops(frame.drop(rows[1]), r"the row of 1 label .*round-1.csv, row 3 ")
    assert_stops(frame.assign(a=frame.a.mask(frame.index == second, "broken")), "1 bad row more")
    frame.to_csv("data.csv", index=False)
    filled = fill(["fox"] * 10)
    filled[1:2].assign(label="owl").to_csv("campaign/ben.csv", index=False)
    assert_stops(frame, "one row has two labels")
    ask("campaign", None, rows=5, skip_bad=True)
    assert domi.load("campaign").labelled.sum() == 8
    filled[1:3].assign(label="owl").to_csv("campaign/ben.csv", index=False)
    assert_stops(frame, "one row has two labels.*row 4")


def photo(path, number, taken="2020:01:01 10:00:00"):
    """The same `number` gives the same pixels."""
    pixels = np.random.default_rng(number).integers(256, size=(16, 24, 3), dtype=np.uint8)
    exif = Image.Exif()
    exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.DateTimeOriginal] = taken
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path, exif=exif)


@pytest.fixture(params=["jpg", "png"])
def cameras(request, ask, fill):
    """Eight photos, each labelled with its own path."""
    paths = [f"cam{number % 2}/{number}.{request.param}" for number in range(8)]
    for number, path in enumerate(paths):
        photo(f"photos/{path}", number)
    ask("photos", domains=2)
    fill(lambda sheet: sheet.path)
    return paths


def labels_by_path(*source, **how):
    data = domi.load(*source or ["campaign"], **how)
    return dict(zip(data.origins[data.labelled], data.y[data.labelled], strict=True))


def test_a_copy_or_a_tag_takes_no_label_from_a_photo(cameras):
    shutil.copytree("photos/cam0", "photos/backup")
    for number, path in enumerate(cameras[:4]):
        photo(f"photos/{path}", number, taken="2021:06:01 11:00:00")
    assert labels_by_path() == {path: path for path in cameras}


def test_a_label_follows_its_pixels_and_not_a_name(cameras):
    first, second, third = cameras[0], cameras[2], cameras[4]
    photo(f"photos/{first}", 2)
    photo(f"photos/{second}", 0, taken="2021:06:01 11:00:00")
    Path("photos/cam1").rename("photos/north")
    found = labels_by_path()
    assert (found[first], found[second], len(found)) == (second, first, 8)
    assert found[cameras[1].replace("cam1", "north")] == cameras[1]
    shutil.copytree("photos/north", "photos/backup")
    with pytest.raises(domi.DomiError, match=r"several photos have its pixels.*backup/1.*north/1"):
        domi.load("campaign")
    shutil.rmtree("photos/backup")
    photo(f"photos/{third}", 99)
    with pytest.raises(domi.DomiError, match=f"then {third}.*other pixels"):
        domi.load("campaign")


def test_photos_of_version_1_survive_a_copy_and_a_new_date(ask):
    paths = [f"cam{number % 2}/{number}.jpg" for number in range(8)]
    for number, path in enumerate(paths):
        photo(f"photos/{path}", number)
    data = domi.load("photos")
    keys = [f"r{key:016x}" for key in content_keys(data, [])]
    Path("campaign").mkdir()
    Path("campaign/campaign.json").write_text(
        '{"format":"domi-campaign","version":1,"key_columns":[]}'
    )
    lines = pd.DataFrame({"key": keys, "path": data.origins, "label": data.origins})
    lines.to_csv("campaign/round-1.csv", index=False)
    shutil.copytree("photos/cam0", "photos/backup")
    for number in (1, 3, 5, 7):
        photo(f"photos/{paths[number]}", number, taken="2021:06:01 11:00:00")
    assert labels_by_path("photos", label_sheets="campaign") == {path: path for path in paths}
    with pytest.raises(domi.DomiError, match="does not know where its data is"):
        domi.load("campaign")
    ask("photos", rows=1)
    assert labels_by_path() == {path: path for path in paths}


def test_the_stored_digests_and_keys_never_change():
    """Campaigns hold them: those of version 1 the keys, and later ones the digests."""
    Path("data.csv").write_text("domain,dose,ward,day\nA,1.5,east,2024-01-31\nB,,west,2024-02-01\n")
    data = domi.load("data.csv")
    assert content_keys(data, content_columns(data)).tolist() == [
        0x7F2A3C777E7E7BA3,
        0xF500542A3468E748,
    ]
    Image.new("L", (2, 1), 7).save(file := io.BytesIO(), "PNG")
    assert photo_digest(io.BytesIO(file.getvalue())) == sha256(b"(2, 1)\7\7").hexdigest()[:24]
    jpeg = b"\xff".join([b"", b"\xd8", b"\xe1\0\4xx", b"\xdb\0\3q", b"\xda\0\2scan", b"\xd9more"])
    assert (
        photo_digest(io.BytesIO(jpeg)) == sha256(b"\xff\xdb\0\3q\xff\xda\0\2scan").hexdigest()[:24]
    )
