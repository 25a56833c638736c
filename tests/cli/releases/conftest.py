import json
import shutil
from pathlib import Path

import pytest

HERE = Path(__file__).parent
SNAPSHOTS = {path.parent.name: path for path in sorted(HERE.glob("*/snap*.json"))}


@pytest.fixture(params=SNAPSHOTS)
def release(request, tmp_path, monkeypatch):
    """A release's snapshot, with a copy of its files in the working folder."""
    shutil.copytree(HERE / request.param, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    others = [json.loads(p.read_text()) for name, p in SNAPSHOTS.items() if name > request.param]
    return json.loads(Path("snapshot.json").read_text()) | {"others": others}
