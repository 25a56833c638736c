import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from domi_jax import DomainData, DomiError, Selection

# Users hold files like this one. Never regenerate it: add a folder for each new version.
VERSION_1 = Path(__file__).parent / "version1" / "selection.json"
X = np.arange(12).reshape(6, 2)
Y = [0, 1, 0, 1, 0, 1]
DOMAIN = ["007", "007", "007", "7", "NA", "NA"]


def test_a_version_1_file_opens_and_still_fits_its_data():
    selection = Selection.load(VERSION_1)
    assert selection.domains == ["007", "NA"]
    assert selection.indices.tolist() == [0, 1, 2, 4, 5]
    assert selection.schedule.tolist() == [[0, 2], [1, 2]]
    assert selection.settings == {"sampler": "dpp", "seed": 0}
    selection.check(DomainData(X, Y, DOMAIN))


@pytest.mark.parametrize("names", [[15, 75], [0.5, 2.0], ["007", "7"], ["<b>", "é漢"]])
def test_a_round_trip_keeps_everything(tmp_path, names):
    rows = np.array([[4, 1], [0, -1]])
    selection = Selection([names[:1], names[1:]], rows, np.array([0, 1]), "f", {"a": 1}, {"b": 2})
    selection.save(tmp_path / "s.json")
    loaded = Selection.load(tmp_path / "s.json")
    assert loaded == selection != Selection.load(VERSION_1)
    assert repr(loaded.domains) == repr(names)
    assert loaded.indices.tolist() == [0, 1, 4]


@pytest.mark.parametrize("data", [(X + 1, Y, DOMAIN), (X[:4], Y[:4], DOMAIN[:4])])
def test_changed_data_is_refused(data):
    with pytest.raises(DomiError, match="different data"):
        Selection.load(VERSION_1).check(DomainData(*data))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"version": 99}, "version 99.*upgrade"),
        ({"format": "domi-run"}, "not a domi selection file"),
        ({"batch_rows": [[0, 1], [2]]}, "damaged"),
        ({"batch_rows": []}, "damaged"),
        ({"batch_rows": [[0], [-5], [1]]}, "row numbers"),
        ({"batch_rows": [[0], [10**30], [1]]}, "damaged"),
        ({"domains": ["007"]}, "domains and lists disagree"),
        ({"lists": None}, "damaged"),
        ({"batch_domains": [0, 0, 0]}, "batches and domains disagree"),
        ({"schedule": [[0, 3]]}, "schedule"),
    ],
)
def test_a_damaged_or_newer_file_is_refused_by_name(tmp_path, change, message):
    path = tmp_path / "edited.json"
    path.write_text(json.dumps(json.loads(VERSION_1.read_text()) | change))
    with pytest.raises(DomiError, match=rf"edited\.json.*{message}"):
        Selection.load(path)


def test_loading_a_selection_and_the_report_package_imports_nothing_heavy():
    program = (
        "import sys, domi_jax, domi_jax.report;"
        "domi_jax.Selection.load(sys.argv[1]).indices;"
        "print(sorted({'jax', 'tensorflow', 'matplotlib', 'torch'} & set(sys.modules)))"
    )
    assert subprocess.check_output([sys.executable, "-c", program, VERSION_1]).strip() == b"[]"
