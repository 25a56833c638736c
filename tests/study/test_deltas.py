"""The paper's presets keep a share δ of the batches that depends on the data set."""

import pytest

import domi_jax as domi
from domi_jax.core.records import load_records
from domi_jax.report import study_text
from domi_jax.study.paper.presets import DELTAS, PRESETS
from domi_jax.study.paper.running import changed_preset

ARMS = ["level0", "level1", "level2", "random-batches", "level2@0.25"]


@pytest.fixture(scope="module")
def sample():
    return domi.rotated("mnist", "sample", train_per_domain=2)


def specs_of(preset, sample, **options):
    study, _ = changed_preset(preset, {"backbones": "coral", "levels": ARMS, "seeds": 1, **options})
    specs = study.specs(dict.fromkeys(study.datasets, sample))
    return {(spec.dataset, spec.arm.name): spec for spec in specs}


@pytest.mark.parametrize("preset", ["quick", "cpu", "paper", "controls"])
def test_each_data_set_has_its_own_delta_unless_one_is_asked_for(preset, sample):
    usual, asked = specs_of(preset, sample), specs_of(preset, sample, batches=0.3)
    for dataset in PRESETS[preset].datasets:
        delta = DELTAS[dataset]
        assert [usual[dataset, arm].select.batches for arm in ARMS] == [1, 1, delta, delta, 0.25]
        assert [asked[dataset, arm].select.batches for arm in ARMS] == [1, 1, 0.3, 0.3, 0.25]


def test_runs_that_keep_all_batches_are_the_same_runs_as_with_half_at_level_2(sample):
    usual, half = specs_of("paper", sample), specs_of("paper", sample, batches=0.5)
    same = [arm for arm in ARMS if usual["mnist", arm].identity == half["mnist", arm].identity]
    assert same == ["level0", "level1", "level2@0.25"]


def test_a_folder_with_two_deltas_reports_both_beside_their_own_baselines(tmp_path):
    small = {"train_per_domain": 160, "validation_per_domain": 2, "test_per_domain": 20}
    small |= {"seeds": 1, "features": "raw", "backbones": "linear", "featurizer_model": "mlp"}
    small |= {"levels": [2, "random-batches"], "erm_epochs": 1, "out": tmp_path}
    half, usual = domi.run_study(batches=0.5, **small), domi.run_study(**small)
    assert {run.selection["batches"] for run in half.records} == {25}
    assert {run.selection["batches"] for run in usual.records} == {45}
    text = study_text(load_records(tmp_path))
    assert "level2 vs random-batches " in text and "level2@0.5 vs random-batches@0.5 " in text
    # The first run's closing words give the δ that was used.
    assert "keeps 50% of the batches" in " ".join(str(half).split())
    assert "keeps 90% of the batches" in " ".join(str(usual).split())
