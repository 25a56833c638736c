"""The learners of a comparison, each under a name of its own."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from domi_jax.backbones import Backbone
from domi_jax.core.errors import DomiError, keyword
from domi_jax.learners import AVERAGE_SUFFIX, Learner, LearnerLike, find_learner
from domi_jax.learners.config import TrainConfig, Tuning
from domi_jax.learners.network.learner import NetworkLearner

LearnersLike = Sequence[LearnerLike] | Mapping[str, LearnerLike]


class _AveragingLearner(NetworkLearner):
    """A backbone that always averages its weights, so that it can compete with its plain self."""

    def __init__(self, backbone: Backbone) -> None:
        super().__init__(backbone)
        self.name += AVERAGE_SUFFIX
        self.complexity += 1

    def applicable_options(
        self, config: TrainConfig, tuning: Tuning, asked: Sequence[str] = ()
    ) -> tuple[TrainConfig, Tuning]:
        return super().applicable_options(replace(config, average=True), tuning, asked)


def named_learners(learners: LearnersLike) -> dict[Learner, LearnerLike]:
    """Each learner, with what the user gave for it.

    One that is listed twice counts once. Different ones of one name are numbered.
    """
    if isinstance(learners, Mapping):
        return {_renamed(_find(given), str(name)): given for name, given in learners.items()}
    distinct: dict[tuple[str, str | None], tuple[Learner, LearnerLike]] = {}
    is_several = isinstance(learners, list | tuple)  # a single learner may stand alone
    listed: Sequence[Any] = learners if is_several else [learners]
    for given in listed:
        learner = _find(given)
        namesakes = sum(learner.name == name for name, _ in distinct)
        numbered = _renamed(learner, f"{learner.name} {namesakes + 1}") if namesakes else learner
        distinct.setdefault((learner.name, learner.code), (numbered, given))
    return dict(distinct.values())


def _find(given: LearnerLike) -> Learner:
    if not (isinstance(given, str) and given.endswith(AVERAGE_SUFFIX)):
        return find_learner(given, "learners")
    plain = find_learner(name := given.removesuffix(AVERAGE_SUFFIX), "learners")
    if not isinstance(plain, NetworkLearner):
        raise DomiError(f"{keyword('learners', given)}: {name} has no weights to average")
    return _AveragingLearner(plain.backbone)


def _renamed(learner: Learner, name: str) -> Learner:
    learner = copy.copy(learner)
    # Without its true name in its settings, another learner of that name would reuse its records.
    if learner.code is None and name != learner.name:
        learner.code = learner.name
    learner.name = name
    return learner
