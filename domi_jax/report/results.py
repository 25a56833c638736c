"""What `run_study` and `compare` return: printable, and a page in a notebook."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from domi_jax.core.records import RunRecord
from domi_jax.report.compare.sampler_gains import Gain, Judgement
from domi_jax.report.folder import page_parts, study_text
from domi_jax.report.pages import render
from domi_jax.report.study.groups import group_runs
from domi_jax.report.study.verdicts import verdict
from domi_jax.report.tables import Table


@dataclass(frozen=True, repr=False)
class StudyReport:
    """`records` are the study's finished runs, and `note` says where its files are."""

    records: Sequence[RunRecord]
    tables: Sequence[Table] = ()
    note: str = ""

    def __repr__(self) -> str:
        compared = [record for record in self.records if record.kind == "comparison"]
        blocks = [study_text(self.records, self.tables), self.note, compared and verdict(compared)]
        return "\n\n".join(block for block in blocks if block)

    def _repr_html_(self) -> str:
        return render("notebook.html", parts=page_parts(self.records, self.tables))


class Comparison(StudyReport):
    """The outcome of `compare`."""

    @cached_property
    def by_size(self) -> dict[Any, dict[str, Gain]]:
        """For each number of domains, the gain of each sampler."""
        return self._gains("sampler")

    @property
    def gains(self) -> dict[str, Gain]:
        """By sampler. Of several sizes, the smallest."""
        return next(iter(self.by_size.values()), {})

    @property
    def controls(self) -> dict[str, Gain]:
        """Likewise for "largest" and "spread"."""
        return next(iter(self._gains("control").values()), {})

    def _gains(self, role: str) -> dict[Any, dict[str, Gain]]:
        found: dict[Any, dict[str, Gain]] = {}
        for judgement in (j for group in group_runs(self.records) for j in Judgement.all_of(group)):
            for line in judgement.lines:
                if line.role == role and line.gain:
                    found.setdefault(line.size, {})[line.name] = line.gain
        return found
