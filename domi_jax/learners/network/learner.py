"""A backbone as a learner."""

import copy
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from domi_jax.backbones import BACKBONES, Backbone
from domi_jax.core.batches import StepOrder
from domi_jax.core.data import DomainData
from domi_jax.core.errors import DivergedError, DomiError, check_choice, keyword
from domi_jax.core.files import PathLike
from domi_jax.core.fingerprints import fingerprint
from domi_jax.core.progress import Progress, notices
from domi_jax.core.search_space import SearchSpace
from domi_jax.core.selection import PADDING, Selection
from domi_jax.devices.layout import Layout
from domi_jax.learners.base import Learner, Outcome, TrainRequest
from domi_jax.learners.config import TrainConfig, Tuning
from domi_jax.learners.network.groups import fit_all
from domi_jax.learners.network.loop import fit_one
from domi_jax.learners.network.resume import ResumeFile
from domi_jax.learners.network.run import NetworkRun

MOST_ROWS_TO_REFIT = 5000
RATE_SPAN = 5  # a search tries learning rates up to so many times the default, or as much less
WEIGHT_DECAYS = (1e-6, 1e-2)
EVALUATION_COST = 0.25  # of a training example


class NetworkLearner(Learner):
    has_epochs = weighs_domains = True
    _progress = 1.0  # at which its runs end

    def __init__(self, backbone: Backbone) -> None:
        self.backbone, self.name, self.lists = backbone, backbone.name, backbone.lists

    @cached_property
    def code(self) -> str | None:  # type: ignore[override]
        built_in = BACKBONES.get(self.backbone.name) is self.backbone
        return None if built_in else fingerprint(self.backbone)

    def hyperparameters(self, config: TrainConfig, pretrained: bool = False) -> dict[str, float]:
        return self.backbone.with_optimiser(config.optimiser).defaults(pretrained)

    def hyperparameter_names(self, config: TrainConfig) -> list[str]:
        return list(self.hyperparameters(config) | {"weight_decay": 0.0})

    def search_space(self, config: TrainConfig, pretrained: bool) -> SearchSpace:
        shared: dict[str, tuple[float, float]] = {"weight_decay": WEIGHT_DECAYS}
        if rate := self.hyperparameters(config, pretrained).get("learning_rate"):
            shared = {"learning_rate": (rate / RATE_SPAN, rate * RATE_SPAN), **shared}
        return {**shared, **self.backbone.search}

    def applicable_options(
        self, config: TrainConfig, tuning: Tuning, asked: Sequence[str] = ()
    ) -> tuple[TrainConfig, Tuning]:
        for name, value in (tuning.hyperparameters or {}).items():
            check_choice(f"{self.name} hyperparameter", name, self.hyperparameter_names(config))
            self.check_hyperparameter(name, value)
        if "optimiser" in asked and self.backbone.with_optimiser(config.optimiser) is self.backbone:
            notices.warning("%s has an optimiser of its own, and keeps it.", self.name)
        return config, tuning

    def shortened(self, config: TrainConfig, share: float) -> TrainConfig:
        epochs = config.epochs or max(1, round(share * self.backbone.epochs[-1]))
        return replace(config, epochs=epochs)

    def with_steps_of(self, config: TrainConfig, selection: Selection) -> TrainConfig:
        assert config.domains_per_step is not None
        steps = config.steps_per_epoch or self.backbone.steps_per_epoch
        order = StepOrder.of(selection, config.domains_per_step, steps, 0)
        return replace(config, steps_per_epoch=order.steps)

    def training_cost(self, config: TrainConfig, rows: float, step: int, held_out: int) -> float:
        steps = config.steps_per_epoch or self.backbone.steps_per_epoch
        epochs = self.backbone.schedule(config.epochs)
        trained = sum(epochs) * (steps * step if steps else rows) * self.backbone.cost
        return trained + epochs[-1] * held_out * EVALUATION_COST

    def check(self, config: TrainConfig, data: DomainData) -> None:
        config.check_augment(data)
        if data.task == "regression" and any(phase.matched for phase in self.backbone.phases):
            raise DomiError(
                f"{self.name} matches examples by class, so it is not defined for regression; "
                "choose another backbone"
            )

    def fit(
        self, request: TrainRequest, progress: Progress, checkpoint: PathLike | None
    ) -> Outcome:
        run = NetworkRun.of(request, self.backbone)
        resume = None if checkpoint is None else ResumeFile(checkpoint, run, self.code)
        if resume is not None and run.config.enlarge_to and run.pretrained is not None:
            config = replace(request.config, enlarge_to=None)
            plain = NetworkRun.of(replace(request, config=config), self.backbone)
            if (begun := ResumeFile(resume.path, plain, self.code)).holds_this_run():
                notices.warning("%s keeps the image size that it was begun with.", resume.path)
                run, resume = plain, begun
        _tell_of_short_epochs(run)
        outcome = fit_one(run, Layout.one_run(), progress, resume)
        if run.validation is None:
            notices.warning(
                "No validation data was given, so the last epoch's weights are kept. %s holds "
                "some out.",
                keyword("validation", "auto"),
            )
        return outcome

    def fit_all(
        self, requests: Sequence[TrainRequest], at_once: int | None, progress: Progress
    ) -> Iterator[tuple[int, Outcome | DivergedError]]:
        runs = [NetworkRun.of(each, self.backbone, self._progress) for each in requests]
        return fit_all(runs, at_once, progress)

    def is_cheap_to_refit(self, outcome: Outcome, rows: int) -> bool:
        """Without validation rows, the caller has asked for one plain training."""
        small = outcome.config.model == "mlp" and rows <= MOST_ROWS_TO_REFIT
        return small and outcome.best_epoch is not None

    def with_tuned_settings(self, outcome: Outcome) -> tuple[Learner, TrainConfig]:
        """It stops at the kept epoch, and a warm-up or a ramp keeps the pace that it had."""
        if outcome.best_epoch is None:
            return self, outcome.config
        stopping = copy.copy(self)
        stopping._progress *= outcome.best_epoch / self.backbone.schedule(outcome.config.epochs)[-1]
        return stopping, replace(outcome.config, epochs=outcome.best_epoch)


def _tell_of_short_epochs(run: NetworkRun) -> None:
    kept = run.selection
    if run.config.steps_per_epoch or run.backbone.steps_per_epoch or kept.schedule is not None:
        return
    seen = np.count_nonzero(kept.batch_rows[np.unique(run.order.epoch(0, 0))] != PADDING)
    if seen < len(kept.indices) / 2:
        notices.warning(
            "Every domain weighs the same in a step, so an epoch of %d steps visits %.0f%% of the "
            "rows, and other ones of the large domains each time. %s lengthens it.",
            *(run.order.steps, 100 * seen / len(kept.indices), keyword("steps_per_epoch")),
        )
