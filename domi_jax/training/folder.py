"""The folder `out` of `train`: the model, its record, its page, and the checkpoint."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path

import jax

from domi_jax.core.files import check_no_overwrite
from domi_jax.core.locks import locked_folder
from domi_jax.data.options import LoadOptions
from domi_jax.data.stored_options import note_source
from domi_jax.report.folder import write_runs_page
from domi_jax.training.result import MODEL_FILE, Result

RECORD_FILE, RESUME_FILE = "runs/train.json", "resume.safetensors"


@dataclass(frozen=True)
class ModelFolder:
    """If several processes train together, only the first one locks and writes."""

    path: Path
    overwrite: bool

    @property
    def checkpoint(self) -> Path:
        return self.path / RESUME_FILE

    def check(self) -> None:
        """Refuses to replace a model, unless a checkpoint shows that a run was allowed to.

        Only that same run can resume from the checkpoint, so no other gets through this way.
        """
        check_no_overwrite(
            self.path, [MODEL_FILE, RECORD_FILE], self.overwrite or self.checkpoint.exists()
        )

    @contextmanager
    def locked(self) -> Iterator[None]:
        with locked_folder(self.path, "train") if jax.process_index() == 0 else nullcontext():
            self.check()
            yield

    def write(self, result: Result, source: object, options: LoadOptions) -> None:
        assert result.record is not None
        if jax.process_index() == 0:
            result.save(self.path / MODEL_FILE)
            result.record.save(self.path / RECORD_FILE)
            note_source(self.path, source, options)
            self.checkpoint.unlink(missing_ok=True)
            write_runs_page(self.path)
