import csv
import subprocess
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from domi_jax.data import LoadOptions, load

CLEAN = """\
domain,label,dose,colour
007,café,1.5,red
7,tea,-0.25,blue
NA,café,1200,red
=1+1,tea,3e-2,green
"""
X = np.float32([[1.5, 0, 0, 1], [-0.25, 1, 0, 0], [1200, 0, 0, 1], [0.03, 0, 1, 0]])
LINES = CLEAN.splitlines()
SEMICOLONS = CLEAN.replace(",", ";").replace(".", ",")


def test_clean_table(table):
    data = load(table(CLEAN))
    np.testing.assert_array_equal(data.x, X)
    assert data.domain.tolist() == ["007", "7", "NA", "=1+1"]
    assert data.y.tolist() == ["café", "tea", "café", "tea"]
    assert data.feature_names == ["dose", "colour=blue", "colour=green", "colour=red"]
    assert (data.kind, data.origin_name, data.origins.tolist()) == ("vectors", "row", [2, 3, 4, 5])


SAVED = {
    "semicolons and decimal commas": SEMICOLONS,
    "thousands with points": SEMICOLONS.replace("1200", "1.200"),
    "thousands with spaces": SEMICOLONS.replace("1200", "1\u202f200,0"),
    "thousands with commas": CLEAN.replace("1200", '"1,200"'),
    "real minus": CLEAN.replace("-", "−"),
    "BOM": CLEAN.encode("utf-8-sig"),
    "Excel's Unicode text": CLEAN.replace(",", "\t").encode("utf-16"),
    "Windows-1252": CLEAN.encode("cp1252"),
    "decomposed accents": CLEAN.replace("é", "e\u0301"),
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "header case and spaces": CLEAN.replace("domain,label", " Domain , LABEL"),
    "spaces after commas": CLEAN.replace(",", ", "),
    "empty rows": "\n" + CLEAN.replace("\n", "\n\n,,,\n"),
    "empty columns": "".join(f",{line},,\n" for line in LINES),
    "title": "Doses, by domain, 2024\ndomain\n\n" + CLEAN,
    "sep line": "sep=;\n" + SEMICOLONS,
    "pandas index": "".join(f"{n - 1 if n else ''},{line}\n" for n, line in enumerate(LINES)),
    "repeated header": "\n".join([*LINES[:3], LINES[0], *LINES[3:]]),
    "all quoted": "".join('"' + line.replace(",", '","') + '"\n' for line in LINES),
}


@pytest.mark.parametrize("how", SAVED)
def test_files_as_people_save_them(table, how):
    data, rows = load(table(SAVED[how], "saved.TXT")), np.arange(4)
    np.testing.assert_array_equal(data.x, X)
    assert data.fingerprint(rows) == load(table(CLEAN)).fingerprint(rows)


@pytest.mark.parametrize("content", ['domain,a\nx,"1,234"\n', "domain;a\nx;1.234\n"])
def test_an_open_decimal_mark_is_asked_for(table, refusal, content):
    message = refusal(load, table(content))
    assert "row 2" in message and "decimal='point'" in message
    values = [load(table(content), decimal=mark).x[0, 0] for mark in ("point", "comma")]
    assert sorted(values) == pytest.approx([1.234, 1234])


@pytest.mark.parametrize("mark", ".,")
def test_only_whole_numbers_are_row_numbers(table, caplog, mark):
    rows = "".join(f"x;{n}.0;{995 + n:,};{n}.5\n" for n in range(10))
    written = rows if mark == "." else rows.translate(str.maketrans(".,", ",."))
    data = load(table("domain;saved;grouped;depth\n" + written))
    assert data.x.tolist() == [[n + 0.5] for n in range(10)]
    assert "'saved' (a row number)" in caplog.text and "'grouped' (a row number)" in caplog.text


