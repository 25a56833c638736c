"""One table in every format gives the same data, and each format has its limits."""

import gzip
import json

import numpy as np
import openpyxl
import pandas as pd
import pytest
import scipy.sparse

import domi_jax as domi
from domi_jax.data import load
from domi_jax.data.tables import parquet, text_files, workbook


@pytest.fixture
def frame():
    n = np.arange(24)
    return pd.DataFrame(
        {
            "domain": np.repeat(["north", "south", "Zürich"], 8),
            "label": np.where(n == 5, None, np.where(n % 2, "yes", "no")),
            "dose": np.where(n % 5 == 1, np.nan, n * n / 8),
            "day": pd.Timestamp("2023-01-01") + pd.to_timedelta(n * 17, "D"),
            "colour": np.array(["red", "blue", None])[n % 3],
            "urgent": n % 4 == 0,
        }
    )


def as_r_writes(frame, path, **how):
    frame.set_axis([f"r{n}" for n in range(24)]).to_csv(path, na_rep="", **how)


WRITERS = {
    "a.csv.gz": lambda frame, path: frame.to_csv(path, index=False),
    "a.xlsx": lambda frame, path: frame.to_excel(path, index=False, startrow=2, startcol=1),
    "a.jsonl": lambda f, path: f.to_json(path, orient="records", lines=True, date_format="iso"),
    "a.ndjson.gz": lambda f, path: f.to_json(path, orient="records", lines=True, date_format="iso"),
    "a.parquet": lambda frame, path: frame.to_parquet(path),
    "write.csv": as_r_writes,
    "write.table.tsv": lambda frame, path: as_r_writes(frame, path, sep="\t", index_label=False),
}


def assert_same(data, clean):
    assert data.feature_names == clean.feature_names
    np.testing.assert_array_equal(data.x, clean.x)
    assert (data.y.tolist(), data.domain.tolist()) == (clean.y.tolist(), clean.domain.tolist())


@pytest.fixture
def clean(frame, tmp_path):
    frame.to_csv(tmp_path / "clean.csv", index=False)
    data = load(tmp_path / "clean.csv")
    assert data.x.shape == (24, 2 + 5 + 3 + 1)
    return data


@pytest.mark.parametrize("name", WRITERS)
def test_files(frame, clean, tmp_path, name):
    WRITERS[name](frame, tmp_path / name)
    assert_same(load(tmp_path / name), clean)


def test_data_frames(frame, clean):
    assert_same(load(frame), clean)
    assert_same(load(frame.convert_dtypes().set_index("domain")), clean)
    assert_same(domi.DomainData(frame.iloc[:, 2:], frame.label, frame.domain), clean)


def test_a_folder_of_parquet_files(frame, clean, tmp_path, refusal):
    (folder := tmp_path / "parts").mkdir()
    (folder / "_SUCCESS").touch()
    for part in range(12):
        frame[2 * part : 2 * part + 2].to_parquet(folder / f"part.{part}.parquet", index=False)
    assert_same(load(folder), clean)
    frame[["domain"]].to_parquet(folder / "other.parquet")
    assert "differ in the columns" in refusal(load, folder)

    frame.assign(domain=np.repeat(["007", "7", "a b"], 8)).to_parquet(
        tmp_path / "hive", partition_cols=["domain"]
    )
    data = load(tmp_path / "hive")
    assert data.domain_names == ["007", "7", "a b"]
    np.testing.assert_array_equal(data.x, clean.x)


def test_rs_write_table_with_spaces(table):
    data = load(table('"domain" "label" "v"\n"1" "a b" "x" 1.5\n"2" "c" "y" NA\n', "a.txt"))
    assert (data.domain_names, data.x.tolist()) == (["a b", "c"], [[1.5, 0], [1.5, 1]])


