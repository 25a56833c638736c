"""The promises of a model that is trained on whole labelled domains, and used on new ones."""

import numpy as np

import domi_jax as domi
from domi_jax.core.groups import means_by

from .checks import COVERAGE, ERROR, MISSES, Check, check_error, check_intervals, true_score
from .situations import CLASSES

DOMAINS_FOR_TRUTH, DOMAINS_OF_A_USE = 400, 10
FEWEST_DOMAINS = 3  # with fewer, the interval of `evaluate` speaks only of those domains


def check_model(world, seed):
    situation = world.situation
    model = domi.train(world.draw(situation.domains), backbone="linear", seed=seed)
    many = world.draw(DOMAINS_FOR_TRUTH, rows=60)
    predicted = model.predict(many)
    yield check_intervals("score", [model.score], [true_score(predicted, many, True)])

    if situation.domains >= FEWEST_DOMAINS:
        audit = domi.evaluate(model, world.draw(situation.domains))
        yield check_intervals("evaluate", [audit], [true_score(predicted, many, False)])
    yield _unless_refused("coverage", _coverage, model, many)
    if situation.has_classes:
        new = world.draw(DOMAINS_OF_A_USE, rows=200)
        yield _unless_refused("error", _error, model, new)
        yield _unless_refused("misses", _misses, model, new)


def _unless_refused(promise, check, model, rows):
    try:
        return check(model, rows)
    except domi.DomiError:
        return Check(promise)


def _coverage(model, rows):
    if rows.values is None:
        sets = model.sets(rows, coverage=COVERAGE)
        covered = (sets & (rows.y[:, None] == np.array(model.class_names))).any(axis=1)
        size = sets.sum(axis=1).mean()
    else:
        low, high = model.intervals(rows, coverage=COVERAGE).T
        covered = (low <= rows.values) & (rows.values <= high)
        size = np.median(high - low) / rows.values.std()
    if not np.isfinite(size):
        return Check("coverage")
    return Check("coverage", means_by(covered * 1.0, rows.domain_ids).mean(), size)


def _error(model, rows):
    wrong, confidence = model.predict(rows) != rows.y, model.probabilities(rows).max(axis=1)
    return check_error("error", model.accepted(rows, error=ERROR), wrong, confidence)


def _misses(model, rows):
    name = str(CLASSES[-1])
    accepted = model.accepted(rows, error=ERROR, misses={name: MISSES})
    missed = (accepted & (model.predict(rows) != name))[rows.y == name]
    return Check("misses", float(missed.sum() <= MISSES * len(missed)), accepted.mean())
