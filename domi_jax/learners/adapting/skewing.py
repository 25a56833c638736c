"""How an adapted model errs where a domain's shares of the classes are not the usual ones.

Such a domain's mean reflects its labels, so centring harms. The model turns the clear cases away,
but not all, and labelled domains with equal shares show nothing of that.
"""

from dataclasses import replace

import numpy as np

from domi_jax.core.data import DomainData
from domi_jax.core.seeds import generator
from domi_jax.learners.cross_validation import FoldModel, HeldOut
from domi_jax.scoring.predictions import ScoredPredictions

_REPEATS = 8
_CONCENTRATION = 0.7  # of the Dirichlet distribution of a domain's shares
_MOST_ROWS = 300  # of a domain
_KINDS_OF_NUMBERS = 4


def predict_skewed_domains(held_out: HeldOut) -> ScoredPredictions | None:
    """The scored rows that are adapted to, when each domain is redrawn with random shares.

    A row may occur several times. None if no row is adapted to.
    """
    data, random = held_out.data, generator(held_out.fit.request.seed, "skewed domains")
    parts = []
    for model, fold in zip(held_out.models, held_out.folds, strict=True):
        rows = np.flatnonzero(np.isin(data.domain_ids, data.domain_ids[fold.scored]))
        kinds = _kinds(data.subset(rows), model)
        repeats = [_redrawn(data.domain_ids[rows], kinds, random) for _ in range(_REPEATS)]
        drawn = rows[np.concatenate(repeats)]
        domains = data.domain_ids[drawn] * _REPEATS + np.arange(len(drawn)) // len(repeats[0])
        output = model.predict(data.subset(drawn).relabelled(None, domains))
        if (kept := np.isin(drawn, fold.scored) & (output.unadapted == 0)).any():
            classes = model.class_names
            parts.append(ScoredPredictions.of(output.only(kept), classes, data, drawn[kept]))
    return replace(ScoredPredictions.joined(parts), models=None) if parts else None


def _kinds(data: DomainData, model: FoldModel) -> np.ndarray:
    """Each row's class or quarter: that of its label, and without one that of its prediction."""
    best = model._replace(model=model.model.unguarded).predict(data).best
    if data.values is None:
        position_of = {name: position for position, name in enumerate(model.class_names)}
        known = np.array([position_of.get(name, len(position_of)) for name in data.class_names])
        return np.where(data.labelled, known[data.class_ids], best)
    values = np.where(data.labelled, data.values, best)
    cuts = np.quantile(values, np.arange(1, _KINDS_OF_NUMBERS) / _KINDS_OF_NUMBERS)
    return np.searchsorted(cuts, values)


def _redrawn(domains: np.ndarray, kinds: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Positions, drawn with replacement in each domain. Each kind's share gets a random factor."""
    drawn = []
    for domain in np.unique(domains):
        members = np.flatnonzero(domains == domain)
        chances = random.gamma(_CONCENTRATION, size=kinds.max() + 1)[kinds[members]] + 1e-12
        size = min(len(members), _MOST_ROWS)
        drawn.append(random.choice(members, size, p=chances / chances.sum()))
    return np.concatenate(drawn)
