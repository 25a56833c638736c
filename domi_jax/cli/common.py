"""What the commands that compute share: starting JAX, and the flags of data and training."""

import os
import sys
from contextlib import suppress
from pathlib import Path

from domi_jax.campaign.sheets.files import check_no_sheet
from domi_jax.cli.parser import Options, Parser, settings_of
from domi_jax.core.errors import DomiError
from domi_jax.core.files import cache_folder, check_no_overwrite
from domi_jax.core.options import parse_shard
from domi_jax.core.progress import notices
from domi_jax.data.options import LoadOptions
from domi_jax.learners.config import TrainConfig, Tuning, usual_precision
from domi_jax.training.result import MODEL_FILE


def start_jax(options: Options) -> None:
    """Join other processes, and cache compiled programs. Call it before anything computes."""
    _join_processes(options)
    with suppress(OSError):  # without a cache, it only compiles again
        _cache_programs(cache_folder() / "xla")


def _cache_programs(folder: Path) -> None:
    """Unless a folder is set. JAX is slow to import and may never be needed, so until then the
    settings wait in the environment, where its import reads them."""
    name, jax = "jax_compilation_cache_dir", sys.modules.get("jax")
    if jax.config.values.get(name) if jax else os.environ.get(name.upper()):
        return
    folder.mkdir(parents=True, exist_ok=True)
    settings = {name: str(folder), "jax_persistent_cache_min_compile_time_secs": 0.2}
    for key, value in settings.items():
        if jax:
            jax.config.update(key, value)
        else:
            os.environ[key.upper()] = str(value)


def announce_devices(precision: str | None = None) -> None:
    from domi_jax.devices.hardware import describe_hardware, unused_gpu

    notices.info("Computing on %s, in %s.", describe_hardware(), precision or usual_precision())
    if gpu := unused_gpu():
        notices.warning("JAX does not use %s; install domi-jax with its [cuda] extra.", gpu)


def _join_processes(options: Options) -> None:
    address, process = getattr(options, "coordinator", None), getattr(options, "process", None)
    if (address is None) != (process is None):
        raise DomiError("--coordinator and --process go together")
    if address is None and not getattr(options, "distributed", False):
        return
    import jax

    try:
        if address is not None and process is not None:
            number, total = process
            jax.distributed.initialize(
                address,
                num_processes=total,
                process_id=number - 1,
                cluster_detection_method="deactivate",
                coordinator_bind_address=address,
            )
        else:
            jax.distributed.initialize()
    except (ValueError, RuntimeError) as error:
        raise DomiError(
            f"cannot join the other processes ({error}); give --coordinator and --process"
        ) from error


def add_model(parser: Parser) -> None:
    add = parser.add_argument
    add("model", metavar="MODEL", help=f"the --out of domi train, or the {MODEL_FILE} in it")
    add("--split", default="train", metavar="NAME", help="of a data set that has several")


def add_data(parser: Parser) -> None:
    parser.add_argument(
        "data",
        metavar="DATA",
        help="a folder of photos, a table, camera traps, an .npz, tfds:NAME, or a campaign",
    )
    parser.add_flags("reading the data", LoadOptions)


def load_options(options: Options) -> LoadOptions:
    return LoadOptions(**settings_of(options, LoadOptions))


def add_training(parser: Parser) -> None:
    parser.add_flags("training", TrainConfig)
    parser.add_flags("tuning", Tuning)
    add = parser.add_argument_group("several hosts").add_argument
    add("--distributed", action="store_true", help="join a TPU pod's or a Slurm job's processes")
    add("--coordinator", metavar="HOST:PORT", help="or join those that meet at this address")
    add("--process", type=parse_shard, metavar="I/N", help="as the I-th of N, counted from 1")


def check_output(folder: Path, names: list[str], overwrite: bool) -> None:
    """Refuse to write over a label sheet, and without `overwrite`, over any file."""
    for name in names:
        check_no_sheet(folder / name)
    check_no_overwrite(folder, names, overwrite)
