"""The record of one training run, and a folder of them."""

import hashlib
import json
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from types import GenericAlias
from typing import Any, get_origin

from domi_jax.core.errors import DomiError
from domi_jax.core.files import PathLike, plain_number, read_document, write_document

FORMAT_VERSION = 1


@dataclass(frozen=True)
class RunRecord:
    """One run. Runs compare only within one `experiment`, `dataset` and `protocol`.

    Attributes:
        experiment: the preset that asked for it, or "compare".
        dataset: such as "mnist", "fashion_mnist", "shortcut_mnist" or "writers".
        source: where the examples came from, in words.
        protocol: a digest of the settings that all arms, backbones and seeds share.
        arm: how the training data was selected, such as "level1" or "greedy".
        baselines: the arms that this one is meant to be compared with, the main one first.
        settings: the full settings.
        environment: library versions and hardware.
        selection: `lists` of domain names, the numbers of kept `rows` and `batches`, the
            `batch_share` asked for, and the selection's `details`.
        history: per epoch: `phase`, `epoch`, `step`, `loss` and, in the scored phase,
            `validation_` and `test_` + `accuracy`, `macro_f1`, `worst_domain_accuracy`.
        metric: the one of those three that the run is judged by. All are shares in [0, 1].
        best_epoch: the epoch with the best validation `metric`.
        test: the test `metric` at that epoch.
        maximal: its peak over epochs, an oracle figure.
        failure: why the run diverged. Then it has no `best_epoch`, `test` or `maximal`.
    """

    experiment: str
    dataset: str
    source: str
    protocol: str
    model: str
    backbone: str
    arm: str
    baselines: list[str]
    seed: int
    settings: dict[str, Any]
    environment: dict[str, Any]
    selection: dict[str, Any]
    history: list[dict[str, Any]]
    metric: str
    best_epoch: int | None
    test: int | float | None
    maximal: int | float | None
    failure: str | None
    seconds: int | float

    def save(self, path: PathLike) -> None:
        write_document(path, "run", FORMAT_VERSION, asdict(self))

    @classmethod
    def load(cls, path: PathLike) -> "RunRecord":
        try:
            record = cls(**read_document(path, "run", FORMAT_VERSION))
            for field in fields(cls):
                kind: Any = (
                    get_origin(field.type) if type(field.type) is GenericAlias else field.type
                )
                if not isinstance(getattr(record, field.name), kind):
                    raise TypeError(f"its {field.name} has the wrong type")
            return record
        except TypeError as error:
            raise DomiError(f"{path} is a damaged run record: {error}") from error


def load_records(folder: PathLike) -> list[RunRecord]:
    """The records in every `runs` folder under `folder`. A run that stands twice counts once."""
    records = [RunRecord.load(path) for path in sorted(Path(folder).glob("**/runs/[!.]*.json"))]
    return list({(r.experiment, digest(r.settings)): r for r in records}.values())


def digest(settings: Any) -> str:
    """A short name for JSON-like settings, the same in every process."""
    return hashlib.sha256(
        json.dumps(settings, sort_keys=True, default=plain_number).encode()
    ).hexdigest()[:10]
