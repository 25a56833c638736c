"""From the records of a campaign's rounds to how each row of today's data came by its label."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np

from domi_jax.campaign.files import CampaignFiles
from domi_jax.campaign.labels.annotations import Annotation
from domi_jax.campaign.match_rows import RowMatches
from domi_jax.campaign.pool import (
    RoundPool,
    places_by_key,
    row_keys,
    unpacked,
    with_edited_rows,
)
from domi_jax.campaign.record import RoundRecord
from domi_jax.campaign.sample.standing import NEARLY_ALL, RANDOM_ONE_IN
from domi_jax.campaign.targets import DataParts, part_key
from domi_jax.core.added_labels import AddedLabels, Draw
from domi_jax.core.data import DomainData
from domi_jax.core.seeds import generator
from domi_jax.data.duplicates import input_codes

BY_CHANCE = 0.05  # what is rarer than this has a cause
CLEAR_DEVIATIONS = 3  # standard errors
MIN_UNTOUCHED_ROWS = 3  # a domain in which so many random rows are empty, and no others, was left


class _Round(NamedTuple):
    """The rows of one round in one part of the data, in the order in which they were asked for.

    Attributes:
        rows: within that part, or -1 for one that is not found.
        answered: whether this round's key for the row has an answer.
        record: None in a campaign of version 1.
    """

    number: int
    purpose: str
    whole: bool
    rows: np.ndarray
    chances: np.ndarray
    answered: np.ndarray
    record: RoundRecord | None


def purpose_of(record: RoundRecord) -> str:
    """Earlier versions stored none. A review drew no row at random, and a round for counts all."""
    if record.purpose or record.whole:
        return record.purpose or "model"
    if all(record.chances):
        return "counts"
    return "model" if any(record.chances) or len(record.keys) < RANDOM_ONE_IN else "review"


def added_labels(
    joined: DomainData,
    files: CampaignFiles,
    parts: DataParts,
    matches: RowMatches,
    annotations: Mapping[int, list[Annotation]],
) -> AddedLabels:
    """`joined` has all `parts` with only their own labels, and `annotations` go by its rows."""
    count = len(joined)
    rounds, arrivals = np.zeros((2, count), np.int32)
    answered, whole, by_confidence, prompted = np.zeros((4, count), bool)
    chances, draws = np.zeros(count), list[tuple[int, Draw]]()
    for row, given in annotations.items():
        answered[row] = True
        # Under Review, a person looks again at a label that was given before.
        prompted[row] = all(label.prompted and not label.reviewed for label in given)

    for target, (data, start) in parts.items():
        span = slice(start, start + len(data))
        part = _Part(data, files, answered[span] | data.labelled, rounds[span])
        first_seen = np.zeros(len(data), np.int32)
        for round_ in sorted(_rounds_of(target, start, files, matches), key=lambda r: r.number):
            reading = _RoundReading(round_, part)
            first_seen[reading.was_there & (first_seen == 0)] = round_.number
            if round_.answered[round_.chances > 0].any():
                draws.append((round_.number, _within(reading.draw(), span, count)))
            is_withdrawn = round_.record is not None and round_.record.withdrawn
            counts = (round_.rows >= 0) & (round_.answered | (not is_withdrawn))
            rows = start + round_.rows[counts]
            rounds[rows[rounds[rows] == 0]] = round_.number
            chances[rows] = np.maximum(chances[rows], round_.chances[counts])
            whole[rows] |= round_.whole
            by_confidence[rows] |= round_.purpose in ("review", "check")
        arrivals[span] = arrivals.max() + 1 + first_seen
    return AddedLabels(
        rounds=rounds,
        answered=answered,
        chances=chances,
        whole=whole,
        by_confidence=by_confidence,
        prompted=prompted,
        arrivals=arrivals,
        draws=tuple(draw for _, draw in sorted(draws, key=lambda pair: pair[0])),
        campaigns=tuple(campaign.id for campaign in files.campaigns),
        own_labels=joined.y,
        own_task=joined.task,
    )


def _rounds_of(
    target: Path | None, start: int, files: CampaignFiles, matches: RowMatches
) -> Iterator[_Round]:
    """Those of the part of the data that begins at the row `start`."""
    by_key, answered = matches.by_key, files.annotations_by_key

    def rows_and_answers(keys: list[str]) -> tuple[np.ndarray, np.ndarray]:
        rows = [by_key[key].row - start if key in by_key else -1 for key in keys]
        return np.array(rows), np.array([key in answered for key in keys])

    for record in files.rounds:
        if record.round and part_key(record.target) == target:  # round 0 has only corrections
            rows, answers = rows_and_answers(record.keys)
            if record.withdrawn:  # a key that was asked for again belongs to the later round
                answers &= [key in files.withdrawn_keys for key in record.keys]
            chances = np.array(record.chances)
            yield _Round(
                record.round, purpose_of(record), record.whole, rows, chances, answers, record
            )
    unrecorded = defaultdict[int, list[str]](list)
    for key, match in by_key.items():
        if target is None and key not in files.recorded:
            unrecorded[match.round].append(key)
    for number, keys in unrecorded.items():
        rows, answers = rows_and_answers(keys)
        chances = np.array([by_key[key].chance for key in keys])
        yield _Round(number, "model", by_key[keys[0]].whole, rows, chances, answers, None)


def _within(draw: Draw, span: slice, count: int) -> Draw:
    """The draw from one part of the data, with an entry for each of all `count` rows."""
    margins = span.start, count - span.stop
    return Draw(draw.purpose, *(np.pad(values, margins) for values in draw[1:]))


@dataclass(frozen=True, eq=False)
class _Part:
    """The data or a target. `rounds` fills up as its rounds are read, the earliest first."""

    data: DomainData
    files: CampaignFiles
    answered: np.ndarray
    rounds: np.ndarray
    _keys: dict[tuple[str, ...], np.ndarray | None] = field(default_factory=dict)

    def places_by_key(self, record: RoundRecord) -> np.ndarray:
        """For each row, where a row with its key was at the time of that round, or -1."""
        pools = (other.pool for other in self.files.rounds if other.pool and other.pool.keys)
        pool = record.pool and next((p for p in pools if p.digest == record.pool.digest), None)
        if pool and (columns := tuple(pool.columns)) not in self._keys:
            self._keys[columns] = row_keys(self.data, columns)
        if not pool or (keys := self._keys[tuple(pool.columns)]) is None:
            return np.full(len(self.data), -1)
        return places_by_key(keys, unpacked(pool.keys))

    @cached_property
    def inputs(self) -> np.ndarray:
        """A number from 0 that equal inputs share. Photos would be slow to compare."""
        if self.data.photos is not None:
            return np.arange(len(self.data))
        return np.unique(input_codes(self.data), return_inverse=True)[1]


class _RoundReading:
    """One round, laid over the rows that its part of the data has now.

    Attributes:
        places: for each row, where it was at the time of the round, or -1 if that is not known.
        was_there: a mask of the rows that were there at that time.
    """

    def __init__(self, round_: _Round, part: _Part) -> None:
        self._round, self._part, record = round_, part, round_.record
        if record is None:  # nothing says what the data was like
            self.places, self.was_there = np.arange(len(part.data)), np.ones(len(part.data), bool)
            return
        is_found, recorded_places = round_.rows >= 0, np.array(record.rows.places)
        places, found_rows = part.places_by_key(record), round_.rows[is_found]
        keys_hold = np.sum(places[found_rows] >= 0) >= NEARLY_ALL * len(found_rows)
        places[found_rows] = recorded_places[is_found]
        self._keys_hold = keys_hold
        self.places = with_edited_rows(places, record.rows.total, recorded_places[~is_found])
        # Without keys, moved rows cannot be told from new ones. But there are no new ones if the
        # data has shrunk as much as the round's own rows have.
        kept = is_found.mean()
        most_kept = kept + 2 * np.sqrt(kept * (1 - kept) / len(is_found))
        has_no_new_rows = len(places) <= min(most_kept, 1) * record.rows.total
        self.was_there = (self.places >= 0) | (has_no_new_rows and not keys_hold)

    def draw(self) -> Draw:
        """Its random rows, as far as people have worked through them."""
        round_, part = self._round, self._part
        pool, is_drawn = round_.record and round_.record.pool, round_.chances > 0
        rows, answered = round_.rows[is_drawn], round_.answered[is_drawn]
        rows, answered = rows[rows >= 0], answered[rows >= 0]
        drawn = np.zeros(len(part.data), bool)
        if round_.whole or not answered.any():  # a chosen domain stands for no other
            drawn[rows] = True
            return Draw(round_.purpose, np.zeros(len(drawn), np.float32), drawn, drawn)

        if pool:
            chances, was_open = self._recorded_chances(pool)
            worked = _worked_through(answered)
            chances *= worked.mean()
            drawn[self._stand_ins(pool, np.flatnonzero(chances * ~part.answered), worked.sum())] = (
                True
            )
        else:
            # Earlier versions asked in the order of the data, so each stretch of the sheet stands
            # for its own stretch of the data.
            chances, was_open = self._inferred_chances()
            order = np.argsort(self.places[rows])
            rows, worked = rows[order], _worked_through(answered[order])
            stretches = np.minimum(np.searchsorted(self.places[rows], self.places), len(rows) - 1)
            chances *= worked[stretches] & ((self.places >= 0) | worked.all())
        drawn[rows[worked]] = was_open[rows[worked]] = True

        # A sheet may have been sorted by domain, and then be filled in for only some of them.
        domain_ids = part.data.domain_ids
        is_untouched = np.bincount(domain_ids, drawn & part.answered) == 0
        is_untouched &= np.bincount(domain_ids, drawn) >= MIN_UNTOUCHED_ROWS
        is_left = is_untouched[domain_ids]
        return Draw(round_.purpose, chances * ~is_left, was_open, drawn & ~is_left)

    def _stand_ins(self, pool: RoundPool, unanswered: np.ndarray, count: int) -> np.ndarray:
        """Rows to take as skipped, if more drawn rows were deleted than others, or fewer.

        Someone who deletes the photos that were labelled as empty leaves a sample without any. If
        it is the others that were deleted, the sample errs both ways, so twice as many are taken.
        """
        round_ = self._round
        assert round_.record is not None
        then = np.prod(pool.chances_of(np.arange(round_.record.rows.total)), axis=0)
        then[round_.record.rows.places] = 0
        if not (self._keys_hold and then.any()):
            return unanswered[:0]
        is_kept = round_.rows[round_.chances > 0] >= 0
        kept, others_kept = is_kept.mean(), then[self.places[self.places >= 0]].sum() / then.sum()
        both = np.clip((kept + others_kept) / 2, 0, 1)
        if abs(kept - others_kept) <= 1e-3 + CLEAR_DEVIATIONS * np.sqrt(
            both * (1 - both) / len(is_kept)
        ):
            return unanswered[:0]
        odds = (
            others_kept / kept - 1
            if kept < others_kept
            else 2 * (kept / max(others_kept, 1e-9) - 1)
        )
        shuffled = generator(0, "stand-ins for deleted rows").permutation(unanswered)
        return shuffled[: round(count * odds)]

    def _recorded_chances(self, pool: RoundPool) -> tuple[np.ndarray, np.ndarray]:
        """A row whose place is not known has a chance only if all rows had the same."""
        chances, was_open = pool.chances_of(self.places)
        unplaced = self.places < 0
        chances[unplaced] = pool.chances[0] if len(pool.chances) == 1 else 0
        was_open[unplaced] = self._unasked[unplaced]
        return chances * self.was_there, was_open & self.was_there

    def _inferred_chances(self) -> tuple[np.ndarray, np.ndarray]:
        """For a round of an earlier version, which stored only the chances of the rows it drew."""
        round_, data = self._round, self._part.data
        was_open, copies = self._unasked & self.was_there, np.ones(len(data))
        if round_.purpose != "counts":  # of equal inputs, only one could be asked for
            inputs = self._part.inputs
            was_open &= ~np.isin(inputs, inputs[~self._unasked])
            copies = np.maximum(np.bincount(inputs, was_open), 1)[inputs]
        is_drawn = (round_.chances > 0) & (round_.rows >= 0)
        rate = np.median(round_.chances[is_drawn] * copies[round_.rows[is_drawn]])
        chances = np.minimum(rate / copies, 1).astype(np.float32) * self.was_there
        # At that rate, all open rows would have given more, so some domains were not on offer.
        if chances[was_open].sum() > np.sum(round_.chances > 0) + 1:
            chances *= np.isin(data.domain_ids, data.domain_ids[round_.rows[round_.rows >= 0]])
        return chances, was_open

    @cached_property
    def _unasked(self) -> np.ndarray:
        """A mask of the rows that came without a label, and that no earlier round asked for."""
        rounds = self._part.rounds
        return ~self._part.data.labelled & ((rounds == 0) | (rounds >= self._round.number))


def _worked_through(answered: np.ndarray) -> np.ndarray:
    """A mask of the lines of a sheet that people got to, given those that they `answered`.

    Nobody got to the empty lines at the end, or to a run of them that is too long to be skipped
    lines, as when two people have begun at different places.
    """
    runs = np.cumsum(answered)  # an empty line has the number of the answer above it
    lengths = np.bincount(runs, ~answered)
    is_skipped = answered.sum() * (1 - answered.mean()) ** lengths >= BY_CHANCE
    is_skipped[-1] = False
    return answered | is_skipped[runs]
