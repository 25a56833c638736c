"""Runs that may be compared with each other, and the names that a report gives them."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby, product
from typing import Any

from domi_jax.core.errors import DomiError
from domi_jax.core.formatting import counted
from domi_jax.core.records import RunRecord
from domi_jax.report.study import paper
from domi_jax.report.tables import MISSING
from domi_jax.scoring.metrics import find_metric

ARMS = (
    *("random", *paper.LEVELS, "auto", "dpp", "greedy", "kcenter", "coverage", "proxy"),
    *("even", "level2-equal-steps", "random-batches", "examples", "random-examples", "all"),
)
_BACKBONES = {"erm": "ERM", "dann": "DANN", "matchdg": "MatchDG", "fish": "FISH"}
_BACKBONES |= {"mmd": "MMD", "coral": "CORAL"}
_BACKBONES |= {"group_dro": "GroupDRO", "irm": "IRM", "vrex": "VREx", "mixup": "Mixup"}
_ROTATED = {
    "mnist": "Rotated MNIST",
    "fashion_mnist": "Rotated Fashion-MNIST",
    "shortcut_mnist": "Rotated MNIST with a planted shortcut",
    "shortcut_fashion_mnist": "Rotated Fashion-MNIST with a planted shortcut",
}
_DATASETS = _ROTATED | {"writers": "MNIST by writer", "iwildcam": "iWildCam"}


@dataclass(frozen=True)
class Group:
    """The runs of one experiment, dataset, source, model, protocol and metric."""

    records: Sequence[RunRecord]

    @property
    def first(self) -> RunRecord:
        """Any run, for the fields that all share."""
        return self.records[0]

    @cached_property
    def arms(self) -> list[str]:
        return sorted({record.arm for record in self.records}, key=_arm_order)

    @cached_property
    def backbones(self) -> list[str]:
        present = {record.backbone for record in self.records}
        return [name for name in _BACKBONES if name in present] + sorted(present - set(_BACKBONES))

    @cached_property
    def seeds(self) -> list[int]:
        return sorted({record.seed for record in self.records})

    @cached_property
    def comparisons(self) -> list[tuple[str, str]]:
        """Every (arm, baseline) that a record asks for and that has been run."""
        asked = dict.fromkeys((r.arm, baseline) for r in self.records for baseline in r.baselines)
        pairs = [(arm, other) for arm, other in asked if other in self.arms and other != arm]
        return sorted(pairs, key=lambda pair: self.arms.index(pair[0]))

    @cached_property
    def _cells(self) -> dict[tuple[str, str], list[RunRecord]]:
        cells = defaultdict(list)
        for record in self.records:
            cells[record.backbone, record.arm].append(record)
        return cells

    def runs(self, backbone: str, arm: str) -> list[RunRecord]:
        return self._cells.get((backbone, arm), [])

    def scores(self, backbone: str, arm: str, figure: str = "test") -> dict[int, float]:
        """The `test` or `maximal` figure by seed, in percent. Diverged runs have none."""
        values = {r.seed: getattr(r, figure) for r in self.runs(backbone, arm) if r.failure is None}
        scale = find_metric(self.first.metric).scale
        return {seed: scale * value for seed, value in values.items() if value is not None}

    def only(self, backbones: Iterable[str], arms: Iterable[str]) -> "Group":
        wanted = set(product(backbones, arms))
        return Group([record for record in self.records if (record.backbone, record.arm) in wanted])

    @property
    def metric(self) -> str:
        return find_metric(self.first.metric).label

    @property
    def unit(self) -> str:
        """Of a difference."""
        return (
            self.metric if find_metric(self.first.metric).is_error else f"points of {self.metric}"
        )

    def figure(self, value: float | None, sign: str = "", places: int = 1) -> str:
        if value is None:
            return MISSING
        if find_metric(self.first.metric).is_error:  # as many digits as the label's units need
            largest = max(abs(record.test or 0) for record in self.records)
            places = max(0, 3 - math.floor(math.log10(largest or 1)))
        return f"{value:{sign}z.{places}f}"

    @property
    def is_rotated(self) -> bool:
        return self.first.kind == "study" and self.first.dataset in _ROTATED

    @cached_property
    def is_development(self) -> bool:
        return any(record.settings.get("development") is True for record in self.records)

    @cached_property
    def mirrors_table_1(self) -> bool:
        return (
            self.first.dataset in paper.DATASETS
            and self.first.metric == "accuracy"
            and set(paper.LEVELS) <= set(self.arms)
            and not self.is_development
        )

    def published(self, backbone: str, arm: str) -> float | None:
        """The paper's test accuracy for these runs, where there is one to set beside ours."""
        key = (self.first.dataset, backbone, arm)
        return paper.TABLE_1.get(key) if self.mirrors_table_1 else None

    @property
    def title(self) -> str:
        experiment, dataset = self.first.experiment, self.first.dataset
        name = _DATASETS.get(dataset, dataset) if self.first.kind == "study" else dataset
        return f"{name} ({experiment})"

    @property
    def about(self) -> str:
        by_seeds = defaultdict(list)
        for backbone in self.backbones:
            seeds = {record.seed for record in self.records if record.backbone == backbone}
            by_seeds[_ranges(seeds)].append(backbone_name(backbone))
        seeds_text = "; ".join(
            text if len(by_seeds) == 1 else f"{text} for {', '.join(names)}"
            for text, names in by_seeds.items()
        )
        diverged = sum(record.failure is not None for record in self.records)
        return (
            f"Source: {self.first.source}. Model: {self.first.model}. Seeds: {seeds_text}. "
            f"Protocol: {self.first.protocol}. {counted(len(self.records), 'run')}, "
            f"{diverged or 'none'} diverged."
            + (
                " Development runs, not scored on the final test set."
                if self.is_development
                else ""
            )
        )


