"""The proxy against refitting by brute force in NumPy float64."""

import numpy as np
import pytest

import domi_jax as domi
from domi_jax.core.progress import silent
from domi_jax.selection import score_curve
from domi_jax.selection.api import run_selection, selection_task
from domi_jax.selection.config import SelectConfig
from domi_jax.strategies.ridge import level2, search
from domi_jax.strategies.ridge.lift import WIDTH, Lift, Projection

SIZES = [1, 3, 9, 20, 20, 30, 40, 40, 70, 300]  # the last has more rows than φ has columns


def sites(task="classes", sizes=SIZES, seed=0):
    random = np.random.default_rng(seed)
    domain = np.repeat(np.arange(len(sizes)), sizes)
    x = random.normal(size=(len(domain), 5)) + random.normal(size=(len(sizes), 5))[domain]
    signal = np.sin(x[:, 0]) + x[:, 1] * x[:, 2] / 2 + 0.3 * random.normal(size=len(x))
    y = {"classes": np.digitize(signal, [-0.6, 0.6]), "numbers": signal, "none": None}[task]
    return domi.DomainData(x, y, domain)


class Refit:
    """A selection, and the loss of a ridge model that is fitted anew on any of its data's rows."""

    def __init__(self, data, **options):
        config = SelectConfig(**{"sampler": "proxy", "rows_per_domain": 300} | options)
        job = selection_task(data, config, 0, silent)
        self.selection, self.data = run_selection(job), data
        self.proxy = config.strategy.model(job.pool)
        self.phi, self.y = np.hsplit(self.proxy.lifted(np.arange(len(data))).astype(float), [WIDTH])
        self.asked, self.answers = self.phi, self.y
        if config.target is not None:
            self.asked = self.proxy.lift(self.proxy.featurizer.embed(config.target, slice(None)))
            self.answers = self.asked @ self.weights(slice(None))

    def inverse(self, rows):
        phi = self.phi[rows]
        return np.linalg.inv(phi.T @ phi + self.proxy.strength * np.eye(WIDTH))

    def weights(self, rows):
        return self.inverse(rows) @ self.phi[rows].T @ self.y[rows]

    def loss(self, rows):
        if not self.y.size:
            return np.sum(self.asked @ self.inverse(rows) * self.asked)
        return np.sum((self.asked @ self.weights(rows) - self.answers) ** 2)

    def of_domains(self, domains):
        return self.loss(np.isin(self.data.domain, domains))


@pytest.fixture
def no_swaps(monkeypatch):
    monkeypatch.setattr(search, "MOST_SWAPPED", 0)


@pytest.mark.parametrize("target", [None, np.random.default_rng(1).normal(1, 1, (25, 5))])
@pytest.mark.parametrize("task", ["classes", "numbers", "none"])
def test_each_pick_and_its_gain(no_swaps, task, target):
    refit, picks = Refit(sites(task), domains=4, target=target), []
    for pick, gain in zip(refit.selection.order, refit.selection.gains, strict=True):
        losses = {d: refit.of_domains([*picks, d]) for d in range(10) if d not in picks}
        assert pick == min(losses, key=losses.get)
        fall = (refit.of_domains(picks) - losses[pick]) / refit.of_domains([])
        assert gain == pytest.approx(fall, rel=1e-3)
        picks.append(pick)
    assert len(picks) == 4


def test_swaps_drop_each_pick_in_turn_and_pick_again():
    swapped = 0
    for seed in range(3):
        refit, picks = Refit(sites(sizes=[12] * 14, seed=seed), domains=4), []

        def best(others, refit=refit):
            rest = (d for d in range(14) if d not in others)
            return min(rest, key=lambda d: refit.of_domains([*others, d]))

        while len(picks) < 4:
            picks.append(best(picks))
        forward = sorted(picks)
        for place in range(4):
            picks[place] = best(picks[:place] + picks[place + 1 :])
        assert refit.selection.domains == sorted(picks)
        swapped += sorted(picks) != forward
    assert swapped


