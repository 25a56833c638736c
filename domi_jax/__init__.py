"""DOMI: choose diverse domains and batches, and train a domain-generalization backbone on them.

The exports are lazy, so that reading a saved `Selection` imports no JAX.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from domi_jax.core import __version__ as __version__

_MODULE_OF = {
    "Comparison": "report",
    "DomainData": "core.data",
    "DomiError": "core.errors",
    "LearnerComparison": "report",
    "Result": "training.result",
    "Selection": "core.selection",
    "choose": "sampling",
    "classes": "labelling.team",
    "colored_mnist": "data.benchmarks.mnist_variants",
    "compare": "study.compare.api",
    "compare_learners": "study.compare.api",
    "domain_features": "selection",
    "embed": "data.embedding",
    "estimate": "prediction.estimate",
    "evaluate": "prediction.evaluate",
    "explain": "prediction.explain.api",
    "load": "loading.api",
    "merge": "labelling.team",
    "rotated": "data.benchmarks.rotated",
    "run_study": "study.paper.running",
    "select": "selection",
    "suggest": "labelling.suggest",
    "train": "training.api",
}
__all__ = list(_MODULE_OF)

if TYPE_CHECKING:
    from domi_jax.core.data import DomainData as DomainData
    from domi_jax.core.errors import DomiError as DomiError
    from domi_jax.core.selection import Selection as Selection
    from domi_jax.data.benchmarks.mnist_variants import colored_mnist as colored_mnist
    from domi_jax.data.benchmarks.rotated import rotated as rotated
    from domi_jax.data.embedding import embed as embed
    from domi_jax.labelling.suggest import suggest as suggest
    from domi_jax.labelling.team import classes as classes
    from domi_jax.labelling.team import merge as merge
    from domi_jax.loading.api import load as load
    from domi_jax.prediction.estimate import estimate as estimate
    from domi_jax.prediction.evaluate import evaluate as evaluate
    from domi_jax.prediction.explain.api import explain as explain
    from domi_jax.report import Comparison as Comparison
    from domi_jax.report import LearnerComparison as LearnerComparison
    from domi_jax.sampling import choose as choose
    from domi_jax.selection import domain_features as domain_features
    from domi_jax.selection import select as select
    from domi_jax.study.compare.api import compare as compare
    from domi_jax.study.compare.api import compare_learners as compare_learners
    from domi_jax.study.paper.running import run_study as run_study
    from domi_jax.training.api import train as train
    from domi_jax.training.result import Result as Result
else:

    def __getattr__(name: str) -> object:
        if name not in _MODULE_OF:
            raise AttributeError(f"module 'domi_jax' has no attribute {name!r}")
        return getattr(import_module(f"domi_jax.{_MODULE_OF[name]}"), name)

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]
