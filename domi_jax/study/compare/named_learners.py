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

AVERAGE_SUFFIX = "+average"
LearnersLike = Sequence[LearnerLike] | Mapping[str, LearnerLike]


class NamedLearner(NamedTuple):
    """`train_argument` is what a user passes to `train` to get the same learner."""

    learner: Learner
    train_argument: LearnerLike


class _AveragingLearner(NetworkLearner):
    """A backbone that always averages its weights, so that it can compete with its plain self."""

    def __init__(self, backbone: Backbone) -> None:
        super().__init__(backbone)
        self.name += AVERAGE_SUFFIX

    def applicable_options(
        self, config: TrainConfig, tuning: Tuning, asked: Sequence[str] = ()
    ) -> tuple[TrainConfig, Tuning]:
        return super().applicable_options(replace(config, average=True), tuning, asked)


def named_learners(learners: LearnersLike) -> list[NamedLearner]:
    """A learner that is listed twice counts once. Different ones of one name are numbered."""
    if isinstance(learners, Mapping):
        return [_renamed(_find(given), str(name)) for name, given in learners.items()]
    distinct: dict[tuple[str, str | None], NamedLearner] = {}
    is_several = isinstance(learners, list | tuple)  # a single learner may stand alone
    listed: Sequence[Any] = learners if is_several else [learners]
    for entry in map(_find, listed):
        name = entry.learner.name
        namesakes = sum(name == other for other, _ in distinct)
        numbered = _renamed(entry, f"{name} {namesakes + 1}") if namesakes else entry
        distinct.setdefault((name, entry.learner.code), numbered)
    return list(distinct.values())


def _find(given: LearnerLike) -> NamedLearner:
    if not (isinstance(given, str) and given.endswith(AVERAGE_SUFFIX)):
        return NamedLearner(find_learner(given, "learners"), given)
    plain = find_learner(name := given.removesuffix(AVERAGE_SUFFIX), "learners")
    if not isinstance(plain, NetworkLearner):
        raise DomiError(f"{keyword('learners', given)}: {name} has no weights to average")
    return NamedLearner(_AveragingLearner(plain.backbone), name)


def _renamed(entry: NamedLearner, name: str) -> NamedLearner:
    learner = copy.copy(entry.learner)
    # Without its true name in its settings, another learner of that name would reuse its records.
    if learner.code is None and name != learner.name:
        learner.code = learner.name
    learner.name = name
    return entry._replace(learner=learner)
