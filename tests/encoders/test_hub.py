"""What is said when the hub, here a stand-in for its client, does not give a file."""

import shutil
from types import SimpleNamespace

import huggingface_hub
import numpy as np
import pytest
from huggingface_hub import errors

import domi_jax as domi


def failure(kind, status=None, cause=None):
    error = kind.__new__(kind)  # their constructors differ between releases
    error.response, error.__cause__ = SimpleNamespace(status_code=status), cause
    return error


@pytest.fixture
def hub_fails(monkeypatch, tmp_path):
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path))

    def fail_with(error):
        def download(*arguments, **keywords):
            raise error

        monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)

    return fail_with


@pytest.mark.parametrize(
    ("error", "advice"),
    [
        (failure(errors.LocalEntryNotFoundError), "hf download some/model --local-dir"),
        (failure(errors.RepositoryNotFoundError, 401), "check the spelling"),
        (failure(errors.GatedRepoError, 403), "accept its terms"),
        (
            failure(errors.LocalEntryNotFoundError, cause=failure(errors.HfHubHTTPError, 403)),
            "hf auth login",
        ),
    ],
    ids=["offline", "mistyped", "gated", "forbidden"],
)
def test_each_cause_has_its_advice(hub_fails, error, advice):
    hub_fails(error)
    with pytest.raises(domi.DomiError, match=advice) as caught:
        domi.embed(["fire"], "some/model")
    assert ("network" in str(caught.value)) == advice.startswith("hf download")


def test_offline_a_downloaded_model_needs_no_optional_file(hub_fails, tiny_bert, tmp_path):
    hub_fails(failure(errors.LocalEntryNotFoundError))
    for name in ("whole", "cut"):
        repository = tmp_path / f"models--some--{name}"
        shutil.copytree(tiny_bert, repository / "snapshots" / ("a" * 40))
        (repository / "refs").mkdir()
        (repository / "refs/main").write_text("a" * 40)
    expected = domi.embed(["fire"], tiny_bert, cache=False)
    np.testing.assert_array_equal(domi.embed(["fire"], "some/whole"), expected)
    (repository / "snapshots" / ("a" * 40) / "tokenizer.json").unlink()
    with pytest.raises(domi.DomiError, match="On a machine with a network"):
        domi.embed(["fire"], "some/cut")
