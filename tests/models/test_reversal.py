import jax
import jax.numpy as jnp
import numpy as np

from domi_jax.models import reverse_gradient


def test_reversal_negates_and_scales_the_gradient_under_jit_and_vmap():
    x, strengths = jnp.arange(6.0).reshape(3, 2), jnp.array([0.0, 0.5, 2.0])

    def loss(x, strength):
        return (reverse_gradient(x, strength) ** 2).sum()

    values, gradients = jax.jit(jax.vmap(jax.value_and_grad(loss)))(x, strengths)
    np.testing.assert_allclose(values, (x**2).sum(1))
    np.testing.assert_allclose(gradients, -strengths[:, None] * 2 * x)
    np.testing.assert_allclose(jax.grad(loss)(x[1], 3), -6 * x[1])
