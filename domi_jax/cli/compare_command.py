"""`domi compare`."""

import re
from pathlib import Path

from domi_jax.cli import common
from domi_jax.cli.parser import Options, given
from domi_jax.cli.sweeps import run_sweep
from domi_jax.core.errors import check_choice
from domi_jax.core.progress import Progress
from domi_jax.data import load_splits
from domi_jax.report import verdict
from domi_jax.sampling import SAMPLERS
from domi_jax.selection.config import SelectConfig
from domi_jax.study.holdout import comparison_splits
from domi_jax.study.specs import Protocol, Study
from domi_jax.training.api import default_domains_per_step, starting_point
from domi_jax.training.config import TrainConfig

SEEDS = 10


def run(options: Options, progress: Progress) -> str:
    common.require_size(options)
    for sampler in options.samplers:
        check_choice("sampler", sampler, [*SAMPLERS, "all"])
    common.start_jax(options)
    splits = load_splits(options.data, common.load_options(options), progress=progress)
    select = SelectConfig(**common.suited_to(splits.train, common.select_settings(options)))
    model, _ = starting_point(splits.train, options.model, options.pretrained)
    training = common.train_settings(options)
    training["model"] = model
    training.setdefault(
        "domains_per_step", default_domains_per_step(splits.train, select.batch_size)
    )
    protocol = Protocol(
        select,
        TrainConfig(**training),
        pretrained=options.pretrained,
        image_size=options.image_size,
        hyperparameters=dict(options.hyperparameters or ()),
    )
    study = Study(
        "compare",
        protocol,
        datasets=(re.sub(r"[^\w.-]+", "_", Path(options.data).resolve().stem)[:40],),
        backbones=(options.backbone,),
        arms=("random", *options.samplers, *(["level2"] if select.thins else [])),
        seeds=SEEDS if options.seeds is None else options.seeds,
        **given(options, "first_seed"),
    )
    benchmarks = comparison_splits(splits, options.test_share)
    return run_sweep(study, benchmarks, Path(options.out), options, progress, verdict)