def test_a_workbook_is_read_as_it_is_shown(tmp_path, refusal):
    book = openpyxl.Workbook()
    book.active.append(["Read me first"])
    sheet = book.create_sheet("visits")
    sheet.append(["domain", "label", "rate", "mass"])
    for row in ([7, "a", 0.125, 1.234], [8, "b", 0.5, "#DIV/0!"], ["Total", None, 0.625, 1.234]):
        sheet.append(row)
        sheet.cell(sheet.max_row, 1).number_format = "000"
        sheet.cell(sheet.max_row, 3).number_format = "0%"
    sheet.insert_rows(3)
    for place, value in enumerate([7, "a", "25%", 2], start=1):
        sheet.cell(3, place, value).number_format = "000"
    book.save(path := tmp_path / "a.xlsx")
    data = load(path)
    assert data.domain_names == ["007", "008"]
    np.testing.assert_allclose(data.x, [[0.125, 1.234, 0], [0.25, 2, 0], [0.5, 1.617, 1]])

    book.copy_worksheet(sheet).title = "later"
    book.save(path)
    assert "'visits', 'later'; name one with sheet" in refusal(load, path)
    assert len(load(path, sheet="Later")) == 3


def test_formulas_without_results_are_no_gaps(tmp_path, refusal):
    book = openpyxl.Workbook()
    for row in (["domain", "label", "v", "w"], ["x", "a", 1, "=C2*2"], ["x", "b", 5, "=C3*2"]):
        book.active.append(row)
    book.save(path := tmp_path / "a.xlsx")
    assert "cell D2 has a formula" in refusal(load, path)

    book.active["D2"].value, book.active["D2"].number_format = None, "0.00"  # stored, but empty
    book.save(path)
    assert "cell D3 has a formula" in refusal(load, path)
    book.active["D3"] = 10
    book.save(path)
    assert len(load(path)) == 2


def test_a_sparse_matrix_stays_sparse(refusal):
    matrix = scipy.sparse.coo_array(([1.5, 2.0], ([0, 99_999], [3, 999_999])))
    data = domi.DomainData(matrix, None, np.arange(100_000) % 3)
    assert data.subset([99_999, 0]).x[:][:, [3, -1]].tolist() == [[0, 2], [1.5, 0]]
    assert "row 1" in refusal(
        domi.DomainData, scipy.sparse.csr_array([[0], [np.nan]]), None, [1, 2]
    )


def test_a_sparse_matrix_is_selected_and_trained_on_as_a_dense_one(blobs):
    dense = blobs()
    sparse = domi.DomainData(scipy.sparse.csr_matrix(dense.x), dense.y, dense.domain)
    answers = []
    for data, x in ((dense, dense.x), (sparse, scipy.sparse.csc_array(dense.x))):
        selection = domi.select(data, 3, features="raw", sampler="greedy")
        answers.append(domi.train(data, selection, epochs=1).probabilities(x))
    np.testing.assert_allclose(*answers, atol=1e-6)


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("a.csv.gz", gzip.compress(b"domain,v\n" + b"x,1\n" * 99)[:-12], "cannot unpack"),
        ("a.csv.gz", b"domain,v\nx,1\n", "cannot unpack"),
        ("a.jsonl", b'{"domain": "x"}\n{"domain": \n', "line 2, is not valid JSON"),
        ("a.jsonl", b"[1, 2]\n", "line 1, is no JSON object"),
        ("a.jsonl", b'{"a":' * 50, "deeper than the 32 levels"),
        ("a.jsonl", json.dumps(dict.fromkeys(range(10_001))).encode(), "10,000 different keys"),
    ],
    ids=range(6),
)
def test_damaged_files(table, refusal, name, content, words):
    assert words in refusal(load, table(content, name))


@pytest.mark.parametrize(
    ("name", "module", "limit"),
    [
        ("a.csv.gz", text_files, "MAX_GUNZIPPED_BYTES"),
        ("a.jsonl", text_files, "MAX_TEXT_BYTES"),
        ("a.jsonl", text_files, "MAX_JSON_CELLS"),
        ("a.xlsx", workbook, "MAX_WORKBOOK_BYTES"),
        ("a.xlsx", workbook, "MAX_CELLS"),
        ("a.parquet", parquet, "MAX_UNPACKED_BYTES"),
    ],
)
def test_limits(frame, tmp_path, refusal, monkeypatch, name, module, limit):
    WRITERS[name](frame, tmp_path / name)
    monkeypatch.setattr(module, limit, 100)
    assert "the 100 " in refusal(load, tmp_path / name)


def test_a_folder_has_a_limit_of_files(tmp_path, refusal, monkeypatch):
    monkeypatch.setattr(parquet, "MAX_FILES", 2)
    for part in range(3):
        (tmp_path / f"{part}.parquet").touch()
    assert "more than the 2 Parquet files" in refusal(load, tmp_path)
