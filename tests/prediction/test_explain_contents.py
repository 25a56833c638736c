"""`explain` on words and fragments, with encoders and labels whose workings are known."""

import re
import zlib

import numpy as np
import pandas as pd
import pytest

import domi_jax as domi
from domi_jax.cli.main import main

SITES, ROWS = 6, 900
SITE = np.arange(ROWS) % SITES
FILLERS = [f"w{number}" for number in range(60)]


def counts(texts):
    """Word counts, hashed. It cannot see the word "ghost"."""
    vectors = np.zeros((len(texts), 96))
    for vector, text in zip(vectors, texts, strict=True):
        for word in set(text.lower().split()) - {"ghost"}:
            own = ["good", "zebra", "twin", "north"]
            vector[own.index(word) if word in own else 4 + zlib.crc32(word.encode()) % 92] += 1
    return vectors


def unit_length(texts):
    """What a word adds then depends on the rest of its text, as with a real encoder."""
    vectors = counts(texts)
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(1)


def planted(seed=0):
    """A label, a true sign of it, and a mark that agrees in 95%, but in 30% at the last site."""
    random = np.random.default_rng(seed)
    label = random.random(ROWS) < 0.5
    sign = label == (random.random(ROWS) < 0.8)
    return label, sign, label == (random.random(ROWS) < np.where(SITE == SITES - 1, 0.3, 0.95))


def texts_with(seed=0, **words):
    random = np.random.default_rng([seed, 1])
    rows = (
        [*random.choice(FILLERS, random.integers(4, 14)), *(w for w in words if words[w][row])]
        for row in range(ROWS)
    )
    return [" ".join(random.permutation(row)) for row in rows]


def explained(frame, **reading):
    data = domi.load(frame, **reading)
    return domi.explain(domi.train(data, None, "linear", score=False), data)


def test_a_planted_word_comes_first_among_two_texts_and_a_column():
    label, sign, mark = planted()
    frame = pd.DataFrame({"domain": SITE, "label": label, "age": np.arange(ROWS) % 7})
    frame["title"] = texts_with(1, good=sign, north=SITE < 2, zebra=np.arange(ROWS) % 5 == 0)
    frame["body"] = texts_with(2, Zebra=mark, ghost=label)
    found = explained(frame, encoder=counts)
    assert found.misleads_in == {"body:zebra": [SITES - 1]}
    assert found.suspects == ["body:zebra"] and found.reliance["title:good"].low > 0
    assert {"age", "title", "body"} <= found.reliance.keys()
    assert found.marks_domain["title"] == found.marks_domain["title:north"] == pytest.approx(1)
    assert "“title:north” marks the domain" in " ".join(repr(found).split())
    # It gives the label away, but the model cannot see it.
    assert found.reliance["body:ghost"].low == found.reliance["body:ghost"].high == 0

    data = domi.load(frame, encoder=counts)
    mended = domi.train(data, None, "linear", spurious=found.suspects, score=False)
    assert domi.explain(mended, data).shortcuts == []


@pytest.mark.parametrize("together", [True, False])
def test_words_that_come_together_or_in_turn_are_judged_together(together):
    label, sign, mark = planted()
    note = texts_with(good=sign, zebra=mark, twin=mark == together)
    found = explained(pd.DataFrame({"domain": SITE, "label": label, "note": note}), encoder=counts)
    assert sorted(found.shortcuts) == ["note:twin", "note:zebra"] == sorted(found.stand_ins[0])


