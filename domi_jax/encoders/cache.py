"""Vectors on disk, by the digest of what they were made from. It only ever saves work.

SQLite keeps commands that run at once apart, and undoes a write that was cut short. Each vector
also carries a checksum over its key, so that damage of any kind is a miss.
"""

import hashlib
import sqlite3
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from pathlib import Path

import numpy as np

from domi_jax.core.files import cache_folder
from domi_jax.core.progress import notices

VERSION = 1  # of the layout, and of our own preprocessing
KEYS_AT_ONCE = 900  # SQLite may take no more than 999 parameters
SECONDS_TO_WAIT = 60
_DAMAGED = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


class VectorCache:
    """`space` keeps apart the vectors of different encoders in the file `name`."""

    def __init__(self, name: str, space: bytes) -> None:
        self.path: Path = cache_folder() / "embeddings" / f"{name}.v{VERSION}.sqlite"
        self._space, self._failed = space, set[str]()

    def read(self, digests: Sequence[bytes]) -> dict[bytes, np.ndarray]:
        """The vectors that it has, of at most `KEYS_AT_ONCE` digests."""
        keys, found = {self._key(digest): digest for digest in digests}, {}

        def select(database: sqlite3.Connection) -> None:
            query = f"SELECT key, sealed FROM vectors WHERE key IN ({','.join('?' * len(keys))})"
            for key, sealed in database.execute(query, list(keys)):
                whole = key in keys and isinstance(sealed, bytes)
                if whole and sealed == _sealed(key, sealed[8:]):
                    found[keys[key]] = np.frombuffer(sealed[8:], "<f4")

        if self.path.exists():
            self._try("read", select)
        return found

    def write(self, digests: Sequence[bytes], vectors: np.ndarray) -> None:
        pairs = zip(map(self._key, digests), vectors.astype("<f4"), strict=True)
        rows = [(key, _sealed(key, vector.tobytes())) for key, vector in pairs]
        insert = "INSERT OR REPLACE INTO vectors VALUES (?, ?)"
        self._try("write", lambda database: database.executemany(insert, rows))

    def _key(self, digest: bytes) -> bytes:
        return hashlib.sha256(self._space + digest).digest()[:16]

    def _try(self, verb: str, work: Callable[[sqlite3.Connection], object]) -> None:
        if verb in self._failed:
            return
        for last_try in (False, True):
            try:
                self.path.parent.mkdir(parents=True, exist_ok=True)
                with (
                    closing(sqlite3.connect(self.path, timeout=SECONDS_TO_WAIT)) as database,
                    database,
                ):
                    database.text_factory = bytes
                    database.execute("PRAGMA page_size = 16384")  # several vectors fill a page
                    database.execute("CREATE TABLE IF NOT EXISTS vectors (key UNIQUE, sealed)")
                    work(database)
                return
            except (sqlite3.Error, OSError, UnicodeDecodeError) as error:
                code = getattr(error, "sqlite_errorcode", sqlite3.SQLITE_IOERR) & 0xFF
                damaged = code in (*_DAMAGED, sqlite3.SQLITE_ERROR)
                if last_try or not (damaged or isinstance(error, UnicodeDecodeError)):
                    self._failed.add(verb)
                    said = "Cannot %s the cache of embeddings %s (%s), so this goes on without it."
                    notices.warning(said, verb, self.path, getattr(error, "strerror", error))
                    return
                notices.warning("The cache of embeddings %s is damaged, and begun anew.", self.path)
                with suppress(OSError):
                    self.path.unlink()


def _sealed(key: bytes, vector: bytes) -> bytes:
    return hashlib.sha256(key + vector).digest()[:8] + vector
