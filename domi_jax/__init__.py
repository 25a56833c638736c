"""DOMI: choose diverse domains and batches, and train a domain-generalization backbone on them.

The exports are lazy, so that reading a saved `Selection` imports no JAX.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from domi_jax.core import __version__ as __version__

_HOMES = {
    "Comparison": "report",
    "DomainData": "core.data",
    "DomiError": "core.errors",
    "LearnerComparison": "report",
    "Result": "training.result",
    "Selection": "core.selection",
    "choose": "sampling",
    "colored_mnist": "data.benchmarks.mnist_variants",
    "compare": "study.compare.samplers",
    "compare_learners": "study.compare.learners",
    "embed": "data.embedding",
    "estimate": "prediction.estimate",
    "evaluate": "prediction.evaluate",
    "load": "loading.api",
    "rotated": "data.benchmarks.rotated",
    "run_study": "study.paper.running",
    "select": "selection",
    "suggest": "labelling.suggest",
    "train": "training",
}
__all__ = ["Comparison", "DomainData", "DomiError", "Result", "Selection", "choose", "compare"]
__all__ += ["embed", "estimate", "evaluate", "load", "rotated", "run_study", "select", "suggest"]
__all__ += ["LearnerComparison", "colored_mnist", "compare_learners", "train"]

if TYPE_CHECKING:
    from domi_jax.core.data import DomainData
    from domi_jax.core.errors import DomiError
    from domi_jax.core.selection import Selection
    from domi_jax.data.benchmarks.mnist_variants import colored_mnist
    from domi_jax.data.benchmarks.rotated import rotated
    from domi_jax.data.embedding import embed
    from domi_jax.labelling.suggest import suggest
    from domi_jax.loading.api import load
    from domi_jax.prediction.estimate import estimate
    from domi_jax.prediction.evaluate import evaluate
    from domi_jax.report import Comparison, LearnerComparison
    from domi_jax.sampling import choose
    from domi_jax.selection import select
    from domi_jax.study.compare.learners import compare_learners
    from domi_jax.study.compare.samplers import compare
    from domi_jax.study.paper.running import run_study
    from domi_jax.training import train
    from domi_jax.training.result import Result
else:

    def __getattr__(name: str) -> Any:
        if name not in _HOMES:
            raise AttributeError(f"module 'domi_jax' has no attribute {name!r}")
        return getattr(import_module(f"domi_jax.{_HOMES[name]}"), name)

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]
