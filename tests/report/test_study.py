import csv
import re

import numpy as np
import pytest
from PIL import Image
from scipy import stats

from domi_jax import DomiError
from domi_jax.core.files import write_document
from domi_jax.report import Table, report_folder, study_text, verdict, write_study_report
from domi_jax.report.study.box_plots import views
from domi_jax.report.study.groups import group_runs
from domi_jax.report.study.plots import delta_series

LEVELS = {"level0": 0, "level1": 0.03, "level2": 0.02, "greedy": 0.15}
SWEEP = {"level1": 0, "level2@0.25": -0.2, "level2@0.5": -0.1}
KERNEL = {"experiment": "cpu", "dataset": "mnist", "protocol": "p1", "seed": 0, "domains": [15, 75]}


def squeezed(text):
    return " ".join(text.split())


def read_csv(folder):
    with (folder / "table.csv").open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


@pytest.fixture(scope="module")
def table_1(study):
    return study(LEVELS, {"matchdg": 8, "fish": 4})


@pytest.fixture(scope="module")
def folder(tmp_path_factory, table_1, study, record, save):
    folder = tmp_path_factory.mktemp("study")
    save(folder / "cpu", [*table_1, record("level1", 9, None, backbone="fish", failure="NaN")])
    save(folder / "a", study(SWEEP, {"dann": 3}, experiment="a-sweep", baselines=["level1"]))
    kernel = KERNEL | {"matrix": np.eye(2).tolist()}
    write_document(folder / "cpu" / "kernels" / "mnist.json", "kernel", 1, kernel)
    toy = {"title": "Toy δ", "header": ["draw", "X3"], "rows": [["[a]_b|50%&$", 0.5]], "note": ""}
    write_document(folder / "tables" / "toy.json", "table", 1, toy)
    written = write_study_report(folder)
    names = ["table.md", "table.tex", "table.csv", "accuracy.png", "report.html"]
    assert written == [folder / name for name in names]
    return folder


def test_the_csv_holds_the_gains_that_scipy_finds(folder, table_1):
    def scores(backbone, arm):
        return np.array([100 * r.test for r in table_1 if (r.backbone, r.arm) == (backbone, arm)])

    lines = read_csv(folder)
    gains = {r["backbone"]: r for r in lines if (r["quantity"], r["arm"]) == ("gain", "greedy")}
    for backbone in ("matchdg", "fish"):
        test = stats.ttest_rel(scores(backbone, "greedy"), scores(backbone, "level0"))
        found = [float(gains[backbone][end]) for end in ("low", "high")]
        assert found == pytest.approx(tuple(test.confidence_interval()), abs=1e-4)
    matchdg, fish, pooled = (float(gains[name]["value"]) for name in ("matchdg", "fish", "pooled"))
    assert pooled == pytest.approx((matchdg + fish) / 2, abs=1e-4)
    assert (gains["pooled"]["count"], gains["pooled"]["verdict"]) == ("12", "better")
    assert [(r["value"], r["count"]) for r in lines if r["quantity"] == "diverged"] == [("1", "5")]


def test_the_page_has_every_figure(folder):
    captions = " ".join(
        re.findall("<figcaption>(.*?)<", (folder / "report.html").read_text("utf-8"))
    )
    for words in ("oracle", "FISH during", "Means with 95%", "angles", "kernel of mnist"):
        assert words in captions
    assert Image.open(folder / "accuracy.png").width == 1400


def test_the_fullest_table_1_leads_and_controls_are_drawn_apart(study):
    levels = dict.fromkeys(("level0", "level1", "level2"), 0.0)
    brief = study(levels, {"erm": 1, "dann": 1, "coral": 1}, experiment="a-check")
    full = study(levels, {"dann": 4, "coral": 4}) + study({"even": 0.1}, {"coral": 2})
    lead, other = group_runs(brief + full)
    assert (lead.first.experiment, views(other)) == ("cpu", [other])
    assert [(view.backbones, view.arms) for view in views(lead)] == [
        (["dann", "coral"], [*levels]),
        (["coral"], [*levels, "even"]),
    ]


def test_side_tables_appear_escaped_in_every_format(folder):
    assert r"| \[a\]\_b\|50%&amp;\$ | 0.5 |" in (folder / "table.md").read_text("utf-8")
    latex = (folder / "table.tex").read_text("utf-8")
    assert r"{[}a{]}\_b\textbar{}50\%\&\$ & 0.5 \\" in latex
    assert latex.isascii()
    assert "<td>[a]_b|50%&amp;$</td>" in (folder / "report.html").read_text("utf-8")
    last = read_csv(folder)[-1]
    assert (last["row"], last["column"], last["value"]) == ("[a]_b|50%&$", "X3", "0.5")