def test_ids_are_left_out_with_a_notice(table, caplog):
    rows = "".join(f"{n * 7},{n + 1},s{n},d{n % 2},{n * n},{n % 3},\n" for n in range(10))
    path = table("Patient ID,sample,name,domain,valid,ward,notes\n" + rows)
    assert load(path).feature_names == ["valid", "ward"]
    for words in (
        "'Patient ID'",
        "'sample'",
        "'name'",
        "'notes'",
        "feature_columns",
        "no labels",
    ):
        assert words in caplog.text
    assert load(path, feature_columns=["patient_id", "*l*"]).feature_names == [
        "Patient ID",
        "sample",
        "valid",
    ]
    assert load(path, categorical_columns="ward").feature_names[1:] == [
        "ward=0",
        "ward=1",
        "ward=2",
    ]


def test_bad_rows_are_counted_by_column_and_cause(table, refusal, caplog):
    rows = ["x,a,1", "", "x,a,oops", ",a,2", "x,a,1e99", "x,a,4,5", "x,a,12%", "x,a,what", "x,b,6"]
    path = table("\n".join(["Title", "domain,label,v", *rows]))
    causes = (
        "'v' is not a number in 2 rows (row 5: 'oops', row 10: 'what'): categorical_columns",
        "'domain' is empty in 1 row (row 6)",
        "'v' is not finite in 1 row (row 7: '1e99')",
        "more cells than the header's 3 in 1 row (row 8: 4 cells)",
        "'v' has a unit in 1 row (row 9: '12%')",
    )
    message = refusal(load, path)
    assert "table.csv has 6 bad rows (skip_bad" in message
    data = load(path, skip_bad=True)
    assert (data.x.tolist(), data.origins.tolist()) == ([[1], [6]], [3, 11])
    assert data.skipped[:2] == ("row 5: 'v' is not a number ('oops')", "row 6: 'domain' is empty")
    assert all(cause in message and cause in caplog.text for cause in causes)


def test_codes_that_look_alike_stay_distinct_with_a_notice(table, caplog):
    data = load(table("domain,label,v\n007,i,m\n7,I,M\n7,a,m\n"))
    assert (data.domain_names, data.class_names) == (["007", "7"], ["I", "a", "i"])
    said = [line.partition("distinct: ")[2] for line in caplog.messages if "alike" in line]
    assert said == ["'I', 'i'", "'M', 'm'"]


def test_thousands_of_bad_rows_give_a_short_message_and_a_full_list(table, refusal):
    rows = "".join(f"x,a,{n * n}\nx,a,{n}.5\nx,a,={n}{'z' * 300}\n" for n in range(2000))
    message = refusal(load, table("domain,label,v\n" + rows))
    assert len(message) < 800 and "'v' is not a number in 2,000 rows" in message
    with Path(message.rpartition("the full list is in ")[2]).open(encoding="utf-8-sig") as file:
        listed = list(csv.DictReader(file))
    assert [int(each["row"]) for each in listed] == list(range(4, 6002, 3))


def test_like_repeats_the_encoding(table, refusal, caplog):
    train = load(table(CLEAN))
    test = load(
        table("Colour;extra;label;DOSE;domain\nred;1;tea;2,5;z\npink;2;tea;1;z\n"), like=train
    )
    assert test.x.tolist() == [[2.5, 0, 0, 1], [1, 0, 0, 0]] and "'pink'" in caplog.text
    assert "no column 'colour'" in refusal(load, table("domain,label,dose\nx,a,1\n"), like=train)


