"""Refuses `spurious` for a user's backbone that would silently ignore it."""

import jax
import jax.numpy as jnp
from jax.interpreters.partial_eval import dce_jaxpr

from domi_jax.backbones import Batch
from domi_jax.core.errors import DomiError, keyword
from domi_jax.devices.layout import Layout
from domi_jax.learners.network.run import NetworkRun
from domi_jax.learners.network.trained import make_phase


def check_reads_offsets(run: NetworkRun) -> None:
    """Traces one step of the last phase, and sees whether the weights depend on the offsets."""
    network, state = run.network(Layout.one_run()).on_one_device(), None
    variables = network.init(0)
    for kind in run.backbone.phases:
        phase = make_phase(kind, network, len(run.data.class_names), run.domains)
        state = phase.init(0, variables, run.step_settings, state)

    def next_weights(offsets: jax.Array) -> object:
        assert state is not None
        x, y = jnp.zeros((2, 2, *phase.network.input_shape)), jnp.zeros((2, 2), int)
        batch = Batch(x, y, y == 0, jnp.arange(2), jnp.float32(0), offsets)
        return phase.step(jax.random.key(0), state, batch)[0].params

    jaxpr = jax.make_jaxpr(next_weights)(jnp.zeros((2, 2, phase.classes))).jaxpr
    _, (is_read,) = dce_jaxpr(jaxpr, [True] * len(jaxpr.outvars))
    if not is_read:
        raise DomiError(
            f"the loss of {run.backbone.name} would ignore {keyword('spurious')}; build it on "
            "Phase.example_losses, or pass its logits through batch.shifted"
        )