def test_a_budget_takes_the_highest_gain_per_cost(no_swaps):
    costs = dict(enumerate([1, 2, 1, 4, 3, 2, 5, 9, 6, 20]))
    refit, picks = Refit(sites(), budget=12, costs=costs), []
    while fitting := [
        d for d in costs if d not in picks and sum(map(costs.get, [*picks, d])) <= 12
    ]:
        now = refit.of_domains(picks)
        picks.append(max(fitting, key=lambda d: (now - refit.of_domains([*picks, d])) / costs[d]))
    assert refit.selection.order == picks


def test_herding_brings_the_mean_nearest_to_the_targets(no_swaps):
    data = sites("none")
    refit = Refit(data, domains=3, sampler="herding", target=data.x[data.domain == 5] + 0.1)
    picks = []

    def distance(domain):
        mean = refit.phi[np.isin(data.domain, [*picks, domain])].mean(0)
        return np.linalg.norm(mean - refit.asked.mean(0))

    while len(picks) < 3:
        picks.append(min(set(range(10)) - set(picks), key=distance))
    assert refit.selection.order == picks and picks[0] == 5


@pytest.mark.parametrize("task", ["classes", "numbers", "none"])
def test_each_row_of_level_2(task):
    refit, picks = Refit(sites(task, [10] * 3), domains=3), []
    while len(picks) < 5:
        picks.append(min(set(range(30)) - set(picks), key=lambda r: refit.loss([*picks, r])))
    rows = np.pad(np.hstack([refit.phi, refit.y]), [(0, 2), (0, 0)])
    turns = np.asarray(level2.order_rows(rows, 5, refit.proxy.goal))
    assert np.argsort(turns)[:5].tolist() == picks and (np.sort(turns)[5:] == 32).all()


def test_the_lift_is_exact_at_its_landmarks():
    x = np.random.default_rng(0).normal(size=(100, 5)).astype(np.float32)
    lift = Lift.of(x, Projection(), "rbf")
    exact = np.exp(-((x[:, None] - x) ** 2).sum(-1) / (2 * lift.bandwidth**2))
    np.testing.assert_allclose(lift(x) @ lift(x).T, exact + 1, atol=1e-4)


@pytest.mark.parametrize("labels", [True, False])
def test_level_2_keeps_the_share_asked_for(labels):
    data, options = sites(sizes=[64] * 8), {"sampler": "proxy", "labels": labels}
    rows = domi.select(data, 5, examples=0.25, **options)
    batches = domi.select(data, 5, batches=0.5, batch_size=16, **options)
    assert (len(rows.indices), len(batches.indices)) == (80, 160)
    assert rows.domains == batches.domains == sorted(set(data.domain[rows.indices]))


def test_level_2_passes_over_wrong_labels(blobs):
    data = blobs()
    wrong = np.arange(len(data)) % 10 == 0
    noisy = data.relabelled((data.class_ids + wrong) % 3, data.domain)
    assert wrong[domi.select(noisy, 8, sampler="proxy", examples=0.1).indices].mean() < 0.06


def test_held_out_rows_and_labels_change_no_choice():
    data, options = sites(sizes=[20] * 15), {"learner": "linear", "seeds": 1, "controls": False}

    def run(data):
        return domi.compare(data, 3, samplers=["proxy"], examples=0.5, **options).records[1]

    before = run(data)
    held = np.isin(data.domain, list(map(int, before.units)))
    x, y = np.where(held[:, None], 5 - 3 * data.x, data.x), (data.y + held) % 3
    after = run(domi.DomainData(x, y, data.domain))
    assert after.selection == before.selection and after.units != before.units
    out = {"sampler": "proxy", "exclude": np.unique(data.domain[held])}
    first, second = (domi.select(d, 3, **out) for d in (data, domi.DomainData(x, y, data.domain)))
    assert (first.order, first.gains) == (second.order, pytest.approx(second.gains, rel=1e-3))


def test_without_labels_the_labels_change_nothing():
    blind = domi.select(sites(), 4, sampler="proxy", labels=False)
    assert blind.order == domi.select(sites("none"), 4, sampler="proxy").order


