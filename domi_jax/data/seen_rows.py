"""What a model keeps to recognise its training rows in a set, without being able to name one.

It is a filter that every training row passes, and so does half of all other rows. That a guessed
record passes is therefore as good as the toss of a coin. But if clearly more than half of a set
passes, the set holds training rows, and those of its rows that fail are certainly new.
"""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import bdtrc

from domi_jax.core.data import DomainData
from domi_jax.core.row_hashes import mix_bits
from domi_jax.core.types import Name
from domi_jax.data.row_keys import BY_CHANCE, keys_from, row_keys

_FEWEST_BITS = 2**16
_FALSE_ALARMS = 0.001  # of each test
_FALSE_ALARMS_IN_TRAINING_DOMAINS = 0.01


@dataclass(frozen=True, eq=False)
class SeenRows:
    """Model files store these fields, all uint8. No label enters them.

    Attributes:
        bits: the packed filter, of which exactly half is set. A row's key picks one bit.
        complete: one entry. It is 0 if new rows would often equal training rows by chance. The
            rows that they could equal are then not in the filter.
        inputs: as in `RowKeys`.
        digest: of all training rows together, which also recognises those rows.
    """

    bits: np.ndarray
    complete: np.ndarray
    inputs: np.ndarray
    digest: np.ndarray

    @classmethod
    def of(cls, data: DomainData, rows: np.ndarray) -> Self:
        inputs, keys, chances = row_keys([data], [rows])
        _, groups, sizes = np.unique(keys, return_inverse=True, return_counts=True)
        by_chance = chances > BY_CHANCE
        complete = np.mean(by_chance & (sizes[groups] > 1)) <= BY_CHANCE
        bits = np.zeros(max(_FEWEST_BITS, 2 ** (2 * len(keys)).bit_length()), bool)
        bits[_places(keys[complete | ~by_chance], len(bits))] = True
        # Whoever knew which bits are filler could confirm a row, so the seed is a secret of
        # all rows, and too long to be searched.
        random = np.random.default_rng(_digest(keys, b"filler"))
        bits[random.permutation(np.flatnonzero(~bits))[: len(bits) // 2 - bits.sum()]] = True
        flags = np.array([complete], np.uint8), inputs.astype(np.uint8)
        return cls(np.packbits(bits), *flags, _digest(keys))

    def suspected(
        self, data: DomainData, trained_on: Sequence[Name], rows: np.ndarray | None = None
    ) -> np.ndarray:
        """A mask of the labelled rows, or of those `rows`, that may be training rows or copies.

        The domains of `trained_on` are one part, and the others another. Only a part that clearly
        holds such rows has any in the mask, and then also a random half of its new rows.
        """
        rows = np.arange(len(data))[data.labelled if rows is None else rows]
        suspected = np.zeros(len(data), bool)
        keys = keys_from(self.inputs.astype(bool), data, rows) if len(rows) else None
        if keys is None:
            return suspected
        bits, domains = np.unpackbits(self.bits).astype(bool), data.domain_ids[rows]
        places = _places(keys, len(bits))

        def holds_some(members: np.ndarray, false_alarms: float) -> bool:
            passes = bits[np.unique(places[members])]  # equal rows are one toss
            return bool(bdtrc(passes.sum() - 1, len(passes), 0.5) < false_alarms)

        by_domain = np.split(np.argsort(domains, kind="stable"), np.cumsum(np.bincount(domains)))
        level = _FALSE_ALARMS / len(by_domain)
        in_doubt = np.array([holds_some(members, level) for members in by_domain])[domains]
        is_known = data.in_domains(trained_on)[rows]
        if in_doubt[is_known].any() or holds_some(is_known, _FALSE_ALARMS_IN_TRAINING_DOMAINS):
            in_doubt |= is_known
        # What recurs here, as a reference compound does, is the likeliest to have been learnt.
        distinct, counts = np.unique(keys[~is_known], return_counts=True)
        recurs = np.isin(keys, distinct[counts > 1])
        others = (~is_known, ~is_known & recurs)
        if in_doubt[~is_known].any() or any(holds_some(some, _FALSE_ALARMS) for some in others):
            in_doubt |= ~is_known
        suspected[rows] = in_doubt & (bits[places] | (is_known & ~self.complete.all()))
        for members in (is_known, np.ones(len(rows), bool)):
            if np.array_equal(_digest(keys[members]), self.digest):
                suspected[rows[members]] = True
        return suspected


def _places(keys: np.ndarray, size: int) -> np.ndarray:
    return (mix_bits(keys) % np.uint64(size)).astype(np.int64)


def _digest(keys: np.ndarray, purpose: bytes = b"") -> np.ndarray:
    content = purpose + np.sort(keys).astype("<u8").tobytes()
    return np.frombuffer(hashlib.sha256(content).digest(), np.uint8)
