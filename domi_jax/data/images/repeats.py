"""Tables that give one file several rows, as a detector does for each box that it finds."""

import numpy as np

from domi_jax.core.data import DomainData
from domi_jax.core.formatting import counted, listed
from domi_jax.core.names import Names
from domi_jax.core.progress import notices
from domi_jax.data.reading import reader_subset


def one_row_per_photo(place: str, data: DomainData) -> DomainData:
    """Joins a domain's rows that name the same file. If their labels differ, the photo has none."""
    _, first_rows, photo_of_row = np.unique(
        _files_and_photos(data)[1], return_index=True, return_inverse=True
    )
    if len(first_rows) == len(data):
        return data
    message = (
        f"{place}: {len(data):,} rows name {counted(len(first_rows), 'photo')}, each read once"
    )
    if data.y is not None:
        rows = np.flatnonzero(data.labelled)
        photos, labels = photo_of_row[rows], data.y[rows]
        agreed = np.full(len(first_rows), None, object)
        agreed[photos] = labels
        disputed = np.unique(photos[agreed[photos] != labels])
        agreed[disputed] = None
        data = data.relabelled(agreed[photo_of_row], data.domain)
        if mixed := sorted(data.origins[first_rows[disputed]]):
            message += f". Several labels, kept without one: {len(mixed):,} ({listed(mixed, 3)})"
    notices.warning("%s", message)
    return reader_subset(data, np.sort(first_rows))


def warn_of_shared_files(place: str, data: DomainData) -> None:
    """Cameras repeat their file names, so a table without folders may name one file for many."""
    files, photos = _files_and_photos(data)
    domains_of = np.bincount(np.unique(photos) // len(data.domain_names))
    if shared := sorted(files[np.flatnonzero(domains_of > 1)]):
        notices.warning(
            f"{place}: rows of several domains share {counted(len(shared), 'image file')}, such as "
            f"{listed(shared, 3)}; if those are different photos, give each path its folder"
        )


def _files_and_photos(data: DomainData) -> tuple[np.ndarray, np.ndarray]:
    """The distinct paths, and for each row a number for its path and its domain together."""
    files = Names.of(data.origins)
    return files.values, files.ids.astype(np.int64) * len(data.domain_names) + data.domain_ids
