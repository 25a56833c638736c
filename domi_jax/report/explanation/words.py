"""The parts of an explanation: their sentences and tables."""

from collections.abc import Callable, Iterable, Mapping, Sequence

import numpy as np

from domi_jax.core.errors import keyword
from domi_jax.core.formatting import counted
from domi_jax.core.types import Name
from domi_jax.report.drawing import Plot
from domi_jax.report.explanation import plots
from domi_jax.report.explanation.findings import (
    CLEAR_MARK,
    LEAST_WORTH,
    TELLING_ROWS,
    Basis,
    Effect,
    Finding,
)
from domi_jax.report.parts import ReportPart
from domi_jax.report.tables import Section, Table, listed

_MOST_DESCRIBED, _MOST_LISTED, _MOST_NAMES, _MOST_MARKERS = 3, 12, 8, 5
_WORTH_RECOGNISING, _NEARLY_ALL = 0.02, 0.9
_POINTS = "A point is 1% of the label's variance. From guessing to no error, it is 100 points."
_WHAT_WORTH_IS = (
    "An input's worth is that to this model, beside its other inputs. It does not say what would "
    "happen if someone changed the input."
)
_WHAT_PHOTOS_LACK = (
    "It cannot name what is in a photo. If the mistakes share something that should not matter, "
    "note it for each photo in a column of a table, and train with that column as {option}. If a "
    "photo's label is wrong, correct it."
)


def shortcuts_among(findings: Iterable[Finding]) -> list[Finding]:
    """The worst first."""
    return sorted((each for each in findings if each.misled), key=lambda each: -each.severity)


def confounded_among(findings: Iterable[Finding]) -> list[Finding]:
    """The clearest first."""
    confounded = (each for each in findings if each.is_confounded)
    return sorted(confounded, key=lambda each: -each.tells_label_by_domain)


def shortcuts_part(
    findings: list[Finding], basis: Basis, failing: Sequence[Name], given_up: Sequence[str]
) -> ReportPart:
    shortcuts = shortcuts_among(findings)
    if shortcuts:
        verb = "is a shortcut: it helps" if len(shortcuts) == 1 else "are shortcuts: they help"
        lead = (
            f"{_names(shortcuts)} {verb} in some domains, and in others the predictions are "
            f"clearly better without {'it' if len(shortcuts) == 1 else 'them'}."
        )
    elif not basis.can_show_shortcuts:
        lead = (
            "These rows cannot show a shortcut. That takes several domains, each with a few "
            "labelled rows or more."
        )
    else:
        domains = counted(basis.tested_domains, "domain")
        lead = f"No shortcut is clear in the {domains} that could be tested."
        if 2 * basis.large_domains < basis.domains:
            lead += f" But most have under {TELLING_ROWS} scored rows, so one could go unnoticed."
    sentences = [lead, *(_misleading(each, basis) for each in shortcuts[:_MOST_DESCRIBED])]
    if shortcuts:
        sentences.append(_POINTS)
    if failing:
        sentences.append(
            f"Every useful input misleads in {counted(len(failing), 'domain')}: {listed(failing)}. "
            "Check whether the labels there are coded as they are elsewhere."
        )
    if given_up:
        sentences.append(f"The model was trained to give up {_quoted(given_up)}.")
    if confounded := [each for each in confounded_among(findings) if not each.misled]:
        sentences.append(
            f"See also {_names(confounded[:_MOST_DESCRIBED])} below. What marks the domain and "
            "goes with the label may mislead at the next source."
        )
    shown = shortcuts[:_MOST_DESCRIBED]
    return _part("Shortcuts", sentences, [], lambda: [plots.shortcut(s, basis) for s in shown])


def _misleading(finding: Finding, basis: Basis) -> str:
    misled = [domain.name for domain in finding.misled]
    text = (
        f"{_names([finding])} misleads in {len(misled):,} of the {basis.domains:,} domains: "
        f"{listed(misled, _MOST_NAMES)}. There it costs {100 * finding.harm:.0f} points"
    )
    if finding.gain_elsewhere is not None:
        text += f", and elsewhere it is worth {100 * finding.gain_elsewhere:z.0f}"
    if (effect := finding.effect) is None:
        return f"{text}."
    there = _contrast(effect, effect.labels_where_misled, basis)
    elsewhere = _contrast(effect, effect.labels, basis)
    if there and elsewhere:
        low, high = (_level(effect, effect.labels_where_misled[at]) for at in effect.ends)
        return f"{text}. Elsewhere, {elsewhere}. There, it is {high} and {low}."
    return f"{text}. There, {there}." if there else f"{text}."


