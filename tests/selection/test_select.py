import numpy as np
import pytest

import domi_jax as domi
from domi_jax.core import groups as core_groups
from domi_jax.core.progress import silent
from domi_jax.method import invdann
from domi_jax.selection.api import selection_task
from domi_jax.selection.config import SelectConfig


def batches_of(selection):
    return {tuple(rows) for rows in selection.batch_rows}


def test_streamed_means_equal_plain_means(monkeypatch):
    monkeypatch.setattr(core_groups, "ROWS_AT_ONCE", 7)
    random = np.random.default_rng(0)
    features, groups = random.normal(size=(100, 3)), random.integers(6, size=100)
    found = core_groups.group_means(features.__getitem__, np.arange(100), groups)
    np.testing.assert_allclose(found, [features[groups == g].mean(0) for g in range(6)], atol=1e-6)


def test_delta_of_one_is_level_1_and_level_2_keeps_some_of_its_batches(blobs):
    data = blobs(per_domain=96)
    level1 = domi.select(data, 3, seed=4)
    assert (
        domi.select(data, 3, batches=1, seed=4, scope="global").batch_rows.tolist()
        == level1.batch_rows.tolist()
    )
    assert list(level1.indices) == list(np.flatnonzero(np.isin(data.domain, level1.domains)))
    assert level1 == domi.select(data, 3, seed=4)
    assert batches_of(level1) != batches_of(domi.select(data, 3, seed=5))
    for scope in ("domain", "global"):
        level2 = domi.select(data, 3, batches=0.5, seed=4, scope=scope)
        assert level2.domains == level1.domains
        assert batches_of(level2) < batches_of(level1)
        assert len(level2.batch_rows) == 9
    everything = domi.select(data, 8, seed=4)
    assert batches_of(level1) < batches_of(everything)


@pytest.mark.parametrize("sampler", ["dpp", "greedy", "random"])
def test_every_domain_keeps_a_batch_under_one_kernel(blobs, sampler):
    selection = domi.select(blobs(), 8, batches=0.01, scope="global", sampler=sampler)
    assert sorted(selection.batch_domains) == list(range(8))


def test_single_examples_find_the_rare_kind_in_every_class():
    random = np.random.default_rng(0)
    y, domain = np.arange(800) % 2, np.arange(800) // 400
    misleading = random.random(800) < 0.05
    x = np.c_[y + random.normal(0, 0.3, 800), (y ^ misleading) + random.normal(0, 0.01, 800)]
    selection = domi.select(domi.DomainData(x, y, domain), 2, examples=0.25, sampler="greedy")
    assert np.bincount(2 * domain[selection.indices] + y[selection.indices]).tolist() == [50] * 4
    assert misleading[selection.indices].sum() > 0.6 * misleading.sum()  # a random quarter: 0.25


def unequal_domains(seed):
    """300 domains of 1 to over 1,000 rows, in 40 clusters of very unequal popularity."""
    random = np.random.default_rng(seed)
    sizes = np.maximum(1, random.lognormal(3.5, 1.5, 300).astype(int))
    cluster = random.choice(40, 300, p=random.dirichlet(np.full(40, 0.7)))
    domain = np.repeat(np.arange(300), sizes)
    x = random.normal(size=(40, 16))[cluster[domain]] + 4 * random.normal(size=(len(domain), 16))
    return domi.DomainData(x, None, domain), cluster


@pytest.mark.parametrize("sampler", ["dpp", "greedy"])
def test_size_weights_keep_the_data_and_cover_more_clusters(sampler):
    kept, covered = np.zeros(3), np.zeros(3)
    for seed in range(4):
        data, cluster = unequal_domains(seed)
        for i, options in enumerate(({}, {"weights": None}, {"sampler": "random"})):
            options = {"sampler": sampler, "features": "raw", "lists": 25} | options
            for chosen in domi.select(data, 30, seed=seed, **options).lists:
                kept[i] += data.domain_sizes[chosen].sum()
                covered[i] += len(set(cluster[chosen]))
    assert kept[0] >= 0.8 * kept[2] > kept[1]
    assert covered[0] > 1.05 * covered[2]