def test_rebuilding_gives_the_same_bytes_whatever_the_matplotlib_settings(folder):
    import matplotlib

    before = {path: path.read_bytes() for path in folder.glob("*.*")}
    with matplotlib.rc_context({"text.usetex": True, "figure.facecolor": "black"}):
        printed = report_folder(folder)
    assert {path: path.read_bytes() for path in folder.glob("*.*")} == before
    assert printed.index("(cpu)") < printed.index("(a-sweep)") < printed.index("Toy δ")


def test_gains_are_paired_by_seed_and_diverged_runs_drop_out(record):
    records = [record("level0", seed, test) for seed, test in enumerate([0.1, 0.9, 0.5, 0.3])]
    records += [record("level1", seed, test) for seed, test in enumerate([0.11, 0.92, 0.53])]
    records += [record("level1", 3, None, failure="the loss is NaN")]
    text = squeezed(study_text(records))
    # Differences 1, 2, 3: 4.303 / sqrt(3) = 2.5.
    assert "level1 vs level0 CORAL +2.0 ± 2.5 unresolved 3" in text
    assert "Source: the full set. Model: convnet. Seeds: 0–3." in text
    assert "8 runs, 1 diverged" in text
    assert "level1 CORAL 3 the loss is NaN" in text
    assert study_text(records[::-1]) == study_text(records)


@pytest.mark.parametrize("field", ["experiment", "dataset", "source", "model", "protocol"])
def test_groups_never_mix(record, field):
    assert " vs " in study_text([record("level0"), record("level1")])
    assert " vs " not in study_text([record("level0"), record("level1", **{field: "other"})])


def test_two_different_runs_in_one_place_are_refused(record):
    with pytest.raises(DomiError, match="share a protocol but not their settings"):
        study_text([record(), record(settings={"epochs": 2})])


def test_a_backbone_with_one_pair_has_no_interval_and_stays_out_of_the_pool(study):
    text = squeezed(
        study_text(study({"level0": 0, "greedy": 0.2}, {"dann": 5, "fish": 1, "mmd": 5}))
    )
    assert re.search(r"FISH \+[\d.]+ unresolved 1", text)
    assert re.search(r"pooled, 2 of 3 \+[\d.]+ ± [\d.]+ better 10", text)


def test_the_paper_stands_only_beside_its_own_experiment(study, table_1):
    text = squeezed(study_text(table_1))
    assert "level1 (paper) 83.6 66.5" in text
    assert re.search(r"level2 vs level0 MatchDG [^A-Z]* \+2\.7 ", text)
    for changes in ({"settings": {"development": True}}, {"dataset": "shortcut_mnist"}):
        assert "paper" not in study_text(study(LEVELS, {"dann": 2}, **changes)).lower()
    assert "paper" not in study_text(study(SWEEP, {"dann": 2})).lower()


def test_the_side_claims_are_measured(record):
    rng = np.random.default_rng(0)
    records = [
        record(arm, seed, test, maximal=test + gap + 0.001 * seed * (arm == "level2"))
        for arm, spread, gap in [("level0", 0.1, 0.05), ("level1", 0.01, 0), ("level2", 0.01, 0.01)]
        for seed, test in enumerate(0.5 + spread * rng.normal(size=21))
    ]
    text = squeezed(study_text(records))
    assert re.search(r"spread: level2 vs level0 CORAL -[\d.]+ ± [\d.]+ narrower 21", text)
    assert "oracle excess: level2 vs level0 CORAL -3.0 ± 0.3 narrower 21" in text
    assert "oracle excess: level2 vs level1 CORAL +2.0 ± 0.3 wider 21" in text


def test_a_small_study_lists_its_angles(study):
    records = study(LEVELS, {"coral": 2})
    angles = [r.selection["lists"][0] for r in records if r.seed == 1 and r.arm != "level2"]
    assert " ".join(map(str, [1, *np.ravel(angles)])) in squeezed(study_text(records))


