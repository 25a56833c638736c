"""`domi train`."""

import time
from dataclasses import replace
from pathlib import Path

import jax

from domi_jax.cli import common
from domi_jax.cli.parser import Options, given
from domi_jax.core.errors import DomiError
from domi_jax.core.progress import Progress, notices
from domi_jax.core.selection import Selection
from domi_jax.data import load, load_splits
from domi_jax.report import study_text
from domi_jax.study.holdout import training_splits
from domi_jax.study.recording import record_of_training
from domi_jax.training import train
from domi_jax.training.config import check_hyperparameters, find_backbone

MODEL, RECORD, RESUME = "model.safetensors", "runs/train.json", "resume.safetensors"


def run(options: Options, progress: Progress) -> str:
    out, hyperparameters = Path(options.out), dict(options.hyperparameters or ())
    backbone = find_backbone(options.backbone)
    check_hyperparameters(backbone, hyperparameters)
    resumes = (out / RESUME).exists() and not options.overwrite
    common.claim_output(out, [MODEL, RECORD], options.overwrite or resumes)
    selection = None if options.selection is None else Selection.load(options.selection)
    common.start_jax(options)

    reading = common.load_options(options)
    splits = load_splits(options.data, reading, progress=progress)
    for role, path in given(options, "validation", "test").items():
        part = load(path, reading, like=splits.train, progress=progress)
        splits = replace(splits, **{role: part})  # type: ignore[arg-type]
    if selection is not None:
        try:
            selection.check(splits.train)
        except DomiError as error:
            raise DomiError(f"{options.selection}: {error}") from error
    splits, selection = training_splits(splits, selection, options.seed)

    common.announce_devices(**given(options, "precision"))
    if resumes:
        notices.info("Going on from %s.", out / RESUME)
    else:
        (out / RESUME).unlink(missing_ok=True)
    started = time.perf_counter()
    result = train(
        splits.train,
        selection,
        backbone,
        seed=options.seed,
        validation=splits.validation,
        test=splits.test,
        hyperparameters=hyperparameters,
        checkpoint=out / RESUME,
        progress=progress,
        **common.train_settings(options) | given(options, "pretrained", "batch_size"),
    )
    settings = given(options, "seed", "pretrained", "batch_size", "image_size")
    settings["hyperparameters"] = {**backbone.settings, **hyperparameters}
    name, seconds = Path(options.data).resolve().stem, time.perf_counter() - started
    record = record_of_training(name, splits, selection, result, settings, seconds)
    if jax.process_index() == 0:
        result.save(out / MODEL)
        record.save(out / RECORD)
        (out / RESUME).unlink(missing_ok=True)
    return f"{study_text([record])}\n\nIn {out}: {MODEL}, {RECORD}"
