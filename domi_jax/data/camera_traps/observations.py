"""Camtrap DP's observations: which photos each is about, and so their labels and sequences."""

from __future__ import annotations

from datetime import UTC, datetime
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from domi_jax.core.errors import DomiError
from domi_jax.core.formatting import counted, quoted
from domi_jax.core.progress import notices
from domi_jax.data.camera_traps.sightings import (
    Sightings,
    counts,
    links,
    links_where,
    numbered_groups,
    only_rows,
    positions_among,
)
from domi_jax.data.columns.cells import Cells
from domi_jax.data.columns.text import TextColumn

if TYPE_CHECKING:  # SciPy's sparse matrices are slow to import
    from scipy.sparse import csr_array

BLANK = "blank"
_TYPES_THAT_ARE_CLASSES = (BLANK, "human", "vehicle")
_MISSING_WORDS = ("NA", "NaN", "nan")


def column(table: Cells, name: str, required: bool = True) -> TextColumn:
    """Its cells, with "" for missing ones. An optional column that is absent is all ""."""
    if (spelling := table.find(name)) is None:
        if required:
            raise DomiError(f"{table.place} lacks the column {name!r}, which Camtrap DP requires")
        return TextColumn([""]).take(np.zeros(len(table.bad.origins), int))
    cells = table.text_column(spelling)
    return cells.emptied(cells.is_in(_MISSING_WORDS))


def read_observations(
    media: Cells, observations: Cells, skip_bad: bool
) -> tuple[Sightings, np.ndarray]:
    """What the photos show, and their sequences. A person's word comes before a machine's."""
    types = column(observations, "observationType").mapped(str.lower)
    species, methods, media_ids = (
        column(observations, name, required=False)
        for name in ("scientificName", "classificationMethod", "mediaID")
    )
    observations_of = _photos_by_observation(media, observations, skip_bad).T.tocsr()
    is_animal, of_one_photo = types.is_in(["animal"]), media_ids.sizes > 0
    by_person = methods.where(lambda method: method.lower() != "machine")
    classes = [kind if kind in _TYPES_THAT_ARE_CLASSES else "" for kind in types.distinct]
    labels = TextColumn([*species.distinct, *classes]).take(
        np.where(is_animal, species.codes, species.distinct_count + types.codes)
    )
    is_named = labels.sizes > 0

    def seen(mask: np.ndarray) -> csr_array:
        return observations_of @ links_where(mask & is_named, labels.codes, labels.distinct_count)

    def photos_with(mask: np.ndarray) -> np.ndarray:
        return observations_of @ mask

    own, shared = seen(by_person & of_one_photo), seen(by_person & ~of_one_photo)
    # An animal without a name still rules out `blank`.
    is_blank = Sightings(labels.distinct, BLANK, own, shared).labels.is_in([BLANK])
    unnamed = by_person & is_animal & ~is_named
    has_unnamed = photos_with(unnamed & of_one_photo) | (photos_with(unnamed) & (counts(own) == 0))
    stands = ~(is_blank & has_unnamed)
    judged = photos_with(by_person & (is_named | is_animal | types.is_in(["unknown"])))
    if count := np.count_nonzero(photos_with(~by_person & is_named) & ~judged):
        notices.warning(
            "%s: only a machine labelled %s", observations.place, counted(count, "photo")
        )
    sightings = Sightings(
        labels.distinct,
        BLANK,
        only_rows(own, stands) + only_rows(seen(~by_person & of_one_photo), ~judged),
        only_rows(shared, stands) + only_rows(seen(~by_person & ~of_one_photo), ~judged),
    )
    return sightings, _sequences(media, observations, observations_of)


def _sequences(media: Cells, observations: Cells, observations_of: csr_array) -> np.ndarray:
    """Per photo, a number that it shares with all that events or named sequences link it to."""
    from scipy.sparse import csgraph, hstack

    events = numbered_groups(
        column(observations, "deploymentID"), column(observations, "eventID", required=False)
    )
    names = column(media, "sequenceID", required=False)
    in_events = observations_of @ links(np.arange(len(events)), events, (len(events), len(events)))
    bursts = hstack([in_events, links_where(names.sizes > 0, names.codes, names.distinct_count)])
    # A graph with a node for each photo and each burst, whose components are the sequences.
    (photos, numbers), size = bursts.nonzero(), sum(bursts.shape)
    graph = links(photos, len(names) + numbers, (size, size))
    return csgraph.connected_components(graph, directed=False)[1][: len(names)]


