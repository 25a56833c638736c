"""What files of format version 1 lack, and what stands in for it.

`domi_jax.data.version1` has the other half: how data was read for them.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from domi_jax.core.data import DomainData
from domi_jax.core.encoding import Encoding
from domi_jax.core.errors import DomiError

_SUSPECT_ZEROS = 4096


def run_record(body: dict[str, Any]) -> dict[str, Any]:
    """The experiment's name told the kind of a run."""
    kinds = {"train": "training", "compare": "comparison"}
    return {"kind": kinds.get(str(body.get("experiment")), "study")} | body


def model_encoding(shape: tuple[int, ...]) -> Encoding:
    """A model stored only the shape of its inputs."""
    return Encoding("images" if shape[1:] else "vectors", shape, version1=True)


def resume_description(about: dict[str, Any], code: str | None) -> dict[str, Any]:
    """It knew neither regression nor the code of a user's backbone."""
    return {"task": "classification", "code": code} | about


def is_intact(tensors: Mapping[str, np.ndarray]) -> bool:
    """There was no checksum. But a lost stretch of a file is zeros, which weights are not."""
    return all(_is_plausible(*item) for item in tensors.items())


def _is_plausible(name: str, tensor: np.ndarray) -> bool:
    if not np.isfinite(tensor).all():
        return False
    if name == "scaling/scale":
        return bool(tensor.all())
    if not (name.removeprefix("state/").startswith("params/") and name.endswith("/kernel")):
        return True
    longest = np.diff(np.flatnonzero(tensor), prepend=-1, append=tensor.size).max() - 1
    return longest < min(tensor.size, max(_SUSPECT_ZEROS, tensor.size // 8))


def rows_now(
    data: DomainData, rows: np.ndarray, fingerprint: str, version: int
) -> np.ndarray | None:
    """If a selection's `rows` and `fingerprint` are of `data` as it was read for that format
    `version`, for example without the rows that had gaps: today's number of each row of then."""
    old, now = (data.as_version1() if version == 1 else data.as_version2()) or (None, np.empty(0))
    if old is None or rows[-1] >= len(old) or old.fingerprint(rows) != fingerprint:
        return None
    if lost := np.count_nonzero(now[rows] < 0):
        raise DomiError(f"{lost:,} of the selection's rows are now left out; select again")
    return now
