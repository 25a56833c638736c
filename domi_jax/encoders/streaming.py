"""The embeddings of many inputs: from the cache, or else computed and cached a few at a time."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import copy_context
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from domi_jax.core.errors import DomiError
from domi_jax.core.progress import Progress, notices
from domi_jax.encoders.base import Encoder
from domi_jax.encoders.cache import KEYS_AT_ONCE, VectorCache

T = TypeVar("T")

_SLOW_COUNTS = {"photos": 2000, "texts": 30_000}  # so many take over two minutes on two cores


@dataclass(frozen=True)
class EncoderInputs:
    """Texts or photos.

    Attributes:
        noun: "texts" or "photos".
        digests: of each input's content.
        read: gives some rows as an encoder takes them, with their digests at that moment.
        preprocessing: whatever else decides what an encoder is given, such as a size.
    """

    noun: str
    digests: Sequence[bytes]
    read: Callable[[np.ndarray], tuple[Sequence[Any], Sequence[bytes]]]
    preprocessing: object = None


def embed_inputs(
    inputs: EncoderInputs, encoder: Encoder, cached: bool, progress: Progress
) -> np.ndarray:
    """`[n, d]`. An input that is repeated is embedded once."""
    first_row: dict[bytes, int] = {}
    first_rows = np.array([first_row.setdefault(d, row) for row, d in enumerate(inputs.digests)])
    distinct = np.unique(first_rows)
    result = _EmbeddingTable(len(first_rows), encoder.name)
    # A user's function may depend on a file or a server, whose changes nothing here could see.
    cached = cached and not encoder.is_function
    namespace = (
        f"{encoder.checksum} {inputs.noun} {inputs.preprocessing}{encoder.usage.digest_suffix}"
    )
    cache = VectorCache(encoder.checksum[:16], namespace.encode())
    if cached:
        for rows in _chunks(distinct, KEYS_AT_ONCE):
            if hits := cache.read([inputs.digests[row] for row in rows]):
                result.put(np.array([first_row[d] for d in hits]), np.stack(list(hits.values())))

    misses = distinct[~result.filled[distinct]]
    if encoder.faster_with and len(misses) >= _SLOW_COUNTS[inputs.noun]:
        message = (
            "%s %s take a while. %s is up to twice as fast, and gives nearly the same vectors."
        )
        notices.warning(message, f"{len(misses):,}", inputs.noun, encoder.faster_with)
    done = 0
    for rows, (batch, digests) in _read_ahead(
        inputs.read, _chunks(misses, encoder.inputs_per_call)
    ):
        progress(f"embedding {inputs.noun}", done, len(misses))
        vectors = encoder(batch)
        result.put(rows, vectors)
        done += len(rows)
        if cached:
            cache.write(digests, vectors)
    if done:
        progress(f"embedding {inputs.noun}", done, done)

    for repeats in _chunks(np.flatnonzero(~result.filled), KEYS_AT_ONCE):
        result.table[repeats] = result.table[first_rows[repeats]]
    return result.table


class _EmbeddingTable:
    """Checked embeddings by row. The first ones that are put in set the width."""

    def __init__(self, count: int, encoder: str) -> None:
        self.filled, self.table = np.zeros(count, bool), np.empty((count, 0), np.float32)
        self._encoder = encoder

    def put(self, rows: np.ndarray, vectors: np.ndarray) -> None:
        if not self.table.size:
            self.table = np.empty((len(self.filled), vectors.shape[1]), np.float32)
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
        self.table[rows], self.filled[rows] = vectors, True


def _chunks(rows: np.ndarray, size: int) -> list[np.ndarray]:
    return [rows[start : start + size] for start in range(0, len(rows), size)]


def _read_ahead(
    read: Callable[[np.ndarray], T], chunks: list[np.ndarray]
) -> Iterator[tuple[np.ndarray, T]]:
    """Each chunk with what `read` gives for it, while a thread already reads the next."""
    with ThreadPoolExecutor(1) as reader:
        context = copy_context()  # so that the thread's messages also name options by their flags

        def begin(rows: np.ndarray) -> Future[T]:
            return reader.submit(context.run, read, rows)

        ahead = list(map(begin, chunks[:1]))
        for number, rows in enumerate(chunks):
            ahead += map(begin, chunks[number + 1 : number + 2])
            yield rows, ahead.pop(0).result()
