"""What a column's cells become: numbers with gaps, amounts, dates and categories."""

import datetime

import numpy as np
import pytest

from domi_jax.data import load

NAN = np.nan


@pytest.fixture
def column(table):
    """Loads a table whose one input column has these cells."""

    def read(cells, name="v", **options):
        rows = "".join(f'x,{"ab"[n % 2]},"{cell}"\n' for n, cell in enumerate(cells))
        return load(table(f"domain,label,{name}\n{rows}"), **options)

    return read


@pytest.mark.parametrize("gap", ["", "NA", ".", "?", "null", "#N/A", "-", "NaN"])
def test_gaps_are_filled_with_the_median_and_flagged(column, caplog, gap):
    data = column([1, gap, 10, gap, 2, gap, gap])
    assert data.feature_names == ["v", "v is missing"]
    assert data.x.T.tolist() == [[1, 2, 10, 2, 2, 2, 2], [0, 1, 0, 1, 0, 1, 1]]
    assert "flagged: 'v' (4)" in caplog.text


def test_gaps_are_filled_from_the_given_rows_alone(column):
    data, rows = column([1, 3, "", 100, 200, 300]), np.arange(3)
    refilled = data.filled_from(rows)
    assert (data.x[2, 0], refilled.x[2, 0]) == (100, 2)
    assert refilled.fingerprint(rows) == data.fingerprint(rows)
    assert column(["", 5], like=refilled).x.tolist() == [[2, 1], [5, 0]]


def test_a_gap_where_training_had_none_is_filled_with_a_notice(column, caplog):
    assert column([7, ""], like=column([1, 2, 9])).x.tolist() == [[7], [2]]
    assert "'v' (1)" in caplog.text


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["12%", "7.5 %", "-3%", "0"], [0.12, 0.075, -0.03, 0]),
        (["$9,417.50", "$3", "-$2.25", "($4.00)", "5"], [9417.5, 3, -2.25, -4, 5]),
        (["1.234,50 €", "3 €"], [1234.5, 3]),
        (["91kg", "82 kg", "7.5kg"], [91, 82, 7.5]),
        (["1 day", "20 days"], [1, 20]),
        (["-3°C", "21.5°C"], [-3, 21.5]),
        (["12 mg/dL", "9 mg/dL"], [12, 9]),
        (["TRUE", "false"], [1, 0]),
    ],
)
def test_amounts_in_one_unit_are_numbers(column, cells, values):
    np.testing.assert_allclose(column(cells).x[:, 0], values, rtol=1e-6)


def test_other_units_are_never_mixed(column, refusal):
    kilos = [f"{60 + n} kg" for n in range(30)]
    assert "not in its unit 'kg' in 1 row (row 32: '150 lb')" in refusal(column, [*kilos, "150 lb"])
    assert "in 'lb', and the training data's were in 'kg'" in refusal(
        column, ["150 lb"], like=column(kilos)
    )
    assert "write them alike" in refusal(column, ["0.5"], like=column(["5%", "7%"]))


def test_a_capped_count_is_a_category(column, caplog):
    data = column(["0", "1", "2", "3+"] * 3)
    assert data.feature_names == ["v=0", "v=1", "v=2", "v=3+"] and len(data) == 12
    assert "'v' is a category" in caplog.text and "'3+'" in caplog.text


def test_a_bound_among_measurements_counts_as_its_number(column, caplog):
    data = column(["<0.5", *(f"{n}.25" for n in range(30))])
    assert data.x[0].tolist() == [0.5] and "'<0.5'" in caplog.text


def test_text_that_differs_in_every_row_is_no_category(column, refusal):
    notes, smiles = [f"seen by nurse {n}" for n in range(9)], ["C" * n + "O" for n in range(1, 10)]
    assert "'v' (an ID or free text: encoder='minilm' reads text)" in refusal(column, notes)
    for option in ("feature_columns", "categorical_columns"):
        assert "other text in every row" in refusal(column, notes, **{option: "v"})
    assert "smiles_column" in refusal(column, smiles, "mol", feature_columns="mol")


DAYS = [datetime.date(2022, 1, 1) + datetime.timedelta(37 * n % 731) for n in range(60)]


def test_dates_become_a_trend_and_cycles(column):
    data = column(DAYS)
    days = np.array(DAYS, "datetime64[D]").astype(float)
    assert data.feature_names[:3] == ["v", "v: sine of year", "v: cosine of year"]
    np.testing.assert_allclose(data.x[:, 0], (days - days.min()) / np.ptp(days), atol=1e-6)
    for place, period in ((1, 365.2425), (3, 7)):
        turn = data.x[:, place + 1] + 1j * data.x[:, place]
        np.testing.assert_allclose(turn, np.exp(2j * np.pi * days / period), atol=1e-5)


def test_later_dates_keep_their_order_season_and_weekday(column):
    trained = column(DAYS)
    later = column([DAYS[5] + datetime.timedelta(7 * w) for w in (104, 157, 5218)], like=trained).x
    assert 1 < later[0, 0] < later[1, 0] < later[2, 0] < 1.25
    np.testing.assert_allclose(later[:, 1:], trained.x[[5] * 3, 1:], atol=0.06)


@pytest.mark.parametrize(
    "form",
    [
        *("%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%Y/%m/%d", "%-m/%-d/%y", "%d-%b-%y", "%B %-d, %Y"),
        *("%-d %b %Y", "%a, %d %b %Y", "%Y%m%d", "%Y%m%dT000000", "%Y-%m-%dT00:00:00Z"),
        "%m/%d/%Y 12:00:00 AM",
    ],
)
def test_every_spelling_of_a_date_gives_the_same_numbers(column, form):
    spelt = [day.strftime(form) for day in DAYS]
    np.testing.assert_array_equal(column(spelt, "Visit date").x, column(DAYS).x)


def test_an_open_order_of_day_and_month_is_asked_for_and_remembered(column, refusal):
    cells = ["01/02/2024", "02/01/2024", "01/03/2024"]
    message = refusal(column, cells)
    assert "'01/02/2024'" in message and "date_order='dmy' or date_order='mdy'" in message
    assert column(cells, date_order="dmy").x[:, 0].argsort().tolist() == [1, 0, 2]
    trained = column(cells, date_order="mdy")
    assert trained.x[:, 0].argsort().tolist() == [0, 2, 1]
    np.testing.assert_array_equal(column(cells[:2], like=trained).x, trained.x[:2])


def test_an_impossible_date_is_named(column, refusal):
    assert "not a date in 1 row (row 62: '2023-02-30')" in refusal(column, [*DAYS, "2023-02-30"])


def test_times_of_day(column):
    data = column(["6:00", "12:00:00", "6:00 PM", ""])
    expected = [[0.25, 1, 0, 0], [0.5, 0, -1, 0], [0.75, -1, 0, 0], [0.5, 0, 0, 1]]
    np.testing.assert_allclose(data.x, expected, atol=1e-6)


def test_rows_without_a_label_are_kept(table):
    data = load(table("domain,label,v\nx,a,1\nx,,2\ny,,3\ny,b,4\n"))
    assert (data.class_names, data.labelled.tolist()) == (["a", "b"], [True, False, False, True])


def test_measured_labels_are_numbers(table):
    rows = "".join(f"x;{'' if n == 3 else f'{n},5'};{n * n}\n" for n in range(30))
    data = load(table("domain;label;v\n" + rows))
    np.testing.assert_array_equal(
        data.values, np.where(np.arange(30) == 3, NAN, np.arange(30) + 0.5)
    )
    assert len(load(table("domain;label;v\n" + rows), task="classification").class_names) == 29
