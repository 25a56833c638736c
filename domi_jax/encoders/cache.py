"""Embeddings on disk, by the digest of their inputs. No failure of the cache stops a command.

SQLite keeps apart commands that run at once, and undoes a write that was cut short. Each vector is
also *sealed* with a checksum of its key and its bytes, so that damage of any kind is a miss.
"""

import hashlib
import sqlite3
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from pathlib import Path

import numpy as np

from domi_jax.core.files import cache_folder
from domi_jax.core.progress import notices

VERSION = 1  # of the file's layout, and of our own preprocessing
KEYS_AT_ONCE = 900  # SQLite may take no more than 999 parameters
SECONDS_TO_WAIT = 60
_SEAL_BYTES = 8
_DAMAGE_CODES = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR)


class VectorCache:
    """The file `name`, in which `namespace` keeps apart different encoders and preprocessing."""

    def __init__(self, name: str, namespace: bytes) -> None:
        self.path: Path = cache_folder() / "embeddings" / f"{name}.v{VERSION}.sqlite"
        self._namespace, self._failed_verbs = namespace, set[str]()

    def read(self, digests: Sequence[bytes]) -> dict[bytes, np.ndarray]:
        """The vectors that are cached, for at most `KEYS_AT_ONCE` digests."""
        keys, hits = {self._key(digest): digest for digest in digests}, {}

        def select(database: sqlite3.Connection) -> None:
            query = f"SELECT key, sealed FROM vectors WHERE key IN ({','.join('?' * len(keys))})"
            for key, sealed in database.execute(query, list(keys)):
                is_valid = key in keys and isinstance(sealed, bytes)
                if is_valid and sealed == _sealed(key, sealed[_SEAL_BYTES:]):
                    hits[keys[key]] = np.frombuffer(sealed[_SEAL_BYTES:], "<f4")

        if self.path.exists():
            self._try("read", select)
        return hits

    def write(self, digests: Sequence[bytes], vectors: np.ndarray) -> None:
        pairs = zip(map(self._key, digests), vectors.astype("<f4"), strict=True)
        rows = [(key, _sealed(key, vector.tobytes())) for key, vector in pairs]
        insert = "INSERT OR REPLACE INTO vectors VALUES (?, ?)"
        self._try("write", lambda database: database.executemany(insert, rows))

    def _key(self, digest: bytes) -> bytes:
        return hashlib.sha256(self._namespace + digest).digest()[:16]

    def _try(self, verb: str, work: Callable[[sqlite3.Connection], object]) -> None:
        """A damaged file is begun anew, once. After any other failure, `verb` is given up."""
        if verb in self._failed_verbs:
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
                damaged = code in _DAMAGE_CODES or isinstance(error, UnicodeDecodeError)
                if last_try or not damaged:
                    self._failed_verbs.add(verb)
                    notices.warning(
                        "Cannot %s the cache of embeddings %s (%s), so this goes on without it.",
                        verb,
                        self.path,
                        getattr(error, "strerror", error),
                    )
                    return
                notices.warning("The cache of embeddings %s is damaged, and begun anew.", self.path)
                with suppress(OSError):
                    self.path.unlink()


def _sealed(key: bytes, vector: bytes) -> bytes:
    return hashlib.sha256(key + vector).digest()[:_SEAL_BYTES] + vector
