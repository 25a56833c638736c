import json
import shlex
from pathlib import Path

import numpy as np
import pytest
from sklearn.ensemble import RandomForestClassifier

import domi_jax as domi
from domi_jax.cli.main import main
from domi_jax.core.records import load_records


def save(data, path):
    np.savez(path, x=data.x, y=data.y, domain=data.domain)
    return path


def by_arm(comparison, seed=0):
    return {record.arm: record for record in comparison.records if record.seed == seed}


@pytest.fixture
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_each_pair_is_fitted_on_equal_rows_and_never_on_test_rows(tables):
    data, fits = tables("unequal", 0), []
    domain_of = {row.tobytes(): own for row, own in zip(data.x, data.domain, strict=True)}

    class Watching:
        def fit(self, x, y):
            self.seen = [domain_of[row.tobytes()] for row in x]

        def predict(self, x):
            assert not {domain_of[row.tobytes()] for row in x} & set(self.seen)
            fits.append(self.seen)
            return np.zeros(len(x), int)

    runs = by_arm(
        domi.compare(data, 4, samplers=["coverage"], learner=Watching(), seeds=1, features="raw")
    )
    assert list(runs) == ["random", "coverage", "largest", "spread", "all"]
    rows = {name: run.selection["rows"] for name, run in runs.items()}
    assert rows["spread"] == rows["random"] < rows["coverage"] <= rows["largest"] < rows["all"]
    expected = [*rows.values(), rows["random"], rows["random"]]  # coverage and largest, cut
    assert sorted(map(len, fits)) == sorted(expected)
    assert {runs[name].comparison["equal"]["rows"] for name in ("coverage", "largest")} == {
        rows["random"]
    }
    assert sorted(len(set(seen)) for seen in fits)[-2] > 10  # spread draws on many domains
    source = np.unique(max(fits, key=len))
    largest = source[np.argsort(-data.domain_sizes[source], kind="stable")[:4]]
    assert set(runs["largest"].selection["lists"][0]) == set(largest)


def test_the_output_shows_the_arms_and_ends_with_a_command_that_works(tables, here, capsys):
    save(tables("planted", 0), "sites.npz")
    line = "compare sites.npz --domains 4 --samplers proxy --learner linear --features raw"
    assert main([*line.split(), "--seeds", "40", "--out", "out"]) == 0
    printed = capsys.readouterr().out
    for words in (
        "At equal rows",
        "As chosen",
        "Chosen domains",
        "largest",
        "spread",
        "everything",
    ):
        assert words in printed
    assert "racle" not in printed + Path("out/report.html").read_text()
    command = shlex.split(printed.splitlines()[-1])
    assert command[:3] == ["domi", "select", "sites.npz"] and main(command[1:]) == 0
    assert sum(name % 2 for name in domi.Selection.load("chosen/selection.json").domains) >= 3

    found = domi.compare(
        "sites.npz", 4, samplers="proxy", learner="linear", features="raw", seeds=3
    )
    stored = [record.test for record in load_records("out") if record.seed < 3]
    assert sorted(record.test for record in found.records) == sorted(stored)
    assert "data:image/png" in found._repr_html_()


def test_without_a_winner_random_will_serve(tables, quick):
    found = domi.compare(tables("coin flips", 1), 4, samplers=["dpp", "greedy"], **quick)
    assert "random domains will serve" in str(found).split("\n\n")[-1]
    gain = found.gains["dpp"]
    assert gain.low < gain.mean < gain.high and gain.verdict == "unresolved"
    alone = domi.compare(tables("coin flips", 1), 4, samplers=["dpp"], **quick).gains["dpp"]
    assert alone.mean == gain.mean and gain.low < alone.low  # two tries widen the interval


def test_several_sizes_say_how_many_random_domains_match(tables, quick):
    def sound(request, rng):
        return np.argsort(-request.features[:, 0])[: request.k]

    found = domi.compare(tables("planted", 0), [2, 4, 8], samplers=[sound], seeds=30, **quick)
    assert list(found.by_size) == [2, 4, 8] and found.gains == found.by_size[2]
    table = str(found).partition("How many random domains match")[2]
    words = next(line for line in table.splitlines() if line.startswith("sound")).split()
    assert words[1] == "2" and (words[2] == "over" or int(words[3]) > 3)


def test_embeddings_and_a_scikit_learn_estimator(tables):
    data = tables("coin flips", 0)
    embeddings = np.where(data.domain[:, None] < 4, 10.0 * np.eye(20)[data.domain], 0)
    forest = RandomForestClassifier(3)
    options = {"samplers": ["greedy"], "learner": forest, "seeds": 3, "controls": False}
    first, second = (domi.compare(data, 4, features=embeddings, **options) for _ in range(2))
    assert [r.test for r in first.records] == [r.test for r in second.records]
    assert not hasattr(forest, "estimators_")
    for seed in range(3):
        run = by_arm(first, seed)["greedy"]
        assert {0, 1, 2, 3} - set(map(int, run.units)) <= set(run.selection["lists"][0])


@pytest.mark.parametrize("change", ["--batches 0.5", "--delta 0.5", "--sampler kcenter"])
def test_other_options_in_the_same_folder_are_compared_too(blobs, here, capsys, change):
    save(blobs(), "a.npz")
    line = "compare a.npz --domains 3 --features raw --learner linear --seeds 2 --out out "
    for options in ("--sampler greedy", f"--sampler greedy {change}"):
        assert main((line + options).split()) == 0
        printed = capsys.readouterr().out
        assert "Verdict for" in printed and "Nothing can be compared" not in printed
    assert main(["report", "out"]) == 0
    assert len(load_records("out")) == (12 if "kcenter" in change else 20)


def test_a_changed_official_test_set_is_scored_anew(here):
    def score(flipped):
        def rows(domains, flip=0):
            return [
                {"smiles": "C" * n + "ON"[y] + "C" * m, "cls_label": y ^ flip, "domain_id": d}
                for d in domains
                for n, m, y in [(1 + d % 3 + i, 1 + i, y) for i in range(3) for y in (0, 1)]
            ]

        split = {"train": rows(range(6)), "ood_val": rows([6]), "ood_test": rows([7], flipped)}
        Path("drug.json").write_text(json.dumps({"split": split}))
        options = {"learner": "linear", "features": "raw", "seeds": 1, "out": "out"}
        found = domi.compare("drug.json", 3, samplers=["greedy"], **options)
        assert by_arm(found)["greedy"].selection["details"]["kernel"] == "tanimoto"
        return {record.test for record in found.records}

    assert (score(0), score(1)) == ({1}, {0})


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"domains": 8}, "domains must be a whole number from 1 to 6"),
        ({"learner": RandomForestClassifier}, "an object with fit and predict"),
        ({"samplers": ["best"]}, "unknown sampler 'best'"),
        ({"sedes": 3}, "unknown option 'sedes'"),
        ({"features": np.zeros((5, 2))}, r"shape \[384, d\]"),
        ({"test_share": 1}, "leaves none to train on"),
    ],
)
def test_mistakes_are_refused_before_any_run(blobs, tmp_path, options, words):
    with pytest.raises(domi.DomiError, match=words):
        domi.compare(blobs(), **{"domains": 3, "out": tmp_path} | options)
    assert not list(tmp_path.iterdir())