def reliance_part(findings: list[Finding], basis: Basis) -> ReportPart | None:
    if not findings:
        return None
    where = "on new domains" if basis.domains_vary else "on these rows"
    useful = [each for each in findings if each.reliance.mean >= LEAST_WORTH]
    best, lead = useful[:_MOST_DESCRIBED], f"No input helps the model {where}."
    if useful:
        lead = f"The model gains most from {_names(best)} {where}."
    if unsure := [each for each in best if each.reliance.sign < 1]:
        few = counted(*((basis.domains, "domain") if basis.domains_vary else (basis.rows, "row")))
        whose = "that" if unsure == best else f"the worth of {_names(unsure)}"
        lead += f" But {few} are too few to be sure of {whose}."
    sentences = [lead, *filter(None, (_shape(each, basis) for each in best))]
    if useful and useful[0].reliance.mean >= _NEARLY_ALL and useful[0].kind != "block":
        sentences.append(
            f"{_names(useful[:1])} tells nearly all of the label. Check that it is known before "
            "the label is. If not, leave it out of the inputs."
        )
    harmful = [f for f in findings if f.reliance.sign < 0 and f.reliance.mean <= -LEAST_WORTH]
    if harmful:
        sentences.append(f"On the whole, it would do better without {_names(harmful[::-1])}.")
    # That a whole text is worth nothing is news.
    notable = [*useful[:_MOST_LISTED], *harmful, *(f for f in findings if f.kind == "block")]
    shown = [f for f in findings if f in notable or f.misled]
    shown = shown or findings[:_MOST_DESCRIBED]
    notes = [_POINTS]
    if any(each.names[1:] for each in shown):
        notes.append(
            "Inputs that are joined by + stand in for each other, and were taken away together."
        )
    if rest := [each.reliance.mean for each in findings if each not in shown]:
        notes.append(f"Not listed: {len(rest):,} more, worth {_points(max(*rest, 0))} at most.")
    header = ["Input", "Worth in points", "95% interval", "Domains helped"][
        : 3 + (basis.domains > 1)
    ]
    lines = [_reliance_line(each)[: len(header)] for each in shown]
    table = Table(f"What is lost without each input, {where}", header, lines, " ".join(notes))

    def draw() -> list[Plot]:
        return [plots.reliance(shown, where), *plots.effects(shown, basis)]

    return _part("What the model relies on", sentences, [table], draw)


def _reliance_line(finding: Finding) -> list[str]:
    worth, gains = finding.reliance, [domain.gain for domain in finding.domains]
    interval = f"{_points(worth.low)} to {_points(worth.high)}"
    helped = f"{sum(gain > 0 for gain in gains):,} of {len(gains):,}"
    return [finding.title, _points(worth.mean), interval, helped]


def _shape(finding: Finding, basis: Basis) -> str | None:
    if (effect := finding.effect) is None:
        return None
    low, high = effect.ends
    rise = effect.changes[high] - effect.changes[low]
    size = _number(rise) if effect.class_name is None else f"{100 * rise:.0f} percentage points"
    return (
        f"Where {effect.groups[high]}, the predicted {plots.outcome(effect, basis, 'probability')} "
        f"is {size} higher than where {effect.groups[low]}, other things being equal."
    )


def marks_part(
    findings: list[Finding], basis: Basis, marks: Mapping[str, float], of_label: float | None
) -> ReportPart | None:
    if not marks and of_label is None:
        return None
    markers = sorted((f for f in findings if f.only_marks_domain), key=lambda f: -f.marks_domain)
    read = {name for each in findings for name in each.members}
    unread = [name for name, mark in marks.items() if mark >= CLEAR_MARK and name not in read]
    lead = "No input of the model only marks the domain."
    if markers:
        verb = "marks the domain, and tells" if len(markers) == 1 else "mark the domain, and tell"
        lead = f"{_names(markers, _MOST_MARKERS)} {verb} the model next to nothing within one."
    elif not findings:  # photos
        lead = (
            f"The photos' domain shows in {_quoted(unread)}."
            if unread
            else ("The domains differ little in the photos' brightness, colour and sharpness.")
        )
    confounded = confounded_among(findings)
    sentences = [lead, *(_marking(each, basis) for each in confounded[:_MOST_DESCRIBED])]
    if also := [f for f in findings if f.marks_domain >= CLEAR_MARK and f.helps_within]:
        sentences.append(f"Marking the domain, but also of use within one: {_names(also)}.")
    if unread and findings:
        sentences.append(f"Marking the domain, but not read by the model: {_quoted(unread)}.")
    if of_label is not None:
        sentences.append(f"The domain alone tells {of_label:.0%} of the label's variance.")
        if of_label >= _WORTH_RECOGNISING:
            sentences[-1] += " So a model gains in training by whatever gives the domain away."
    shown = sorted(
        (f for f in findings if f.marks_domain >= CLEAR_MARK), key=lambda f: -f.marks_domain
    )

    def draw() -> list[Plot]:
        flags = [each for each in markers if each.kind == "flag"][:_MOST_LISTED]
        return [plots.marks(findings), *plots.flags_by_domain(flags)] if shown else []

    return _part("What only marks the domain", sentences, [], draw)