def test_a_words_worth_is_what_is_lost_when_every_text_is_written_again():
    label, sign, _ = planted()
    frame = pd.DataFrame({"domain": SITE, "label": label, "note": texts_with(good=sign)})
    model = domi.train(domi.load(frame, encoder=unit_length), None, "linear", score=False)
    label, sign, _ = planted(seed=1)
    new = pd.DataFrame({"domain": SITE + 10, "label": label, "note": texts_with(1, good=sign)})
    bare = [text.replace("good", "") for text in new.note]
    as_given, without, with_it = (
        model.probabilities(list(texts))[:, 1]
        for texts in (new.note, bare, [f"{text} good" for text in bare])
    )
    blind = sign.mean() * with_it + (1 - sign.mean()) * without
    lost = np.mean((label - blind) ** 2 - (label - as_given) ** 2) / label.var()
    assert lost > 0.25
    assert domi.explain(model, new).reliance["note:good"].mean == pytest.approx(lost, abs=0.04)


def molecules(seed, sign, mark, group):
    random = np.random.default_rng([seed, 2])
    ends = random.choice(["C", "OC", "Cl", "N(C)C", "C#N", "c1ccsc1", "C1CCNCC1"], (ROWS, 2))
    sides = np.c_[
        np.char.replace(ends, "1", "2"), np.where(sign, "Br", "F"), np.where(mark, group, "C")
    ]
    return [f"c1({a})c({'C' * random.integers(1, 9)}{b})c({c})cc({d})c1" for a, b, c, d in sides]


@pytest.mark.parametrize(
    ("group", "name", "options"),
    [
        ("[N+](=O)[O-]", "nitro", []),
        pytest.param(
            "N=C=S", "N=C=S", ["--feature-columns", "smiles", "dose"], marks=pytest.mark.slow
        ),
    ],
)
def test_a_planted_fragment_comes_first_and_the_hint_gives_it_up(
    group, name, options, tmp_path, monkeypatch, capsys
):
    pytest.importorskip("rdkit")
    monkeypatch.chdir(tmp_path)
    label, sign, mark = planted()
    frame = pd.DataFrame({"domain": SITE, "label": label, "dose": np.arange(ROWS) % 7})
    frame.assign(smiles=molecules(0, sign, mark, group)).to_csv("a.csv", index=False)
    assert (
        main(["train", "a.csv", "--backbone", "linear", "--no-score", "--out", "m", *options]) == 0
    )
    capsys.readouterr()
    assert main(["explain", "m", "a.csv"]) == 0
    printed = capsys.readouterr().out
    assert f"“smiles:{name}” is a shortcut" in printed and re.search(
        "smiles:(bromo|fluoro)", printed
    )
    assert main([*printed.splitlines()[-1].replace('"', "").split()[1:], "--no-score"]) == 0
    assert domi.explain("model", "a.csv").shortcuts == []


@pytest.mark.slow
def test_random_domains_name_no_word_and_no_fragment():
    pytest.importorskip("rdkit")
    named = 0
    for seed in range(10):
        label, sign, mark = planted(seed)
        frame = pd.DataFrame(
            {"domain": np.random.default_rng([seed, 3]).permutation(SITE), "label": label}
        )
        note, smiles = texts_with(seed, good=sign, zebra=mark), molecules(seed, sign, mark, "I")
        named += bool(explained(frame.assign(note=note), encoder=unit_length).shortcuts)
        named += bool(explained(frame.assign(smiles=smiles)).shortcuts)
    assert named <= 1


def test_rare_words_are_listed_by_how_far_they_move_a_prediction():
    label, sign, _ = planted()
    is_rare = np.arange(ROWS) % 25 == 0
    label = label | is_rare
    note = texts_with(good=sign, zebra=is_rare & (SITE < 3), twin=is_rare & (SITE >= 3))
    found = explained(pd.DataFrame({"domain": SITE, "label": label, "note": note}), encoder=counts)
    (part,) = (part for part in found.parts if "words" in part.section.title)
    lines = {name: cells for name, *cells in part.section.tables[0].rows}
    assert not found.shortcuts and next(iter(lines)) == "note:good"
    rows, _, change, with_it, _ = lines["note:zebra"]
    assert (rows, with_it) == ("2.0%", "100%") and int(change) > 10
    assert re.search("spurious='note:good,(zebra,twin|twin,zebra)", part.summary[1])
