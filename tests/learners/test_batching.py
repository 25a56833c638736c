import numpy as np
import pytest

import domi_jax as domi
from domi_jax.core.batches import StepOrder
from domi_jax.core.selection import select_all_domains
from domi_jax.learners.network.matching import match
from domi_jax.scoring.metrics import metrics_of
from domi_jax.scoring.predictions import ScoredPredictions


def with_sizes(sizes, classes=3):
    domain = np.repeat(np.arange(len(sizes)), sizes)
    labels = np.random.default_rng(0).integers(classes, size=len(domain))
    return domi.DomainData(np.zeros((len(domain), 1)), labels, domain)


def test_batches_partition_each_domain_and_short_domains_cycle():
    data = with_sizes([1, 8, 17, 12])
    selection = select_all_domains(data, 4, seed=0)
    assert sorted(selection.batch_rows[selection.batch_rows >= 0]) == list(range(38))
    for rows, owner in zip(selection.batch_rows, selection.batch_domains, strict=True):
        assert set(data.domain[rows[rows >= 0]]) == {owner}
    plan = StepOrder.of(selection, 64, None, seed=0)
    steps = plan.epoch(0, 0)
    assert steps.shape == (3, 4)  # 1 + 2 + 5 + 3 batches over 4 domains
    owners = selection.batch_domains[steps]
    assert (np.sort(owners, 1) == np.arange(4)).all()
    assert [len(set(steps[owners == domain])) for domain in range(4)] == [1, 2, 3, 3]
    assert set(np.ravel([plan.epoch(0, epoch) for epoch in range(20)])) == set(range(11))


def test_many_domains_take_turns():
    selection = select_all_domains(with_sizes([4] * 12), 4, seed=0)
    assert sorted(StepOrder.of(selection, 4, None, 0).epoch(0, 0).ravel()) == list(range(12))


def test_lists_are_cycled_one_a_step():
    selection = domi.select(with_sizes([8] * 9), 3, sampler="random", lists=4)
    plan = StepOrder.of(selection, 64, 3, 0)
    steps = np.concatenate([plan.epoch(0, epoch) for epoch in range(2)])
    taken = np.sort(np.array(selection.domains)[selection.batch_domains[steps]], 1)
    assert taken.tolist() == [*selection.lists, *selection.lists[:2]]


def test_matches_are_nearest_kept_rows_of_the_class_or_masked():
    data = with_sizes([30, 30, 2, 30], classes=4)
    selection = domi.select(data, 4, batches=0.5, sampler="random", batch_size=4)
    kept, random = selection.indices, np.random.default_rng(0)
    features = random.normal(size=(len(data), 5))
    unit = features / np.linalg.norm(features, axis=1, keepdims=True)
    batches = StepOrder.of(selection, 64, None, 0).epoch(0, 0)
    rows = selection.batch_rows[batches]
    matched = match(rows, data, kept, features[kept], random)

    def nearest(anchor, domain):
        cell = kept[(data.domain[kept] == domain) & (data.y[kept] == data.y[anchor])]
        return cell[np.argmax(unit[cell] @ unit[anchor])] if len(cell) else -1

    assert (matched == -1).any()
    for step, column in np.ndindex(len(rows), 4):
        domains = selection.batch_domains[batches[step]]
        possible = [[nearest(a, d) for d in domains] for a in rows[step, :, column] if a >= 0]
        assert matched[step, :, column].tolist() in possible
    at_random = match(rows, data, kept, None, random)
    assert np.isin(at_random[at_random >= 0], kept).all()
    for column in at_random.transpose(0, 2, 1).reshape(-1, 4):
        assert len(set(data.y[column[column >= 0]])) == 1


def test_metrics_by_hand():
    data = domi.DomainData(np.zeros((5, 1)), ["a", "a", "b", "b", "new"], [1, 1, 1, 2, 2])
    # The model knows "x", which never occurs here, and not "new".
    scored = ScoredPredictions.of(np.eye(3)[[0, 1, 1, 2, 0]], ["a", "b", "x"], data)
    found = {name: metric.of(scored) for name, metric in metrics_of(scored).items()}
    expected = {"accuracy": 2 / 5, "macro_f1": (0.5 + 0.5 + 0) / 3, "worst_domain_accuracy": 0}
    assert {name: found[name] for name in expected} == pytest.approx(expected)
