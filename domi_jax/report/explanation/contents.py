"""The words or fragments that move a prediction most. A rare one does so, yet is worth little."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from domi_jax.core.errors import keyword
from domi_jax.report.explanation.findings import Basis, Effect, Finding
from domi_jax.report.explanation.plots import outcome
from domi_jax.report.parts import ReportPart
from domi_jax.report.tables import MISSING, Section, Table, listed

_MOST_LISTED, _MOST_SAID = 10, 4
_LEAST_SHARE_OF_LARGEST, _LEAST_PROBABILITY = 0.1, 0.02


class _Move(NamedTuple):
    """The `rise` of a prediction when a row has the word or fragment."""

    finding: Finding
    effect: Effect
    rise: float

    @property
    def direction(self) -> tuple[object, bool]:
        return self.effect.class_name, self.rise > 0


def contents_part(
    findings: list[Finding], basis: Basis, given_up: Sequence[str]
) -> ReportPart | None:
    moves = [
        _Move(each, each.effect, float(np.diff(each.effect.changes)[0]))
        for each in findings
        if each.noun != "column" and each.effect
    ]
    if not moves:
        return None
    moves.sort(key=lambda move: -abs(move.rise))
    first, noun = moves[0], moves[0].finding.noun
    is_number = first.effect.class_name is None
    least = max(
        _LEAST_SHARE_OF_LARGEST * abs(first.rise), 1e-9 if is_number else _LEAST_PROBABILITY
    )
    title = f"Which {noun}s move a prediction"
    if not (moves := [move for move in moves if abs(move.rise) >= least][:_MOST_LISTED]):
        lead = f"None of the {noun}s that were tried moves a prediction much on its own."
        return ReportPart(Section(title, "", []), [], summary=[lead])
    names = [move.finding.names[0] for move in moves if move.direction == first.direction]
    sentences = [
        f"The predicted {outcome(first.effect, basis, 'probability')} "
        f"{'rises' if first.rise > 0 else 'falls'} most with "
        f"{listed([f'“{name}”' for name in names[:_MOST_SAID]])}.",
        f"If a {noun} should not decide the label, you can give it up even though it is no proven "
        f"shortcut: train with {keyword('spurious', _as_one_input(names[:_MOST_SAID], noun))}.",
    ][: 1 if given_up or any(each.misled for each in findings) else 2]
    header = [noun.capitalize(), "Rows", "Class", "Change", "With", "Without"]
    lines = [_line(move) for move in moves]
    note = (
        f"Change is that of the predicted {basis.label}, all else being equal. With and Without "
        f"are the true mean of the rows that have the {noun}, and of those that lack it."
    )
    if not is_number:
        note = (
            "Change is in percentage points of the class's predicted probability, all else being "
            f"equal. With and Without are its true share in the rows that have the {noun}, and in "
            "those that lack it."
        )
    columns = [at for at, name in enumerate(header) if not (is_number and name == "Class")]
    header, *lines = ([line[at] for at in columns] for line in (header, *lines))
    table = Table(f"What each {noun} does to a row that has it", header, lines, note)
    return ReportPart(Section(title, "", [table]), [], summary=sentences)


def _as_one_input(names: list[str], noun: str) -> str:
    """The words of the first one's column, joined by commas. Fragments cannot be joined."""
    start = names[0][: names[0].rfind(":") + 1]
    others = [name.removeprefix(start) for name in names[1:] if name.startswith(start)]
    return ",".join([names[0], *others]) if noun == "word" else names[0]


def _line(move: _Move) -> list[str]:
    domains, effect = move.finding.domains, move.effect
    share = np.average([each.share for each in domains], weights=[each.rows for each in domains])
    change, level = f"{100 * move.rise:+.0f}", ".0%"
    if effect.class_name is None:
        change, level = f"{move.rise:+.3g}", ",.4g"
    without, with_it = (MISSING if np.isnan(mean) else f"{mean:{level}}" for mean in effect.labels)
    cells = [f"{share:.1%}", str(effect.class_name), change, with_it, without]
    return [move.finding.title, *cells]
