from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.distance import pdist
from scipy.stats import spearmanr

import domi_jax as domi
from domi_jax.devices.layout import Layout
from domi_jax.learners.network.loop import fit_one
from domi_jax.method import invdann
from domi_jax.method.invdann import FeatureOptions


def test_invdann_hides_the_class_of_vectors_and_keeps_the_domain():
    random, domain = np.random.default_rng(0), np.arange(1600) % 8
    # Each domain favours its own class, so the class is a tempting cue to the domain.
    y = np.where(random.random(1600) < 0.5, domain % 4, random.integers(4, size=1600))
    x = np.c_[3 * np.eye(4)[y], domain] + random.normal(0, 0.5, (1600, 5))
    data, config = domi.DomainData(x, y, domain), FeatureOptions(featurizer_epochs=25)

    def judge(seed, strength):
        run = replace(
            invdann.invdann_run(data, config, seed), hyperparameters={"adversary_weight": strength}
        )
        features = fit_one(run, Layout.one_run()).model.embed(data.x, np.arange(1600))
        within = features - np.array([features[domain == d].mean(0) for d in range(8)])[domain]
        by_class = np.array([within[y == c].mean(0) for c in range(4)])[y]
        means = [features[domain == d].mean(0) for d in range(8)]
        ranking = spearmanr(pdist(means), pdist(np.arange(8)[:, None])).statistic
        return by_class.var(0).sum() / features.var(0).sum(), ranking

    # The class's share of the features' variance is what would sway the DPP's distances.
    hidden, ranking = np.mean([judge(seed, 1.0) for seed in range(3)], axis=0)
    shown, _ = np.mean([judge(seed, 0.0) for seed in range(3)], axis=0)
    assert hidden < shown / 2 and ranking > 0.8


@pytest.mark.slow
def test_invdann_hides_the_class_and_still_ranks_the_angles():
    data = domi.rotated("mnist", "sample", angles=range(0, 91, 10), train_per_domain=900).train
    random = np.random.default_rng(0)
    # Each angle favours its own three digits, so the class is a tempting cue to the domain.
    favoured = np.array([random.permutation(10) < 3 for _ in range(10)])
    data = data.subset(
        favoured[data.domain_ids, data.class_ids] | (random.random(len(data)) < 0.15)
    )
    config = FeatureOptions(featurizer_epochs=25)
    runs = [invdann.invdann_run(data, config, seed=seed) for seed in range(4)]
    fresh = domi.rotated("mnist", "sample", angles=range(0, 91, 10)).validation

    def judge(run, strength):
        result = fit_one(
            replace(run, hyperparameters={"adversary_weight": strength}), Layout.one_run()
        )
        features = result.model.embed(fresh.x, np.arange(len(fresh)))
        inputs = np.c_[features, np.ones(len(fresh))]
        probe = np.linalg.lstsq(inputs[::2], np.eye(10)[fresh.y[::2]], rcond=1e-6)[0]
        means = [features[fresh.domain == angle].mean(0) for angle in fresh.domain_names]
        gaps = pdist(np.array(fresh.domain_names)[:, None])
        accuracy = np.mean((inputs[1::2] @ probe).argmax(1) == fresh.y[1::2])
        return accuracy, spearmanr(pdist(means), gaps).statistic

    # The adversary amplifies rounding, so one seed's gap (about 0.13 ± 0.05) differs between CPUs.
    with_adversary, ranking = np.mean([judge(run, 1.0) for run in runs], axis=0)
    without, _ = np.mean([judge(run, 0.0) for run in runs], axis=0)
    assert with_adversary < without - 0.05
    assert ranking > 0.8


def test_invdann_trains_on_a_capped_subset():
    domain = np.repeat(np.arange(1000), 3)
    data = domi.DomainData(np.zeros((3000, 2)), np.arange(3000) % 2, domain)
    run = invdann.invdann_run(data, FeatureOptions(rows_per_domain=2), seed=0)
    assert (run.domains, len(run.selection.indices)) == (256, 512)
