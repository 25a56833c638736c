"""The sweep: runs what a folder lacks, and writes each record as its run ends."""

import glob
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path

import jax
import numpy as np
from filelock import FileLock, Timeout

from domi_jax.core.data import DomainData
from domi_jax.core.errors import DivergedError, DomiError, check_count
from domi_jax.core.files import PathLike, write_document
from domi_jax.core.progress import Progress, notices, silent
from domi_jax.core.records import RunRecord, digest
from domi_jax.sampling import kernel_matrix
from domi_jax.study.benchmarks import Benchmarks
from domi_jax.study.recording import record_of
from domi_jax.study.specs import Protocol, RunSpec, Study
from domi_jax.study.trials import Shared, run_trials
from domi_jax.training.api import starting_point
from domi_jax.training.devices import Layout

Unit = list[RunSpec]
"""The runs of one dataset and seed. They share data and features, so they stay together."""

LARGEST_STORED_KERNEL = 100


class Sweep:
    """Any number of sweeps can share `out`.

    `shard=(2, 8)` takes the second eighth of the work. `at_once` limits the runs that are
    trained as one; by default, memory does.
    """

    def __init__(
        self,
        study: Study,
        benchmarks: Benchmarks,
        out: PathLike,
        shard: tuple[int, int] = (1, 1),
        at_once: int | None = None,
    ) -> None:
        check_count("the shard's number", shard[0], high=shard[1])
        if at_once is not None:
            check_count("at_once", at_once)
        self.at_once = at_once
        self.study, self.benchmarks, self.out = study, benchmarks, Path(out)
        self.samples = {name: benchmarks(name, study.first_seed) for name in study.datasets}
        for splits in self.samples.values():
            _check(study.protocol, splits.train)
        self.specs = study.specs({name: splits.source for name, splits in self.samples.items()})
        units = defaultdict(list)
        for spec in self.specs:
            units[spec.dataset, spec.seed].append(spec)
        self.units: list[Unit] = list(units.values())[shard[0] - 1 :: shard[1]]

    def path(self, spec: RunSpec) -> Path:
        return self.out / "runs" / f"{spec.name}.json"

    def missing(self, units: Sequence[Unit] | None = None) -> list[RunSpec]:
        specs = (spec for unit in (self.units if units is None else units) for spec in unit)
        return [spec for spec in specs if not self.path(spec).exists()]

    def records(self) -> list[RunRecord]:
        """The finished runs of this study, and none made with other settings."""
        return [RunRecord.load(path) for path in map(self.path, self.specs) if path.exists()]

    def run(self, progress: Progress = silent) -> None:
        total, done = len(self.missing()), 0
        # Accelerators want many seeds side by side. A CPU gains nothing from waiting for them.
        on_cpu = jax.default_backend() == "cpu"
        width = self.at_once or (jax.local_device_count() if on_cpu else len(self.units))
        for units in self._claims(width):
            progress("runs", done, total)
            for _ in self._run_units(units, progress):
                done += 1
                progress("runs", done, total)

    def _claims(self, width: int) -> Iterator[list[Unit]]:
        """Up to `width` units that no other sweep holds; in the end it waits for theirs."""
        waiting = [unit for unit in self.units if self.missing([unit])]
        while waiting:
            with ExitStack() as held:
                claimed: list[Unit] = []
                for unit in waiting:
                    if len(claimed) < width and self._lock(unit, held, timeout=0):
                        claimed.append(unit)
                if not claimed and self._lock(waiting[0], held, timeout=-1):
                    claimed.append(waiting[0])
                waiting = [unit for unit in waiting if unit not in claimed]
                yield claimed

    def _lock(self, unit: Unit, held: ExitStack, timeout: int) -> bool:
        """The system frees these locks when a process dies. They only save work."""
        spec = unit[0]
        name = digest([spec.experiment, spec.protocol.describe(), spec.dataset, spec.seed])
        try:
            (self.out / ".locks").mkdir(parents=True, exist_ok=True)
            held.enter_context(FileLock(self.out / ".locks" / f"{name}.lock", timeout))
        except Timeout:
            return False
        except NotImplementedError:  # a file system without locks
            pass
        except OSError as error:
            raise DomiError(f"cannot write in {self.out}: {error.strerror}") from error
        return True

    def _run_units(self, units: list[Unit], progress: Progress) -> Iterator[RunSpec]:
        by_backbone = defaultdict(list)
        shared: dict[tuple[str, int], Shared] = {}
        for spec in self.missing(units):
            key = spec.dataset, spec.seed
            if key not in shared:
                splits, finished = self.benchmarks(*key), self._finished_beside(spec)
                shared[key] = Shared(splits, spec.protocol, spec.seed, finished, progress)
            by_backbone[spec.backbone.name].append((spec, shared[key]))
        clock = time.perf_counter()
        for trials in by_backbone.values():
            for spec, selection, outcome in run_trials(trials, self.at_once, progress):
                if isinstance(outcome, DivergedError):
                    notices.warning("%s, seed %d: %s", spec.arm.name, spec.seed, outcome)
                elif selection is not None and selection.details.get("features"):
                    self._save_kernel(spec, shared[spec.dataset, spec.seed])
                now = time.perf_counter()
                record_of(spec, selection, outcome, now - clock).save(self.path(spec))
                clock = now
                yield spec

    def _finished_beside(self, spec: RunSpec) -> Iterator[RunRecord]:
        """The folder's runs of this experiment, dataset and seed, from any study."""
        stem = glob.escape(f"{spec.experiment}-{spec.dataset}")
        return map(RunRecord.load, sorted((self.out / "runs").glob(f"{stem}-*-{spec.seed}-*.json")))

    def _save_kernel(self, spec: RunSpec, shared: Shared) -> None:
        """Level 1's kernel for the first seed, which the report draws."""
        data, features = shared.training(spec.arm.label_noise)
        wanted = spec.seed == self.study.first_seed and spec.arm.name == "level1"
        if wanted and len(data.domain_names) <= LARGEST_STORED_KERNEL:
            config = spec.select
            matrix = kernel_matrix(features.means(config.distance), config.kernel, config.bandwidth)
            study = {
                "experiment": spec.experiment,
                "dataset": spec.dataset,
                "protocol": digest(spec.protocol.describe()),
            }
            body = study | {
                "seed": spec.seed,
                "domains": data.domain_names,
                "matrix": np.asarray(matrix, np.float64).round(3).tolist(),
            }
            name = "-".join(study.values()) + ".json"
            write_document(self.out / "kernels" / name, "kernel", 1, body)


def _check(protocol: Protocol, data: DomainData) -> None:
    """Refuses now what would otherwise fail only after a featurizer has trained."""
    protocol.select.count(data)
    protocol.train.network(data.x.shape[1:], Layout.many_runs(1))
    starting_point(data, protocol.train.model, protocol.pretrained)
