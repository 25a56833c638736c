import numpy as np

import domi_jax as domi
from domi_jax.learners.network import matching


def test_large_domains_get_near_matches_for_linear_work(monkeypatch):
    random, size = np.random.default_rng(0), 20_000
    points = random.normal(size=(2 * size, 4)) @ random.normal(size=(4, 16))
    unit = (points / np.linalg.norm(points, axis=1, keepdims=True)).astype(np.float32)
    data = domi.DomainData(unit, np.zeros(2 * size), np.repeat([0, 1], size))
    rows = random.integers(size, size=(1, 2, 400)) + np.array([[0], [size]])
    widths, argmax = [], np.argmax
    monkeypatch.setattr(np, "argmax", lambda a, **k: widths.append(a.shape[-1]) or argmax(a, **k))

    matched = matching.match(rows, data, np.arange(2 * size), unit, random)[0]
    assert max(widths) <= matching.EXACT_UP_TO
    assert (data.domain_ids[matched] == [[0], [1]]).all()
    first = matched[0] == rows[0, 0]
    similarity = unit[matched[0, first]] @ unit[size:].T
    found = similarity[np.arange(first.sum()), matched[1, first] - size]
    closer = (similarity > found[:, None]).sum(axis=1)
    assert np.mean(closer == 0) > 0.8 and closer.max() < 50
