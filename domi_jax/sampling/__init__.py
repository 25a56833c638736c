"""Features in, indices out. Nothing here knows a dataset or a model.

`kernel_matrix` and `sample_kdpp` are JAX functions, for use inside traced code. The rest runs on
the host in float64: its sizes change with every call, so a compilation would cost more than the
draw, and the eigenvalues that decide a large draw lie below float32's resolution.
"""

from domi_jax.sampling.chooser import Chooser, choose
from domi_jax.sampling.fourier import mmd_features
from domi_jax.sampling.kdpp import sample_kdpp
from domi_jax.sampling.kernels import kernel_matrix
from domi_jax.sampling.options import KERNELS
from domi_jax.sampling.request import Request, Sampler
from domi_jax.sampling.samplers import SAMPLERS
from domi_jax.sampling.schedule import draw_schedule
from domi_jax.sampling.similarity import median_distance

__all__ = [
    "KERNELS",
    "SAMPLERS",
    "Chooser",
    "Request",
    "Sampler",
    "choose",
    "draw_schedule",
    "kernel_matrix",
    "median_distance",
    "mmd_features",
    "sample_kdpp",
]