def test_include_exclude_weights_and_lists():
    data, options = sites(sizes=[20] * 12), {"sampler": "proxy"}
    first, *others = domi.select(data, 3, **options).order
    spare = min(set(range(12)) - {first, *others})
    constrained = domi.select(data, 3, include=[spare], exclude=[first], **options)
    assert constrained.order[0] == spare and first not in constrained.domains
    assert first not in domi.select(data, 3, weights={first: 0}, **options).domains
    refit = Refit(data, domains=3, lists=4)
    drawn = domi.select(data, 3, lists=50, features="standardised").lists
    assert len(set(map(frozenset, refit.selection.lists))) == 4
    worst = max(map(refit.of_domains, refit.selection.lists))
    assert worst < np.quantile(list(map(refit.of_domains, drawn)), 0.25)


def test_a_rare_class_is_found(blobs):
    data = blobs(domains=30)
    rare = (data.domain == "site17") & (np.arange(len(data)) % 8 == 0)
    x = data.x + 6 * rare[:, None] * np.eye(6)[5]
    data = domi.DomainData(x, np.where(rare, "rare", data.y), data.domain)
    assert "site17" in domi.select(data, 3, sampler="proxy").domains


def test_hundreds_of_classes():
    random = np.random.default_rng(0)
    domain = np.repeat(np.arange(20), 150)
    y = np.where(domain < 2, np.arange(3000) % 300, random.integers(10, size=3000) + 10 * domain)
    x = 3 * random.normal(size=(300, 16))[y] + random.normal(size=(3000, 16))
    assert domi.select(domi.DomainData(x, y, domain), 2, sampler="proxy").domains == [0, 1]


def test_a_shortlist_gains_nearly_as_much_as_a_search_of_all_domains(monkeypatch):
    random = np.random.default_rng(0)
    domain, x = np.repeat(np.arange(100), 16), random.normal(size=(1600, 2))
    y = np.where(domain % 2, x[:, 0] > 0, random.random(1600) < 0.5)
    data = domi.DomainData(x, y, domain)
    of_all = domi.select(data, 10, sampler="proxy")
    monkeypatch.setattr(search, "SHORTEST_SHORTLIST", 20)
    monkeypatch.setattr(search, "FEWEST_TRIES", 0)
    chosen = domi.select(data, 10, sampler="proxy")
    assert len(chosen.domains) == 10 and chosen.order != of_all.order
    assert sum(chosen.gains) > max(0.1, 0.9 * sum(of_all.gains))


@pytest.mark.parametrize("sampler", ["proxy", "herding"])
def test_degenerate_data(sampler):
    same = domi.DomainData(np.ones((6, 3)), [0, 1] * 3, range(6))
    assert len(domi.select(same, 4, sampler=sampler).domains) == 4
    data = sites(sizes=[20] * 8)
    huge = domi.DomainData(data.x * 1e18, data.y, data.domain)
    assert (
        domi.select(huge, 3, sampler=sampler).order == domi.select(data, 3, sampler=sampler).order
    )


def test_the_curve_tells_a_good_rule_from_chance():
    random = np.random.default_rng(0)
    domain, x = np.repeat(np.arange(30), 30), random.normal(size=(900, 3))
    y = np.where(domain % 3, x[:, 0] > 0, random.random(900) < 0.5)
    curve = score_curve(domi.DomainData(x, y, domain), 4, sampler="proxy")
    assert curve.sizes == [1, 2, 3, 4, 6, 8] and curve.sizes[curve.at] == 4
    assert curve.beaten >= 27 and curve.random_means[0] < curve.random_means[-1] < curve.everything
    # In sample, a search would always seem to learn coin flips.
    flips = score_curve(domi.DomainData(x, random.random(900) < 0.5, domain), 4, sampler="proxy")
    assert max(flips.chosen) < 0.01
    assert score_curve(sites(sizes=[9] * 5), 2, sampler="proxy") is None