def _photos_by_observation(media: Cells, observations: Cells, skip_bad: bool) -> csr_array:
    """`[observations, photos]`: for each good one, the photos that show it, or its event."""
    photo_ids, photo_sequences = (
        column(media, name, required=False) for name in ("mediaID", "sequenceID")
    )
    media_ids, sequences, deployments, events = (
        column(observations, name, required=False)
        for name in ("mediaID", "sequenceID", "deploymentID", "eventID")
    )
    # Before version 1.0, an event was a named sequence.
    sequences = sequences.emptied(media_ids.sizes > 0)
    photos_of = _matches(media_ids, photo_ids) + _matches(sequences, photo_sequences)
    if (is_timed := media_ids.sizes + sequences.sizes == 0).any():
        photos_of += _by_time(media, observations, is_timed)
    observations.bad.rows_to_keep(skip_bad)
    if not observations.bad.faults:
        return photos_of
    # Drop the whole event of a bad observation: the rest could name one species of two.
    groups = numbered_groups(deployments, events)
    return only_rows(photos_of, ~np.isin(groups, groups[list(observations.bad.faults)]))


def _matches(cells: TextColumn, others: TextColumn) -> csr_array:
    """`[cells, others]`: whether they are filled and equal."""
    positions, width = positions_among(cells, others), others.distinct_count
    of_cells = links_where((positions >= 0) & (cells.sizes > 0), positions, width)
    return of_cells @ links(others.codes, np.arange(len(others)), (width, len(others)))


def _by_time(media: Cells, observations: Cells, is_timed: np.ndarray) -> csr_array:
    """For those observations, the photos of their deployment from the event's start to its end."""
    stamps = _parse_times(column(media, "timestamp"))
    zoned = 2 * stamps.has_zone.sum() >= np.isfinite(stamps.seconds).sum()
    taken_at = _checked_seconds(media, "timestamp", np.arange(len(stamps.cells)), stamps, zoned)
    rows = np.flatnonzero(is_timed)
    starts, ends = (
        _checked_seconds(
            observations, n, rows, _parse_times(column(observations, n).take(rows)), zoned
        )
        for n in ("eventStart", "eventEnd")
    )
    places = column(media, "deploymentID")
    wanted = positions_among(column(observations, "deploymentID", required=False), places)[rows]
    # Complex numbers sort by their real part first, and NaN comes last.
    moments = places.codes + 1j * taken_at
    order = np.argsort(moments, kind="stable")
    firsts = moments[order].searchsorted(wanted + 1j * starts)
    stops = moments[order].searchsorted(wanted + 1j * ends, "right")
    sizes = np.where(starts <= ends, stops - firsts, 0)
    events = np.repeat(np.arange(len(rows)), sizes)
    photos = order[np.arange(len(events)) + (firsts + sizes - sizes.cumsum())[events]]
    # A time-lapse frame with an event of its own is no part of a burst that goes on meanwhile.
    methods = column(media, "captureMethod", required=False)
    is_own = methods.where(lambda method: method.lower() == "timelapse")[photos]
    is_own &= (starts == ends)[events]
    kept = is_own | ~(np.isin(events, events[is_own]) | np.isin(photos, photos[is_own]))
    return links(rows[events[kept]], photos[kept], (len(is_timed), len(places)))


class _Times(NamedTuple):
    """Cells as seconds, with NaN where one is no time. A time without a zone counts as UTC."""

    cells: TextColumn
    seconds: np.ndarray
    has_zone: np.ndarray


def _parse_times(cells: TextColumn) -> _Times:
    seconds, has_zone = np.full(cells.distinct_count, np.nan), np.zeros(cells.distinct_count, bool)
    for at, cell in enumerate(cells.distinct):
        try:
            moment = datetime.fromisoformat(cell)
        except ValueError:
            continue
        has_zone[at] = moment.tzinfo is not None
        seconds[at] = (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()
    return _Times(cells, seconds[cells.codes], has_zone[cells.codes])


def _checked_seconds(
    table: Cells, name: str, rows: np.ndarray, times: _Times, zoned: bool
) -> np.ndarray:
    """The `times` of those rows, with NaN for one that is added to the bad rows.

    All must have a time zone if `zoned`, and none otherwise: a mix could match the wrong photos.
    """
    seconds = np.where(times.has_zone == zoned, times.seconds, np.nan)
    example = "2024-01-31T09:30:00" + ("+01:00" if zoned else ", as the photos' times are")
    is_bad = np.isnan(seconds)
    for row, cell in zip(rows[is_bad], times.cells.take(is_bad), strict=True):
        table.bad.add(row, f"{name} is not written like {example}", quoted(cell))
    return seconds
