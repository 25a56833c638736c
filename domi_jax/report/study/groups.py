"""Runs that may be compared with each other, and the names that a report gives them."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby, product
from typing import Any

from domi_jax.core.errors import DomiError
from domi_jax.core.files import JsonObject
from domi_jax.core.formatting import counted
from domi_jax.core.records import RunRecord
from domi_jax.report.gains import ScoreFormat
from domi_jax.report.study import paper
from domi_jax.scoring.metrics import Metric, find_metric

_ARM_ORDER = (
    *("random", *paper.LEVELS, "auto", "dpp", "greedy", "kcenter", "coverage", "proxy"),
    *("even", "level2-equal-steps", "random-batches", "examples", "random-examples", "all"),
)
_BACKBONE_NAMES = {"erm": "ERM", "dann": "DANN", "matchdg": "MatchDG", "fish": "FISH"}
_BACKBONE_NAMES |= {"mmd": "MMD", "coral": "CORAL"}
_BACKBONE_NAMES |= {"group_dro": "GroupDRO", "irm": "IRM", "vrex": "VREx", "mixup": "Mixup"}
_ROTATED_NAMES = {
    "mnist": "Rotated MNIST",
    "fashion_mnist": "Rotated Fashion-MNIST",
    "shortcut_mnist": "Rotated MNIST with a planted shortcut",
    "shortcut_fashion_mnist": "Rotated Fashion-MNIST with a planted shortcut",
}
_DATASET_NAMES = _ROTATED_NAMES | {"writers": "MNIST by writer", "iwildcam": "iWildCam"}
_MOST_ANGLES_LISTED = 12


@dataclass(frozen=True)
class RunGroup:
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
        return [name for name in _BACKBONE_NAMES if name in present] + sorted(
            present - set(_BACKBONE_NAMES)
        )

    @cached_property
    def seeds(self) -> list[int]:
        return sorted({record.seed for record in self.records})

    @cached_property
    def comparisons(self) -> list[tuple[str, str]]:
        """Every (arm, baseline) that a record asks for and that has been run."""
        wanted = dict.fromkeys((run.arm, other) for run in self.records for other in run.baselines)
        pairs = [(arm, other) for arm, other in wanted if other in self.arms and other != arm]
        return sorted(pairs, key=lambda pair: self.arms.index(pair[0]))

    @cached_property
    def _by_backbone_and_arm(self) -> dict[tuple[str, str], list[RunRecord]]:
        runs = defaultdict(list)
        for record in self.records:
            runs[record.backbone, record.arm].append(record)
        return runs

    def runs(self, backbone: str, arm: str) -> list[RunRecord]:
        return self._by_backbone_and_arm.get((backbone, arm), [])

    def scores(self, backbone: str, arm: str, kind: str = "test") -> dict[int, float]:
        """The "test" or "maximal" score by seed, in percent. Diverged runs have none."""
        finished = (run for run in self.runs(backbone, arm) if run.failure is None)
        values, scale = {run.seed: getattr(run, kind) for run in finished}, self.metric.scale
        return {seed: scale * value for seed, value in values.items() if value is not None}

    def only(self, backbones: Iterable[str], arms: Iterable[str]) -> "RunGroup":
        wanted = set(product(backbones, arms))
        return RunGroup(
            [record for record in self.records if (record.backbone, record.arm) in wanted]
        )

    @property
    def metric(self) -> Metric:
        return find_metric(self.first.metric)

    @cached_property
    def score_format(self) -> ScoreFormat:
        return ScoreFormat(self.metric, max(abs(record.test or 0) for record in self.records))

    def chosen_angles(self, backbone: str) -> dict[str, dict[int, list[float]]]:
        """On rotated images, by arm and seed, the angles of the runs that have one short list.

        Level 2 and its controls keep level 1's domains, so an arm that repeats another is left out.
        """
        if not self.is_rotated:
            return {}
        chosen: dict[str, dict[int, list[float]]] = {}
        for arm in self.arms:
            runs, by_seed = self.runs(backbone, arm), {}
            for run in runs:
                lists = run.selection.get("lists") or []
                is_short = len(lists) == 1 and 0 < len(lists[0]) <= _MOST_ANGLES_LISTED
                if is_short and all(isinstance(name, int | float) for name in lists[0]):
                    by_seed[run.seed] = sorted(lists[0])
            has_level2 = any(run.selection.get("batch_share", 1) < 1 for run in runs)
            repeats = any(by_seed.items() <= other.items() for other in chosen.values())
            if by_seed and not (has_level2 and repeats):
                chosen[arm] = by_seed
        return chosen

    @cached_property
    def is_development(self) -> bool:
        return any(record.settings.get("development") is True for record in self.records)

    @cached_property
    def mirrors_table_1(self) -> bool:
        """Whether the runs repeat the experiment of the paper's Table 1."""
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
    def is_rotated(self) -> bool:
        return self.first.kind == "study" and self.first.dataset in _ROTATED_NAMES

    @property
    def dataset_name(self) -> str:
        dataset = self.first.dataset
        return _DATASET_NAMES.get(dataset, dataset) if self.first.kind == "study" else dataset

    @property
    def title(self) -> str:
        return f"{self.dataset_name} ({self.first.experiment})"

    @property
    def about(self) -> str:
        """What was run, in a few sentences."""
        backbones_by_seeds = defaultdict(list)
        for backbone in self.backbones:
            seeds = {record.seed for record in self.records if record.backbone == backbone}
            backbones_by_seeds[_ranges(seeds)].append(backbone_name(backbone))
        seeds_text = "; ".join(
            ranges if len(backbones_by_seeds) == 1 else f"{ranges} for {', '.join(names)}"
            for ranges, names in backbones_by_seeds.items()
        )
        diverged = sum(record.failure is not None for record in self.records)
        text = (
            f"Source: {self.first.source}. Model: {self.first.model}. Seeds: {seeds_text}. "
            f"Protocol: {self.first.protocol}. {counted(len(self.records), 'run')}, "
            f"{diverged or 'none'} diverged."
        )
        if self.is_development:
            text += " Development runs, not scored on the final test set."
        return text


