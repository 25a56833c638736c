"""`domi train`."""

import time
from dataclasses import replace
from functools import partial
from pathlib import Path

import jax

from domi_jax.backbones import Backbone
from domi_jax.cli import common
from domi_jax.cli.next_steps import predicting, with_next
from domi_jax.cli.parser import Options, Parser, given
from domi_jax.core.errors import DomiError
from domi_jax.core.progress import Progress
from domi_jax.core.selection import Selection
from domi_jax.data import load_splits
from domi_jax.learners import LEARNERS, find_learner
from domi_jax.report import study_text
from domi_jax.report.study.files import page_name, write_runs_page
from domi_jax.report.subject import subject_of
from domi_jax.study.claims import claimed
from domi_jax.study.holdout import with_given_splits
from domi_jax.study.recording import record_of_training
from domi_jax.training import train
from domi_jax.training.api import DEFAULT_BACKBONE
from domi_jax.training.config import check_hyperparameters
from domi_jax.training.holdout import training_splits
from domi_jax.training.resume import UnusableResumeError

MODEL, RECORD, RESUME = "model.safetensors", "runs/train.json", "resume.safetensors"


def add_options(parser: Parser) -> None:
    add = parser.add_argument
    add("--out", required=True, metavar="DIR", help="for model.safetensors and its page")
    add("--overwrite", action="store_true", help="replace a model, or another run, in DIR")
    add("--seed", type=int, default=0)
    add("--selection", metavar="FILE", help="from domi select (default: train on everything)")
    add(
        "--backbone",
        "--learner",
        default=DEFAULT_BACKBONE,
        help=f"{', '.join(LEARNERS)} (default: %(default)s)",
    )
    add("--validation", metavar="DATA", help="picks the epoch (default: auto, rows not trained on)")
    add("--test", metavar="DATA", help="is only scored")
    add("--batch-size", type=int, metavar="N", help="rows per domain and step, without a selection")
    common.add_data(parser)
    common.add_training(parser)


def run(options: Options, progress: Progress) -> str:
    out, training = Path(options.out), common.train_settings(options)
    hyperparameters = training.get("hyperparameters", {})
    backbone = find_learner(options.backbone)
    if isinstance(backbone, Backbone):
        check_hyperparameters(backbone, hyperparameters)
    _check_free(out, options.overwrite)
    selection = None if options.selection is None else Selection.load(options.selection)
    common.start_jax(options)

    reading = common.load_options(options)
    splits = load_splits(options.data, reading, progress=progress)
    if options.validation == "auto":
        options.validation = None
    splits = with_given_splits(splits, given(options, "validation", "test"), reading, progress)
    if selection is not None:
        try:
            selection.check(splits.train)
        except DomiError as error:
            raise DomiError(f"{options.selection}: {error}") from error
    subject = subject_of(splits.train)
    splits, selection = training_splits(splits, selection, options.seed)

    common.announce_devices(training.get("precision"))
    fit = partial(
        train,
        splits.train,
        selection,
        backbone,
        seed=options.seed,
        validation=splits.validation,
        test=splits.test,
        checkpoint=out / RESUME,
        progress=progress,
        **training | given(options, "batch_size"),
    )
    further = {"pretrained": training.get("pretrained"), "image_size": reading.image_size}
    settings = given(options, "seed", "batch_size")
    settings |= {name: value for name, value in further.items() if value is not None}
    if isinstance(backbone, Backbone):
        settings["hyperparameters"] = backbone.defaults("pretrained" in settings) | hyperparameters
    name, writes = Path(options.data).resolve().stem, jax.process_index() == 0
    with claimed(out, "train"):
        _check_free(out, options.overwrite)
        started = time.perf_counter()
        try:
            result = fit()
        except UnusableResumeError:
            if not options.overwrite:
                raise
            (out / RESUME).unlink(missing_ok=True)
            result = fit()
        seconds = time.perf_counter() - started
        record = record_of_training(name, splits, selection, result, settings, seconds)
        record = replace(record, subject=subject)
        if writes:
            result.save(out / MODEL)
            record.save(out / RECORD)
            (out / RESUME).unlink(missing_ok=True)
            write_runs_page(out)
    text = f"{study_text([record])}\n\nIn {out}: {MODEL}, {page_name(out)}, {RECORD}"
    return with_next(text, predicting(out))


def _check_free(out: Path, overwrite: bool) -> None:
    """A run that has saved an epoch was allowed to write here, and only that run can go on."""
    common.check_output(out, [MODEL, RECORD], overwrite or (out / RESUME).exists())
