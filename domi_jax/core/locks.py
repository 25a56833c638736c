"""File locks, by which commands that share a folder keep out of each other's way.

On a file system without locks every attempt succeeds, with a warning.
"""

import errno
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from pathlib import Path

from filelock import FileLock, Timeout

from domi_jax.core.errors import DomiError, keyword
from domi_jax.core.progress import notices

_KERNEL_NOT_SUPPORTED = 524  # what some cluster file systems leak in place of EOPNOTSUPP
_LOCKS_UNSUPPORTED = (errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP, _KERNEL_NOT_SUPPORTED)


def try_lock(out: Path, name: str, held: ExitStack) -> bool:
    """Whether the lock `name` was free. It is ours until `held` closes or this process dies."""
    # A soft lock is a marker file, which would outlive a job that was killed.
    lock = FileLock(out / ".locks" / f"{name}.lock", timeout=0, fallback_to_soft=False)
    try:
        (out / ".locks").mkdir(parents=True, exist_ok=True)
        held.enter_context(lock)
    except Timeout:
        return False
    except OSError as error:
        if error.errno not in _LOCKS_UNSUPPORTED:
            raise DomiError(f"cannot write in {out}: {error.strerror}") from error
        _warn_of_no_locks(out)
    return True


@contextmanager
def locked_folder(folder: Path, command: str) -> Iterator[None]:
    """Keeps a second `command` out of `folder`.

    Check the folder's files again inside, since another command may have just finished.
    """
    with ExitStack() as held:
        if not try_lock(folder, command, held):
            raise DomiError(
                f"another domi {command} is writing to {folder}; give another {keyword('out')}"
            )
        try:
            yield
        finally:
            with suppress(OSError):  # while the lock is still ours
                (folder / ".locks" / f"{command}.lock").unlink()
                (folder / ".locks").rmdir()


@cache
def _warn_of_no_locks(out: Path) -> None:
    notices.warning(
        "%s has no file locks, so give each sweep that shares it its own %s, and each "
        "other command its own %s.",
        out,
        keyword("shard"),
        keyword("out"),
    )
