"""GroupDRO, IRM, VREx and Mixup against plain float64, with masked rows and empty domains."""

import jax
import numpy as np
import pytest
from scipy.special import log_softmax, softmax

import domi_jax as domi
from domi_jax.backbones import BACKBONES, Batch
from domi_jax.backbones.mixup import partners
from domi_jax.core.batches import reshuffled_batch_rows
from domi_jax.core.selection import select_all_domains
from domi_jax.learners.network.trained import make_phase
from domi_jax.models.network import Network

NETWORK = Network("mlp", (5,))
RANDOM = np.random.default_rng(0)
MASK = np.array([[1, 1, 1, 1, 1, 1], [1, 0, 1, 1, 0, 0], [0] * 6, [0, 0, 1, 0, 0, 0]], bool)
PRESENT = [0, 1, 3]
X = (RANDOM.normal(size=(4, 6, 5)) * np.arange(2, 6)[:, None, None]).astype("f")
LABELS = {3: RANDOM.integers(3, size=(4, 6)), 0: RANDOM.normal(size=(4, 6)).astype("f")}
WEIGHTS = np.array([0.5, 1.0, 2.0])
KEY = jax.random.key(0)
TASKS = pytest.mark.parametrize("classes", [3, 0], ids=["classes", "numbers"])


def start(name, classes=3, domains=300, **settings):
    phase = make_phase(BACKBONES[name].phases[0], NETWORK, classes, domains)
    settings = BACKBONES[name].settings | settings | {"class_weights": WEIGHTS}
    return jax.jit(phase.step_in_parts), phase.init(0, NETWORK.init(0), settings, None)


def batch(classes=3, progress=0.5, domains=(7, 250, 3, 90)):
    return Batch(X, LABELS[classes], MASK, np.array(domains), np.float32(progress))


def outputs_of(state, x):
    for layer in jax.device_get(state.params["encoder"]).values():
        x = np.maximum(x.astype(float) @ layer["kernel"] + layer["bias"], 0)
    layer = jax.device_get(state.params["classes"]["dense0"])
    return x @ layer["kernel"] + layer["bias"]


def losses(outputs, y):
    if y.dtype.kind == "f":
        return (outputs[:, 0] - y) ** 2 / 2
    return -log_softmax(outputs, axis=1)[np.arange(len(y)), y] * WEIGHTS[y]


def by_domain(state, classes=3):
    return [(outputs_of(state, X[d][MASK[d]]), LABELS[classes][d][MASK[d]]) for d in PRESENT]


def risks_of(state, classes=3):
    return np.array([losses(*part).mean() for part in by_domain(state, classes)])


def irm_penalty(state, classes):
    def slope(outputs, y, step=1e-6):
        up, down = (losses(scale * outputs, y).mean() for scale in (1 + step, 1 - step))
        return (up - down) / (2 * step)

    halved = [(o, y) for o, y in by_domain(state, classes) if len(y) > 1]
    return np.mean([slope(o[::2], y[::2]) * slope(o[1::2], y[1::2]) for o, y in halved])


@TASKS
@pytest.mark.parametrize("name", ["irm", "vrex"])
def test_the_penalty_takes_its_weight_after_the_warm_up(name, classes):
    step, state = start(name, classes, penalty_weight=30.0, warm_up=0.4)
    risks = risks_of(state, classes)
    penalty = irm_penalty(state, classes) if name == "irm" else risks.var()
    assert abs(penalty) > 0.01
    counts = []
    for progress, weight in [(0.1, 1), (0.39, 1), (0.41, 30), (0.9, 30)]:
        after, parts = step(KEY, state, batch(classes, progress))
        expected = {"task": risks.mean(), "penalty": weight * penalty}
        assert jax.device_get(parts) == pytest.approx(expected, rel=1e-4)
        state = after._replace(params=state.params)
        counts.append(int(state.optimiser[0].count))
    assert counts == [1, 2, 1, 2]  # Adam starts afresh, once


@TASKS
def test_group_dro_is_the_published_rule_where_every_domain_is_in_every_step(classes):
    step, state = start("group_dro", classes, eta=0.3)
    weights = np.ones(3)
    for _ in range(3):
        risks = risks_of(state, classes)
        weights = weights * np.exp(0.3 * risks)
        state, parts = step(KEY, state, batch(classes))
        assert parts["task"] == pytest.approx(weights @ risks / weights.sum(), rel=1e-4)
    assert np.ptp(weights / weights.sum()) > 0.1

    # A domain that comes up often gains no weight by that: 7 and 250 go on rising as before.
    before, state = state, step(KEY, state, batch(classes, domains=(1, 2, 3, 90)))[0]
    old, new = (np.asarray(s.stats["own"]["log_weights"]) for s in (before, state))
    rise = new - old
    assert rise[7] - rise[250] == pytest.approx(0.3 * (risks[0] - risks[1]), rel=1e-3)
    assert not new[[3, 4, 299]].any()


def test_group_dro_finds_the_hard_ones_among_hundreds_of_domains_that_take_turns():
    random, domain = np.random.default_rng(0), np.arange(200 * 8) % 200
    x = random.normal(size=(len(domain), 2))
    y = (x[:, 0] > 0) ^ ((domain < 10) & (np.arange(len(x)) // 200 % 2 == 0))
    options = {"domains_per_step": 8, "batch_size": 8, "epochs": 8, "validation": "none"}
    result = domi.train(domi.DomainData(x, y, domain), None, "group_dro", **options)
    weights = softmax(result.stats["own"]["log_weights"])
    assert weights[:10].min() > np.median(weights[10:])


@TASKS
def test_mixup_mixes_inputs_and_losses_by_one_share(classes):
    step, state = start("mixup", classes, alpha=2.0)
    share_key, partner_key = jax.random.split(KEY)
    quantiles = np.asarray(state.settings["quantiles"])
    assert (quantiles.mean(), quantiles.var()) == pytest.approx((1 / 2, 1 / 20), rel=1e-3)
    shares = np.asarray(jax.random.choice(share_key, quantiles, (4,)), float)
    domains, rows = jax.device_get(jax.jit(partners)(partner_key, MASK))
    found = []
    for d in PRESENT:
        other, y = (domains[d], rows[d][MASK[d]]), LABELS[classes]
        assert domains[d] != d and MASK[other].all()
        outputs = outputs_of(state, shares[d] * X[d][MASK[d]] + (1 - shares[d]) * X[other])
        own, theirs = losses(outputs, y[d][MASK[d]]), losses(outputs, y[other])
        found += list(shares[d] * own + (1 - shares[d]) * theirs)
    after, parts = step(KEY, state, batch(classes))
    assert parts["task"] == pytest.approx(np.mean(found), rel=1e-4)
    assert after.settings.keys() == state.settings.keys()


def test_reshuffling_keeps_each_row_in_its_domain(blobs):
    data = blobs(per_domain=40)
    selection = select_all_domains(data, 16, 0)
    old, new = selection.batch_rows, reshuffled_batch_rows(selection, np.random.default_rng(0))
    assert sorted(old.ravel()) == sorted(new.ravel()) and (old != new).mean() > 0.5
    assert ((old < 0) == (new < 0)).all()
    assert (data.domain_ids[old] == data.domain_ids[new]).all()