def test_wide_tables_fit_80_columns_and_lose_no_figure(study):
    backbones = dict.fromkeys(["erm", "dann", "matchdg", "fish", "mmd", "coral", "mine"], 2)
    records = study({"level0": 0, "random-examples+noise": 0}, backbones)
    odd = Table("[bold]t", ["name", "n"], [["\x1b[2J" + "x" * 100, 1]])
    text = study_text(records, [odd])
    assert max(map(len, text.splitlines())) <= 80
    assert len(re.findall(r"\d ± \d", text)) == 2 * 2 * 7 + 8
    assert "[bold]t" in text
    assert "\x1b" not in text


def test_the_delta_sweep_ends_at_level_1(record):
    records = [record("level1", test=0.9), record("level0")] + [
        record(f"level2@{share}", test=share, selection={"batch_share": share})
        for share in (0.5, 0.25)
    ]
    (points,) = delta_series(group_runs(records)[0]).values()
    assert [(share, e.mean) for share, e in points.items()] == [(0.25, 25), (0.5, 50), (1, 90)]


def test_the_verdict_names_winners_losers_and_the_unresolved(record):
    gains = {"random": [0, 0, 0], "dpp": [-1, 0, 4], "greedy": [9, 10, 11], "kcenter": [-6, -5, -4]}
    shared = {"experiment": "compare", "dataset": "photos", "metric": "macro_f1"}
    records = [
        record(arm, seed, 0.5 + gain / 100, **shared)
        for arm, values in gains.items()
        for seed, gain in enumerate(values)
    ] + [record("coverage", 0, None, failure="NaN", **shared)]
    text = squeezed(verdict(records))
    assert (
        "greedy beat random domains by 10.0 points of macro-F1 (95% interval +7.5 to +12.5" in text
    )
    assert "kcenter lost to random domains by 5.0 points" in text
    assert "dpp against random domains is unresolved: +1.0 points" in text
    assert "coverage cannot be judged" in text
    alone = squeezed(verdict(run for run in records if run.seed == 0))
    assert "one seed gives no interval" in alone
    assert "beat" not in alone


def test_a_study_in_which_every_run_diverged_is_still_reported(tmp_path, record, save):
    runs = [record(arm, 0, None, backbone="fish", failure="NaN") for arm in LEVELS]
    save(tmp_path, runs)
    assert "4 runs, 4 diverged" in squeezed(report_folder(tmp_path))


def test_a_training_run_shows_its_best_and_last_epochs(tmp_path, record, save):
    history = [{"phase": "match", "epoch": 2, "step": 5, "loss": 3.0}] + [
        {"phase": "fit", "epoch": epoch, "step": 10 * epoch, "loss": 1 / epoch}
        | {"validation_accuracy": 0.9 if epoch == 2 else 0.7, "validation_macro_f1": 0.25}
        for epoch in range(1, 51)
    ]
    shared = {"experiment": "train", "kind": "training", "test": None, "baselines": []}
    runs = [
        record("selection", history=history, best_epoch=2, **shared),
        record("all", history=history[:1], **shared),
        record("all", seed=1, failure="the loss is NaN", **shared),
    ]
    save(tmp_path, runs)
    text = squeezed(report_folder(tmp_path))
    assert re.search(r"Best epoch \(2\) Last epoch \(50\) \S+ validation accuracy 90.0 70.0", text)
    assert "validation macro-F1 25.0 25.0" in text
    assert "20 of 51 epochs" in text
    assert "the last one was kept" in text
    assert "The run diverged: the loss is NaN" in text


def test_a_folder_with_nothing_to_report_is_refused(tmp_path):
    with pytest.raises(DomiError, match="holds nothing to report"):
        report_folder(tmp_path)
    with pytest.raises(DomiError, match="is not a folder"):
        report_folder(tmp_path / "absent")
    with pytest.raises(DomiError, match="holds no run records"):
        write_study_report(tmp_path)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("kind", "body"),
    [
        ("table", {"title": "t", "header": ["a", "b"], "rows": [[1]]}),
        ("table", {"title": "t"}),
        ("kernel", KERNEL | {"matrix": [[1]]}),
        ("kernel", {"domains": [1], "matrix": [[1]]}),
    ],
)
def test_a_damaged_side_file_is_refused_by_name(tmp_path, kind, body):
    good = {"title": "t", "header": ["a"], "rows": []}
    write_document(tmp_path / "tables" / "good.json", "table", 1, good)
    write_document(tmp_path / f"{kind}s" / "bad.json", kind, 1, body)
    with pytest.raises(DomiError, match=rf"bad\.json is a damaged {kind}"):
        write_study_report(tmp_path)