def group_runs(records: Iterable[RunRecord]) -> list[RunGroup]:
    """Groups in an order that does not depend on that of `records`, the fullest Table 1 first."""
    members: dict[tuple[str, ...], dict[tuple[str, str, int], RunRecord]] = defaultdict(dict)
    for run in _with_deltas_named(_with_code_versions_named(list(records))):
        runs = members[run.identity.group]
        if runs.setdefault((run.backbone, run.arm, run.seed), run).settings != run.settings:
            raise DomiError(
                f"two runs of {run.arm!r} with {run.backbone!r} and seed {run.seed} in experiment "
                f"{run.experiment!r} on {run.dataset!r} share a protocol but not their settings, "
                "so they cannot be paired; keep them in separate folders"
            )
    groups = [RunGroup([runs[key] for key in sorted(runs)]) for _, runs in sorted(members.items())]
    table_1_runs: Counter[tuple[str, str]] = Counter()
    for group in groups:
        if group.mirrors_table_1:
            table_1_runs[group.first.experiment, group.first.protocol] += len(group.records)
    return sorted(groups, key=lambda group: _group_order(group, table_1_runs))


def _with_code_versions_named(records: list[RunRecord]) -> list[RunRecord]:
    """If a user's backbone or sampler ran in several versions, a fingerprint joins its name."""

    def codes(record: RunRecord) -> dict[str, str]:
        """The fingerprints, by the field that has the name."""
        sampler = _arm_options(record).get("sampler", "")
        return {"backbone": record.settings.get("code", ""), "arm": str(sampler).partition("#")[2]}

    versions = defaultdict(set)
    for record in records:
        for field, code in codes(record).items():
            versions[record.identity.group, field, getattr(record, field)].add(code)
    named = []
    for record in records:
        names: dict[str, Any] = {}
        for field, code in codes(record).items():
            name = getattr(record, field)
            if code and len(versions[record.identity.group, field, name]) > 1:
                names[field] = f"{code[:6]}/{name}"
        # A copy would have to digest its settings again for its identity.
        named.append(replace(record, **names) if names else record)
    return named


def _arm_options(record: RunRecord) -> JsonObject:
    arm = record.settings.get("arm")
    return arm.get("options", {}) if isinstance(arm, dict) else {}


def _with_deltas_named(records: list[RunRecord]) -> list[RunRecord]:
    """An arm that ran with its dataset's δ and with the protocol's gets a name for each.

    The first keeps the plain name, and the second becomes `level2@0.5` or the like.
    """

    def has_own_delta(record: RunRecord) -> bool:
        return "batches" in _arm_options(record)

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
    return _BACKBONE_NAMES.get(backbone, backbone)


def _group_order(
    group: RunGroup, table_1_runs: Counter[tuple[str, str]]
) -> tuple[bool, int, str, int]:
    datasets, dataset = list(_DATASET_NAMES), group.first.dataset
    position = datasets.index(dataset) if dataset in datasets else len(datasets)
    runs = table_1_runs[group.first.experiment, group.first.protocol]
    return group.is_development, -runs, group.first.experiment, position


def _arm_order(arm: str) -> tuple[str, int, str]:
    """Variants such as "+noise" follow the plain arms, and "level2@0.25" stands by "level2"."""
    name, _, variant = arm.partition("+")
    family = name.partition("@")[0]
    return variant, _ARM_ORDER.index(family) if family in _ARM_ORDER else len(_ARM_ORDER), name


def _ranges(numbers: Iterable[int]) -> str:
    """{0, 1, 2, 7} as "0–2, 7"."""
    stretches = groupby(enumerate(sorted(numbers)), key=lambda item: item[1] - item[0])
    spans = [[number for _, number in stretch] for _, stretch in stretches]
    return ", ".join(f"{span[0]}–{span[-1]}" if span[1:] else f"{span[0]}" for span in spans)
