"""What a campaign's labels stand for, after every kind of round and every edit of the data."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import domi_jax as domi
from domi_jax.campaign.labels import journal
from domi_jax.campaign.record import Campaign
from domi_jax.campaign.sample import label_sample
from domi_jax.core.added_labels import AddedLabels, Draw

ROWS = 600


def rows_of(count, first=0):
    """`n` names a row for the tests. It is shuffled and has gaps, but is not called an ID."""
    random = np.random.default_rng(first)
    table = pd.DataFrame(random.normal(size=(count, 2)).round(6), columns=["a", "b"])
    names = 3 * random.permutation(count) + 10 * first
    return table.assign(domain=[f"s{site}" for site in np.arange(count) % 6], n=names)


@pytest.fixture
def table(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return save(rows_of(ROWS))


def save(table, path="d.csv"):
    table.to_csv(path, index=False)
    return table.reset_index(drop=True)


def ask(out="c", **request):
    return domi.suggest("d.csv", out=out, score=False, **request)


def fill(suggestion, lines=lambda sheet: sheet.index >= 0, label=None):
    """Answers the lines of that mask, and gives their rows."""
    sheet = pd.read_csv(suggestion.sheet, dtype=str, keep_default_na=False)
    done = np.asarray(lines(sheet))
    sheet.loc[done, "label"] = label or np.where(sheet.a[done].astype(float) > 0, "fox", "owl")
    sheet.to_csv(suggestion.sheet, index=False)
    return suggestion.indices[done]


def sample(**settings):
    return label_sample(domi.load("c"), **settings)


def as_earlier_version():
    record = Campaign.load(Path("c"))
    rounds = [replace(old, purpose="", pool=None) for old in record.asked]
    replace(record, asked=rounds).save()
    assert not any(old.pool for old in Campaign.load(Path("c")).asked)


def test_totals_are_unbiased_when_hard_rows_are_chosen_between_draws():
    """A draw, a review of most rows of one class, and a draw of another size from the rest."""
    random, everywhere = np.random.default_rng(0), np.ones(1000, bool)
    y = np.arange(1000) < 300
    totals = []
    for _ in range(300):
        first = random.permutation(1000) < 100
        reviewed = ~first & (np.arange(1000) < 250)
        is_open = ~first & ~reviewed
        second = is_open & (random.random(1000) < 0.05)
        answered = ~is_open | second
        data = domi.DomainData(
            np.zeros((1000, 1)), np.where(answered, y, None), np.zeros(1000, int)
        )
        draws = (
            Draw("counts", np.full(1000, 0.1), everywhere, first),
            Draw("counts", np.full(1000, 0.05), is_open, second),
        )
        data.added = AddedLabels(
            *(answered * 1, answered, 0.1 * (first | second), ~everywhere, reviewed, ~everywhere),
            *(np.zeros(1000, int), draws, (), None, data.task),
        )
        found = label_sample(data)
        totals.append([(1 - found.represented + found.weights) @ y, y[found.scorable].mean()])
    errors = np.std(totals, axis=0) / np.sqrt(len(totals))
    assert np.all(np.abs(np.mean(totals, axis=0) - [300, 0.3]) < 3 * errors)


def appended(table):
    return pd.concat([table, rows_of(300, first=1000)])


EDITS = {
    "appended": appended,
    "added and sorted": lambda table: appended(table).sort_values("a"),
    "a season replaced": lambda table: appended(table[:400]),
    "some deleted": lambda table: table[table.b < 1],
    "rounded and appended": lambda table: appended(table).round(4),
    "rounded and sorted": lambda table: table.round(4).sort_values("b"),
}


@pytest.mark.parametrize("is_earlier", [False, True])
@pytest.mark.parametrize("edit", EDITS)
def test_random_rows_stand_for_the_rows_that_were_there_and_no_others(table, edit, is_earlier):
    fill(ask(rows=120, random=True))
    if is_earlier:
        as_earlier_version()
    edited = save(EDITS[edit](table))
    found = label_sample(domi.load("c", skip_bad=True))
    is_new = ~edited.n.isin(table.n).to_numpy()
    assert found.unreached[is_new].mean() > 0.98 if is_new.any() else not found.unreached.any()
    if not is_earlier or edit == "appended":
        assert found.unreached[~is_new].mean() < 0.02
        assert found.weights.sum() == pytest.approx((~found.answered & ~found.unreached).sum())


def test_rows_with_an_id_may_be_edited_and_moved_at_once(table):
    table = save(table.rename(columns={"n": "patient_id"}))
    done = fill(ask(rows=60, random=True))
    table.loc[~table.index.isin(done), "b"] += 1
    edited = save(pd.concat([table, table[:50].assign(patient_id=-1 - np.arange(50) ** 2, a=9.0)]))
    edited = save(edited.sort_values("b"))
    np.testing.assert_array_equal(sample().unreached, edited.patient_id < 0)


def test_the_next_random_round_goes_to_new_rows_and_stores_old_ones_only_once(table):
    fill(ask(rows=60, random=True))
    fill(ask(rows=60, random=True))
    save(appended(table))
    assert fill(ask(rows=30, random=True)).min() >= ROWS
    found = sample()
    assert not found.unreached.any()
    np.testing.assert_allclose(found.weights[:ROWS][found.random[:ROWS]], 480 / 120, rtol=1e-5)
    np.testing.assert_allclose(found.weights[ROWS:][found.random[ROWS:]], 270 / 30, rtol=1e-5)
    assert [bool(old.pool.keys) for old in Campaign.load(Path("c")).asked] == [True, False, True]


def test_a_sample_that_lost_the_rows_of_one_label_is_in_doubt_by_as_much(table):
    done = fill(ask(rows=120, random=True))
    owls = done[table.a[done] <= 0]
    save(table.drop(owls))
    found = label_sample(domi.load("c", skip_bad=True))
    unknown = found.weights[found.skipped].sum() / found.weights.sum()
    assert unknown == pytest.approx(len(owls) / 120, abs=0.01)


@pytest.mark.parametrize(
    "lines",
    [lambda sheet: sheet.index < 70, lambda sheet: sheet.index % 100 < 35],
    ids=["from the top", "by two people"],
)
def test_a_half_done_round_is_a_smaller_sample(table, lines):
    done = fill(ask(rows=200, random=True), lines)
    found = sample()
    assert abs(done.mean() - ROWS / 2) < 3 * ROWS / np.sqrt(12 * 70)
    np.testing.assert_allclose(found.weights[done], (ROWS - 70) / 70, rtol=1e-5)
    assert found.random.sum() == 70 and not (found.skipped | found.unreached).any()


def test_skipped_rows_and_cannot_tell_keep_their_weight(table):
    round_ = ask(rows=200, random=True)
    fill(round_, lambda sheet: sheet.b.astype(float) < 0)
    unclear = fill(round_, lambda sheet: sheet.b.astype(float) > 1, label="?")
    found, b = sample(), table.b[round_.indices]
    assert (
        set(np.flatnonzero(found.cannot_tell)) == set(unclear) and not found.random[unclear].any()
    )
    shares = [
        found.weights[rows].sum() / found.weights.sum()
        for rows in (found.cannot_tell, found.skipped)
    ]
    assert shares == pytest.approx([(b > 1).mean(), b.between(0, 1).mean()], abs=0.02)
    assert not found.scorable.any()


def test_a_sheet_that_was_filled_in_by_domain_stands_for_those_domains(table):
    fill(ask(rows=200, random=True), lambda sheet: sheet.domain < "s3")
    found = sample()
    np.testing.assert_array_equal(found.unreached, table.domain >= "s3")
    np.testing.assert_array_equal(found.scorable, found.answered)
    assert (table.domain[ask(rows=50, random=True).indices] >= "s3").all()


def test_the_top_of_an_earlier_versions_sheet_stands_for_the_top_of_the_data(table):
    done = fill(ask(rows=200, random=True), lambda sheet: sheet.row.astype(int) < 300)
    as_earlier_version()
    np.testing.assert_array_equal(sample().unreached, table.index > done.max())
    assert sample().has_gaps and not sample().scorable.any()
    fill(ask(rows=100, random=True))
    assert sample().scorable.sum() == len(done) + 100


@pytest.mark.parametrize("is_earlier", [False, True])
def test_a_round_stands_for_no_domain_and_no_copy_that_it_could_not_ask_for(table, is_earlier):
    table.loc[:199, ["a", "b", "n"]] = 0
    save(table)
    fill(ask(rows=120, exclude=["s0"]))
    if is_earlier:
        as_earlier_version()
    found = sample()
    out_of_reach = (table.domain == "s0") | (table.index < 200)
    np.testing.assert_array_equal(found.unreached, out_of_reach & ~found.answered)
    fill(domi.suggest("c", rows=60, random=True, exclude=[], score=False))
    assert not sample().unreached.any()


def test_the_random_rows_of_a_target_stand_for_it_alone(table):
    save(rows_of(200, first=1000), "new.csv")
    fill(ask(rows=80, target="new.csv"))
    found = sample()
    np.testing.assert_array_equal(found.unreached, ~found.answered & (np.arange(800) < ROWS))
    fill(domi.suggest("c", rows=150, random=True, score=False), lambda sheet: sheet.index < 140)
    assert not sample().unreached.any()


def test_rows_that_a_round_left_open_can_be_drawn(table):
    first = ask(rows=300)
    fill(first, lambda sheet: sheet.index < 3)
    done = fill(ask(rows=100, random=True))
    assert 30 < np.isin(done, first.indices).sum() < 70
    found = sample()
    assert found.random[done].all() and not (found.unreached | found.skipped).any()


def test_a_withdrawn_round_counts_only_once_its_sheet_comes_back(table):
    first = ask(rows=100, random=True)
    assert ask(rows=20, random=True).sheet == first.sheet
    second = fill(ask(rows=20, random=True, evenly=True, withdraw=True))
    assert len(second) == sample().random.sum() == 20
    done = np.union1d(second, fill(first))
    np.testing.assert_allclose(sample().weights[done], (ROWS - len(done)) / len(done), rtol=1e-5)


def test_the_draws_of_a_linked_campaign_count_too(table):
    fill(ask("other", rows=100, random=True))
    save(appended(table))
    done = fill(ask(rows=20, random=True, label_sheets="other"))
    found = sample()
    assert done.min() >= ROWS and found.random.sum() == 120 and not found.unreached.any()


def test_a_random_row_that_was_labelled_beside_a_suggestion_tells_nothing(table):
    round_ = ask(rows=40, random=True)
    keys = pd.read_csv(round_.sheet).key
    entries = [
        {"key": key, "label": "fox", "suggested": line < 10, "reviewed": line < 4}
        for line, key in enumerate(keys)
    ]
    journal.append(Path("c"), "Ann", entries)
    found = sample()
    assert set(np.flatnonzero(found.skipped)) == set(round_.indices[4:10])
    assert found.scorable.sum() == 34


def test_random_labels_speaks_only_of_the_labels_that_the_data_came_with(table):
    is_own = table.index % 10 == 0
    table = save(table.assign(label=np.where(is_own, np.where(table.a > 0, "fox", "owl"), "")))
    round_ = ask(rows=40)
    fill(round_)
    save(appended(table))
    found, expected = sample(random_labels=True), np.append(is_own, np.zeros(300, bool))
    expected[round_.indices[round_.chances > 0]] = True
    np.testing.assert_array_equal(found.random, expected)
    np.testing.assert_array_equal(found.scorable, expected)
    np.testing.assert_array_equal(found.unreached, np.arange(900) >= ROWS)


def test_random_rows_that_are_a_domain_each_stand_for_the_other_domains(table):
    save(table.assign(domain=table.n))
    done = fill(ask(rows=60, random=True))
    np.testing.assert_allclose(sample().weights[done], 9, rtol=1e-5)


def test_the_random_frames_of_a_burst_are_asked_for_together(table):
    data = domi.DomainData(table[["a", "b"]].to_numpy(), None, table.index // 100)
    data.sequences = np.arange(ROWS) // 10
    bursts = data.sequences[domi.suggest(data, rows=200, random=True, score=False).indices]
    assert np.count_nonzero(np.diff(bursts)) == len(set(bursts)) - 1
    assert (np.diff(bursts) < 0).sum() > 15


def test_a_remembered_exclusion_is_named_when_it_leaves_no_rows(table):
    fill(ask(rows=ROWS, random=True, exclude=["s0"]))
    assert "rules out 's0'" in domi.suggest("c", rows=10, score=False).instruction


def test_evenly_gives_each_domain_as_many_rows_as_it_can(table):
    table = save(table.assign(domain=np.repeat(["big", "middle", "small"], [500, 90, 10])))
    round_ = ask(rows=70, random=True, evenly=True)
    assert table.domain[round_.indices].value_counts().to_dict() == {
        "big": 30,
        "middle": 30,
        "small": 10,
    }


def test_a_column_that_comes_or_is_filled_in_later_is_an_input_only_if_it_is_named(table):
    table = save(table.assign(notes=""))
    done = fill(ask(rows=60, random=True))
    table.loc[done, "species"] = np.where(table.a[done] > 0, "F", "O")
    table.loc[table.index.difference(done)[:50], "notes"] = "F"
    save(table)

    def inputs(source, **options):
        return [column.name for column in domi.load(source, **options).encoding.columns]

    assert inputs("c") == inputs("d.csv", label_sheets="c") == ["a", "b", "n"]
    assert inputs("c", feature_columns=["a", "species"]) == ["a", "species"]
