import errno
import os
import time

import pytest

from domi_jax import DomiError
from domi_jax.core.files import (
    read_document,
    remove_file,
    staged_writes,
    write_atomically,
)


def failing_with(error):
    def fail(descriptor):
        raise error

    return fail


@pytest.mark.parametrize(
    ("error", "raised", "message"),
    [
        (OSError(errno.ENOSPC, "No space left"), DomiError, r"cannot write .*result.*No space"),
        (KeyboardInterrupt(), KeyboardInterrupt, None),
    ],
)
def test_a_full_disk_or_ctrl_c_leaves_the_old_file_and_no_litter(
    tmp_path, monkeypatch, error, raised, message
):
    path = tmp_path / "new folder" / "result"
    write_atomically(path, "old")
    monkeypatch.setattr(os, "fsync", failing_with(error))
    with pytest.raises(raised, match=message):
        write_atomically(path, "new")
    assert path.read_text() == "old"
    assert list(path.parent.iterdir()) == [path]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "cannot read"),
        (b"", "not valid JSON"),
        (b'{"format": "domi-run", "vers', "not valid JSON"),
        (b"\x89PNG\xff", "not valid JSON"),
        (b"[" * 200_000, "not valid JSON"),
        (b"[1]", "not a domi run file"),
        (b'{"format": "domi-run"}', "version None"),
    ],
    ids=["absent", "empty", "cut", "binary", "deep", "list", "unversioned"],
)
def test_an_unreadable_document_is_refused(tmp_path, content, message):
    if content is not None:
        (tmp_path / "file").write_bytes(content)
    with pytest.raises(DomiError, match=message):
        read_document(tmp_path / "file", "run", 1)


def refuse(monkeypatch, function, times):
    """As Windows does while a virus scanner has the file open."""
    real, refusals = getattr(os, function), [PermissionError(13, "Access is denied")] * times

    def refusing(*paths, **options):
        if refusals:
            raise refusals.pop()
        real(*paths, **options)

    monkeypatch.setattr(os, function, refusing)
    monkeypatch.setattr(time, "sleep", lambda seconds: None)


def test_a_file_that_is_busy_for_a_moment_is_still_replaced_moved_and_deleted(
    tmp_path, monkeypatch
):
    path = tmp_path / "resume"
    refuse(monkeypatch, "replace", 3)
    write_atomically(path, "first")
    assert path.read_text() == "first"
    with staged_writes(tmp_path) as stage:
        write_atomically(stage / "resume", "second")
        refuse(monkeypatch, "replace", 3)
    assert path.read_text() == "second"
    refuse(monkeypatch, "unlink", 3)
    remove_file(path)
    assert not list(tmp_path.iterdir())


def test_a_file_that_stays_open_is_kept_and_the_cause_is_named(tmp_path, monkeypatch):
    path = tmp_path / "predictions.csv"
    write_atomically(path, "old")
    refuse(monkeypatch, "replace", 100)
    with pytest.raises(DomiError, match=r"predictions\.csv: Access is denied; if another program"):
        write_atomically(path, "new")
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]
