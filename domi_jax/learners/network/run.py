"""A request as the training loop reads it: its settings, its order of steps, and its shapes."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from domi_jax.backbones import Backbone
from domi_jax.backbones.base import ADDED_DECAY, TASK_SHARE
from domi_jax.core.batches import StepOrder
from domi_jax.core.data import DomainData
from domi_jax.core.errors import DomiError
from domi_jax.core.records import digest
from domi_jax.core.types import Name
from domi_jax.devices.layout import Layout
from domi_jax.encoders.resnet_weights import IMAGENET_MEAN, IMAGENET_STD
from domi_jax.learners.base import TrainRequest
from domi_jax.learners.config import TrainConfig
from domi_jax.learners.correction import Correction
from domi_jax.learners.network import averaging, stopping
from domi_jax.learners.network.feed import Scaling
from domi_jax.learners.targets import LabelScale, check_held_out, class_weights
from domi_jax.models.network import Network
from domi_jax.scoring.metrics import History

LEAST_TASK_SHARE = 1 / 9  # so `spurious` at most triples the learning rate
# Computing a scaling takes a fifth of the time of a small run, and many runs share their data.
_scalings: WeakKeyDictionary[DomainData, Scaling] = WeakKeyDictionary()


@dataclass(frozen=True, eq=False)
class NetworkRun(TrainRequest):
    """A request for a backbone's network. Its `config` has all defaults filled in."""

    backbone: Backbone = field(kw_only=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        for role, data in self.held_out.items():
            check_held_out(role, data, self.data)
        shape = self.data.x.shape[1:]
        if self.pretrained is not None and (len(shape) != 3 or shape[-1] not in (1, 3)):
            raise DomiError(
                f"pretrained weights need grey or RGB images, not rows of shape {shape}"
            )
        config = self.config.suited_to(self.data, self.batch_size)
        if config.epochs is None and self.selection.schedule is None:
            # The config states the steps, so that a run which repeats this one takes the same.
            order = self._step_order(config)
            steps = config.steps_per_epoch or self.backbone.steps_per_epoch
            steps = steps or stopping.epoch_steps(order.steps)
            config = replace(config, steps_per_epoch=steps, domains_per_step=order.slots)
        object.__setattr__(self, "config", config)

    @property
    def schedule(self) -> tuple[int, ...]:
        """Each phase's epochs. They set the pace of warm-ups, even if the last phase ends apart."""
        return self.backbone.schedule(self.config.epochs)

    @property
    def stops_itself(self) -> bool:
        return self.config.epochs is None and self.validation is not None

    @property
    def most_epochs(self) -> int:
        """Of the last phase."""
        return self.last_epoch or (stopping.MOST_EPOCHS if self.stops_itself else self.schedule[-1])

    @property
    def warm_up_epochs(self) -> int:
        """Those of the last phase that are over before the backbone's penalty applies."""
        return int(min(self.settings.get("warm_up", 0), 1) * self.schedule[-1])

    def planned_epochs(self, history: History) -> int:
        """The length of the last phase, as far as the `history` tells."""
        if not self.stops_itself:
            return self.most_epochs
        before_averaging = int(averaging.WARM_UP * self.schedule[-1]) if self.config.average else 0
        losses = [row[stopping.LOSS] for row in history if stopping.LOSS in row]
        warm_up = max(self.warm_up_epochs, before_averaging)
        fine_tunes = self.pretrained is not None
        return stopping.last_epoch(losses, self.step_order.steps, warm_up, fine_tunes)

    @property
    def batch_size(self) -> int:
        return self.selection.batch_rows.shape[1]

    @property
    def scored_every_epoch(self) -> list[str]:
        return [role for role in self.held_out if role == "validation" or not self.minimal_scoring]

    def rows_of(self, role: str) -> np.ndarray:
        """Those that it uses of the data to "train" on, or of a held-out role."""
        return self.selection.indices if role == "train" else np.arange(len(self.held_out[role]))

    @property
    def settings(self) -> dict[str, float]:
        """The backbone's hyperparameters, with those that were given in place of the defaults."""
        return {**self.backbone.defaults(self.pretrained is not None), **self.hyperparameters}

    @property
    def step_settings(self) -> dict[str, Any]:
        """The `settings` as a training step gets them, with an array of class weights if any."""
        settings: dict[str, Any] = self.settings
        if "weight_decay" in settings and "weight_decay" not in self.backbone.settings:
            settings[ADDED_DECAY] = settings.pop("weight_decay")
        if self.correction.table is not None:
            # Rows that the offsets explain give next to no gradient, so each step learns less.
            settings[TASK_SHARE] = max(self.correction.left, LEAST_TASK_SHARE)
            if "learning_rate" in settings:
                settings["learning_rate"] /= settings[TASK_SHARE] ** 0.5
        if self.class_weights:
            settings["class_weights"] = np.array(list(self.class_weights.values()), np.float32)
        return settings

    @cached_property
    def correction(self) -> Correction:
        return Correction.of(self.data, self.selection.indices, self.config, by_domain=True)

    @cached_property
    def class_weights(self) -> dict[Name, float]:
        """Empty if none were asked for."""
        if (asked := self.config.class_weights) is None:
            return {}
        weights = class_weights(asked, self.data, self.selection.indices)
        return dict(zip(self.data.class_names, weights.tolist(), strict=True))

    @property
    def scaling(self) -> Scaling:
        if self.pretrained is not None:
            return Scaling(IMAGENET_MEAN, 1 / IMAGENET_STD)
        if self.data not in _scalings:
            _scalings[self.data] = Scaling.of(self.data.x, self.data.encoding.embedding_numbers)
        return _scalings[self.data]

    @cached_property
    def label_scale(self) -> LabelScale | None:
        return LabelScale.of(self.correction.values, self.selection.indices)

    @cached_property
    def step_order(self) -> StepOrder:
        return self._step_order(self.config)

    def _step_order(self, config: TrainConfig) -> StepOrder:
        assert config.domains_per_step is not None
        steps = config.steps_per_epoch or self.backbone.steps_per_epoch
        return StepOrder.of(self.selection, config.domains_per_step, steps, self.seed)

    @property
    def input_shape(self) -> tuple[int, ...]:
        """That in which the network gets a row."""
        shape = self.config.enlarged(self.data.x.shape[1:])
        return shape if self.pretrained is None else (*shape[:2], 3)

    def network(self, layout: Layout) -> Network:
        """Pretrained weights keep their batch statistics, as in DomainBed.

        Those of a few similar photos would give other features than the weights were made for.
        """
        network = self.config.network(self.input_shape, layout)
        engine = replace(network.engine, fixed_statistics=self.pretrained is not None)
        return replace(network, engine=engine)

    @property
    def domains(self) -> int:
        """The width of a domain head.

        How many domains several lists cover varies by seed, so then it has room for all domains.
        """
        has_several_lists = len(self.selection.lists) > 1
        names = self.data.domain_names if has_several_lists else self.selection.domains
        return max(len(names), self.padded_sizes.domains)

    @property
    def program_key(self) -> tuple[object, ...]:
        """Runs with equal keys share their compiled programs, and can be trained as one."""
        return (
            self.backbone.phases,
            self.schedule,
            self.most_epochs,
            tuple(sorted(self.settings)),
            digest(self.config.describe()),
            self.input_shape,
            self.pretrained is None,
            self.data.x.shape[1:],
            self.data.x.dtype,
            len(self.data.class_names),
            self.domains,
            self.step_order.slots,
            self.step_order.steps,
            self.batch_size,
            tuple(self.held_out),
            self.minimal_scoring,
        )
