"""What a run has reached at the end of an epoch, and the file from which it goes on."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import jax
import numpy as np

from domi_jax.backbones import Phase, State
from domi_jax.core.errors import DomiError
from domi_jax.core.files import PathLike
from domi_jax.core.progress import notices
from domi_jax.core.records import digest
from domi_jax.learners.files import read_checkpoint, restore, write_checkpoint
from domi_jax.learners.network.run import NetworkRun
from domi_jax.legacy.documents import upgraded_resume
from domi_jax.models.network import Tree
from domi_jax.scoring.holdout import Spare


class UnusableResumeError(DomiError):
    """The file is damaged, or belongs to another run."""


@dataclass
class RunState:
    """The part of a run that lives on the host."""

    encoder: Tree  # the initial variables, in standard shapes
    history: list[dict[str, Any]] = field(default_factory=list)
    best_epoch: int | None = None
    best: Tree | None = None  # params and stats at `best_epoch`
    answers: dict[str, Any] = field(default_factory=dict)  # of the kept weights, by role
    representation: np.ndarray | None = None  # what matches are inferred from
    failure: str | None = None


class ResumeFile:
    """Holds one run's latest epoch, in standard shapes like every stored weight."""

    def __init__(self, path: PathLike, run: NetworkRun, code: str | None) -> None:
        self.path = path
        selection = run.selection
        self._further = {"task": run.data.task, "code": code}
        shared = run.validation is not None and run.validation.in_domains(selection.domains).any()
        self._validated_on = "rows" if shared else "domains"
        before = [run.backbone.name, run.config.describe()]
        after = [
            int(run.seed),
            run.pretrained and float(run.pretrained["params"]["conv1"]["kernel"].sum()),
            selection.lists,
            selection.batch_rows.tolist(),
            None if selection.schedule is None else selection.schedule.tolist(),
            run.data.fingerprint(selection.indices),
            {role: data.fingerprint(np.arange(1)) for role, data in run.held_out.items()},
        ]
        self._identity = digest([*before, run.settings, *after])
        # A run that was begun without the rate for fine-tuning goes on at the rate in its file.
        usual = {**run.backbone.settings, **run.hyperparameters}
        self._untuned = None if usual == run.settings else digest([*before, usual, *after])

    def holds_this_run(self) -> bool:
        with suppress(DomiError):  # there is no such file, or loading it will say what is wrong
            stored = read_checkpoint(self.path, "resume")[1].get("run", "")
            return stored in (self._identity, self._untuned)
        return False

    def save(self, phase: Phase, state: State, trail: RunState) -> None:
        def standard(tree: Tree, dead_taps: Tree) -> Tree:
            return _map_encoders(lambda packed: phase.network.unpack(packed, dead_taps), tree)

        initial = trail.encoder["params"]
        tree = {
            "state": state._replace(
                params=standard(state.params, initial),
                optimiser=standard(state.optimiser, jax.tree.map(np.zeros_like, initial)),
            ),
            "best": standard(trail.best, initial),
            "representation": trail.representation,
        }
        about = {"run": self._identity, "history": trail.history, "best_epoch": trail.best_epoch}
        about |= {"validated_on": self._validated_on}
        write_checkpoint(self.path, "resume", tree, about | self._further)

    def load(self, trail: RunState, fresh: Callable[[int], tuple[Phase, State]]) -> State:
        """Fills `trail` and returns the state. `fresh` gives a phase and a state of its form."""
        try:
            tensors, about, version = read_checkpoint(self.path, "resume")
        except DomiError as error:
            raise UnusableResumeError(
                f"{error}. Without that file, training starts afresh"
            ) from error
        stored = upgraded_resume(about, version, self._further["code"])
        if self._untuned and about.get("run") == self._untuned:
            notices.warning("%s keeps the learning rate that it was begun with.", self.path)
            self._identity = self._untuned
        if about.get("run") != self._identity or not self._further.items() <= stored.items():
            raise UnusableResumeError(
                f"{self.path} belongs to a run with other data or settings, or other code; "
                "repeat those, or write somewhere else"
            )
        notices.info("Going on from %s.", self.path)
        trail.history, trail.best_epoch = about["history"], about["best_epoch"]
        phase, state = fresh(trail.history[-1]["phase"] - 1)
        best = None if trail.best_epoch is None else (state.params, state.stats)
        tree = restore({"state": state, "best": best}, tensors, self.path)
        tree = _map_encoders(phase.network.pack, tree)
        trail.best, trail.representation = tree["best"], tensors.get("representation")
        return tree["state"]


def validation_unit(checkpoint: PathLike | None) -> Spare:
    """What to hold out: whole domains, unless a run that has begun held out rows."""
    if checkpoint is not None and Path(checkpoint).exists():
        with suppress(DomiError, KeyError):  # loading it will say what is wrong
            _, about, version = read_checkpoint(checkpoint, "resume")
            return upgraded_resume(about, version, None)["validated_on"]
    return "domains"


def _map_encoders(function: Callable[[Tree], Tree], tree: Tree) -> Tree:
    """Applies `function` to the encoder in the weights and in each of the optimiser's moments."""

    def holds_one(node: Any) -> bool:
        return isinstance(node, dict) and isinstance(node.get("encoder"), dict)

    def visit(node: Any) -> Any:
        return node | {"encoder": function(node["encoder"])} if holds_one(node) else node

    return jax.tree.map(visit, tree, is_leaf=holds_one)
