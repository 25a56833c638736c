import numpy as np
import pandas as pd
import pytest

import domi_jax as domi
from domi_jax.data.differences import contrasts, domain_differences

SITE = np.repeat(np.arange(6), 60)


def table(**columns):
    return pd.DataFrame({"domain": [f"s{site}" for site in SITE], "label": SITE % 2} | columns)


def names_in(data):
    return {difference.name for difference in domain_differences(data)}


@pytest.mark.parametrize("noise_columns", [3, 100])
def test_the_users_own_columns_are_named_with_a_domain_at_each_end(noise_columns):
    random = np.random.default_rng(0)
    noise = {f"noise{at}": random.normal(size=len(SITE)) for at in range(noise_columns)}
    frame = table(
        age=40 + 5 * SITE + np.tile([-1.5, 0, 1.5], 120),
        ward=np.where(SITE == 2, "ICU", random.choice(["east", "west"], len(SITE))),
        dose=np.where(SITE == 0, np.nan, random.normal(size=len(SITE))),
        **noise,
    )
    data = domi.load(frame)
    assert {name: ends for name, _, *ends in domain_differences(data)} == {
        "age": ["s0 (40)", "s5 (65)"],
        "ward = ICU": ["s0 and 4 more (0%)", "s2 (100%)"],
        "dose is empty": ["s1 and 4 more (0%)", "s0 (100%)"],
    }
    said = contrasts(data, [0], np.array([4, 5]), seed=0)
    assert set(said) == {"lower age", "more rows where dose is empty"}
    assert not names_in(data.relabelled(data.y, random.permutation(data.domain)))


def test_texts_differ_in_words_and_photos_in_how_they_look():
    random = np.random.default_rng(0)
    texts = [" ".join(f"w{at}" for at in random.integers(10, 99, 6)) for _ in SITE]
    texts = [
        text + (" fog" if site < 2 else " sun") for text, site in zip(texts, SITE, strict=True)
    ]
    data = domi.load(table(note=texts), encoder=lambda texts: np.ones((len(texts), 2)))
    assert names_in(data) == {"note has 'fog'", "note has 'sun'"}
    photos = random.integers(100, size=(len(SITE), 8, 8, 3)) + 20 * SITE[:, None, None, None]
    data = domi.DomainData(photos.astype(np.uint8), None, SITE)
    assert names_in(data) == {"brightness"}
    strokes = np.where(SITE[:, None, None] < 3, np.eye(8), np.eye(8)[::-1])
    data = domi.DomainData(strokes + random.normal(0, 0.1, strokes.shape), None, SITE)
    assert contrasts(data, [5], np.array([0, 1]), seed=0) == ["higher slant to the right"]


def test_molecules_differ_in_fragments():
    pytest.importorskip("rdkit")
    chains = np.random.default_rng(0).choice(["C", "CC", "CCO", "CCN"], len(SITE))
    smiles = np.char.add(np.where(SITE < 2, "Br", "C"), chains)
    assert "smiles has 'bromo'" in names_in(domi.load(table(smiles=smiles)))
