"""The built-in samplers. Each is a module whose `prepare` turns a `Request` into a `Prepared`."""

from collections.abc import Callable

import numpy as np

from domi_jax.core.errors import DomiError, check_choice
from domi_jax.sampling.request import Prepared, Request, Sampler
from domi_jax.sampling.samplers import coverage, dpp, greedy, kcenter, uniform

_REGISTRY: dict[str, Callable[[Request], Prepared]] = {
    "dpp": dpp.prepare,
    "greedy": greedy.prepare,
    "kcenter": kcenter.prepare,
    "coverage": coverage.prepare,
    "random": uniform.prepare,
}
SAMPLERS = tuple(_REGISTRY)


def find(sampler: str | Sampler) -> tuple[str, Callable[[Request], Prepared]]:
    """The name and the `prepare` of a built-in sampler, or of a user's function."""
    if not callable(sampler):
        check_choice("sampler", sampler, SAMPLERS)
        return sampler, _REGISTRY[sampler]
    name = getattr(sampler, "__name__", type(sampler).__name__)

    def prepare(request: Request) -> Prepared:
        def draw(rng: np.random.Generator, lists: int) -> np.ndarray:
            return np.stack([_checked(name, request, sampler(request, rng)) for _ in range(lists)])

        return Prepared(draw, {"path": "custom"})

    return name, prepare


def _checked(name: str, request: Request, answer: object) -> np.ndarray:
    rows = np.asarray(answer)
    fits = rows.shape == (request.k,) and rows.dtype.kind in "iu"
    if not fits or len(np.intersect1d(rows, request.candidates)) != request.k:
        shown = np.array2string(rows.ravel(), threshold=12, max_line_width=10**6)
        raise DomiError(
            f"sampler {name!r} must return {request.k} different rows of request.candidates, "
            f"not {shown}"
        )
    return rows