@pytest.mark.parametrize(
    ("content", "settings", "words"),
    [
        ("", {}, "is empty"),
        ("\n\n", {}, "no header"),
        (LINES[0], {}, "no rows below"),
        (b"PK\x03\x04\0\0", {}, "is not text"),
        ("domain label v\nx a 1\n", {}, "no commas"),
        ("site,label,v\nx,a,1\n", {}, "domain_column); its columns are 'site', 'label', 'v'"),
        ("domain,v,v\nx,1,2\n", {}, "two columns named 'v'"),
        ('domain,v\nx,1\nx,"2\nx,3\n', {}, "row 3"),
        ("domain,label,id\nx,a,1\n", {}, "no column of features"),
        ("domain,label,v\n,a,1\n", {"skip_bad": True}, "no usable row"),
        ("domain,v\nx,$5\nx,3 kg\n", {}, "not in its unit '$' in 1 row (row 3: '3 kg')"),
        (CLEAN, {"label_column": "y"}, "label_column"),
        (CLEAN, {"label_column": "domain"}, "both domain and label"),
        (CLEAN, {"feature_columns": ["dose", "label"]}, "names the domain or the label"),
        (CLEAN, {"feature_columns": []}, "one or more"),
        (CLEAN, {"image_size": 0}, "image_size must be"),
        (CLEAN, {"image_size": 8}, "image_size does not apply"),
        (CLEAN, {"split": "test"}, "no split 'test'"),
        (CLEAN, {"domain_colum": "x"}, "choose from domain_column"),
    ],
)
def test_refusals(table, refusal, content, settings, words):
    assert words in refusal(load, table(content), **settings)


def test_unknown_paths(table, tmp_path, refusal):
    assert "does not exist" in refusal(load, tmp_path / "absent.csv")
    assert ".parquet" in refusal(load, table("", "book.doc"))
    assert "as an .xlsx workbook" in refusal(load, table(CLEAN, "book.xlsx"))
    assert "DomainData(x, y, domain)" in refusal(load, np.zeros((2, 2)))
    assert "as Parquet" in refusal(load, table(CLEAN, "table.parquet"))


def test_options_object_and_keywords_combine(table):
    options = LoadOptions(domain_column="colour", label_column="domain")
    data = load(table(CLEAN), options, label_column="label", feature_columns=("dose",))
    assert (data.domain_names, data.class_names) == (["blue", "green", "red"], ["café", "tea"])


def test_parquet_from_pandas_equals_its_csv(table, tmp_path):
    pd = pytest.importorskip("pandas")
    frame = pd.read_csv(table(CLEAN), dtype={"domain": str}, keep_default_na=False)
    frame = frame.astype({"colour": "category"}).assign(ok=[True, False, True, True])
    frame.index = [9, 4, 6, 1]
    frame.to_parquet(tmp_path / "t.parquet")
    frame.to_csv(tmp_path / "t.csv")
    for name in ("t.parquet", "t.csv"):
        data = load(tmp_path / name)
        np.testing.assert_array_equal(data.x, np.c_[X, [1, 0, 1, 1]])
        assert data.domain.tolist() == ["007", "7", "NA", "=1+1"]


def test_parquet_embeddings_and_nulls(table, tmp_path, refusal):
    columns = {
        "domain": [2**60 + 1, 2, None, 2, 2],
        "label": [0, 1, 0, 1, 1],
        "emb": [[1.0, 2.0], [3.0, 4.0], [5.0, 6.0], None, [7.0]],
        "weight": [0.5, 0.1, 0.2, 0.9, 0.3],
        "extra": [{"a": 1}] * 5,
    }
    pq.write_table(pa.table(columns), path := tmp_path / "t.parquet")
    message = refusal(load, path)
    assert "'domain' is empty in 1 row (record 3)" in message
    assert "'emb' has not 2 numbers in 1 row (record 5" in message
    data = load(path, skip_bad=True, feature_columns=["emb"])
    assert data.x.tolist() == [[1, 0, 2, 0], [3, 0, 4, 0], [2, 1, 3, 1]]
    assert data.domain.tolist() == [2**60 + 1, 2, 2]
    assert load(table("domain,label,emb[0],emb[1]\n2,1,0,0\n"), like=data).y.tolist() == [1]


def test_loading_imports_no_heavy_library(table):
    code = (
        "import sys, domi_jax; domi_jax.load(sys.argv[1]);"
        "print({'jax', 'pandas', 'tensorflow_datasets', 'rdkit'} & set(sys.modules))"
    )
    printed = subprocess.check_output([sys.executable, "-c", code, table(CLEAN)], text=True)
    assert printed.strip() == "set()"
