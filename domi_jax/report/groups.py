"""Runs that may be compared with each other, and the names that a report gives them."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby, product

from domi_jax.core.errors import DomiError
from domi_jax.core.records import RunRecord
from domi_jax.report import paper

METRICS = {
    "accuracy": "accuracy",
    "macro_f1": "macro-F1",
    "worst_domain_accuracy": "worst-domain accuracy",
}
ARMS = (
    *("random", *paper.LEVELS, "dpp", "greedy", "kcenter", "coverage", "even"),
    *("level2-equal-steps", "random-batches", "examples", "random-examples", "all"),
)
_BACKBONES = {"erm": "ERM", "dann": "DANN", "matchdg": "MatchDG", "fish": "FISH"}
_BACKBONES |= {"mmd": "MMD", "coral": "CORAL"}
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
        return {seed: 100 * value for seed, value in values.items() if value is not None}

    def only(self, backbones: Iterable[str], arms: Iterable[str]) -> "Group":
        wanted = set(product(backbones, arms))
        return Group([record for record in self.records if (record.backbone, record.arm) in wanted])

    @property
    def metric(self) -> str:
        return METRICS.get(self.first.metric, self.first.metric)

    @property
    def is_rotated(self) -> bool:
        return self.first.experiment != "compare" and self.first.dataset in _ROTATED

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
        name = dataset if experiment == "compare" else _DATASETS.get(dataset, dataset)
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
            + (" Development runs, not scored on the final test set." * self.is_development)
        )


def group_runs(records: Iterable[RunRecord]) -> list[Group]:
    """Groups in an order that does not depend on that of `records`, the fullest Table 1 first."""
    members: dict[tuple[str, ...], dict[tuple[str, str, int], RunRecord]] = defaultdict(dict)
    for r in records:
        runs = members[r.experiment, r.dataset, r.source, r.model, r.protocol, r.metric]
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


def backbone_name(backbone: str) -> str:
    return _BACKBONES.get(backbone, backbone)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 'es' if noun.endswith('s') else 's'}"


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
