"""`Selection`: which domains and rows to train on, and its file."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from domi_jax.core.data import DomainData
from domi_jax.core.errors import DomiError
from domi_jax.core.files import PathLike, parse_document, read_bytes, write_document
from domi_jax.core.formatting import html_table
from domi_jax.core.types import Name

FORMAT_VERSION = 4
PADDING = -1  # fills the `batch_rows` of a batch that is not full
_MAX_SHOWN = 30  # domains in a notebook's table


@dataclass(frozen=True, eq=False, repr=False)
class Selection:
    """Everything that was drawn before training.

    Attributes:
        lists: the lists of domain names. Training cycles through them, one a step.
        batch_rows: `[batches, batch_size]`, the rows of each kept batch, padded with -1.
        batch_domains: `[batches]`, each batch's position in `domains`.
        fingerprint: a digest of the data that this was drawn from.
        settings: what was asked for.
        details: how it was done: features, sampling path, rank, jitter.
        schedule: `[steps, slots]`, the batches of each step, or None to take one batch from
            each domain of the step's list.
        order: the domains of a single list in the order picked, the included ones first.
        gains: the marginal gain of each of those over the ones before it; see docs/method.md.
        reasons: by domain, why `auto` picked it, in words.
        version: the format version of its file, until `check` has brought it up to date.
    """

    lists: list[list[Name]]
    batch_rows: np.ndarray
    batch_domains: np.ndarray
    fingerprint: str
    settings: dict[str, Any] = field(default_factory=dict)
    details: dict[str, Any] = field(default_factory=dict)
    schedule: np.ndarray | None = None
    order: list[Name] = field(default_factory=list, kw_only=True)
    gains: list[float] = field(default_factory=list, kw_only=True)
    reasons: dict[Name, str] = field(default_factory=dict, kw_only=True)
    version: int = field(default=FORMAT_VERSION, kw_only=True)

    @cached_property
    def domains(self) -> list[Name]:
        """The chosen domains of all lists, sorted."""
        return sorted({name for names in self.lists for name in names})

    @cached_property
    def indices(self) -> np.ndarray:
        """The kept rows, sorted."""
        rows = np.sort(self.batch_rows[self.batch_rows != PADDING]).astype(np.int64)
        return rows[np.diff(rows, prepend=PADDING) != 0]  # `np.unique` hashes, which is far slower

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
            steps,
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
