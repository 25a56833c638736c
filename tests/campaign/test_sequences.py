"""Random sequences of what a team does, against a plain model of what each row's label must be.

The model knows no files. A folder is the set of facts that have reached it.
"""

import itertools
import shutil
import tempfile
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, rule, run_state_machine_as_test

import domi_jax as domi
from domi_jax.campaign.files import read_campaign_files
from domi_jax.campaign.labels import journal
from domi_jax.campaign.record import Campaign

FOLDERS = ["main", "anna", "ben"]
NEW_NAMES = {"cat": "lynx", "owl": "tawny owl"}
OWN_LABELS = {"P1000": "cat", "P1007": "fox"}
folders, picks = st.sampled_from(FOLDERS), st.integers(0, 5)
two_folders = st.sampled_from(list(itertools.permutations(FOLDERS, 2)))
people = st.sampled_from(["Anna", "Ben", "Cy"])
classes = st.sampled_from(["cat", "lynx", "owl", "fox", "?"])


class OnPage(NamedTuple):
    time: int
    person: str
    key: str
    text: str
    saw: frozenset


class OnSheet(NamedTuple):
    sheet: str
    key: str
    text: str


class Renamed(NamedTuple):
    time: int
    old: str


class Undone(NamedTuple):
    time: int


def mark(label):
    """What a settlement remembers of a label."""
    return label.time if isinstance(label, OnPage) else (label.sheet, label.text)


def read_sheet(path):
    return pd.read_csv(path, dtype=str, keep_default_na=False)


