"""A backbone as a learner."""

from collections.abc import Iterator, Sequence
from dataclasses import fields, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from domi_jax.backbones import BACKBONES, Backbone
from domi_jax.backbones.erm import ERM
from domi_jax.core.batches import PADDING, StepOrder
from domi_jax.core.data import DomainData
from domi_jax.core.errors import DivergedError, DomiError, check_choice, keyword
from domi_jax.core.files import PathLike
from domi_jax.core.fingerprints import fingerprint
from domi_jax.core.progress import Progress, notices
from domi_jax.core.search_space import SearchSpace
from domi_jax.core.selection import Selection
from domi_jax.devices.layout import Layout
from domi_jax.learners.base import Learner, Outcome, TrainRequest
from domi_jax.learners.config import TrainConfig, Tuning
from domi_jax.learners.network.groups import fit_all
from domi_jax.learners.network.linear_start import start_unless_beaten, with_linear_head
from domi_jax.learners.network.loop import fit_one
from domi_jax.learners.network.offsets import check_reads_offsets
from domi_jax.learners.network.resume import ResumeFile, validation_unit
from domi_jax.learners.network.run import NetworkRun
from domi_jax.learners.network.stopping import epoch_steps
from domi_jax.legacy.models import EARLIER_HYPERPARAMETERS, OPTIONS_BEFORE_ENLARGING

MOST_ROWS_TO_REFIT = 5000
RATE_SPAN = 5  # a search tries learning rates within this factor of the default
WEIGHT_DECAYS = (1e-6, 1e-2)
EVALUATION_COST = 0.25  # of predicting a row, against training on one


class NetworkLearner(Learner):
    has_epochs = weighs_domains = True

    def __init__(self, backbone: Backbone) -> None:
        self.backbone, self.name, self.lists = backbone, backbone.name, backbone.lists
        self.complexity = 3 if backbone is ERM else 4

    @cached_property
    def code(self) -> str | None:  # type: ignore[override]
        is_built_in = BACKBONES.get(self.backbone.name) is self.backbone
        return None if is_built_in else fingerprint(self.backbone)

    def hyperparameters(self, config: TrainConfig, pretrained: bool = False) -> dict[str, float]:
        return self.backbone.with_optimiser(config.optimiser).defaults(pretrained)

    def hyperparameter_names(self, config: TrainConfig) -> list[str]:
        return list(self.hyperparameters(config) | {"weight_decay": 0.0})

    def search_space(self, config: TrainConfig, pretrained: bool) -> SearchSpace:
        ranges: dict[str, tuple[float, float]] = {"weight_decay": WEIGHT_DECAYS}
        if rate := self.hyperparameters(config, pretrained).get("learning_rate"):
            ranges = {"learning_rate": (rate / RATE_SPAN, rate * RATE_SPAN), **ranges}
        return {**ranges, **self.backbone.search}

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

    def training_cost(
        self, config: TrainConfig, rows: float, rows_per_step: int, held_out_rows: int
    ) -> float:
        steps = config.steps_per_epoch or self.backbone.steps_per_epoch
        if config.epochs is None:  # its usual number of epochs is the best guess
            steps = steps or epoch_steps(round(rows / rows_per_step))
        epochs = self.backbone.schedule(config.epochs)
        training = sum(epochs) * (steps * rows_per_step if steps else rows) * self.backbone.cost
        return training + epochs[-1] * held_out_rows * EVALUATION_COST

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
        resume = None if checkpoint is None else self._resume_file(request, checkpoint)
        run = self._run(request) if resume is None else resume.run
        _warn_of_short_epochs(run)
        if self.code and run.correction.table is not None:
            check_reads_offsets(run)
        if run.pretrained is not None:
            notices.info("Fitting a linear head to the pretrained features, to start from.")
            run = with_linear_head(run)
        outcome = start_unless_beaten(run, fit_one(run, Layout.one_run(), progress, resume))
        if run.validation is None:
            notices.warning("No rows are held out for validation, so the last epoch is kept.")
        return outcome

    def began_without_validation(self, request: TrainRequest, checkpoint: PathLike) -> bool:
        names_a_unit = validation_unit(checkpoint) is not None
        return names_a_unit and self._resume_file(request, checkpoint).holds_this_run()

    def fit_all(
        self, requests: Sequence[TrainRequest], at_once: int | None, progress: Progress
    ) -> Iterator[tuple[int, Outcome | DivergedError]]:
        runs = [with_linear_head(self._run(request)) for request in requests]
        for position, outcome in fit_all(runs, at_once, progress):
            if not isinstance(outcome, DivergedError):
                outcome = start_unless_beaten(runs[position], outcome)
            yield position, outcome

    def is_cheap_to_refit(self, outcome: Outcome, rows: int) -> bool:
        """Only a small MLP is. Without validation rows, the caller wants a single training."""
        is_small = outcome.config.model == "mlp" and rows <= MOST_ROWS_TO_REFIT
        return is_small and outcome.best_epoch is not None

    def with_tuned_settings(self, request: TrainRequest, outcome: Outcome) -> TrainRequest:
        """It ends at the kept epoch. Earlier phases, warm-ups and ramps stay as they were."""
        return replace(request, config=outcome.config, last_epoch=outcome.best_epoch)

    def _run(self, request: TrainRequest) -> NetworkRun:
        backbone = self.backbone.with_optimiser(request.config.optimiser)
        given = {field.name: getattr(request, field.name) for field in fields(TrainRequest)}
        return NetworkRun(**given, backbone=backbone)

    def _resume_file(self, request: TrainRequest, path: PathLike) -> ResumeFile:
        """For the request's run, or for that of an earlier release if the checkpoint holds it."""
        current = ResumeFile(path, self._run(request), self.code)
        if not Path(path).exists() or current.holds_this_run():
            return current
        config = replace(request.config, epochs=request.config.epochs or self.backbone.epochs[-1])
        configs = {"schedule and the settings": config}
        if current.run.config.enlarge_to and request.pretrained is not None:
            configs["image size"] = replace(config, **OPTIONS_BEFORE_ENLARGING)
        defaults = {} if self.code else EARLIER_HYPERPARAMETERS.get(self.backbone.name, {})
        settings = {**defaults, **request.hyperparameters}
        for kept, config in configs.items():
            run = self._run(replace(request, config=config, hyperparameters=settings))
            earlier = ResumeFile(path, run, self.code, request.config.epochs is None)
            if earlier.holds_this_run():
                notices.warning("%s keeps the %s that it was begun with.", path, kept)
                return earlier
        return current


def _warn_of_short_epochs(run: NetworkRun) -> None:
    selection = run.selection
    if run.config.steps_per_epoch or run.backbone.steps_per_epoch or selection.schedule is not None:
        return
    first_epoch = np.unique(run.step_order.epoch(0, 0))
    rows_visited = np.count_nonzero(selection.batch_rows[first_epoch] != PADDING)
    if rows_visited < len(selection.indices) / 2:
        notices.warning(
            "Every domain weighs the same in a step, so an epoch of %d steps visits %.0f%% of the "
            "rows, and other ones of the large domains each time. %s lengthens it.",
            run.step_order.steps,
            100 * rows_visited / len(selection.indices),
            keyword("steps_per_epoch"),
        )