def test_equal_sizes_make_the_weights_idle_and_a_users_own_count(blobs):
    data, options = blobs(), {"features": "raw", "lists": 10}
    assert (
        domi.select(data, 3, **options).lists == domi.select(data, 3, weights=None, **options).lists
    )
    weights = {"site03": 1e4, "site00": 0}
    for chosen in domi.select(data, 3, weights=weights, **options).lists:
        assert "site03" in chosen
        assert "site00" not in chosen


def test_include_and_exclude_answer_what_to_add_next():
    data = domi.DomainData(np.arange(11.0)[:, None], None, np.arange(11))
    selection = domi.select(data, 2, sampler="greedy", include=[1], exclude=["10", 9])
    assert selection.domains == [1, 8]


def test_mmd_distance_sees_what_means_cannot():
    random = np.random.default_rng(0)
    half = random.normal(size=(10, 100, 2)) * np.where(np.arange(10) == 6, 3, 1)[:, None, None]
    x = np.concatenate([half, -half], axis=1).reshape(-1, 2)  # every mean is exactly zero
    data = domi.DomainData(x, None, np.repeat(np.arange(10), 200))
    features = selection_task(data, SelectConfig(domains=2, features="raw"), 0, silent).features
    assert np.abs(features.means("mean")).max() < 1e-6
    assert domi.select(data, 1, sampler="greedy", distance="mmd", features="raw").domains == [6]


def test_embeddings_replace_the_featurizer_and_missing_labels_are_mentioned(blobs, caplog):
    data = blobs()
    embeddings = np.isin(data.domain, ["site04"]) * 1.0 - np.isin(data.domain, ["site02"])
    chosen = domi.select(data, 2, sampler="kcenter", features=embeddings[:, None])
    assert (chosen.domains, chosen.details["features"]) == (["site02", "site04"], "embeddings")
    unlabelled = domi.DomainData(data.x, None, data.domain)
    assert domi.select(unlabelled, 2, sampler="greedy").domains == ["site00", "site07"]
    assert "no labels" in caplog.text


def test_a_schedule_gives_each_step_its_own_domains_and_level_2_thins_them(blobs, tmp_path):
    data = blobs(domains=12)
    options = {"features": "raw", "schedule": 20}
    whole, thinned = domi.select(data, 5, **options), domi.select(data, 5, batches=0.6, **options)
    assert (whole.schedule.shape, thinned.schedule.shape) == ((20, 5), (20, 3))
    for five, three in zip(whole.schedule, thinned.schedule, strict=True):
        assert len(set(whole.batch_domains[five])) == 5
        assert set(thinned.batch_rows[three].ravel()) < set(whole.batch_rows[five].ravel())
    assert len(set(whole.schedule[:5].ravel())) == 25  # no batch returns while others wait
    thinned.save(tmp_path / "selection.json")
    result = domi.train(
        data, domi.Selection.load(tmp_path / "selection.json"), "fish", epochs=2, test=data
    )
    assert result.test_accuracy > 0.9


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"domains": 9}, "domains must be a whole number from 1 to 8, not 9"),
        ({"domains": 2.5}, "domains must be a whole number"),
        ({"domains": None}, "either domains"),
        ({"batches": 0}, r"batches \(δ\) must be a share in \(0, 1\], not 0"),
        ({"batches": 1.5}, "not 1.5"),
        ({"batches": 0.5, "examples": 0.5}, "cannot be combined"),
        ({"sampler": "dp"}, "unknown sampler 'dp'; choose from dpp, greedy"),
        ({"kernal": "rbf"}, "unknown option 'kernal'; choose from .*kernel"),
        ({"bandwidth": "wide"}, "bandwidth"),
        ({"features": "invdan"}, "unknown features 'invdan'"),
        ({"features": np.zeros((3, 2))}, r"features must have shape \[384, d\]"),
        ({"include": ["site99"]}, "include names the domain 'site99'"),
        ({"include": ["site01"], "exclude": "site01"}, "'site01' is in both"),
        ({"weights": {"site01": -1}}, "weight of domain 'site01'"),
    ],
)
def test_impossible_requests_are_refused_before_training(blobs, monkeypatch, options, message):
    monkeypatch.delattr(invdann, "fit_one")
    with pytest.raises(domi.DomiError, match=message):
        domi.select(blobs(), **{"domains": 3} | options)
