"""What giving up a shortcut cost and gained on held-out rows."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Self, cast

from domi_jax.core.files import Json, JsonObject
from domi_jax.scoring.by_group import GroupScores, WorstGroup
from domi_jax.scoring.interval import Interval, restored_interval, stored_interval


@dataclass(frozen=True)
class TradeSide:
    """The scores of one model.

    Attributes:
        whole: its score, as `train` gives it.
        balanced: for classes, its accuracy with every class counting the same.
        groups: the pairs of a spurious value and a class, or a half of the labels' range.
    """

    whole: Interval
    balanced: Interval | None
    groups: GroupScores = field(repr=False)

    @property
    def worst_group(self) -> WorstGroup | None:
        return self.groups.worst

    def document(self) -> JsonObject:
        return {
            "whole": stored_interval(self.whole),
            "balanced": stored_interval(self.balanced) if self.balanced else None,
            "groups": self.groups.document(),
        }

    @classmethod
    def from_document(cls, document: Mapping[str, Json]) -> Self:
        whole, balanced = (cast(list[float], document[name]) for name in ("whole", "balanced"))
        groups = GroupScores.from_document(cast(JsonObject, document["groups"]))
        return cls(
            restored_interval(whole), restored_interval(balanced) if balanced else None, groups
        )


@dataclass(frozen=True)
class Trade:
    """The model `after` `spurious`, and the one that the same call gives `before`, without it.

    Attributes:
        metric: that of the whole.
        basis: which rows were scored, in words.
    """

    before: TradeSide
    after: TradeSide
    metric: str
    basis: str

    def document(self) -> JsonObject:
        sides = {"before": self.before.document(), "after": self.after.document()}
        return {**sides, "metric": self.metric, "basis": self.basis}

    @classmethod
    def from_document(cls, document: Mapping[str, Json]) -> Self:
        before, after = (
            TradeSide.from_document(cast(JsonObject, document[name]))
            for name in ("before", "after")
        )
        return cls(before, after, str(document["metric"]), str(document["basis"]))
