"""The class that each of a campaign's labels names.

Which spellings are one class is decided as in a table, by `core/spellings.py`. Before that, what a
spreadsheet did to a label is undone. After it, the class gets its name of today.
"""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from domi_jax.campaign.labels import damage
from domi_jax.campaign.labels.annotations import CANNOT_TELL, Annotation
from domi_jax.core.errors import DomiError, keyword
from domi_jax.core.formatting import joined, listed, quoted
from domi_jax.core.progress import notices
from domi_jax.core.spellings import name_key, near_misses, respellings
from domi_jax.data.columns.cells import is_missing
from domi_jax.legacy.class_names import earlier_classes

_ZERO_IN_FRONT = re.compile(r"[-+]?0\d")


@dataclass(frozen=True)
class KnownClasses:
    """What a campaign knows of its classes before it reads a label. All names are as first given.

    Attributes:
        own: those of the data's own labels.
        declared: those that the user gave. A sheet may then name no other, but the app may.
        seen: those in use at the last round, which keep their spelling.
        renames: from a class's name to its name of today.
        exact_names: every spelling is a class of its own.
    """

    own: Sequence[str] = ()
    declared: Sequence[str] = ()
    seen: Sequence[str] = ()
    renames: Mapping[str, str] = field(default_factory=dict)
    exact_names: bool = False

    def renamed(self, name: str) -> str:
        return self.renames.get(name, name)

    def spelt(self, texts: Sequence[str], *also_known: str) -> dict[str, str]:
        """For each text, the known class that it spells, or else its commonest spelling."""
        known = list(self.own)
        for names in (self.declared, self.seen):  # these follow the data's spelling
            keys = set(map(name_key, known))
            known += [name for name in names if name_key(name) not in keys]
        known += [*also_known, *self.renames, *self.renames.values()]
        # Spellings that were renamed into one class leave no doubt about which is meant.
        distinct = {(name_key(name), self.renamed(name)): name for name in reversed(known)}
        changes = {} if self.exact_names else respellings(texts, distinct.values())
        return {text: changes.get(text, text) for text in texts}


def resolve_classes(
    annotations: Sequence[Annotation], known: KnownClasses
) -> dict[Annotation, str]:
    """The class that each annotation names, before any renaming."""
    texts = {label: _unescaped(label.text) for label in annotations}
    given = [*known.own, *known.declared]
    earlier_labels = [label for label in annotations if label.earlier_names]
    earlier = earlier_classes(
        [texts[label] for label in earlier_labels], given, known.seen, known.exact_names
    )
    texts |= {label: earlier[texts[label]] for label in earlier_labels}
    from_app = {texts[label] for label in annotations if label.from_app}
    texts |= _repaired(texts, known, trusted={*given, *known.seen, *from_app})

    kept = {texts[label] for label in earlier_labels}
    spelling = known.spelt(list(texts.values()), *sorted(kept))
    _tell_of_changes(spelling, keyword("exact_names", True) + " keeps every spelling apart")
    names = {label: spelling[text] for label, text in texts.items()}
    chosen = {*given, *known.spelt([*given, *from_app], *sorted(kept)).values()}
    chosen |= {*map(spelling.get, from_app, from_app), *known.renames, *known.renames.values()}
    for label, name in names.items():
        if known.declared and name not in chosen:
            raise _unknown_class_error(label, list(dict.fromkeys(map(known.renamed, given))))
    if like_missing := sorted(filter(is_missing, set(names.values()) - chosen)):
        notices.warning(
            "In the label sheets, %s is a class; if it means no label, see %s. %s marks a row that "
            "cannot be labelled.",
            listed(like_missing),
            keyword("missing_values"),
            CANNOT_TELL,
        )
    return names


def _unescaped(text: str) -> str:
    """Without the apostrophe that keeps a spreadsheet from taking +ve for a formula."""
    return text[1:] if re.match(r"'[-+=@\d]", text) else text


def _repaired(
    texts: Mapping[Annotation, str], known: KnownClasses, trusted: Collection[str]
) -> dict[Annotation, str]:
    """The labels that a spreadsheet has changed, as they were typed."""
    classes = list(dict.fromkeys([*known.own, *known.declared, *known.seen, *texts.values()]))
    labels_by_text, sheets_by_text = defaultdict(list), defaultdict(set)
    for label, text in texts.items():
        labels_by_text[text].append(label)
        sheets_by_text[text].add(label.person)

    def was_shortened(text: str, name: str) -> bool:
        """1.1 may be a class beside 1.10. A sheet that shows both has kept its zeros."""
        is_likely = name in known.own or name in known.declared or _ZERO_IN_FRONT.match(name)
        may_be_new = not known.declared and sheets_by_text[text] & sheets_by_text[name]
        return bool(is_likely and not may_be_new)

    repairs, doubts = {}, []
    for text in (text for text in labels_by_text if text not in trusted):
        where = f"{labels_by_text[text][0].place}: {quoted(text)}"
        remedy = "type it with an apostrophe in front"
        candidates = damage.rewritten_from(text, classes) or [
            name for name in damage.shortened_from(text, classes) if was_shortened(text, name)
        ]
        if len(candidates) > 1:
            raise DomiError(f"{where} could be any of the classes {listed(candidates)}; {remedy}")
        if candidates:
            repairs[text] = candidates[0]
        elif damage.is_destroyed(text):
            raise DomiError(f"{where} is a spreadsheet's error, and no label; {remedy}")
        elif damage.is_date(text):
            doubt = (
                f"{where} looks like a date that a spreadsheet has made of a label such as 1-2; "
                f"name the classes with {keyword('classes')}, or {remedy}"
            )
            if any(map(damage.may_become_date, classes)):
                raise DomiError(doubt)
            doubts.append(doubt)
    if doubts:
        notices.warning("%s.", doubts[0])
    _tell_of_changes(
        repairs, f"Spreadsheets do that. Name a class in {keyword('classes')} to keep it"
    )
    return {label: name for text, name in repairs.items() for label in labels_by_text[text]}


def _tell_of_changes(changes: Mapping[str, str], remedy: str) -> None:
    if pairs := [f"{quoted(old)} as {quoted(new)}" for old, new in changes.items() if old != new]:
        notices.info("Among the campaign's labels, read %s. %s.", joined(pairs, 5), remedy)


def _unknown_class_error(annotation: Annotation, classes: Iterable[str]) -> DomiError:
    closest = near_misses(annotation.text, classes)
    guess = f" (did you mean {quoted(closest[0])}?)" if closest else ""
    return DomiError(
        f"{annotation.place}: {quoted(annotation.text)} is none of the classes "
        f"{listed(classes, 10)}{guess}; correct it, or add it to {keyword('classes')}"
    )
