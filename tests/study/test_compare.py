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
def in_an_empty_folder(tmp_path, monkeypatch):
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


def test_the_output_shows_the_arms_and_ends_with_a_command_that_works(in_an_empty_folder, capsys):
    # Every fourth site has all ten classes, and the others one each. Over half of all random pairs
    # miss such a site and lose 80 points: a gain of 45 ± 40, or five standard errors at 20 seeds.
    domain = np.arange(800) // 20
    y = np.where(domain % 4, domain // 4, np.arange(800) % 10)
    x = 10 * np.eye(10)[y] + np.random.default_rng(0).normal(size=(800, 10))
    save(domi.DomainData(x, y, domain), "sites.npz")
    line = "compare sites.npz --domains 2 --samplers proxy --learner linear --features raw"
    assert main([*line.split(), "--seeds", "20", "--out", "out"]) == 0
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
    assert not any(name % 4 for name in domi.Selection.load("chosen/selection.json").domains)

    found = domi.compare(
        "sites.npz", 2, samplers="proxy", learner="linear", features="raw", seeds=3
    )
    stored = [record.test for record in load_records("out") if record.seed < 3]
    assert sorted(record.test for record in found.records) == sorted(stored)
    assert "data:image/png" in found._repr_html_()


def advice(found):
    return " ".join(str(found).split("\n\n")[-1].split())


def test_only_a_narrow_interval_says_that_random_will_serve(without_networks):
    def compared(k=4, rows=100, **options):
        y, domain = np.arange(20 * rows) % 2, np.arange(20 * rows) // rows
        x = np.random.default_rng(0).normal(size=(len(y), 2)) + 20 * y[:, None]
        data = domi.DomainData(x, y, domain)
        return advice(
            domi.compare(data, k, samplers=["dpp"], controls=False, **without_networks | options)
        )

    assert "random domains will serve. No sampler makes a difference worth" in compared()
    with pytest.raises(domi.DomiError, match=r"nothing to compare.*ask for fewer domains"):
        compared(k=16)
    assert "What to do" in compared(k=[4, 16], seeds=2)
    assert "too little evidence to tell. A seed tested on at most 16 rows" in compared(rows=4)
    assert "at least two seeds" in compared(seeds=1)
    x = np.random.default_rng(0).normal(size=(8, 2))
    single = domi.DomainData(x, x[:, 0], np.arange(8), "regression")
    found = domi.compare(
        single, 3, samplers=["dpp"], learner="linear", test_share=0.1, features="raw"
    )
    assert "too little evidence to tell. A seed tested on at most 1 row" in advice(found)


def test_a_wide_interval_is_too_little_evidence(tables, without_networks):
    found = domi.compare(tables("coin flips", 1), 4, samplers=["dpp", "greedy"], **without_networks)
    assert "too little evidence" in advice(found) and "settle it" in advice(found)
    gain = found.gains["dpp"]
    assert gain.low < gain.mean < gain.high and gain.verdict == "unresolved"
    alone = domi.compare(tables("coin flips", 1), 4, samplers=["dpp"], **without_networks).gains[
        "dpp"
    ]
    assert alone.mean == gain.mean and gain.low < alone.low  # two tries widen the interval


def test_several_sizes_say_how_many_random_domains_match(tables, without_networks):
    def sound(request, rng):
        return np.argsort(-request.features[:, 0])[: request.k]

    found = domi.compare(
        tables("planted", 0), [2, 4, 8], samplers=[sound], seeds=30, **without_networks
    )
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


@pytest.mark.parametrize("change", ["--batches 0.5", "--delta 0.5", "--samplers kcenter"])
def test_other_options_in_the_same_folder_are_compared_too(
    blobs, in_an_empty_folder, capsys, change
):
    save(blobs(), "a.npz")
    line = "compare a.npz --domains 3 --features raw --learner linear --seeds 2 --out out "
    for options in ("--samplers greedy", f"--samplers greedy {change}"):
        assert main((line + options).split()) == 0
        printed = capsys.readouterr().out
        assert "Verdict for" in printed and "Nothing can be compared" not in printed
    assert main(["report", "out"]) == 0
    assert len(load_records("out")) == (12 if "kcenter" in change else 20)


def test_a_changed_official_test_set_is_scored_anew(in_an_empty_folder):
    def score(flipped):
        def rows(domains, flip=0):
            return [
                {"smiles": "C" * n + "ON"[y] + "C" * m, "cls_label": y ^ flip, "domain_id": d}
                for d in domains
                for n, m, y in [(4 + d + i, 1 + i, y) for i in range(3) for y in (0, 1)]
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
