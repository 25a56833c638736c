"""The cells of a sheet that hold no label although they are not empty, as in a table: NA, NaN."""

from collections.abc import Collection, Mapping, Sequence

from domi_jax.campaign.labels.annotations import CANNOT_TELL, Annotation
from domi_jax.campaign.labels.damage import is_destroyed
from domi_jax.campaign.record import Campaign, RecordedRow
from domi_jax.core.missing import OFF, declared_words, words_for_no_label


def filled_in(
    in_sheets: Sequence[Annotation],
    from_app: Sequence[Annotation],
    campaigns: Sequence[Campaign],
    recorded: Mapping[str, RecordedRow],
    missing_values: Collection[str] | None = None,
) -> list[Annotation]:
    """Those `in_sheets` that are labels. By default the campaign's `missing_values` hold."""
    if missing_values is None:
        missing_values = campaigns[0].options.get("missing_values", ()) if campaigns else ()
    classes = {name for campaign in campaigns for name in (*campaign.classes, *campaign.seen)}
    classes |= {label.text for label in from_app}
    texts = {label.text for label in in_sheets} - {CANNOT_TELL}
    declared = declared_words(texts, missing_values)
    customary = set() if OFF in missing_values else words_for_no_label(texts | classes) - classes
    customary = {word for word in customary if not is_destroyed(word)}  # those were labels

    labels = []
    for label in in_sheets:
        row = recorded.get(label.key)
        if row is None or row.record.earlier or row.record.earlier_names:
            label = label._replace(earlier_names=True)
        was_a_class = label.earlier_names and not label.text.startswith("#")
        if label.text not in declared and (label.text not in customary or was_a_class):
            labels.append(label)
    return labels
