"""Arms: the ways of selecting training data that a study compares."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from domi_jax.core.errors import DomiError, check_share
from domi_jax.selection.config import SelectConfig

LABEL_NOISE = 0.1


@dataclass(frozen=True)
class Arm:
    """Changes to a study's selection settings.

    Attributes:
        keeps: "all" rows of the chosen domains, or the study's share of "batches" or "examples".
        fixed: "even" or "all" takes evenly spaced or all domains, and draws nothing.
        equal_steps: train as long as on all rows, rather than for as many epochs.
    """

    name: str
    baselines: tuple[str, ...] = ()
    options: Mapping[str, Any] = field(default_factory=dict)
    keeps: str = "all"
    fixed: str | None = None
    equal_steps: bool = False
    label_noise: float = 0.0

    def select_config(self, base: SelectConfig) -> SelectConfig:
        share = self.options.get("batches", base.batches)
        shares: dict[str, Any] = {
            "batches": share if self.keeps == "batches" else 1.0,
            "examples": share if self.keeps == "examples" else None,
        }
        return replace(base, **{**self.options, **shares})


_RANDOM = {"batch_sampler": "random"}
_GREEDY = {"batch_sampler": "greedy"}

ARMS = {
    arm.name: arm
    for arm in (
        Arm("level0", options={"sampler": "random"}),
        Arm("random", options={"sampler": "random"}),
        Arm("level1", ("level0",)),
        Arm("level2", ("level0", "random", "level1", "random-batches"), keeps="batches"),
        *(
            Arm(sampler, ("level0", "random"), {"sampler": sampler})
            for sampler in ("dpp", "greedy", "kcenter", "coverage")
        ),
        Arm("mmd-distance", ("level0", "level1"), {"distance": "mmd"}),
        Arm("even", ("level0",), fixed="even"),
        Arm("all", ("level0", "random"), fixed="all"),
        Arm("random-batches", ("level1",), _RANDOM, "batches"),
        Arm("level2-equal-steps", ("level1", "random-examples"), keeps="batches", equal_steps=True),
        Arm("examples", ("random-examples", "level1"), _GREEDY, "examples", equal_steps=True),
        Arm("random-examples", ("level1",), _RANDOM, "examples", equal_steps=True),
    )
}


def find_arm(name: str) -> Arm:
    """`0`, `1` and `2` are the levels; `level2@0.25` has its own δ; `+noise` corrupts labels."""
    if name.endswith("+noise") and name.count("+noise") == 1:
        arm = find_arm(name.removesuffix("+noise"))
        baselines = tuple(f"{baseline}+noise" for baseline in arm.baselines)
        return replace(arm, name=f"{arm.name}+noise", baselines=baselines, label_noise=LABEL_NOISE)
    if name.startswith("level2@"):
        text = name.removeprefix("level2@")
        share = float(text) if text.replace(".", "", 1).isdecimal() else text
        check_share(f"δ in {name}", share)
        return Arm(name, ("level1",), {"batches": share}, "batches")
    found = ARMS.get(name) or ARMS.get(f"level{name}")
    if found is None:
        raise DomiError(f"unknown level {name!r}; choose from 0, 1, 2, {', '.join(ARMS)}")
    return found