def _marking(finding: Finding, basis: Basis) -> str:
    text = f"{_names([finding])} goes with the label across the domains, but hardly within them."
    if finding.kind == "flag":
        ranked = sorted(finding.domains, key=lambda domain: -domain.share)
        shares = [f"{d.share:.0%} in {d.name}" for d in ranked[: _MOST_DESCRIBED + 1]]
        text += (
            f" Its share of the rows is {listed(shares)}{', …' if ranked[len(shares) :] else '.'}"
        )
    if (effect := finding.effect) and (contrast := _contrast(effect, effect.labels, basis, True)):
        text += f" Over all domains, {contrast}."
    return text


def _contrast(
    effect: Effect, labels: np.ndarray, basis: Basis, at_own_ends: bool = False
) -> str | None:
    """The `labels` of the two groups that the model tells apart most, or that differ most."""
    low, high = effect.ends
    if at_own_ends and not np.isnan(labels).all():
        low, high = int(np.nanargmin(labels)), int(np.nanargmax(labels))
    if np.isnan(labels[[low, high]]).any():
        return None
    what = f"mean of {basis.label}" if effect.class_name is None else plots.outcome(effect, basis)
    return (
        f"the {what} is {_level(effect, labels[high])} where {effect.groups[high]}, and "
        f"{_level(effect, labels[low])} where {effect.groups[low]}"
    )


def limits_part(
    basis: Basis, suspects: Sequence[str], command: str | None, of_photos: bool
) -> ReportPart:
    rows = f"{counted(basis.rows, 'row')} of {counted(basis.domains, 'domain')}"
    if basis.refits:
        unseen = "the row's domain" if basis.new_domains else "the row"
        how = (
            f"The model was trained again {counted(basis.refits, 'time')}, so that each of "
            f"{rows} is predicted by a model that saw neither {unseen} nor a copy of the row."
        )
    else:
        seen = "those domains" if basis.new_domains else "those rows"
        how = f"The model itself predicts {rows}. It has not learnt from {seen}."
    sentences = [
        "A shortcut that holds in every labelled domain looks like a cause. Only you can tell "
        "whether an input that helps will mean the same at the next source.",
        _WHAT_PHOTOS_LACK.format(option=keyword("spurious")) if of_photos else _WHAT_WORTH_IS,
        how,
    ]
    if not basis.domains_vary:
        sentences.append(
            "The figures hold for further rows of these domains, and say nothing of new ones. That "
            "takes three or more domains that a model has not learnt from."
        )
    if (
        basis.can_show_shortcuts
        and not of_photos
        and (small := basis.domains - basis.tested_domains)
    ):
        sentences.append(f"Too small to show a shortcut: {counted(small, 'domain')}.")
    sentences += basis.left_out
    if suspects and command is None:
        argument = repr(suspects[0] if len(suspects) == 1 else list(suspects))
        sentences.append(f"To give up {_quoted(suspects)}, train with spurious={argument}.")
    elif not (suspects or of_photos):
        sentences.append(f"If you know of a shortcut, name it in train's {keyword('spurious')}.")
    commands = {f"To give up {_quoted(suspects)}:": [command]} if command else {}
    return ReportPart(
        Section("What this cannot know", "", [], commands=commands), [], summary=sentences
    )


def _part(
    title: str, sentences: list[str], tables: list[Table], draw: Callable[[], list[Plot]]
) -> ReportPart:
    return ReportPart(Section(title, "", tables), [], draw, sentences)


def _names(findings: Sequence[Finding], most: int = _MOST_NAMES) -> str:
    return _quoted([each.title for each in findings], most)


def _quoted(names: Sequence[str], most: int = _MOST_NAMES) -> str:
    *others, last = (f"“{name}”" for name in names)
    if len(names) > most:
        return listed([*others, last], most)
    return " and ".join(filter(None, [", ".join(others), last]))


def _points(share: float) -> str:
    return f"{100 * share:z.1f}"


def _number(value: float) -> str:
    return f"{float(f'{value:.4g}'):,.10g}"


def _level(effect: Effect, label: float) -> str:
    return _number(label) if effect.class_name is None else f"{label:.0%}"
