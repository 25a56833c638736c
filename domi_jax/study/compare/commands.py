"""Says how to remake a comparison's selection or model from all the data.

The answer is a command if every option has a flag and the data has a path, and else a Python call.
"""

import os
import shlex
from collections.abc import Mapping
from dataclasses import dataclass, replace

from domi_jax.backbones import Backbone
from domi_jax.core.data import DomainData
from domi_jax.core.fingerprints import describe_value, name_of
from domi_jax.core.options import as_command_line, changed_options
from domi_jax.data.options import LoadOptions
from domi_jax.learners import LearnerLike
from domi_jax.learners.config import TrainConfig, Tuning
from domi_jax.selection.config import SelectConfig
from domi_jax.strategies import Strategy
from domi_jax.study.compare.named_learners import AVERAGE_SUFFIX
from domi_jax.study.compare.request import ComparisonRequest
from domi_jax.study.compare.search import SearchRunSpec
from domi_jax.study.sweep.specs import RunSpec

_SELECTION_FILE = "chosen/selection.json"


@dataclass(frozen=True)
class RemakeCommands:
    """`select` has the selection options as the user gave them, with no file read yet."""

    request: ComparisonRequest
    select: SelectConfig
    data: DomainData

    def for_selection(self, spec: RunSpec) -> str | None:
        """None for a baseline or a control, which no sampler chooses for."""
        if spec.arm.role != "sampler":
            return None
        config = spec.arm.select_config(self.select)
        config = replace(config, lists=spec.select.lists, scope=spec.select.scope)
        unused = config.unused_options(self.data)
        options = {
            name: value for name, value in changed_options(config).items() if name not in unused
        }
        options["sampler"] = config.sampler
        flags = as_command_line(SelectConfig, options)
        if command := self._command("select", flags, "--out chosen"):
            return command
        options = changed_options(self.request.load_options) | options
        keywords = (f"{name}={_select_argument(name, value)}" for name, value in options.items())
        return f"domi.select(data, {', '.join(keywords)})"

    def for_model(self, spec: SearchRunSpec, learner: LearnerLike, train: TrainConfig) -> list[str]:
        """The step that selects, if any, and the one that trains the user's `learner`."""
        if isinstance(learner, str):  # `train` has averaging as an option
            learner = learner.removesuffix(AVERAGE_SUFFIX)
        selecting, is_network = self.for_selection(spec), spec.learner.has_epochs
        selects_in_python = selecting is not None and not selecting.startswith("domi ")
        if selecting is None:
            steps, selection = [], "None"
        elif selects_in_python:
            steps, selection = [f"selection = {selecting}"], "selection"
        else:  # with --overwrite, the commands of several learners can run one after another
            steps, selection = [f"{selecting} --overwrite"], repr(_SELECTION_FILE)

        changed = {*spec.protocol.hyperparameters, *spec.drawn}
        settings = {name: value for name, value in spec.hyperparameters.items() if name in changed}
        training = changed_options(spec.learner.applicable_options(train, Tuning())[0])
        pretrained = spec.protocol.pretrained if is_network else None
        tuning = changed_options(Tuning(pretrained, settings or None))
        batches = {}
        if is_network and selecting is None and "batch_size" in changed_options(spec.select):
            batches["batch_size"] = spec.select.batch_size

        command = self._command(
            "train",
            f"--selection {_SELECTION_FILE}" if selecting else "",
            f"--backbone {learner}" if isinstance(learner, str) else None,
            as_command_line(TrainConfig, training),
            as_command_line(Tuning, tuning),
            as_command_line(SelectConfig, batches),
            f"--out {shlex.quote(f'model-{spec.learner.name}')}",
        )
        if command and not selects_in_python:
            return [*steps, command]
        options = changed_options(self.request.load_options) | training | tuning | batches
        if is_network:
            options["validation"] = "auto"
        path = self.request.path
        arguments = ["data" if path is None else repr(path), selection, _train_argument(learner)]
        arguments += [f"{name}={_train_argument(value)}" for name, value in options.items()]
        return [*steps, f"domi.train({', '.join(arguments)})"]

    def _command(self, name: str, *flags: str | None) -> str | None:
        """None if the data has no path, or some of the `flags` are None for lack of such a form."""
        reading = as_command_line(LoadOptions, changed_options(self.request.load_options))
        if (path := self.request.path) is None or None in (reading, *flags):
            return None
        return " ".join(filter(None, ["domi", name, shlex.quote(path), reading, *flags]))


def _select_argument(name: str, value: object) -> str:
    """As Python source. A value too large to spell out, such as embeddings, is a variable."""
    if isinstance(value, Strategy):
        return f"{name_of(value)}()"
    if callable(value):
        return name_of(value)
    described = describe_value(value)
    is_fingerprint = "#" in str(described) and not isinstance(value, str)
    return name if is_fingerprint else repr(described)


def _train_argument(value: object) -> str:
    """As Python source, as far as that can be known."""
    if isinstance(value, Mapping):
        items = (f"{key!r}: {_train_argument(item)}" for key, item in value.items())
        return "{" + ", ".join(items) + "}"
    if isinstance(value, os.PathLike):
        return repr(os.fspath(value))
    if value is None or isinstance(value, str | int | float | tuple | list):
        return repr(value)
    if hasattr(value, "get_params"):  # an estimator prints as its constructor
        return " ".join(repr(value).split())
    if isinstance(value, Backbone):
        return value.name
    return name_of(value) if hasattr(value, "__name__") else f"{name_of(value)}(...)"
