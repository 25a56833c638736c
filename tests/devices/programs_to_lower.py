"""The real programs with the shapes of their arguments, to be lowered for any platform."""

from functools import partial

import jax
import numpy as np

from domi_jax.backbones import Batch
from domi_jax.core.fingerprints import Fingerprinted
from domi_jax.devices.layout import _pmap
from domi_jax.learners.network.feed import Scaling
from domi_jax.learners.network.programs import PredictionProgram, TrainingProgram
from domi_jax.models.augmentation import domainbed
from domi_jax.models.network import Network
from domi_jax.sampling import kernel_matrix, sample_kdpp

DOMAINS, EXAMPLES, CLASSES = 5, 16, 10


def of_shape(shape, dtype):
    return jax.ShapeDtypeStruct(shape, dtype)


def mapped(layout, function, *arguments):
    """As `Layout.map` calls it."""
    seated = jax.tree.map(lambda a: of_shape(layout.shape + a.shape, a.dtype), arguments)
    program = _pmap(
        function, layout.devices, layout.runs_per_device > 1, isinstance(function, TrainingProgram)
    )
    return program, (of_shape(layout.shape[:1], np.int32), *seated)


def _start(backbone, kind, network: Network):
    phase, channels = kind(network, CLASSES, DOMAINS), np.ones(network.input_shape[-1], np.float32)
    state = phase.init(0, network.init(0), backbone.settings, None)
    return phase, state, Scaling(channels, channels)


def training(layout, backbone, network, phase=-1, steps=128):
    phase, state, scaling = _start(backbone, backbone.phases[phase], network)
    rows = (steps, DOMAINS, EXAMPLES)
    batches = Batch(
        of_shape(rows + network.input_shape, np.uint8),
        of_shape(rows, np.int32),
        of_shape(rows, bool),
        of_shape(rows[:2], np.int32),
        of_shape(rows[:1], np.float32),
    )
    program = TrainingProgram(phase, Fingerprinted.of(domainbed))
    return mapped(layout, program, state, scaling, np.int32(0), np.int32(0), batches)


def prediction(layout, backbone, network, rows, chunks=2):
    phase, state, scaling = _start(backbone, backbone.phases[-1], network)
    x = of_shape((chunks, rows, *network.input_shape), np.uint8)
    return mapped(layout, PredictionProgram(phase, "logits"), state.params, state.stats, scaling, x)


def draws(items, k, count):
    """`count` draws of the float32 k-DPP from features, as a user's own program makes them."""

    def draw(keys, features):
        return jax.vmap(partial(sample_kdpp, k=k), (0, None))(keys, kernel_matrix(features))

    return draw, (of_shape((count, 2), np.uint32), of_shape((items, 64), np.float32))
