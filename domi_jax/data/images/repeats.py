"""Tables that give one photo several rows, as a detector does for each box that it finds."""

import numpy as np

from domi_jax.core.data import DomainData
from domi_jax.core.formatting import counted, listed
from domi_jax.core.progress import notices
from domi_jax.data.reading import reader_subset


def one_row_per_photo(place: str, data: DomainData) -> DomainData:
    """Joins a domain's rows that name the same file. If their labels differ, the photo has none."""
    photos = np.unique(data.origins, return_inverse=True)[1]
    keys = photos * len(data.domain_names) + data.domain_ids
    _, first_rows, photo_of_row = np.unique(keys, return_index=True, return_inverse=True)
    if len(first_rows) == len(data):
        return data
    message = (
        f"{place}: {len(data):,} rows name {counted(len(first_rows), 'photo')}, each read once"
    )
    if data.y is not None:
        labels_of: list[set[object]] = [set() for _ in first_rows]
        for photo, label in zip(photo_of_row[data.labelled], data.y[data.labelled], strict=True):
            labels_of[photo].add(label)
        agreed = np.array([next(iter(ls)) if len(ls) == 1 else None for ls in labels_of], object)
        data = data.relabelled(agreed[photo_of_row], data.domain)
        if mixed := data.origins[first_rows[[len(ls) > 1 for ls in labels_of]]].tolist():
            message += f". Several labels, kept without one: {len(mixed):,} ({listed(mixed, 3)})"
    notices.warning("%s", message)
    return reader_subset(data, np.sort(first_rows))
