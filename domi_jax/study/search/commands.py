"""How a user trains a learner of a search, with given settings, on all the data."""

import shlex
from collections.abc import Mapping
from typing import Any

from domi_jax.core.options import changed, command_words
from domi_jax.core.parts import name_of
from domi_jax.data import LoadOptions
from domi_jax.learners.config import TrainConfig, Tuning
from domi_jax.study.search.specs import Try


def train_command(
    path: str | None, reading: LoadOptions, given: Any, config: TrainConfig, spec: Try
) -> str:
    """The command, or else the call. With samplers, it reads what `domi select` has chosen."""
    search, learner = spec.study, spec.learner
    fixed = search.protocol.hyperparameters
    settings = {k: v for k, v in spec.hyperparameters.items() if k in fixed or k in spec.drawn}
    shaping = changed(learner.options_read(config, Tuning())[0])
    tuning: dict[str, Any] = {"hyperparameters": settings} if settings else {}
    chooses, more = spec.arm.fixed is None, dict[str, Any]()
    if learner.has_epochs:
        tuning |= changed(Tuning(search.protocol.pretrained))
        if not chooses and "batch_size" in changed(spec.select):
            more["batch_size"] = spec.select.batch_size
    parts = [(LoadOptions, changed(reading)), (TrainConfig, shaping), (Tuning, tuning)]
    flags = [command_words(kind, options) for kind, options in parts]
    if path is not None and isinstance(given, str) and None not in flags:
        words = [
            *("domi train", shlex.quote(path), flags[0]),
            *(["--selection chosen/selection.json"] if chooses else []),
            *(f"--backbone {given}", *flags[1:], *(f"--batch-size {n}" for n in more.values())),
        ]
        return " ".join(filter(None, [*words, "--out", shlex.quote(f"model-{learner.name}")]))
    options = shaping | tuning | more | ({"validation": "auto"} if learner.has_epochs else {})
    keywords = [f"{name}={_spelt(value)}" for name, value in options.items()]
    first = ["data", "selection" if chooses else "None", _spelt(given)]
    return f"domi.train({', '.join(first + keywords)})"


def _spelt(value: Any) -> str:
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{key!r}: {_spelt(each)}" for key, each in value.items()) + "}"
    if value is None or isinstance(value, str | int | float | tuple | list):
        return repr(value)
    if hasattr(value, "get_params"):
        return " ".join(repr(value).split())
    if hasattr(value, "phases"):
        return value.name
    return name_of(value) if hasattr(value, "__name__") else f"{name_of(value)}(...)"
