"""Features in, indices out. Nothing here knows a dataset or a model.

`kernels.py` and `kdpp.py` hold the mathematics as traceable functions, and `kernel_matrix` and
`sample_kdpp` offer them to traced code. `choose` and `draw_schedule` check their arguments on the
host and pass a `Request` to one of the `samplers/`. The DPP then runs the same functions as jitted
programs, in float64 and on padded shapes (`programs.py`): `spectrum.py` decomposes a kernel and
draws from it, and `factor.py` approximates one that is too large for that.
"""

from domi_jax.sampling.arguments import KERNELS
from domi_jax.sampling.chooser import SAMPLER_VERSION, Chooser, choose
from domi_jax.sampling.kdpp import sample_kdpp
from domi_jax.sampling.kernels import kernel_matrix, mmd_features
from domi_jax.sampling.request import Request, Sampler
from domi_jax.sampling.samplers import SAMPLERS
from domi_jax.sampling.schedule import draw_schedule
from domi_jax.sampling.similarity import median_distance

__all__ = [
    "KERNELS",
    "SAMPLERS",
    "SAMPLER_VERSION",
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
