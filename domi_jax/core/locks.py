"""Locks by which sweeps that share a folder divide its work. They only ever save work."""

import errno
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from pathlib import Path

from filelock import FileLock, Timeout

from domi_jax.core.errors import DomiError, keyword
from domi_jax.core.progress import notices

_KERNEL_NOT_SUPPORTED = 524  # what some cluster file systems leak in place of EOPNOTSUPP
_NO_LOCKS = (errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP, _KERNEL_NOT_SUPPORTED)


def try_lock(out: Path, name: str, held: ExitStack) -> bool:
    """Whether the work `name` is ours until `held` closes, or until this process dies."""
    # The fallback is a marker file, which would outlive a dead job.
    lock = FileLock(out / ".locks" / f"{name}.lock", timeout=0, fallback_to_soft=False)
    try:
        (out / ".locks").mkdir(parents=True, exist_ok=True)
        held.enter_context(lock)
    except Timeout:
        return False
    except OSError as error:
        if error.errno not in _NO_LOCKS:
            raise DomiError(f"cannot write in {out}: {error.strerror}") from error
        _say_unlocked(out)
    return True


def _tidy(out: Path, name: str) -> None:
    """For the holder of the claim `name`, just before it lets go."""
    with suppress(OSError):
        (out / ".locks" / f"{name}.lock").unlink()
        (out / ".locks").rmdir()


@contextmanager
def locked_folder(folder: Path, command: str) -> Iterator[None]:
    """Keeps a second `command` out of `folder`. Check it again inside: one may have finished."""
    with ExitStack() as held:
        if not try_lock(folder, command, held):
            raise DomiError(
                f"another domi {command} is writing to {folder}; give another {keyword('out')}"
            )
        held.callback(_tidy, folder, command)
        yield


@cache
def _say_unlocked(out: Path) -> None:
    notices.warning(
        "%s has no file locks, so give each sweep that shares it its own %s, and each "
        "other command its own %s.",
        *(out, keyword("shard"), keyword("out")),
    )
