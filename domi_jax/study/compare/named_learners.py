"""The learners of a comparison, each under a name of its own."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from domi_jax.backbones import Backbone
from domi_jax.core.errors import DomiError, keyword
from domi_jax.learners import Learner, LearnerLike, find_learner
from domi_jax.learners.config import TrainConfig, Tuning
from domi_jax.learners.network.learner import NetworkLearner

AVERAGED = "+average"
LearnersLike = Sequence[LearnerLike] | Mapping[str, LearnerLike]


class Entrant(NamedTuple):
    """`given` is what `train` takes for the `learner`."""

    learner: Learner
    given: Any


class _Averaging(NetworkLearner):
    def __init__(self, backbone: Backbone) -> None:
        super().__init__(backbone)
        self.name += AVERAGED

    def applicable_options(
        self, config: TrainConfig, tuning: Tuning, asked: Sequence[str] = ()
    ) -> tuple[TrainConfig, Tuning]:
        return super().applicable_options(replace(config, average=True), tuning, asked)


def entrants_of(learners: LearnersLike) -> list[Entrant]:
    """One that is given twice counts once, and different ones of one name are numbered."""
    if isinstance(learners, Mapping):
        return [_named(_entrant(given), str(name)) for name, given in learners.items()]
    found: dict[tuple[str, str | None], Entrant] = {}
    for entrant in map(_entrant, learners if isinstance(learners, list | tuple) else [learners]):
        name = entrant.learner.name
        namesakes = sum(name == other for other, _ in found)
        numbered = _named(entrant, f"{name} {namesakes + 1}") if namesakes else entrant
        found.setdefault((name, entrant.learner.code), numbered)
    return list(found.values())


def _entrant(given: Any) -> Entrant:
    if not (isinstance(given, str) and given.endswith(AVERAGED)):
        return Entrant(find_learner(given, "learners"), given)
    plain = find_learner(name := given.removesuffix(AVERAGED), "learners")
    if not isinstance(plain, NetworkLearner):
        raise DomiError(f"{keyword('learners', given)}: {name} has no weights to average")
    return Entrant(_Averaging(plain.backbone), name)


def _named(entrant: Entrant, name: str) -> Entrant:
    learner = copy.copy(entrant.learner)
    if learner.code is None and name != learner.name:  # or another could take over its records
        learner.code = learner.name
    learner.name = name
    return entrant._replace(learner=learner)
