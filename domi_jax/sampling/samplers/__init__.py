"""The built-in samplers: modules whose `prepare` turns a `Request` into a `PreparedSampler`."""

from collections.abc import Callable

import numpy as np

from domi_jax.core.errors import DomiError, check_choice
from domi_jax.sampling.request import PreparedSampler, Request, Sampler
from domi_jax.sampling.samplers import coverage, dpp, greedy, kcenter, uniform

_REGISTRY: dict[str, Callable[[Request], PreparedSampler]] = {
    "dpp": dpp.prepare,
    "greedy": greedy.prepare,
    "kcenter": kcenter.prepare,
    "coverage": coverage.prepare,
    "random": uniform.prepare,
}
SAMPLERS = tuple(_REGISTRY)


def find_sampler(sampler: str | Sampler) -> tuple[str, Callable[[Request], PreparedSampler]]:
    """The name and the `prepare` of a built-in sampler, or of a user's function."""
    if not callable(sampler):
        check_choice("sampler", sampler, SAMPLERS)
        return sampler, _REGISTRY[sampler]
    name = getattr(sampler, "__name__", type(sampler).__name__)

    def prepare(request: Request) -> PreparedSampler:
        def draw(rng: np.random.Generator, lists: int) -> np.ndarray:
            return np.stack(
                [_checked_rows(name, request, sampler(request, rng)) for _ in range(lists)]
            )

        return PreparedSampler(draw, {"path": "custom"})

    return name, prepare


def _checked_rows(name: str, request: Request, answer: object) -> np.ndarray:
    rows = np.asarray(answer)
    is_k_integers = rows.shape == (request.k,) and rows.dtype.kind in "iu"
    if not is_k_integers or len(np.intersect1d(rows, request.candidates)) != request.k:
        shown = np.array2string(rows.ravel(), threshold=12, max_line_width=10**6)
        raise DomiError(
            f"sampler {name!r} must return {request.k} different rows of request.candidates, "
            f"not {shown}"
        )
    return rows
