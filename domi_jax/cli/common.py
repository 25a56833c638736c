"""What the commands share: starting JAX, and turning options into the library's settings."""

import os
from contextlib import suppress
from dataclasses import fields
from pathlib import Path
from typing import Any

import jax
import numpy as np

from domi_jax.cli.parser import Options, given
from domi_jax.core.data import DomainData
from domi_jax.core.errors import DomiError
from domi_jax.core.progress import notices
from domi_jax.data import LoadOptions
from domi_jax.selection.config import SelectConfig
from domi_jax.training.config import TrainConfig
from domi_jax.training.devices import describe_devices, unused_gpu


def start_jax(options: Options) -> None:
    """Must come before anything that computes."""
    _join_processes(options)
    if not jax.config.values.get("jax_compilation_cache_dir"):
        home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
        with suppress(OSError):  # without a cache, it only compiles again
            (home / "domi-jax" / "xla").mkdir(parents=True, exist_ok=True)
            jax.config.update("jax_compilation_cache_dir", str(home / "domi-jax" / "xla"))
            jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.2)


def announce_devices(precision: str = "float32") -> None:
    notices.info("Computing on %s, in %s.", describe_devices(), precision)
    if gpu := unused_gpu():
        notices.warning("JAX does not use %s; install domi-jax with its [cuda] extra.", gpu)


def _join_processes(options: Options) -> None:
    address, process = getattr(options, "coordinator", None), getattr(options, "process", None)
    if (address is None) != (process is None):
        raise DomiError("--coordinator and --process go together")
    try:
        if address is not None and process is not None:
            jax.distributed.initialize(
                address,
                process[1],
                process[0] - 1,
                cluster_detection_method="deactivate",
                coordinator_bind_address=address,
            )
        elif getattr(options, "distributed", False):
            jax.distributed.initialize()
    except (ValueError, RuntimeError) as error:
        raise DomiError(
            f"cannot join the other processes ({error}); give --coordinator and --process"
        ) from error


def load_options(options: Options) -> LoadOptions:
    return LoadOptions(**given(options, *(field.name for field in fields(LoadOptions))))


def train_settings(options: Options) -> dict[str, Any]:
    return given(options, *(field.name for field in fields(TrainConfig)))


def select_settings(options: Options) -> dict[str, Any]:
    settings = given(options, *(f.name for f in fields(SelectConfig) if f.name != "model"))
    if options.featurizer_model is not None:
        settings["model"] = options.featurizer_model
    if "domains" in settings or "domain_share" in settings:
        settings = {"domains": None, "domain_share": None} | settings
    if settings.get("features", "").endswith(".npy"):
        if options.command != "select":
            raise DomiError("--features takes a .npy file in domi select only")
        settings["features"] = _embeddings(settings["features"])
    return settings


def suited_to(data: DomainData, settings: dict[str, Any]) -> dict[str, Any]:
    """Fingerprints that are used as they are get the kernel that is made for them."""
    as_they_are = settings.get("features", None if data.y is not None else "raw")
    if getattr(data, "kind", None) == "fingerprints" and isinstance(as_they_are, str):
        return (
            {"features": "raw", "kernel": "tanimoto"} if as_they_are == "raw" else {}
        ) | settings
    return settings


def require_size(options: Options) -> None:
    if options.domains is None and options.domain_share is None:
        raise DomiError("say how many domains to choose: --domains K, or --beta SHARE")


def claim_output(folder: Path, names: list[str], overwrite: bool) -> None:
    """Refuse now what would fail, or destroy something, after the work is done."""
    for name in names:
        if (folder / name).exists() and not overwrite:
            raise DomiError(f"{folder / name} exists; give another --out, or --overwrite")
    nearest = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    if not nearest.is_dir() or not os.access(nearest, os.W_OK):
        raise DomiError(f"--out {folder}: {nearest} is not a folder that can be written to")


def _embeddings(path: str) -> np.ndarray:
    try:
        return np.load(path, mmap_mode="r", allow_pickle=False)
    except (OSError, ValueError, EOFError) as error:
        raise DomiError(f"cannot read --features {path} as an array of numbers: {error}") from error
