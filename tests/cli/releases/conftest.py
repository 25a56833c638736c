import json
import shutil
from pathlib import Path

import pytest

HERE = Path(__file__).parent
RELEASES = ["7414fbb", "b5ed884", "fd9b31f", "e3cfad5"]  # their commits, the oldest first


@pytest.fixture(scope="session")
def snapshots():
    """What snapshot.py has recorded, by release."""
    return {name: json.loads((HERE / name / "snapshot.json").read_text()) for name in RELEASES}


@pytest.fixture(params=RELEASES)
def release(request, snapshots, tmp_path, monkeypatch):
    """A release's snapshot, with a copy of its files in the working folder."""
    shutil.copytree(HERE / request.param, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    later = RELEASES[RELEASES.index(request.param) + 1 :]
    return snapshots[request.param] | {"later releases": [snapshots[name] for name in later]}
