"""`Explanation`, which `explain` returns."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from domi_jax.core.files import PathLike, write_atomically
from domi_jax.core.types import Name
from domi_jax.report.explanation import words
from domi_jax.report.explanation.contents import contents_part
from domi_jax.report.explanation.findings import Basis, Finding
from domi_jax.report.explanation.mistakes import Mistakes
from domi_jax.report.pages import page_path, render
from domi_jax.report.parts import ReportPart
from domi_jax.report.tables import Section, table_text, terminal_text
from domi_jax.scoring.interval import Interval

PAGE = "explanation.html"


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class Explanation:
    """What a model relies on. It prints as text, or in a notebook as a page.

    Attributes:
        findings: all figures of each input, the most valuable first.
        marks_domain: by name, from 0 to 1, how well it tells the domain. Empty without domains.
        label_from_domain: from 0 to 1, how much of the label the domain alone tells.
        failing_domains: those in which every useful input misleads. They make none a shortcut.
        unread: the user's columns that the model does not read.
        given_up: what the model was given as `spurious`.
        mistakes: for photos, those on which it is confidently wrong.
        command: trains a model without the `suspects`, if a command asked for this explanation.
        page: the file that shows it, if one was written.
    """

    findings: list[Finding]
    marks_domain: dict[str, float]
    label_from_domain: float | None
    failing_domains: list[Name]
    basis: Basis
    unread: tuple[str, ...] = ()
    given_up: tuple[str, ...] = ()
    mistakes: Mistakes | None = None
    command: str | None = None
    page: Path | None = None

    @property
    def reliance(self) -> dict[str, Interval]:
        """By name, what R² or the Brier skill score loses on new domains without that input.

        Inputs that were judged together have the same figure. One that is not read has 0.
        """
        read = {name: each.reliance for each in self.findings for name in each.members}
        return read | dict.fromkeys(self.unread, Interval(0.0, 0.0, 0.0, self.basis.rows))

    @property
    def stand_ins(self) -> list[tuple[str, ...]]:
        """The names that were judged together."""
        return [each.members for each in self.findings if each.members[1:]]

    @property
    def shortcuts(self) -> list[str]:
        """Their names, the worst first. Empty if none is clear."""
        return list(self.misleads_in)

    @property
    def misleads_in(self) -> dict[str, list[Name]]:
        """For each shortcut, the domains in which it clearly misleads, the worst first."""
        shortcuts = words.shortcuts_among(self.findings)
        return {name: [d.name for d in each.misled] for each in shortcuts for name in each.names}

    @property
    def suspects(self) -> list[str]:
        """What to try as `spurious`: the worst shortcut, or without any, the input that goes with
        the label most by way of the domain alone. What was given up already comes first."""
        ranked = words.shortcuts_among(self.findings) or words.confounded_among(self.findings)
        names = [each.names for each in ranked]
        names += [(column,) for column in self.mistakes.suspects] if self.mistakes else []
        new = [each for each in names if not set(each) & set(self.given_up)]
        return [*self.given_up, *new[0]] if new else []

    @property
    def parts(self) -> list[ReportPart]:
        findings, basis = self.findings, self.basis
        parts = [
            words.shortcuts_part(findings, basis, self.failing_domains, self.given_up)
            if findings
            else None,
            words.reliance_part(findings, basis),
            contents_part(findings, basis, self.given_up),
            self.mistakes.part if self.mistakes else None,
            words.marks_part(findings, basis, self.marks_domain, self.label_from_domain),
            words.limits_part(basis, self.suspects, self.command, bool(self.mistakes)),
        ]
        return [part for part in parts if part is not None]

    def saved(self, out: PathLike) -> Self:
        """Writes the page, under that name or in that folder."""
        page = page_path(out, PAGE)
        write_atomically(page, render("explanation.html", found=self))
        return replace(self, page=page)

    def __repr__(self) -> str:
        blocks = []
        for part in self.parts:
            lead, *rest = part.summary
            blocks.append(terminal_text([Section(part.section.title, lead, [], rest)]))
            blocks += map(table_text, part.section.tables)
        return "\n\n".join(blocks)

    def _repr_html_(self) -> str:
        return render("explanation_body.html", found=self)