class Team(RuleBasedStateMachine):
    def __init__(self, root):
        super().__init__()
        self.root, self.clock = Path(tempfile.mkdtemp(dir=root)), itertools.count()
        self.random, self.ids = (
            np.random.default_rng(0),
            (f"P{n}" for n in itertools.count(1000, 7)),
        )
        self.table, self.row_of = self.new_rows(30), {}
        self.table["label"] = self.table.patient_id.map(OWN_LABELS)
        self.write_data()
        self.facts = {name: set() for name in FOLDERS}
        self.unshared = {name: set() for name in FOLDERS}  # on sheets that no copy has yet
        self.note_keys(domi.suggest(self.root / "data.csv", **self.round(), out=self.root / "main"))
        for name in FOLDERS[1:]:
            shutil.copytree(self.root / "main", self.root / name)

    def new_rows(self, count):
        a, b = self.random.normal(size=(2, count)).round(4)
        ids, sites = list(itertools.islice(self.ids, count)), np.resize(["n", "s", "w"], count)
        return pd.DataFrame({"patient_id": ids, "domain": sites, "a": a, "b": b})

    def write_data(self):
        self.table.to_csv(self.root / "data.csv", index=False)

    def round(self):
        return {"rows": 3, "random": True, "score": False, "seed": next(self.clock) % 3}

    def note_keys(self, suggestion):
        sheet = read_sheet(suggestion.sheet)
        for key, row in zip(sheet.key, sheet.row.astype(int), strict=True):
            if key not in self.row_of:
                self.row_of[key] = self.table.patient_id.iloc[row - 2]

    # The model.

    def standing(self, name, kind):
        undone = {fact.time for fact in self.facts[name] if isinstance(fact, Undone)}
        facts = sorted(fact for fact in self.facts[name] if isinstance(fact, kind))
        return [fact for fact in facts if fact[0] not in undone]

    def given(self, name):
        """By row, each sheet's labels and each person's latest."""
        by_key = {(label.person, label.key): label for label in self.standing(name, OnPage)}
        on_page = sorted(label for label in by_key.values() if label.text)
        latest = {(label.person, self.row_of[label.key]): label for label in on_page}
        rows = defaultdict(list)
        for label in [*latest.values(), *self.standing(name, OnSheet)]:
            rows[self.row_of[label.key]].append(label)
        return rows

    def expected(self, name):
        """By row, the classes that count. Two are a disagreement."""
        texts = {row: {text} for row, text in OWN_LABELS.items()}
        for row, labels in self.given(name).items():
            overruled = set().union(*(label.saw for label in labels if isinstance(label, OnPage)))
            texts[row] = {label.text for label in labels if mark(label) not in overruled} - {"?"}
        names = {fact.old: NEW_NAMES[fact.old] for fact in self.standing(name, Renamed)}
        return {row: {names.get(text, text) for text in some} for row, some in texts.items()}

    def disputed(self, name):
        return sum(len(names) > 1 for names in self.expected(name).values())

    def check(self, name):
        if self.disputed(name):
            with pytest.raises(domi.DomiError, match="two labels"):
                domi.load(self.root / name)
        data = domi.load(self.root / name, skip_bad=bool(self.disputed(name)))
        found = dict(zip(self.table.patient_id[data.labelled], data.y[data.labelled], strict=True))
        assert found == {row: min(one) for row, one in self.expected(name).items() if len(one) == 1}

    # What people do.

    @initialize()
    def begin_differently_in_each_copy(self):
        """Otherwise few sequences would have anything to lose or to dispute."""
        for pick, (name, text) in enumerate(zip(FOLDERS, ["cat", "owl", "fox"], strict=True)):
            self.type_into_a_sheet(name, 0, pick, text)
            self.label_on_the_page(name, name.title(), 1, text, settle=pick > 0)

    @rule(name=folders, person=people, pick=picks, text=classes | st.just(""), settle=st.booleans())
    def label_on_the_page(self, name, person, pick, text, settle):
        files = read_campaign_files([self.root / name])
        key = list(files.recorded)[-pick % len(files.recorded)]
        row, time = self.row_of[key], next(self.clock)
        shown = [a.id for a in files.annotations if settle and self.row_of[a.key] == row]
        entry = {"key": key, "label": text, "overrules": shown}
        journal.append(self.root / name, person, [entry], action=str(time))
        # A person's label under one key of a row stays stored beside that under another.
        stored = {(a.person, a.key): a for a in self.standing(name, OnPage)}.values()
        on_row = [a for a in [*stored, *self.standing(name, OnSheet)] if self.row_of[a.key] == row]
        saw = frozenset(map(mark, on_row) if settle else ())
        self.facts[name].add(OnPage(time, person, key, text, saw))
        self.check(name)

    @rule(name=folders, pick=picks)
    def undo_a_label(self, name, pick):
        if labels := self.standing(name, OnPage):
            label = labels[-pick % len(labels)]
            journal.undo(self.root / name, label.person, str(label.time))
            self.facts[name].add(Undone(label.time))
            self.check(name)

    @rule(name=folders, which=picks, pick=picks, text=classes | st.just(""))
    def type_into_a_sheet(self, name, which, pick, text):
        paths = sorted((self.root / name).glob("round-*.csv"))
        sheet = read_sheet(path := paths[which % len(paths)])
        line = pick % len(sheet)
        old = OnSheet(path.name, sheet.key[line], sheet.label[line])
        if old.text and old not in self.unshared[name]:
            return  # a copy still has that label, so the correction would be a disagreement
        sheet.loc[line, "label"] = text
        sheet.to_csv(path, index=False)
        new = {old._replace(text=text)} - self.facts[name] if text else set()
        if text != old.text:
            self.facts[name] = self.facts[name] - {old} | new
            self.unshared[name] = self.unshared[name] - {old} | new
        self.check(name)

    @rule(name=folders, old=st.sampled_from(sorted(NEW_NAMES)))
    def rename_a_class(self, name, old):
        if any(old in names for names in self.expected(name).values()):
            domi.classes(self.root / name, rename={old: NEW_NAMES[old]})
            self.facts[name].add(Renamed(next(self.clock), old))
            self.check(name)

    @rule(name=folders)
    def undo_a_renaming(self, name):
        if renamed := self.standing(name, Renamed):
            last, _ = Campaign.load(self.root / name).rename_steps[-1]
            domi.classes(self.root / name, undo=True)
            self.facts[name] |= {Undone(fact.time) for fact in renamed if fact.old == last}
            self.check(name)

    @rule(name=folders)
    def start_a_round(self, name):
        if not self.disputed(name):
            self.note_keys(domi.suggest(self.root / name, **self.round()))
            self.check(name)

    @rule(
        name=folders, edit=st.sampled_from(["sort", "add", "correct", "site", "delete"]), pick=picks
    )
    def edit_the_data(self, name, edit, pick):
        table, asked = self.table, self.table.patient_id.isin([*self.row_of.values(), *OWN_LABELS])
        if edit == "sort":
            table = table.sample(frac=1, random_state=pick)
        elif edit == "add":
            table = pd.concat([self.new_rows(2), table])
        elif edit == "correct":
            table.loc[table.patient_id == list(self.row_of.values())[pick % 3], "a"] += 0.5
        elif edit == "site":
            table["domain"] = table.domain.replace(
                table.domain.iloc[pick], f"site {next(self.clock)}"
            )
        else:
            table = table.drop(table.index[~asked][:1])
        self.table = table.reset_index(drop=True)
        self.write_data()
        self.check(name)

    @rule(pair=two_folders, part=st.sampled_from(["labels", "."]), dates=st.booleans())
    def copy_files(self, pair, part, dates):
        source, place = pair
        how, paths = shutil.copy2 if dates else shutil.copy, [self.root / n / part for n in pair]
        shutil.copytree(*paths, dirs_exist_ok=True, copy_function=how)
        self.share(source, place, sheets=part == ".")

    @rule(pair=two_folders)
    def merge(self, pair):
        source, place = pair
        merged = domi.merge(self.root / place, self.root / source)
        self.share(source, place, sheets=True)
        assert len(merged.disagreements) == self.disputed(place)

    def share(self, source, place, sheets):
        self.facts[place] |= {f for f in self.facts[source] if sheets or not isinstance(f, OnSheet)}
        if sheets:
            self.unshared[source], self.unshared[place] = set(), set()
        self.check(place)


@pytest.mark.parametrize("sequences", [3, pytest.param(20, marks=pytest.mark.slow)])
def test_every_row_has_the_label_of_the_plain_model(tmp_path, monkeypatch, sequences):
    monkeypatch.setattr(journal, "_MAX_SMALL_FILES", 3)
    run_state_machine_as_test(
        lambda: Team(tmp_path),
        settings=settings(
            max_examples=sequences,
            stateful_step_count=40,
            derandomize=True,
            database=None,
            deadline=None,
            phases=[Phase.generate],  # shrinking a failure would take many minutes
            suppress_health_check=list(HealthCheck),
        ),
    )
