"""The vectors of many inputs: from the cache, or else made and cached a few at a time."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import copy_context
from dataclasses import dataclass
from typing import Any

import numpy as np

from domi_jax.core.errors import DomiError
from domi_jax.core.progress import Progress, notices
from domi_jax.encoders.base import Encoder
from domi_jax.encoders.cache import KEYS_AT_ONCE, VectorCache

_MANY = {"photos": 2000, "texts": 30_000}  # over two minutes on two cores


@dataclass(frozen=True)
class EncoderInputs:
    """Texts or photos.

    Attributes:
        digests: of each one's content.
        read: gives some of them as an encoder takes them, with their digests at that moment.
        how: whatever else decides what an encoder is given, such as a size.
    """

    noun: str
    digests: Sequence[bytes]
    read: Callable[[np.ndarray], tuple[Any, Sequence[bytes]]]
    how: Any = None


def embed_inputs(
    inputs: EncoderInputs, encoder: Encoder, cached: bool, progress: Progress
) -> np.ndarray:
    """`[n, d]`. An input that is repeated is embedded once."""
    first_of: dict[bytes, int] = {}
    firsts = np.array([first_of.setdefault(each, at) for at, each in enumerate(inputs.digests)])
    made = _Vectors(len(firsts), encoder.name)
    # A function may rest on a file or a server, whose changes nothing here could see.
    wanted, cached = np.unique(firsts), cached and not encoder.is_function
    space = f"{encoder.checksum} {inputs.noun} {inputs.how}{encoder.usage.digest_suffix}"
    cache = VectorCache(encoder.checksum[:16], space.encode())
    for rows in _parts(wanted if cached else wanted[:0], KEYS_AT_ONCE):
        if found := cache.read([inputs.digests[row] for row in rows]):
            made.put(np.array([first_of[each] for each in found]), np.stack(list(found.values())))
    lacking, done = wanted[~made.has[wanted]], 0
    if encoder.faster_with and len(lacking) >= _MANY[inputs.noun]:
        said = "%s %s take a while. %s is up to twice as fast, and gives nearly the same vectors."
        notices.warning(said, f"{len(lacking):,}", inputs.noun, encoder.faster_with)
    for rows, (given, digests) in _read_ahead(inputs.read, _parts(lacking, encoder.at_once)):
        progress(f"embedding {inputs.noun}", done, len(lacking))
        vectors, done = made.put(rows, encoder(given)), done + len(rows)
        if cached:
            cache.write(digests, vectors)
    if done:
        progress(f"embedding {inputs.noun}", done, done)
    for rows in _parts(np.flatnonzero(~made.has), KEYS_AT_ONCE):
        made.table[rows] = made.table[firsts[rows]]
    return made.table


class _Vectors:
    """A table whose width the first vectors tell."""

    def __init__(self, count: int, encoder: str) -> None:
        self.has, self.table = np.zeros(count, bool), np.empty((count, 0), np.float32)
        self._encoder = encoder

    def put(self, rows: np.ndarray, vectors: np.ndarray) -> np.ndarray:
        if not self.table.size:
            self.table = np.empty((len(self.has), vectors.shape[1]), np.float32)
        if vectors.shape[1] != self.table.shape[1]:
            raise DomiError(
                f"the encoder {self._encoder} gave vectors of {self.table.shape[1]} numbers, and "
                f"then of {vectors.shape[1]}"
            )
        if not (finite := np.isfinite(vectors).all(1)).all():
            raise DomiError(
                f"the encoder {self._encoder} gave NaN or infinite values for the input at index "
                f"{rows[np.argmin(finite)]}"
            )
        self.table[rows], self.has[rows] = vectors, True
        return vectors


def _parts(rows: np.ndarray, size: int) -> list[np.ndarray]:
    return [rows[at : at + size] for at in range(0, len(rows), size)]


def _read_ahead(
    read: Callable[[np.ndarray], Any], parts: list[np.ndarray]
) -> Iterator[tuple[np.ndarray, Any]]:
    with ThreadPoolExecutor(1) as reader:
        context = copy_context()  # so that its messages name flags too

        def begin(rows: np.ndarray) -> Future[Any]:
            return reader.submit(context.run, read, rows)

        ahead = list(map(begin, parts[:1]))
        for at, rows in enumerate(parts):
            ahead += map(begin, parts[at + 1 : at + 2])
            yield rows, ahead.pop(0).result()