def group_runs(records: Iterable[RunRecord]) -> list[Group]:
    """Groups in an order that does not depend on that of `records`, the fullest Table 1 first."""
    members: dict[tuple[str, ...], dict[tuple[str, str, int], RunRecord]] = defaultdict(dict)
    for r in _with_deltas_named(_with_versions_named(list(records))):
        runs = members[r.identity.group]
        if runs.setdefault((r.backbone, r.arm, r.seed), r).settings != r.settings:
            raise DomiError(
                f"two runs of {r.arm!r} with {r.backbone!r} and seed {r.seed} in experiment "
                f"{r.experiment!r} on {r.dataset!r} share a protocol but not their settings, so "
                "they cannot be paired; keep them in separate folders"
            )
    groups = [Group([runs[k] for k in sorted(runs)]) for _, runs in sorted(members.items())]
    table_1_runs: Counter[tuple[str, str]] = Counter()
    for group in groups:
        if group.mirrors_table_1:
            table_1_runs[group.first.experiment, group.first.protocol] += len(group.records)
    return sorted(groups, key=lambda group: _group_order(group, table_1_runs))


def _with_versions_named(records: list[RunRecord]) -> list[RunRecord]:
    """A user's backbone or sampler that has run in several versions gets a name for each."""

    def versions(record: RunRecord) -> Iterator[tuple[str, tuple[Any, ...], str]]:
        arm = record.settings.get("arm")
        sampler = arm.get("options", {}).get("sampler", "") if isinstance(arm, dict) else ""
        codes = {"backbone": record.settings.get("code", ""), "arm": sampler.partition("#")[2]}
        for role, code in codes.items():
            yield role, (record.identity.group, role, getattr(record, role)), code

    known = defaultdict(set)
    for _, key, code in (version for record in records for version in versions(record)):
        known[key].add(code)
    named = []
    for record in records:
        names: dict[str, Any] = {
            role: f"{code[:6]}/{key[-1]}"
            for role, key, code in versions(record)
            if code and len(known[key]) > 1
        }
        named.append(replace(record, **names) if names else record)
    return named


def _with_deltas_named(records: list[RunRecord]) -> list[RunRecord]:
    """An arm that ran with its dataset's δ and with the protocol's gets a name for each.

    The first keeps the plain name, and the second becomes `level2@0.5` or the like.
    """

    def has_own_delta(record: RunRecord) -> bool:
        arm = record.settings.get("arm")
        return isinstance(arm, dict) and "batches" in arm.get("options", {})

    arms_with_own_delta = {(run.identity.group, run.arm) for run in records if has_own_delta(run)}
    taken = {(run.identity.group, run.backbone, run.arm, run.seed) for run in records}
    named = []
    for record in records:
        group = record.identity.group
        if has_own_delta(record) or (group, record.arm) not in arms_with_own_delta:
            named.append(record)
            continue
        suffix = f"@{record.selection['batch_share']}"
        baselines = [
            arm + suffix if (group, arm) in arms_with_own_delta else arm for arm in record.baselines
        ]
        # The same run may also have been asked for by that name.
        if (group, record.backbone, record.arm + suffix, record.seed) not in taken:
            named.append(replace(record, arm=record.arm + suffix, baselines=baselines))
    return named


def backbone_name(backbone: str) -> str:
    return _BACKBONES.get(backbone, backbone)


def _group_order(
    group: Group, table_1_runs: Counter[tuple[str, str]]
) -> tuple[bool, int, str, int]:
    datasets, dataset = list(_DATASETS), group.first.dataset
    place = datasets.index(dataset) if dataset in datasets else len(datasets)
    runs = table_1_runs[group.first.experiment, group.first.protocol]
    return group.is_development, -runs, group.first.experiment, place


def _arm_order(arm: str) -> tuple[str, int, str]:
    name, _, variant = arm.partition("+")
    family = name.partition("@")[0]
    return variant, ARMS.index(family) if family in ARMS else len(ARMS), name


def _ranges(numbers: Iterable[int]) -> str:
    """{0, 1, 2, 7} as "0–2, 7"."""
    runs = groupby(enumerate(sorted(numbers)), key=lambda item: item[1] - item[0])
    spans = [[number for _, number in run] for _, run in runs]
    return ", ".join(f"{span[0]}–{span[-1]}" if span[1:] else f"{span[0]}" for span in spans)
