"""Runs the sweep of `domi study` or `domi compare`, and words its outcome."""

from collections.abc import Callable
from datetime import timedelta
from pathlib import Path

import jax
from jax.experimental import multihost_utils

from domi_jax.cli.common import announce_devices, claim_output
from domi_jax.cli.parser import Options
from domi_jax.core.errors import DomiError
from domi_jax.core.progress import Progress
from domi_jax.core.records import RunRecord
from domi_jax.report import study_text, write_study_report
from domi_jax.study.benchmarks import Benchmarks
from domi_jax.study.estimate import estimate_seconds
from domi_jax.study.specs import Study
from domi_jax.study.sweep import Sweep


def run_sweep(
    study: Study,
    benchmarks: Benchmarks,
    out: Path,
    options: Options,
    progress: Progress,
    conclude: Callable[[list[RunRecord]], str] | None = None,
) -> str:
    claim_output(out, [], overwrite=False)
    number, parts = options.shard or (1, 1)
    # The processes of one job divide its shard between them.
    shard = (number + parts * jax.process_index(), parts * jax.process_count())
    sweep = Sweep(study, benchmarks, out, shard, options.at_once)
    announce_devices(study.protocol.train.precision)
    if options.dry_run:
        return _plan(sweep)
    sweep.run(progress)
    if jax.process_count() > 1:
        multihost_utils.sync_global_devices("sweep")
    records = sweep.records()
    if jax.process_index() > 0 or not records:
        return "This part of the sweep is done."
    written = write_study_report(out)
    if all(record.failure for record in records):
        raise DomiError(f"all {len(records)} runs diverged; the first: {records[0].failure}")
    blocks = [study_text(records), *([conclude(records)] if conclude else [])]
    names = ", ".join(path.name for path in written)
    return "\n\n".join([*blocks, f"{len(records)} of {len(sweep.specs)} runs; in {out}: {names}"])


def _plan(sweep: Sweep) -> str:
    missing = sweep.missing()
    lines = [f"{s.dataset}  {s.backbone.name}  {s.arm.name}  seed {s.seed}" for s in missing]
    total = sum(map(len, sweep.units))
    estimate = timedelta(seconds=round(estimate_seconds(sweep)))
    summary = (
        f"{len(missing)} of {total} runs are left: about {estimate} one at a time, plus compiling."
    )
    return "\n".join([*lines, summary])
