import json
import shutil
from pathlib import Path

import pytest


@pytest.fixture(
    params=sorted(path.parent.name for path in Path(__file__).parent.glob("*/snap*.json"))
)
def release(request, tmp_path, monkeypatch):
    """A release's snapshot, with a copy of its files in the working folder."""
    shutil.copytree(Path(__file__).parent / request.param, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    return json.loads(Path("snapshot.json").read_text())
