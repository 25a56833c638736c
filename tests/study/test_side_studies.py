import numpy as np
import pytest

import domi_jax as domi
from domi_jax.core.data import Splits
from domi_jax.scoring.splits import comparison_splits, training_splits
from domi_jax.study.paper.presets import PRESETS
from domi_jax.study.paper.toy import METHODS, shortcut_accuracies
from domi_jax.study.sweep.seed_context import with_label_noise


def test_the_toy_examples_draws_approach_its_enumeration():
    np.testing.assert_allclose(shortcut_accuracies([], 0)[0], [10 / 12, 8 / 12])
    for columns, _ in METHODS.values():
        np.testing.assert_allclose(*shortcut_accuracies(columns, 0, draws=20_000), atol=0.005)


def test_the_paper_preset_has_the_papers_runs_and_schedules():
    sample = domi.rotated("mnist", "sample", train_per_domain=2)
    specs = PRESETS["paper"].specs({"mnist": sample, "fashion_mnist": sample})
    assert len({spec.identity.name for spec in specs}) == 2 * 4 * (4 * 20 + 5)
    schedules = {s.learner.name: s.learner.backbone.schedule(s.train.epochs) for s in specs}
    assert schedules == {
        "dann": (50,),
        "matchdg": (30, 25),
        "fish": (50,),
        "mmd": (30,),
        "coral": (30,),
    }
    kinds = {(s.learner.name == "fish", s.select.lists, s.select.scope) for s in specs}
    assert kinds == {(True, 30, "domain"), (False, 1, "global")}


def test_label_noise_changes_its_share_of_labels(blobs):
    data = blobs(per_domain=1000)
    assert np.mean(with_label_noise(data, 0.1, 0).y != data.y) == pytest.approx(0.1, abs=0.01)


def rows_of(data):
    return {row.tobytes() for row in data.x}


def test_a_comparison_tests_on_whole_domains_that_it_never_trains_on(blobs):
    data = blobs(domains=10)
    benchmarks = comparison_splits(Splits(data, None, None, "made up"), 0.2)
    splits = benchmarks(0)
    assert splits.test.domain_sizes.tolist() == [48, 48]
    assert not set(splits.test.domain) & {*splits.train.domain, *splits.validation.domain}
    assert not rows_of(splits.train) & rows_of(splits.validation)
    assert len(splits.train) + len(splits.validation) + len(splits.test) == len(data)
    assert splits.test.domain_names != benchmarks(1).test.domain_names


@pytest.mark.parametrize(("domains", "batches"), [(3, 1), (7, 1), (8, 0.5), (8, 1)])
def test_training_is_never_judged_on_its_own_rows(blobs, domains, batches):
    data = blobs()
    chosen = domi.select(data, domains, batches=batches, sampler="random")
    splits, chosen = training_splits(Splits(data, None, None, "made up"), chosen, 0, "domains")
    trained = splits.train if chosen is None else splits.train.subset(chosen.indices)
    parts = [part for part in (trained, splits.validation, splits.test) if part is not None]
    assert len(parts) == (3 if domains == 3 else 2)
    assert len(set().union(*map(rows_of, parts))) == sum(map(len, parts))


@pytest.mark.slow
def test_the_arm_that_is_told_the_mark_gives_it_up_on_the_same_rows():
    small = {"source": "sample", "model": "mlp", "features": "raw", "epochs": 6, "seeds": 1}
    sizes = {"train_per_domain": 400, "validation_per_domain": 10, "test_per_domain": 300}
    options = {"datasets": "shortcut_mnist", "levels": [1, "spurious"], **small, **sizes}
    by_arm = {run.arm: run for run in domi.run_study("shortcut", **options).records}
    assert by_arm["spurious"].selection == by_arm["level1"].selection
    assert by_arm["spurious"].test > by_arm["level1"].test + 0.1
