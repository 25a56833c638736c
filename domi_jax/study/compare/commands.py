"""How a user trains a learner of a search, with given settings, on all the data."""

import os
import shlex
from collections.abc import Mapping
from typing import Any

from domi_jax.core.fingerprints import name_of
from domi_jax.core.options import as_command_line, changed_options
from domi_jax.data.options import LoadOptions
from domi_jax.learners.config import TrainConfig, Tuning
from domi_jax.study.compare.search import Try

_CHOSEN = "chosen/selection.json"


def commands_for(
    path: str | None,
    reading: LoadOptions,
    given: Any,
    config: TrainConfig,
    spec: Try,
    choosing: str | None,
) -> list[str]:
    """Commands, or else calls. `choosing` is that which makes the selection, if there is one."""
    protocol, learner = spec.protocol, spec.learner
    named = {*protocol.hyperparameters, *spec.drawn}
    settings = {name: value for name, value in spec.hyperparameters.items() if name in named}
    shaping = changed_options(learner.applicable_options(config, Tuning())[0])
    tuning = changed_options(
        Tuning(protocol.pretrained if learner.has_epochs else None, settings or None)
    )
    sized = learner.has_epochs and not choosing and "batch_size" in changed_options(spec.select)
    in_a_shell = choosing is not None and choosing.startswith("domi ")
    # With --overwrite, the commands of several learners can be run one after the other.
    first = (
        []
        if choosing is None
        else [f"{choosing} --overwrite" if in_a_shell else f"selection = {choosing}"]
    )

    parts = [(LoadOptions, changed_options(reading)), (TrainConfig, shaping), (Tuning, tuning)]
    flags = [as_command_line(kind, options) for kind, options in parts]
    if path and isinstance(given, str) and None not in flags and (in_a_shell or not choosing):
        words = [
            *("domi train", shlex.quote(path), flags[0], choosing and f"--selection {_CHOSEN}"),
            *(f"--backbone {given}", *flags[1:]),
            f"--batch-size {spec.select.batch_size}" if sized else None,
            f"--out {shlex.quote(f'model-{learner.name}')}",
        ]
        return [*first, " ".join(filter(None, words))]
    options = changed_options(reading) | shaping | tuning
    options |= {"batch_size": spec.select.batch_size} if sized else {}
    options |= {"validation": "auto"} if learner.has_epochs else {}
    selection = repr(_CHOSEN) if in_a_shell else "selection" if choosing else "None"
    arguments = ["data" if path is None else repr(path), selection, _spelt(given)]
    arguments += [f"{name}={_spelt(value)}" for name, value in options.items()]
    return [*first, f"domi.train({', '.join(arguments)})"]


def _spelt(value: Any) -> str:
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{key!r}: {_spelt(each)}" for key, each in value.items()) + "}"
    if isinstance(value, os.PathLike):
        return repr(os.fspath(value))
    if value is None or isinstance(value, str | int | float | tuple | list):
        return repr(value)
    if hasattr(value, "get_params"):
        return " ".join(repr(value).split())
    if hasattr(value, "phases"):
        return value.name
    return name_of(value) if hasattr(value, "__name__") else f"{name_of(value)}(...)"
