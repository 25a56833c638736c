"""A network's training run: its settings, the order of its steps, and its shape."""

from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Any
from weakref import WeakKeyDictionary

from domi_jax.backbones import Backbone
from domi_jax.backbones.base import ADDED_DECAY
from domi_jax.core.batches import StepOrder
from domi_jax.core.data import DomainData
from domi_jax.core.records import digest
from domi_jax.learners.base import TrainRequest
from domi_jax.learners.config import check_pretrained_input
from domi_jax.learners.network.feed import Scaling
from domi_jax.learners.targets import LabelScale, check_held_out, class_weights

# Finding one takes as long as a fifth of a small run, and many runs share their data.
_scalings: WeakKeyDictionary[DomainData, Scaling] = WeakKeyDictionary()


@dataclass(frozen=True, eq=False)
class NetworkRun(TrainRequest):
    """Runs of one `shape` train as one.

    One that repeats the start of a longer run ends at a `progress` below 1.
    """

    backbone: Backbone = field(kw_only=True)
    progress: float = field(default=1.0, kw_only=True)

    @classmethod
    def of(cls, request: TrainRequest, backbone: Backbone, progress: float = 1.0) -> "NetworkRun":
        given = (getattr(request, each.name) for each in fields(TrainRequest))
        backbone = backbone.with_optimiser(request.config.optimiser)
        return cls(*given, backbone=backbone, progress=progress)

    def __post_init__(self) -> None:
        super().__post_init__()
        for role, part in self.held_out.items():
            check_held_out(role, part, self.data)
        if self.pretrained is not None:
            check_pretrained_input(self.data.x.shape[1:])
        batch_size = self.selection.batch_rows.shape[1]
        object.__setattr__(self, "config", self.config.suited_to(self.data, batch_size))

    @property
    def settings(self) -> dict[str, float]:
        return {**self.backbone.defaults(self.pretrained is not None), **self.hyperparameters}

    @property
    def arrays(self) -> dict[str, Any]:
        """The settings as a step gets them."""
        arrays: dict[str, Any] = self.settings
        if "weight_decay" in arrays and "weight_decay" not in self.backbone.settings:
            arrays[ADDED_DECAY] = arrays.pop("weight_decay")
        if (asked := self.config.class_weights) is not None:
            arrays["class_weights"] = class_weights(asked, self.data, self.selection.indices)
        return arrays

    @property
    def scaling(self) -> Scaling:
        if self.pretrained is not None:
            return Scaling.of(self.data.x, pretrained=True)
        if self.data not in _scalings:
            _scalings[self.data] = Scaling.of(
                self.data.x, False, self.data.encoding.embedding_numbers
            )
        return _scalings[self.data]

    @cached_property
    def label_scale(self) -> LabelScale | None:
        return LabelScale.of(self.data, self.selection.indices)

    @cached_property
    def order(self) -> StepOrder:
        assert self.config.domains_per_step is not None
        steps = self.config.steps_per_epoch or self.backbone.steps_per_epoch
        return StepOrder.of(self.selection, self.config.domains_per_step, steps, self.seed)

    @property
    def input_shape(self) -> tuple[int, ...]:
        shape = self.config.enlarged(self.data.x.shape[1:])
        return shape if self.pretrained is None else (*shape[:2], 3)

    @property
    def domains(self) -> int:
        """The width of a domain head. The union of several lists varies by seed; all do not."""
        several = len(self.selection.lists) > 1
        own = len(self.data.domain_names if several else self.selection.domains)
        return max(own, self.padded_sizes.domains)

    @property
    def shape(self) -> tuple[object, ...]:
        return (
            self.backbone.phases,
            self.backbone.schedule(self.config.epochs),
            tuple(sorted(self.settings)),
            digest(self.config.describe()),
            self.input_shape,
            self.data.x.shape[1:],
            self.data.x.dtype,
            len(self.data.class_names),
            self.domains,
            self.order.slots,
            self.order.steps,
            self.selection.batch_rows.shape[1],
            tuple(self.held_out),
            self.minimal_scoring,
        )
