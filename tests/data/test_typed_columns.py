"""A typed column keeps its type, whichever library holds it."""

import datetime as dt
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import domi_jax as domi
from domi_jax.loading.new_rows import read_like

ROWS = 24
NAMES = {"domain": list("abc") * 8, "label": list("xy") * 12}


def table(**columns):
    return pa.table(NAMES | columns)


def random_table(seed):
    random = np.random.default_rng(seed)

    def column(values, kind=None):
        return pa.array(values, kind, mask=random.random(ROWS) < random.choice([0, 0.2]))

    moments = np.datetime64("2021-01-01", "us") + random.integers(10**14, size=ROWS)
    words = random.choice(["1", "2", "10", "é"], ROWS)
    columns = {
        "number": column(random.normal(size=ROWS)),
        "small": column(random.normal(size=ROWS).astype(np.float32)),
        "whole": column(random.integers(-99, 99, ROWS)),
        "clock": column(1_650_000_000 + random.integers(99, size=ROWS)),
        "truth": column(random.random(ROWS) < 0.5),
        "day": column(moments.astype("M8[D]")),
        "moment": column(moments),
        "zoned": column(moments).cast(pa.timestamp("us", "Asia/Tokyo")),
        "wait": column(random.integers(10**11, size=ROWS).astype("m8[us]")),
        "time": column(random.integers(86_400, size=ROWS) * 10**6, pa.time64("us")),
        "money": column([Decimal(int(n)) / 100 for n in random.integers(999, size=ROWS)]),
        "word": column(np.char.add("w", words)),
        "code": column(words).dictionary_encode(),
        "vector": pa.array(random.normal(size=(ROWS, 2)).tolist()),
    }
    names = {
        "domain": pa.array(words).dictionary_encode(),
        "label": column(random.random(ROWS) < 0.5),
    }
    return pa.table(names | {name: columns[name] for name in random.permutation(list(columns))[:9]})


@pytest.mark.parametrize("seed", range(12))
def test_the_four_kinds_of_typed_table_agree(seed, tmp_path):
    arrow = random_table(seed)
    pq.write_table(arrow, tmp_path / "table.parquet")
    frames = [arrow, arrow.to_pandas(), pl.from_arrow(arrow)]
    first = domi.load(tmp_path / "table.parquet")
    assert repr(first.class_names) == "[False, True]"
    inputs = arrow.drop(["domain", "label"])
    for frame, own in zip(frames, [inputs, inputs.to_pandas(), pl.from_arrow(inputs)], strict=True):
        data = domi.load(frame)
        assert data.feature_names == first.feature_names
        assert data.fingerprint(np.arange(ROWS)) == first.fingerprint(np.arange(ROWS))
        np.testing.assert_array_equal(domi.DomainData(own, None, data.domain).x, first.x)
        np.testing.assert_array_equal(read_like(own, first.encoding).x, first.x)


def test_typed_values_are_what_they_say():
    hours = np.arange(ROWS) * 7 % 50
    noon = pd.Timestamp("2024-03-01 12:00", tz="America/New_York") + pd.to_timedelta(hours, "h")
    data = domi.load(table(wait=hours.astype("m8[h]").astype("m8[s]"), left=noon))
    np.testing.assert_allclose(data.x[:, 0], hours / 24, rtol=1e-6)
    day = (12 + hours) / 24
    np.testing.assert_allclose(data.x[:, -1], np.cos(2 * np.pi * day), atol=1e-5)


@pytest.mark.parametrize("kind", [pl.Enum(["x", "y", "a", "b", "c"]), pl.Categorical])
def test_polars_categories_serve_in_any_role(kind):
    plain = pl.DataFrame(NAMES | {"colour": list("abcx") * 6})
    data, expected = domi.load(plain.cast(kind)), domi.load(plain)
    assert data.fingerprint(np.arange(ROWS)) == expected.fingerprint(np.arange(ROWS))


