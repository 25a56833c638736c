"""What a run has reached at the end of an epoch, and the checkpoint from which it resumes."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

import jax
import numpy as np

from domi_jax.backbones import Phase, State
from domi_jax.core.errors import DomiError
from domi_jax.core.files import PathLike
from domi_jax.core.progress import notices
from domi_jax.core.records import digest
from domi_jax.learners.files import read_arrays_file, restore_tree, write_arrays_file
from domi_jax.learners.network.run import NetworkRun
from domi_jax.legacy.models import settings_without_fine_tuning, upgraded_resume
from domi_jax.models.network import Tree
from domi_jax.scoring.holdout import ValidationUnit
from domi_jax.scoring.metrics import History
from domi_jax.scoring.predictions import ScoredPredictions

PyTree = TypeVar("PyTree")


class UnusableResumeError(DomiError):
    """The checkpoint is damaged, or belongs to another run."""


@dataclass
class RunState:
    """The part of a run that lives on the host.

    Attributes:
        initial_variables: of the network's body, in its standard shapes.
        best_weights: the parameters and statistics at `best_epoch`.
        last_weights: the same where the run was done, if that was before the loop's end.
        predictions: of the weights that are kept, on the held-out data, by role.
        representation: of the training rows, in which MatchDG looks for matches.
        failure: how the run diverged, if it did.
    """

    initial_variables: Tree
    history: History = field(default_factory=list)
    best_epoch: int | None = None
    best_weights: tuple[Tree, Tree] | None = None
    last_weights: tuple[Tree, Tree] | None = None
    predictions: dict[str, ScoredPredictions] = field(default_factory=dict)
    representation: np.ndarray | None = None
    failure: str | None = None

    @property
    def is_running(self) -> bool:
        return self.failure is None and self.last_weights is None


class ResumeFile:
    """The checkpoint of one run's latest epoch. Like all stored weights, it has standard shapes.

    `code` is the fingerprint of a user's backbone. With `epochs_unstated`, the run is known as
    earlier releases knew one of the backbone's usual length.
    """

    def __init__(
        self, path: PathLike, run: NetworkRun, code: str | None, epochs_unstated: bool = False
    ) -> None:
        self.path, self.run, self._code = path, run, code
        self._must_match = {"task": run.data.task, "code": code}
        validation, selection = run.validation, run.selection
        shares_domains = validation is not None and validation.in_domains(selection.domains).any()
        unit = "rows" if shares_domains else "domains"
        self._validation_unit = None if validation is None else unit
        epochs = None if epochs_unstated else run.config.epochs or "until done"
        options = run.config.describe() | {"epochs": epochs}
        inputs = [
            int(run.seed),
            run.pretrained and float(run.pretrained["params"]["conv1"]["kernel"].sum()),
            selection.lists,
            selection.batch_rows.tolist(),
            None if selection.schedule is None else selection.schedule.tolist(),
            run.data.fingerprint(selection.indices),
            {role: data.fingerprint(np.arange(1)) for role, data in run.held_out.items()},
        ]
        if run.config.spurious:
            parts = (run.data, validation)
            inputs.append([part and part.spurious and part.spurious.digest for part in parts])

        def identity(settings: dict[str, float]) -> str:
            return digest([run.backbone.name, options, settings, *inputs])

        self._identity = self._earlier_identity = identity(run.settings)
        earlier = settings_without_fine_tuning(run.backbone.settings, run.hyperparameters)
        if earlier != run.settings:
            self._earlier_identity = identity(earlier)

    def holds_this_run(self) -> bool:
        with suppress(DomiError):  # there is no such file, or loading it will say what is wrong
            stored = read_arrays_file(self.path, "resume").description.get("run")
            return stored in (self._identity, self._earlier_identity)
        return False

    def save(self, phase: Phase, state: State, run_state: RunState) -> None:
        def in_standard_shapes(tree: PyTree, unused_taps: Tree) -> PyTree:
            """Training leaves out the kernels' taps that meet only padding. This puts them back."""
            return _map_bodies(lambda packed: phase.network.unpack(packed, unused_taps), tree)

        initial = run_state.initial_variables["params"]
        arrays = {
            "state": state._replace(
                params=in_standard_shapes(state.params, initial),
                optimiser=in_standard_shapes(state.optimiser, jax.tree.map(np.zeros_like, initial)),
            ),
            "best": in_standard_shapes(run_state.best_weights, initial),
            "representation": run_state.representation,
        }
        description = {
            "run": self._identity,
            "history": run_state.history,
            "best_epoch": run_state.best_epoch,
            "validated_on": self._validation_unit,
        }
        write_arrays_file(self.path, "resume", arrays, description | self._must_match)

    def load(self, run_state: RunState, template: Callable[[int], tuple[Phase, State]]) -> State:
        """Fills `run_state`, and returns the state for the devices.

        For a phase's index, `template` gives that phase and a state with the right structure.
        """
        try:
            file = read_arrays_file(self.path, "resume")
        except DomiError as error:
            raise UnusableResumeError(
                f"{error}. Without that file, training starts afresh"
            ) from error
        stored = upgraded_resume(file.description, file.version, self._code)
        if stored.get("run") == self._earlier_identity != self._identity:
            notices.warning("%s keeps the learning rate that it was begun with.", self.path)
            self._identity = self._earlier_identity
        if stored.get("run") != self._identity or not self._must_match.items() <= stored.items():
            raise UnusableResumeError(
                f"{self.path} belongs to a run with other data or settings, or other code; "
                "repeat those, or write somewhere else"
            )
        notices.info("Going on from %s.", self.path)
        self._validation_unit = stored["validated_on"]
        run_state.history, run_state.best_epoch = stored["history"], stored["best_epoch"]
        phase, state = template(stored["history"][-1]["phase"] - 1)
        best = None if run_state.best_epoch is None else (state.params, state.stats)
        arrays = restore_tree({"state": state, "best": best}, file.tensors, self.path)
        arrays = _map_bodies(phase.network.pack, arrays)
        run_state.best_weights = arrays["best"]
        run_state.representation = file.tensors.get("representation")
        return arrays["state"]


def validation_unit(checkpoint: PathLike | None) -> ValidationUnit:
    """What the run in the checkpoint held out. Without a checkpoint, whole domains.

    Earlier releases wrote a unit even if they held nothing out.
    """
    if checkpoint is not None and Path(checkpoint).exists():
        with suppress(DomiError, KeyError):  # loading it will say what is wrong
            file = read_arrays_file(checkpoint, "resume")
            return upgraded_resume(file.description, file.version, None)["validated_on"]
    return "domains"


def _map_bodies(function: Callable[[Tree], Tree], tree: PyTree) -> PyTree:
    """Applies `function` to the network's body: in the weights, and in the optimiser's moments."""

    def holds_a_body(node: object) -> bool:
        return isinstance(node, dict) and isinstance(node.get("encoder"), dict)

    def visit(node: Tree) -> Tree:
        return node | {"encoder": function(node["encoder"])} if holds_a_body(node) else node

    return jax.tree.map(visit, tree, is_leaf=holds_a_body)
