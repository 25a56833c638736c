"""Strategies from outside the package, options that a part does not read, and past faults."""

import numpy as np
import pytest

import domi_jax as domi
from domi_jax.strategies import Strategy


class MostBalanced(Strategy):
    def rank(self, pool):
        return sorted(pool.candidates, key=lambda domain: abs(pool.labels(domain).mean() - 0.5))


class Nearest(Strategy):
    def rank(self, pool):
        aim = pool.target.mean(0)
        return sorted(pool.candidates, key=lambda d: np.linalg.norm(pool.vectors(d).mean(0) - aim))


def sites(count=20, rows=40, sizes=None):
    """Every fourth site has both classes alike, and the others hardly any but one."""
    random = np.random.default_rng(0)
    domain = np.repeat(np.arange(count), rows if sizes is None else sizes)
    place = np.arange(len(domain))
    y = np.where(domain % 4, place % rows == 0, place % 2).astype(int)
    x = random.normal(size=(len(y), 3))
    x[:, 0] += 2 * y
    x[:, 1] += domain
    return domi.DomainData(x, y, domain)


def test_a_strategy_that_reads_labels_works_in_select_and_compare():
    data = sites()
    assert domi.select(data, 5, sampler=MostBalanced()).domains == [0, 4, 8, 12, 16]
    assert domi.select(data, 3, sampler=MostBalanced(), include=[1], exclude=[0]).order == [1, 4, 8]
    found = domi.compare(data, 2, samplers=[MostBalanced()], learner="linear", seeds=3)
    runs = [record for record in found.records if record.arm == "MostBalanced"]
    assert len(runs) == 3 and all(n % 4 == 0 for run in runs for n in run.selection["lists"][0])
    assert list(found.gains) == ["MostBalanced"]


def test_a_strategy_sees_rows_and_the_target():
    data = sites()
    target = data.x[data.domain == 13]
    assert domi.select(data, 1, sampler=Nearest(), target=target).domains == [13]


def test_a_strategy_that_ranks_too_few_is_refused():
    class Short(Strategy):
        def rank(self, pool):
            return pool.candidates[:1]

    with pytest.raises(domi.DomiError, match="Short must rank at least 3"):
        domi.select(sites(), 3, sampler=Short())


def test_an_unread_option_gets_a_notice_and_is_not_recorded(caplog):
    chosen = domi.select(sites(), 3, sampler="proxy", kernel="cosine")
    assert "kernel has no effect on this choice by proxy" in caplog.text
    assert chosen.settings["kernel"] is None
    caplog.clear()
    chosen = domi.select(sites(), 3, sampler="greedy", kernel="cosine", features="raw")
    assert not caplog.text and chosen.settings["kernel"] == "cosine"
    domi.select(sites(), 3, sampler="greedy", labels=False, featurizer_epochs=1)
    assert "labels=False has no effect" in caplog.text and "trained on the labels" in caplog.text


@pytest.mark.parametrize("sampler", ["proxy", "auto"])
def test_unlabelled_domains_are_chosen_on_their_merits(sampler, caplog):
    data = sites(43, 20)
    y = np.where(data.domain < 22, data.y, np.nan)
    some, have = domi.DomainData(data.x, y, data.domain, "classification"), list(range(22))
    chosen = domi.select(some, 25, sampler=sampler, include=have)
    blind = domi.select(some, 25, sampler="proxy", include=have, labels=False)
    assert chosen.order == blind.order and min(chosen.gains[22:]) > 0
    assert "No labelled domain is left" in caplog.text


@pytest.mark.parametrize("sampler", ["proxy", "herding", "auto"])
def test_a_cheap_trifle_does_not_take_the_whole_budget(sampler):
    data = sites(9, 100, sizes=[100] * 8 + [1])
    chosen = domi.select(data, budget=100, sampler=sampler)
    assert len(chosen.indices) == 100