def test_booleans_stay_booleans_also_beside_gaps():
    heat = np.arange(ROWS) * 7 % ROWS
    for labels in (heat > 11, [None, *(heat > 11)[1:].tolist()]):
        data = domi.load(table(heat=heat, label=labels))
        result = domi.train(data, None, "linear", class_weights={True: 3})
        assert result.predict(pd.DataFrame({"heat": [0, 23]})).tolist() == [False, True]
        assert result.predict(data).dtype == bool


def test_the_dtype_category_is_categories(tmp_path):
    frame = table(crop=[15, 17, 90] * 8).to_pandas().astype({"crop": "category"})
    frame.to_parquet(tmp_path / "crops.parquet")
    inputs = domi.DomainData(frame[["crop"]], frame.label, frame.domain)
    for data in (domi.load(frame), domi.load(tmp_path / "crops.parquet"), inputs):
        assert data.feature_names == ["crop=15", "crop=17", "crop=90"]
    assert read_like(pd.DataFrame({"crop": [90]}), inputs).x.tolist() == [[0, 0, 1]]


def test_long_numbers_stay_distinct():
    steps = np.arange(ROWS) * 7 % ROWS
    for start in (5 * 10**17, 10**30):
        domains = pa.array([Decimal(start + n % 3) for n in range(ROWS)], pa.decimal128(38, 0))
        data = domi.load(table(domain=domains, clock=1_650_000_000 + steps))
        assert list(map(int, data.domain_names)) == [start, start + 1, start + 2]
    assert data.x[:, 0].tolist() == steps.tolist()
    assert read_like(pd.DataFrame({"clock": [1_650_000_031]}), data).x.tolist() == [[31]]


@pytest.mark.parametrize("placeholder", ["9999-12-31", "1900-01-01", "20000-01-01"])
def test_a_placeholder_date_leaves_the_trend(placeholder, caplog):
    days = np.datetime64("2022-01-01") + 10 * np.arange(ROWS)
    days[-1] = np.datetime64(placeholder)
    data = domi.load(table(until=days))
    np.testing.assert_allclose(data.x[:-1, 0], np.linspace(0, 1, ROWS - 1), atol=1e-6)
    assert 0.2 < abs(data.x[-1, 0] - (placeholder != "1900-01-01")) <= 0.25
    assert "placeholder" in caplog.text
    assert len(domi.load(table(domain=days, u=np.arange(ROWS) % 5)).domain_names) == ROWS


def test_tensors_and_binary_ids():
    values = np.arange(ROWS * 4, dtype=np.float32).reshape(ROWS, 2, 2) % 7
    ids = [b"\xff\x01", b"\xfe\x01", b"\t"] * 8
    data = domi.load(table(domain=ids, t=pa.FixedShapeTensorArray.from_numpy_ndarray(values)))
    assert data.domain_names == ["09", "fe01", "ff01"]
    np.testing.assert_array_equal(data.x, values.reshape(ROWS, 4))


def test_durations_in_a_workbook_and_as_pandas_writes_them(tmp_path):
    import openpyxl

    hours = np.arange(ROWS) * 7 % 50
    book = openpyxl.Workbook()
    book.active.append([*NAMES, "wait"])
    for *names, own in zip(*NAMES.values(), hours.tolist(), strict=True):
        book.active.append([*names, dt.timedelta(hours=own)])
    book.save(tmp_path / "waits.xlsx")
    frame = pd.DataFrame(NAMES | {"wait": pd.to_timedelta(hours, "h")})
    frame.to_csv(tmp_path / "waits.csv", index=False)
    typed = domi.load(frame)
    for name in ("waits.xlsx", "waits.csv"):
        data = domi.load(tmp_path / name)
        np.testing.assert_allclose(data.x[:, 0], hours / 24, rtol=1e-6)
        np.testing.assert_allclose(read_like(frame, data).x, data.x, atol=1e-6)
        np.testing.assert_allclose(read_like(tmp_path / name, typed).x, typed.x, rtol=1e-6)


def test_a_date_where_training_had_numbers_is_refused():
    trained = domi.load(table(u=np.arange(ROWS) % 5))
    with pytest.raises(
        domi.DomiError, match="'u' holds dates, and the training data's held numbers"
    ):
        read_like(pd.DataFrame({"u": pd.to_datetime(["2024-01-31"])}), trained)
