"""`domi study`."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from domi_jax.cli.common import announce_devices, select_settings, start_jax, train_settings
from domi_jax.cli.parser import Options, given
from domi_jax.cli.sweeps import run_sweep
from domi_jax.core.errors import check_choice, check_count
from domi_jax.core.files import write_document
from domi_jax.core.progress import Progress
from domi_jax.core.records import digest
from domi_jax.report import Table, study_text
from domi_jax.study.angles import angles_table
from domi_jax.study.benchmarks import benchmarks_of
from domi_jax.study.presets import PRESETS
from domi_jax.study.specs import Study
from domi_jax.study.toy import toy_table


def run(options: Options, progress: Progress) -> str:
    check_choice("preset", options.preset, [*PRESETS, "toy"])
    start_jax(options)
    if options.preset == "toy":
        check_count("seed", options.first_seed or 0, low=0)
        return _small_study(options, toy_table(options.first_seed or 0))
    study = _customised(PRESETS[options.preset], options)
    if options.preset != "angles":
        out = Path(options.out or f"results/{study.experiment}")
        return run_sweep(study, benchmarks_of(study), out, options, progress)
    if options.dry_run:
        return "\n".join(
            f"{name}  erm  {task}" for name in study.datasets for task in ("angle", "class")
        )
    announce_devices()
    return _small_study(options, angles_table(study, progress))


def _small_study(options: Options, table: dict[str, Any]) -> str:
    # The note states the settings, so other settings get another file.
    name = f"{options.preset}-{digest([table['note'], [row[0] for row in table['rows']]])}.json"
    if not options.dry_run:
        out = Path(options.out or f"results/{options.preset}")
        write_document(out / "tables" / name, "table", 1, table)
    return study_text([], [Table(**table)])


def _customised(preset: Study, options: Options) -> Study:
    base = preset.protocol
    asked = (options.train_per_domain, options.validation_per_domain, options.test_per_domain)
    # The sample is smaller than the full sets' presets ask for, so it sets its own sizes.
    shrinks = options.source == "sample" and preset.source != "sample"
    sizes = [
        size if size is not None or shrinks else default
        for size, default in zip(asked, base.sizes, strict=True)
    ]
    selecting = select_settings(options)
    if options.model is not None and base.select.model is not None:
        selecting.setdefault("model", options.model)
    protocol = replace(
        base,
        select=replace(base.select, **selecting),
        train=replace(base.train, **train_settings(options)),
        sizes=(sizes[0], sizes[1], sizes[2]),
        development=options.development,
        hyperparameters=dict(options.hyperparameters or ()),
        **given(options, "pretrained", "image_size"),
    )
    scope = given(options, "datasets", "backbones", "arms", "seeds", "first_seed", "source")
    return replace(preset, protocol=protocol, **scope)
