"""Says how to remake a comparison's selection or model from all the data.

The answer is a command if every option has a flag and the data has a path, and else a Python call.
"""

import os
from collections.abc import Mapping
from dataclasses import dataclass, replace

from domi_jax.backbones import Backbone
from domi_jax.core.data import DataLike, DomainData
from domi_jax.core.fingerprints import describe_value, name_of
from domi_jax.core.options import as_command_line, changed_options, options_among
from domi_jax.core.shell import shell_line
from domi_jax.data.options import LoadOptions
from domi_jax.learners import AVERAGE_SUFFIX, LearnerLike
from domi_jax.learners.config import TrainConfig, Tuning
from domi_jax.selection.config import SelectConfig
from domi_jax.strategies import Strategy
from domi_jax.study.compare.request import ComparisonRequest
from domi_jax.study.compare.search import SearchRunSpec
from domi_jax.study.sweep.specs import RunSpec

_SELECTION_FILE = "chosen/selection.json"


@dataclass(frozen=True)
class RemakeCommands:
    """`select` has the selection options as the user gave them, with no file read yet.

    `validation` is what picks a network's epoch, as `train` takes it.
    """

    request: ComparisonRequest
    select: SelectConfig
    data: DomainData
    validation: DataLike = "auto"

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

    def settings(self, spec: SearchRunSpec) -> dict[str, object]:
        """The hyperparameters, and beside them the options, in the form that `train` takes."""
        taken = spec.learner.hyperparameter_names(spec.train)
        options = {name: value for name, value in self._options(spec).items() if name not in taken}
        return _changed_hyperparameters(spec) | options

    def _options(self, spec: SearchRunSpec) -> dict[str, object]:
        """The keywords of `train` with which the model was scored."""
        train = spec.learner.applicable_options(spec.study.protocol.train, Tuning())[0]
        options = changed_options(train)
        if not spec.learner.has_epochs:
            return options
        options |= changed_options(Tuning(spec.protocol.pretrained))
        if "batch_size" in changed_options(spec.select):
            options["batch_size"] = spec.select.batch_size
        return options | {"validation": self.validation}

    def for_model(self, spec: SearchRunSpec, learner: LearnerLike) -> list[str]:
        """The step that selects, if any, and the one that trains the user's `learner`."""
        if isinstance(learner, str):  # `train` has averaging as an option
            learner = learner.removesuffix(AVERAGE_SUFFIX)
        selecting = self.for_selection(spec)
        selects_in_python = selecting is not None and not selecting.startswith("domi ")
        if selecting is None:
            steps, selection = [], "None"
        elif selects_in_python:
            steps, selection = [f"selection = {selecting}"], "selection"
        else:  # with --overwrite, the commands of several learners can run one after another
            steps, selection = [f"{selecting} --overwrite"], repr(_SELECTION_FILE)

        options = self._options(spec)
        if hyperparameters := _changed_hyperparameters(spec):
            options["hyperparameters"] = hyperparameters
        command = self._command(
            "train",
            f"--selection {_SELECTION_FILE}" if selecting else "",
            f"--backbone {learner}" if isinstance(learner, str) else None,
            as_command_line(TrainConfig, options_among(options, TrainConfig)),
            as_command_line(Tuning, options_among(options, Tuning)),
            f"--batch-size {options['batch_size']}" if "batch_size" in options else "",
            self._validation_flag if "validation" in options else "",
            f"--out {shell_line(f'model-{spec.learner.name}')}",
        )
        if command and not selects_in_python:
            return [*steps, command]
        options = changed_options(self.request.load_options) | options
        path = self.request.path
        arguments = ["data" if path is None else repr(path), selection, _train_argument(learner)]
        for name, value in options.items():
            is_variable = name == "validation" and self._validation_flag is None
            arguments.append(f"{name}={name if is_variable else _train_argument(value)}")
        return [*steps, f"domi.train({', '.join(arguments)})"]

    @property
    def _validation_flag(self) -> str | None:
        if not isinstance(self.validation, str | os.PathLike):
            return None
        path = os.fspath(self.validation)
        return "" if path == "auto" else f"--validation {shell_line(path)}"

    def _command(self, name: str, *flags: str | None) -> str | None:
        """None if the data has no path, or some of the `flags` are None for lack of such a form."""
        reading = as_command_line(LoadOptions, changed_options(self.request.load_options))
        if (path := self.request.path) is None or None in (reading, *flags):
            return None
        return " ".join(filter(None, ["domi", name, shell_line(path), reading, *flags]))


def _changed_hyperparameters(spec: SearchRunSpec) -> dict[str, object]:
    changed = {*spec.protocol.hyperparameters, *spec.drawn}
    return {name: value for name, value in spec.hyperparameters.items() if name in changed}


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
