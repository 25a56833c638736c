"""Penalties over all pairs of domains, in float32, without a tensor per pair."""

from functools import partial

import chex
import jax
import jax.numpy as jnp

from domi_jax.backbones.base import HIGHEST, masked_mean

MMD_GAMMAS = (1e-3, 1e-2, 1e-1, 1.0, 1e1, 1e2, 1e3)

_einsum = partial(jnp.einsum, precision=HIGHEST)


def coral_penalty(features: jax.Array, mask: jax.Array | None = None) -> jax.Array:
    """The mean over domain pairs of the mean squared difference of means plus that of covariances.

    Args:
        features: `[domains, examples, d]`.
        mask: `[domains, examples]`, False for padding. A domain of one example has no covariance
            and takes part in the means alone; an empty one takes no part.
    """
    features, mask = _masked(features, mask)
    width = features.shape[-1]
    counts = mask.sum(1)
    means = features.sum(1) / jnp.maximum(counts, 1)[:, None]
    mean_term = _mean_pair_distance(means[:, None], counts[:, None] > 0) / width

    # With Cᵢ = RᵢᵀRᵢ, the sum over pairs of ‖Cᵢ−Cⱼ‖² is K·Σ‖Cᵢ‖² − ‖ΣCᵢ‖².
    scale = jax.lax.rsqrt(jnp.maximum(counts - 1.0, 1))
    roots = (features - means[:, None]) * (mask * scale[:, None])[..., None]
    domains = (counts > 1).sum()
    spread = domains * _gram_norms(roots) - _gram_norms(roots.reshape(1, -1, width))
    return mean_term + _per_pair(spread, domains) / width / width


def mmd_penalty(features: jax.Array, mask: jax.Array | None = None) -> jax.Array:
    """The mean over domain pairs of the biased MMD², summed over the kernels exp(−γd²).

    The arguments are those of `coral_penalty`; γ runs over 1e-3, 1e-2, …, 1e3.
    """
    features, mask = _masked(features, mask)
    domains, examples, width = features.shape
    # Centring keeps ‖a‖² + ‖b‖² − 2a·b accurate.
    flat = features.reshape(-1, width) - features.sum((0, 1)) / jnp.maximum(mask.sum(), 1)
    gram = _einsum("id,jd->ij", flat, flat)
    norms = jnp.diagonal(gram)
    distances = jnp.maximum(norms[:, None] + norms - 2 * gram, 0)
    distances = jnp.where(jnp.eye(len(flat), dtype=bool), 0, distances)
    kernel = jnp.asarray(sum(jnp.exp(-gamma * distances) for gamma in MMD_GAMMAS))

    weights = mask / jnp.maximum(mask.sum(1, keepdims=True), 1)
    blocks = _einsum("ia,iajb,jb->ij", weights, kernel.reshape((domains, examples) * 2), weights)
    present = mask.any(1).sum()
    return _per_pair(present * jnp.trace(blocks) - blocks.sum(), present)


def match_penalty(outputs: jax.Array, mask: jax.Array) -> jax.Array:
    """The mean squared distance between `outputs[i, b]` and `outputs[j, b]`."""
    outputs, mask = _masked(outputs, mask)
    return _mean_pair_distance(outputs, mask)


def contrastive_loss(
    features: jax.Array, labels: jax.Array, mask: jax.Array, temperature: jax.Array
) -> jax.Array:
    """The mean over matches `(i, b), (j, b)` of −log(match / (match + all other-class examples)).

    Each term stands for exp(cosine / temperature).
    """
    features, mask = _masked(features, mask)
    unit = features * jax.lax.rsqrt((features**2).sum(-1, keepdims=True) + 1e-12)
    to_all = _einsum("ibd,nd->ibn", unit, unit.reshape(-1, unit.shape[-1])) / temperature
    other_class = (labels[..., None] != labels.ravel()) & mask.ravel()
    negatives = jax.nn.logsumexp(jnp.where(other_class, to_all, -1e9), axis=-1)
    positives = _einsum("ibd,jbd->ijb", unit, unit) / temperature
    pairs = mask[:, None] & mask & ~jnp.eye(len(mask), dtype=bool)[..., None]
    return masked_mean(jax.nn.softplus(negatives[:, None] - positives), pairs)


def _masked(features: jax.Array, mask: jax.Array | None) -> tuple[jax.Array, jax.Array]:
    """Checked float32 features whose padding is zero, and their mask."""
    features = jnp.asarray(features, jnp.float32)
    chex.assert_rank(features, 3)
    mask = jnp.ones(features.shape[:2], bool) if mask is None else jnp.asarray(mask, bool)
    chex.assert_shape(mask, features.shape[:2])
    return jnp.where(mask[..., None], features, 0), mask


def _mean_pair_distance(points: jax.Array, mask: jax.Array) -> jax.Array:
    """The mean of ‖points[i, b] − points[j, b]‖² over i < j and b; masked points must be zero."""
    counts = mask.sum(0)
    centres = points.sum(0) / jnp.maximum(counts, 1)[:, None]
    scatter = jnp.where(mask, ((points - centres) ** 2).sum(-1), 0).sum(0)
    return (counts * scatter).sum() / jnp.maximum((counts * (counts - 1) / 2).sum(), 1)


def _gram_norms(matrices: jax.Array) -> jax.Array:
    """Σ‖RᵀR‖², through RRᵀ where that is smaller."""
    rows, columns = matrices.shape[1:]
    product = "kid,kjd->kij" if rows < columns else "kni,knj->kij"
    return (_einsum(product, matrices, matrices) ** 2).sum()


def _per_pair(total: jax.Array, domains: jax.Array) -> jax.Array:
    """A sum over the pairs of so many domains, as a mean. It is 0 if there is no pair."""
    pairs = domains * (domains - 1) / 2
    return jnp.where(pairs > 0, jnp.maximum(total, 0) / jnp.maximum(pairs, 1), 0)
