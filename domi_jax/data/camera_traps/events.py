"""Which photos each observation of a Camtrap DP package is about."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime

import numpy as np

from domi_jax.core.errors import DomiError
from domi_jax.core.formatting import quoted
from domi_jax.core.spellings import grouped_by
from domi_jax.data.columns.cells import Cells

_MISSING_WORDS = {"NA", "NaN", "nan"}


def column(table: Cells, name: str, required: bool = True) -> list[str]:
    """Its cells, with "" for missing ones. An optional column that is absent is all ""."""
    if (spelling := table.find(name)) is None:
        if required:
            raise DomiError(f"{table.place} lacks the column {name!r}, which Camtrap DP requires")
        return [""] * len(table.bad.origins)
    return ["" if cell in _MISSING_WORDS else cell for cell in table.text(spelling)]


def photos_by_observation(
    media: Cells, observations: Cells, skip_bad: bool
) -> dict[int, list[int]]:
    """For each good row of `observations`, the photos that show it: its own, or its event's."""
    by_id, by_sequence = (
        _rows_by_value(column(media, name, required=False)) for name in ("mediaID", "sequenceID")
    )
    media_ids, sequences, deployments, events = (
        column(observations, name, required=False)
        for name in ("mediaID", "sequenceID", "deploymentID", "eventID")
    )
    photos_of, timed_rows = {}, []
    for row, (photo, sequence) in enumerate(zip(media_ids, sequences, strict=True)):
        if photo or sequence:  # before version 1.0, an event was a named sequence
            photos_of[row] = by_id.get(photo, []) if photo else by_sequence.get(sequence, [])
        else:
            timed_rows.append(row)
    if timed_rows:
        photos_of |= _by_time(media, observations, timed_rows)
    good = observations.bad.rows_to_keep(skip_bad).tolist()
    # Drop the whole event of a bad observation: the rest could name one species of two.
    broken = {(deployments[row], events[row]) for row in observations.bad.faults if events[row]}
    return {
        row: photos_of.get(row, []) for row in good if (deployments[row], events[row]) not in broken
    }


def _by_time(media: Cells, observations: Cells, timed_rows: list[int]) -> dict[int, list[int]]:
    """For those observations, the photos of their deployment from the event's start to its end."""
    stamps = list(map(_parse_time, column(media, "timestamp")))
    zones = [moment.tzinfo is not None for moment in stamps if moment]
    zoned = 2 * sum(zones) >= len(zones)
    taken_at = _seconds(media, "timestamp", range(len(stamps)), zoned)
    starts, ends = (
        _seconds(observations, n, timed_rows, zoned) for n in ("eventStart", "eventEnd")
    )
    in_time_order = {}
    for deployment, photos in _rows_by_value(column(media, "deploymentID")).items():
        ordered = np.array(photos)[np.argsort(taken_at[photos], kind="stable")]
        in_time_order[deployment] = ordered, taken_at[ordered]
    deployments, photos_of = column(observations, "deploymentID", required=False), {}
    for row, start, end in zip(timed_rows, starts, ends, strict=True):
        if deployments[row] in in_time_order and start <= end:
            ordered, times = in_time_order[deployments[row]]
            first, stop = times.searchsorted(start), times.searchsorted(end, "right")
            photos_of[row] = ordered[first:stop].tolist()
    instants = {
        row for row, start, end in zip(timed_rows, starts, ends, strict=True) if start == end
    }
    return _without_overlaps(photos_of, instants, column(media, "captureMethod", required=False))


def _without_overlaps(
    photos_of: dict[int, list[int]], instants: set[int], methods: list[str]
) -> dict[int, list[int]]:
    """A time-lapse frame with an event of its own is no part of a burst that goes on meanwhile."""
    time_lapse_photos = {
        row: [photo for photo in photos_of.get(row, ()) if methods[photo].lower() == "timelapse"]
        for row in instants
    }
    all_time_lapse = {photo for photos in time_lapse_photos.values() for photo in photos}
    return {
        row: time_lapse_photos.get(row)
        or [photo for photo in photos if photo not in all_time_lapse]
        for row, photos in photos_of.items()
    }


def _rows_by_value(cells: list[str]) -> dict[str, list[int]]:
    return grouped_by(cells.__getitem__, range(len(cells)))


def _parse_time(cell: str) -> datetime | None:
    with suppress(ValueError):
        return datetime.fromisoformat(cell)
    return None


def _seconds(table: Cells, name: str, rows: Sequence[int], zoned: bool) -> np.ndarray:
    """The times in those rows as seconds, with NaN for one that is added to the bad rows.

    All must have a time zone if `zoned`, and none otherwise: a mix could match the wrong photos.
    """
    cells, seconds = column(table, name), np.full(len(rows), np.nan)
    example = "2024-01-31T09:30:00" + ("+01:00" if zoned else ", as the photos' times are")
    for at, row in enumerate(rows):
        if (moment := _parse_time(cells[row])) and (moment.tzinfo is not None) == zoned:
            seconds[at] = (moment if zoned else moment.replace(tzinfo=UTC)).timestamp()
        else:
            table.bad.add(row, f"{name} is not written like {example}", quoted(cells[row]))
    return seconds
