"""Arms: the ways of selecting training data that a study compares."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from domi_jax.core.errors import DomiError, check_share, keyword
from domi_jax.core.files import Json
from domi_jax.core.fingerprints import describe_value, name_of
from domi_jax.core.options import describe_options
from domi_jax.selection.config import SelectConfig
from domi_jax.strategies import SamplerLike, Strategy
from domi_jax.study.sweep.replays import Replay

LABEL_NOISE = 0.1
_RESERVED_NAMES = ("random", "largest", "spread", "all")  # the arms of every comparison

SamplersLike = SamplerLike | Sequence[SamplerLike]


@dataclass(frozen=True)
class Arm:
    """One way of choosing training data, as changes to a study's selection options.

    Run identities hash the names of its fields, but for `baselines` and `rival`.

    Attributes:
        baselines: the arms that it is compared with, the main one first.
        options: the selection options that it changes.
        keeps: which rows of the chosen domains it trains on. "all" keeps every row. "batches",
            "examples" and "rows" keep the study's share, as whole batches, as sampled rows and as
            uniformly random rows. "asked" leaves level 2 as the user's options have it.
        fixed: for a control, the rule that takes the place of a sampler: "even"ly spaced domains,
            the "largest" or "all". "spread" takes as many rows as `rival` has, from all domains.
        equal_steps: train for as many steps as on all rows, rather than for as many epochs.
        label_noise: the share of training labels that are made wrong.
        rival: the arm beside which it is also trained at equal rows.
        targeted: it is shown the unlabelled rows of the benchmark's target.
        replay: a labelling campaign, which gives its rows.
        spurious: it is told the benchmark's planted marks, as by `train(spurious=)`.
    """

    name: str
    baselines: tuple[str, ...] = ()
    options: Mapping[str, Any] = field(default_factory=dict)
    keeps: str = "all"
    fixed: str | None = None
    equal_steps: bool = False
    label_noise: float = 0.0
    rival: "Arm | None" = None
    targeted: bool = False
    replay: Replay | None = None
    spurious: bool = False

    @property
    def role(self) -> str:
        return "control" if self.fixed else "sampler" if self.baselines else "baseline"

    def describe(self) -> dict[str, Json]:
        always = ("name", "keeps", "fixed", "equal_steps", "label_noise")
        bare = replace(self, baselines=(), rival=None)
        options = {name: describe_value(value) for name, value in self.options.items()}
        return describe_options(bare, always) | {"options": options}

    def with_delta(self, delta: float | None) -> "Arm":
        """This arm with δ as its share, if it keeps a share and names none of its own."""
        if delta is None or self.keeps in ("all", "asked"):
            return self
        return replace(self, options={"batches": delta, **self.options})

    def share(self, base: SelectConfig) -> float:
        """The share of the batches or rows that it keeps."""
        return self.options.get("batches", base.examples or base.batches)

    def select_config(self, base: SelectConfig) -> SelectConfig:
        if self.keeps == "asked":
            return base.changed_to(**self.options)
        share = self.share(base)
        shares: dict[str, Any] = {
            "batches": share if self.keeps == "batches" else 1.0,
            "examples": share if self.keeps == "examples" else None,
        }
        return base.changed_to(**{**self.options, **shares})


ArmLike = Arm | SamplerLike | int

ALL_DOMAINS = Arm("all", ("random",), {"sampler": "random"}, fixed="all")
_RANDOM_BATCHES = {"batch_sampler": "random"}
_GREEDY_BATCHES = {"batch_sampler": "greedy"}

ARMS = {
    arm.name: arm
    for arm in (
        Arm("level0", options={"sampler": "random"}),
        Arm("random", options={"sampler": "random"}),
        Arm("level1", ("level0",)),
        Arm("level2", ("level0", "random", "level1", "random-batches"), keeps="batches"),
        *(
            Arm(sampler, ("level0", "random"), {"sampler": sampler})
            for sampler in ("dpp", "greedy", "kcenter", "coverage", "proxy", "auto")
        ),
        Arm("mmd-distance", ("level0", "level1"), {"distance": "mmd"}),
        Arm("even", ("level0",), fixed="even"),
        Arm("all", ("level0", "random"), fixed="all"),
        Arm("random-batches", ("level1",), _RANDOM_BATCHES, "batches"),
        Arm("level2-equal-steps", ("level1", "random-examples"), keeps="batches", equal_steps=True),
        Arm(
            "examples",
            ("random-examples", "random-rows", "level1"),
            _GREEDY_BATCHES,
            "examples",
            equal_steps=True,
        ),
        Arm("random-examples", ("level1",), _RANDOM_BATCHES, "examples", equal_steps=True),
        Arm("random-rows", ("level1",), keeps="rows", equal_steps=True),
        Arm("spurious", ("level1", "level2"), spurious=True),
        Arm(
            "proxy-examples",
            ("random-examples", "random-rows", "level1"),
            {"batch_sampler": "proxy"},
            "examples",
            equal_steps=True,
        ),
    )
}


def samplers_by_name(given: SamplersLike) -> dict[str, dict[str, SamplerLike]]:
    """By arm name, the options of each of the user's samplers.

    Those that every comparison has are left out. A name that is taken gets an apostrophe.
    """
    samplers: dict[str, dict[str, SamplerLike]] = {}
    for sampler in [given] if isinstance(given, str | Strategy) or callable(given) else given:
        if sampler in _RESERVED_NAMES:
            continue
        name = sampler if isinstance(sampler, str) else name_of(sampler)
        while name in _RESERVED_NAMES or (
            name in samplers and samplers[name]["sampler"] != sampler
        ):
            name += "'"
        samplers[name] = {"sampler": sampler}
    if not samplers:
        raise DomiError(
            f"{keyword('samplers')} leaves nothing to compare with random domains; name one such "
            "as auto or dpp"
        )
    return samplers


def comparison_arms(
    samplers: Mapping[str, Mapping[str, object]], domains: int | None = None, controls: bool = True
) -> list[Arm]:
    """Random domains, then an arm for each of `samplers` (by name, its options), and the controls.

    `domains` is a size other than the protocol's, which the arms then carry in their names.
    """
    size, suffix = ({}, "") if domains is None else ({"domains": domains}, f":{domains}")
    at_random = {**size, "sampler": "random", "batch_sampler": None}
    random = Arm(f"random{suffix}", options=at_random, keeps="asked")

    def against_random(name: str, options: Mapping[str, object], fixed: str | None = None) -> Arm:
        return Arm(f"{name}{suffix}", (random.name,), options, "asked", fixed, rival=random)

    arms = [random]
    arms += [against_random(name, {**size, **options}) for name, options in samplers.items()]
    if controls:
        arms += [against_random(rule, at_random, fixed=rule) for rule in ("largest", "spread")]
        arms.append(ALL_DOMAINS)
    return arms


def campaign_arm(name: str, replay: Replay, *baselines: str) -> Arm:
    return Arm(name, baselines, {"sampler": "random"}, replay=replay)


def find_arm(name: ArmLike) -> Arm:
    """`0`, `1` and `2` are the levels; `level2@0.25` has its own δ; `+noise` corrupts labels.

    A sampler function or a strategy is level 1 with that sampler.
    """
    if isinstance(name, Arm):
        return name
    if callable(name) or isinstance(name, Strategy):
        return Arm(name_of(name), ("level0", "random"), {"sampler": name})
    name = str(name)
    if name.endswith("+noise") and name.count("+noise") == 1:
        arm = find_arm(name.removesuffix("+noise"))
        baselines = tuple(f"{baseline}+noise" for baseline in arm.baselines)
        return replace(arm, name=f"{arm.name}+noise", baselines=baselines, label_noise=LABEL_NOISE)
    if name.startswith("level2@"):
        text = name.removeprefix("level2@")
        share = float(text) if text.replace(".", "", 1).isdecimal() else text
        check_share(f"δ in {name}", share)
        return Arm(name, ("level1",), {"batches": share}, "batches")
    known = ARMS.get(name) or ARMS.get(f"level{name}")
    if known is None:
        raise DomiError(f"unknown level {name!r}; choose from 0, 1, 2, {', '.join(ARMS)}")
    return known
