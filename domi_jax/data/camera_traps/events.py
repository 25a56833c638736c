"""Which photos each observation of a Camtrap DP package is about."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime

import numpy as np

from domi_jax.core.errors import DomiError
from domi_jax.core.formatting import quoted
from domi_jax.data.columns.cells import Cells

_GAPS = {"NA", "NaN", "nan"}


def column(table: Cells, name: str, required: bool = True) -> list[str]:
    if (found := table.find(name)) is None:
        if required:
            raise DomiError(f"{table.place} lacks the column {name!r}, which Camtrap DP requires")
        return [""] * len(table.bad.origins)
    return ["" if cell in _GAPS else cell for cell in table.text(found)]


def sightings(media: Cells, observations: Cells, skip_bad: bool) -> dict[int, list[int]]:
    """By observation, the photos that show it: its own, or those of its event."""
    by_id, by_sequence = (
        _grouped(column(media, name, False)) for name in ("mediaID", "sequenceID")
    )
    single, sequences, deployments, events = (
        column(observations, name, False)
        for name in ("mediaID", "sequenceID", "deploymentID", "eventID")
    )
    shown, timed = {}, []
    for at, (photo, sequence) in enumerate(zip(single, sequences, strict=True)):
        if photo or sequence:  # before version 1.0, an event was a named sequence
            shown[at] = by_id.get(photo, []) if photo else by_sequence.get(sequence, [])
        else:
            timed.append(at)
    if timed:
        shown |= _by_time(media, observations, timed)
    good = observations.bad.rows_to_keep(skip_bad).tolist()
    # The rest of such an event could name one species where there were two.
    broken = {(deployments[at], events[at]) for at in observations.bad.faults if events[at]}
    return {at: shown.get(at, []) for at in good if (deployments[at], events[at]) not in broken}


def _by_time(media: Cells, observations: Cells, timed: list[int]) -> dict[int, list[int]]:
    stamps = list(map(_moment, column(media, "timestamp")))
    zones = [moment.tzinfo is not None for moment in stamps if moment]
    zoned = 2 * sum(zones) >= len(zones)
    taken = _seconds(media, "timestamp", range(len(stamps)), zoned)
    starts, ends = (_seconds(observations, n, timed, zoned) for n in ("eventStart", "eventEnd"))
    in_order = {}
    for deployment, photos in _grouped(column(media, "deploymentID")).items():
        rows = np.array(photos)[np.argsort(taken[photos], kind="stable")]
        in_order[deployment] = rows, taken[rows]
    deployments, shown = column(observations, "deploymentID", False), {}
    for at, start, end in zip(timed, starts, ends, strict=True):
        if deployments[at] in in_order and start <= end:
            rows, times = in_order[deployments[at]]
            shown[at] = rows[times.searchsorted(start) : times.searchsorted(end, "right")].tolist()
    instants = {at for at, start, end in zip(timed, starts, ends, strict=True) if start == end}
    return _without_overlaps(shown, instants, column(media, "captureMethod", False))


def _without_overlaps(
    shown: dict[int, list[int]], instants: set[int], methods: list[str]
) -> dict[int, list[int]]:
    """A time-lapse frame with an event of its own is no part of a burst that goes on meanwhile."""
    lapses = {
        at: [photo for photo in shown.get(at, ()) if methods[photo].lower() == "timelapse"]
        for at in instants
    }
    apart = {photo for photos in lapses.values() for photo in photos}
    return {
        at: lapses.get(at) or [photo for photo in photos if photo not in apart]
        for at, photos in shown.items()
    }


def _grouped(cells: list[str]) -> dict[str, list[int]]:
    groups = defaultdict(list)
    for row, cell in enumerate(cells):
        groups[cell].append(row)
    return dict(groups)


def _moment(cell: str) -> datetime | None:
    with suppress(ValueError):
        return datetime.fromisoformat(cell)
    return None


def _seconds(table: Cells, name: str, rows: Sequence[int], zoned: bool) -> np.ndarray:
    """NaN for a bad row. All times need an offset, or none may have one: a mix could mismatch."""
    cells, seconds = column(table, name), np.full(len(rows), np.nan)
    example = "2024-01-31T09:30:00" + ("+01:00" if zoned else ", as the photos' times are")
    for at, row in enumerate(rows):
        if (moment := _moment(cells[row])) and (moment.tzinfo is not None) == zoned:
            seconds[at] = (moment if zoned else moment.replace(tzinfo=UTC)).timestamp()
        else:
            table.bad.add(row, f"{name} is not written like {example}", quoted(cells[row]))
    return seconds
