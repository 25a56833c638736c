"""The gradient reversal of Ganin and Lempitsky (2015)."""

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike


def reverse_gradient(x: jax.Array, strength: ArrayLike = 1.0) -> jax.Array:
    """`x` on the way forward; the gradient times `-strength` on the way back."""
    return _reverse(x, jnp.asarray(strength, jnp.float32))


@jax.custom_vjp
def _reverse(x: jax.Array, strength: jax.Array) -> jax.Array:
    return x


def _forward(x: jax.Array, strength: jax.Array) -> tuple[jax.Array, jax.Array]:
    return x, strength


def _backward(strength: jax.Array, gradient: jax.Array) -> tuple[jax.Array, jax.Array]:
    return (-strength * gradient).astype(gradient.dtype), jnp.zeros_like(strength)


_reverse.defvjp(_forward, _backward)
