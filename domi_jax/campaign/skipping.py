"""`skip_bad` in a campaign: it holds for the faults that it was given for, and for no later ones.

Each round stores those faults by name, as the value of the option. The readers take that list for
True, and what they have left out is checked here.
"""

import re
from collections import Counter
from collections.abc import Iterable, Sequence

from domi_jax.campaign.files import CampaignFiles
from domi_jax.campaign.labels.annotations import Annotation
from domi_jax.campaign.targets import DataParts
from domi_jax.core.errors import DomiError, keyword
from domi_jax.core.formatting import counted
from domi_jax.data.options import LoadOptions

_ROW_NUMBER = re.compile(r"^\w+ \d+: ")


def bad_row_faults(parts: DataParts) -> list[str]:
    """Without the rows' numbers, which change when the table is sorted."""
    return [_ROW_NUMBER.sub("", line) for part in parts.values() for line in part.data.skipped]


def lost_label_fault(key: str) -> str:
    return f"{key} is not found"


def unasked_faults(files: CampaignFiles) -> list[str]:
    return sorted({f"{label.key} was not asked for" for label in files.unasked})


def dispute_fault(annotations: Sequence[Annotation]) -> str:
    texts = sorted({annotation.text for annotation in annotations})
    return f"{min(annotation.key for annotation in annotations)} has the labels {texts}"


def not_skipped(faults: Iterable[str], options: LoadOptions, files: CampaignFiles) -> list[str]:
    """The `faults` that neither this call nor an earlier one has said to skip."""
    if options.skip_bad is True:
        return []
    skipped = Counter(options.skip_bad or ())
    for campaign in files.campaigns:
        if isinstance(stored := campaign.options.get("skip_bad"), list):
            skipped |= Counter(stored)
    return list((Counter(list(faults)) - skipped).elements())


def check_bad_rows(parts: DataParts, options: LoadOptions, files: CampaignFiles) -> None:
    """Refuse the bad rows that were left out only because others had been."""
    if not options.skip_bad or not (new := not_skipped(bad_row_faults(parts), options, files)):
        return
    lines = [
        f"{part.data.place or 'the data'}, {line}"
        for part in parts.values()
        for line in part.data.skipped
        if _ROW_NUMBER.sub("", line) in new
    ]
    raise DomiError(
        f"the data has {counted(len(new), 'bad row')} more than the campaign was told to skip: "
        f"{'; '.join(lines[-5:])}. Correct that, or {how_to_skip('those rows', files)}"
    )


def how_to_skip(what: str, files: CampaignFiles) -> str:
    """The end of a message."""
    remedy = f"go on without {what}: {keyword('skip_bad', True)}"
    return remedy + (" (given to suggest, it is remembered for them)" if files.campaigns else "")
