"""`Selection`: which domains and rows to train on, and its file."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from domi_jax.core.batches import (
    PADDING,
    Batches,
    Step,
    StepOrder,
    deal,
    labelled_part,
    shuffled_rows,
    usual_domains_per_step,
)
from domi_jax.core.data import DomainData
from domi_jax.core.errors import DomiError, check_count
from domi_jax.core.files import PathLike, parse_document, read_bytes, write_document
from domi_jax.core.formatting import html_table
from domi_jax.core.types import Name

FORMAT_VERSION = 4
_MAX_SHOWN = 30  # domains in a notebook's table


@dataclass(frozen=True, eq=False, repr=False)
class Selection(Batches):
    """Everything that was drawn before training: the `Batches`, and how they came about.

    Attributes:
        fingerprint: a digest of the data that this was drawn from.
        settings: what was asked for.
        details: how it was done: features, sampling path, rank, jitter.
        order: the domains of a single list in the order picked, the included ones first.
        gains: the marginal gain of each of those over the ones before it; see docs/method.md.
        reasons: by domain, why `auto` picked it, in words.
        version: the format version of its file, until `check` has brought it up to date.
    """

    fingerprint: str
    settings: dict[str, Any] = field(default_factory=dict)
    details: dict[str, Any] = field(default_factory=dict)
    order: list[Name] = field(default_factory=list, kw_only=True)
    gains: list[float] = field(default_factory=list, kw_only=True)
    reasons: dict[Name, str] = field(default_factory=dict, kw_only=True)
    version: int = field(default=FORMAT_VERSION, kw_only=True)

    def __repr__(self) -> str:
        return f"Selection(domains={self.domains}, rows={len(self.indices)})"

    def _repr_html_(self) -> str:
        row_domains = self.batch_domains[np.nonzero(self.batch_rows != PADDING)[0]]
        sizes = dict(zip(self.domains, np.bincount(row_domains).tolist(), strict=True))
        gains = {name: f"{gain:.3g}" for name, gain in zip(self.order, self.gains, strict=False)}
        rows = [
            [name, f"{sizes[name]:,}", gains.get(name, ""), self.reasons.get(name, "")]
            for name in (self.order or self.domains)[:_MAX_SHOWN]
        ]
        title = f"{len(sizes):,} domains, {len(self.indices):,} rows"
        note = "A gain is what a domain added to those before it." if gains else ""
        if len(sizes) > _MAX_SHOWN:
            note += f" The first {_MAX_SHOWN} are shown."
        header = ["Domain", "Rows", "Gain", "Why" if self.reasons else ""]
        return html_table(title, header, rows, note)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Selection) and self._document() == other._document()

    def iterate(
        self,
        data: DomainData,
        seed: int = 0,
        *,
        epochs: int = 1,
        steps_per_epoch: int | None = None,
        domains_per_step: int | None = None,
    ) -> Iterator[Step]:
        """The steps that `train` takes with "erm" and these arguments, for a loop of your own.

        Like `train`, it leaves out rows without a label. If the data has no labels at all, it
        gives every kept row, and `y` is None.

        Example:
            >>> import domi_jax as domi
            >>> data = domi.DomainData([[0.0], [1], [2], [3]], [0, 1, 0, 1], ["a", "a", "b", "b"])
            >>> [batch.x.shape for batch in domi.select(data, 2, sampler="random").iterate(data)]
            [(2, 16, 1)]
        """
        if not isinstance(data, DomainData):
            raise DomiError(f"iterate takes a DomainData, not {type(data).__name__}; see domi.load")
        check_count("seed", seed, low=0)
        check_count("epochs", epochs)
        if steps_per_epoch is not None:
            check_count("steps_per_epoch", steps_per_epoch)
        if domains_per_step is None:
            domains_per_step = usual_domains_per_step(data.x.shape[1:], self.batch_rows.shape[1])
        check_count("domains_per_step", domains_per_step)
        self.check(data)
        kept = self if data.y is None else labelled_part(self, data)
        steps = StepOrder.of(kept, domains_per_step, steps_per_epoch, seed).read(data, epochs)
        # A chosen domain may have no labels, and the others must keep their numbers.
        numbers = np.searchsorted(self.domains, kept.domains).astype(np.int32)
        return (step._replace(domain=numbers[step.domain]) for step in steps)

    def check(self, data: DomainData) -> None:
        """Refuse data other than that which this selection was drawn from.

        One from a release that read the data differently is brought up to date, so that `indices`
        means the same rows in `data`.
        """
        current = self if self.was_drawn_from(data) else None
        if current is None and self.version < FORMAT_VERSION:
            from domi_jax.legacy.selections import upgraded_selection  # it needs all the readers

            body = upgraded_selection(self._document(), self.version, data, self.was_drawn_from)
            current = None if body is None else self._from_document(body)
        if current is None:
            raise DomiError(
                "the selection was made on different data (rows, labels, domains or their "
                "order have changed); select again"
            )
        if self.version < FORMAT_VERSION:
            # In place, as callers go on to read `indices` from the object that they have checked.
            object.__setattr__(self, "__dict__", vars(replace(current, version=FORMAT_VERSION)))
        batch, slot = np.nonzero(self.batch_rows != PADDING)
        pairs = np.c_[self.batch_domains[batch], data.domain_ids[self.batch_rows[batch, slot]]]
        for claimed, actual in np.unique(pairs, axis=0).tolist():
            if data.domain_names[actual] != self.domains[claimed]:
                raise DomiError(
                    f"the selection lists rows of domain {data.domain_names[actual]!r} under "
                    f"{self.domains[claimed]!r}; to change its domains, select again with include"
                )

    def was_drawn_from(self, data: DomainData) -> bool:
        """Whether the fingerprints agree. One made without any labels also fits labelled data."""
        if self.indices[-1] >= len(data):
            return False
        return data.own_fingerprint(self.indices) == self.fingerprint or (
            data.y is not None
            and data.relabelled(None, data.domain).fingerprint(self.indices) == self.fingerprint
        )

    def save(self, path: PathLike) -> None:
        write_document(path, "selection", self.version, self._document())

    @classmethod
    def load(cls, path: PathLike) -> "Selection":
        document, version = parse_document(read_bytes(path), "selection", FORMAT_VERSION, path)
        try:
            return replace(cls._from_document(document), version=version)
        except (KeyError, TypeError, ValueError, OverflowError) as error:
            cause = f"it lacks {error}" if isinstance(error, KeyError) else error
            raise DomiError(f"{path} is a damaged selection file: {cause}") from error

    def _document(self) -> dict[str, Any]:
        return {
            "domains": self.domains,
            "settings": self.settings,
            "details": self.details,
            "fingerprint": self.fingerprint,
            "lists": self.lists,
            "batch_domains": self.batch_domains.tolist(),
            "batch_rows": self.batch_rows.tolist(),
            "schedule": None if self.schedule is None else self.schedule.tolist(),
            **({"order": self.order, "gains": self.gains} if self.order else {}),
            **({"reasons": list(self.reasons.items())} if self.reasons else {}),
        }

    @classmethod
    def _from_document(cls, document: dict[str, Any]) -> "Selection":
        rows = np.array(document["batch_rows"]).astype(np.int64, casting="safe")
        domains = np.array(document["batch_domains"], np.int32)
        steps = None if document["schedule"] is None else np.array(document["schedule"], np.int32)
        fingerprint, settings = document["fingerprint"], document["settings"]
        details = document["details"]
        for key, expected in {"fingerprint": str, "settings": dict, "details": dict}.items():
            if not isinstance(document[key], expected):
                raise ValueError(f"its {key} cannot be {document[key]!r:.40}")
        for share in map(settings.get, ("batches", "examples")):
            if not isinstance(share, int | float | None):
                raise ValueError(f"its settings give {share!r:.40} as a share")
        order, gains = list(document.get("order", ())), list(map(float, document.get("gains", ())))
        if len(gains) not in (0, len(order)) or not set(order) <= set(document["domains"]):
            raise ValueError("its domains, order and gains disagree")
        reasons = dict(document.get("reasons", ()))
        selection = cls(
            document["lists"],
            rows,
            domains,
            fingerprint,
            settings,
            details,
            schedule=steps,
            order=order,
            gains=gains,
            reasons=reasons,
        )
        if rows.ndim != 2 or rows.min() < PADDING or rows.max(axis=1).min() < 0:
            raise ValueError("batch_rows must be lists of row numbers")
        if selection.domains != document["domains"] or len(set(map(len, selection.lists))) != 1:
            raise ValueError("its domains and lists disagree")
        if domains.shape != rows.shape[:1] or set(domains) != set(range(len(selection.domains))):
            raise ValueError("its batches and domains disagree")
        if steps is not None and (steps.ndim != 2 or steps.min() < 0 or steps.max() >= len(rows)):
            raise ValueError("its schedule names batches that it does not hold")
        return selection


def batched_selection(
    data: DomainData, lists: np.ndarray, rows: np.ndarray, batch_size: int
) -> Selection:
    """The `rows` that lie in the domains of `lists [lists, k]`, dealt into batches in order."""
    domains = np.unique(lists)
    rows = rows[np.isin(data.domain_ids[rows], domains)]
    row_domains = np.searchsorted(domains, data.domain_ids[rows])
    batch_rows, batch_domains = deal(rows, row_domains, batch_size)
    names = [[data.domain_names[i] for i in np.sort(chosen)] for chosen in lists]
    return Selection(names, batch_rows, batch_domains, fingerprint="")


def select_all_domains(data: DomainData, batch_size: int, seed: int) -> Selection:
    everything = np.arange(len(data.domain_names))[None]
    return batched_selection(data, everything, shuffled_rows(data, seed), batch_size)
