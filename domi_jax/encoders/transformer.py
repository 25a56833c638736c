"""One transformer encoder, which serves as DINOv2 for photos and as BERT for text."""

from dataclasses import dataclass

import chex
import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from PIL import Image

from domi_jax.encoders.int8 import PEAKS, Int8Dense


@dataclass(frozen=True)
class BlockConfig:
    """The form of a transformer's blocks.

    Attributes:
        norm_first: normalise a branch's input, as DINOv2 does, or else each sum, as BERT does.
        gated: the MLP is SwiGLU, and not GELU.
        int8: its dense layers compute in 8 bits.
    """

    width: int
    depth: int
    heads: int
    hidden: int
    epsilon: float
    norm_first: bool
    gated: bool = False
    int8: bool = False

    def norm(self, name: str) -> nn.LayerNorm:
        # The one-pass variance loses digits on the few huge activations that these models have.
        return nn.LayerNorm(self.epsilon, use_fast_variance=False, name=name)


class TransformerBlock(nn.Module):
    form: BlockConfig
    is_first: bool = False

    @nn.compact
    def __call__(self, x: jax.Array, sees: jax.Array | None, first_only: bool) -> jax.Array:
        """`x` is `[n, tokens, width]`, and `sees` `[n, tokens, tokens]`."""
        before, after = self.form.norm("norm1"), self.form.norm("norm2")
        wanted = slice(1 if first_only else None)
        if self.form.norm_first:
            x = x[:, wanted] + self._attend(before(x), sees, wanted)
            return x + self._mlp(after(x))
        x = before(x[:, wanted] + self._attend(x, sees, wanted))
        return after(x + self._mlp(x))

    @nn.nowrap
    def _attend(self, x: jax.Array, sees: jax.Array | None, wanted: slice) -> jax.Array:
        width, heads = self.form.width, self.form.heads
        query, key, value = (
            self._dense(tokens, width, name)
            .reshape(len(x), -1, heads, width // heads)
            .swapaxes(1, 2)
            for name, tokens in {"query": x[:, wanted], "key": x, "value": x}.items()
        )
        scores = (query * (width // heads) ** -0.5) @ key.swapaxes(2, 3)
        if sees is not None:
            scores = jnp.where(sees[:, None, wanted], scores, -jnp.inf)
        weights = jnp.exp(scores - scores.max(-1, keepdims=True))
        mixed = (weights @ value) / weights.sum(-1, keepdims=True)  # fewer divisions than before it
        return self._dense(mixed.swapaxes(1, 2).reshape(len(x), -1, width), width, "attended")

    @nn.nowrap
    def _mlp(self, x: jax.Array) -> jax.Array:
        x = self._dense(x, self.form.hidden * (1 + self.form.gated), "up")
        if self.form.gated:
            gate, x = jnp.split(x, 2, axis=-1)
            return self._dense(nn.silu(gate) * x, self.form.width, "down")
        # The exact GELU. JAX's own takes the slower erfc, for a tail that does not matter here.
        return self._dense(0.5 * x * (1 + jax.lax.erf(x * 0.5**0.5)), self.form.width, "down")

    @nn.nowrap
    def _dense(self, x: jax.Array, features: int, name: str) -> jax.Array:
        # In DINOv2, rounding this one layer's inputs costs some photos more than all others do.
        may_round = not (self.is_first and self.form.norm_first and name == "down")
        if may_round and self.is_mutable_collection(PEAKS):
            self.put_variable(PEAKS, name, jnp.abs(x).max((0, 1)))
        in_8_bits = may_round and self.form.int8
        layer = Int8Dense(name=name) if in_8_bits else nn.Dense(features, name=name)
        return _by_token(layer, x)


def _by_token(layer: nn.Module, x: jax.Array) -> jax.Array:
    return layer(x.reshape(-1, x.shape[-1])).reshape(*x.shape[:-1], -1)


class Transformer(nn.Module):
    """With `first_only`, the last block computes only the first token, which is all it returns."""

    form: BlockConfig

    @nn.compact
    def __call__(
        self, x: jax.Array, sees: jax.Array | None = None, first_only: bool = False
    ) -> jax.Array:
        for number in range(self.form.depth):
            last = number == self.form.depth - 1
            x = TransformerBlock(self.form, number == 0, name=str(number))(
                x, sees, first_only and last
            )
        return x


class VisionTransformer(nn.Module):
    """Normalised photos `[n, h, w, 3]` to their class tokens `[n, width]`.

    Its positions are a square `grid`, which is resized to that of the photos' patches.
    """

    form: BlockConfig
    patch: int
    grid: int
    registers: int = 0

    @nn.compact
    def __call__(self, photos: jax.Array) -> jax.Array:
        chex.assert_shape(photos, (None, None, None, 3))
        count, patch, width = len(photos), self.patch, self.form.width
        down, across = (side // patch for side in photos.shape[1:3])
        patches = photos[:, : down * patch, : across * patch]
        patches = patches.reshape(count, down, patch, across, patch * 3).swapaxes(2, 3)
        x = _by_token(nn.Dense(width, name="patches"), patches.reshape(count, down * across, -1))
        positions = self.param("positions", nn.initializers.normal(), (self.grid, self.grid, width))
        resizing = _antialiased if self.registers else _bicubic
        weights = (resizing(self.grid, side).astype(np.float32) for side in (down, across))
        x += jnp.einsum("ij,kl,jld->ikd", *weights, positions).reshape(-1, width)
        leading = self.param("leading", nn.initializers.normal(), (1 + self.registers, width))
        x = jnp.concatenate([jnp.broadcast_to(leading, (count, *leading.shape)), x], axis=1)
        x = Transformer(self.form, name="blocks")(x, first_only=True)
        return self.form.norm("norm")(x[:, 0])


class TextTransformer(nn.Module):
    """Rows of tokens, each holding up to `texts` texts, to vectors `[n, texts, width]`.

    Attributes:
        pooling: "mean", "cls" or "max", over a text's tokens.
        unit: scale each vector to length 1.
        unpooled: how many of a text's first tokens stay out of a mean or a maximum.
    """

    form: BlockConfig
    vocabulary: int
    longest: int
    pooling: str = "mean"
    unit: bool = False
    texts: int = 16
    unpooled: int = 0

    @nn.compact
    def __call__(self, tokens: jax.Array, places: jax.Array, owners: jax.Array) -> jax.Array:
        """`places` count within a text. `owners` number a row's texts, with -1 for padding."""
        chex.assert_equal_shape([tokens, places, owners])
        x = nn.Embed(self.vocabulary, self.form.width, name="words")(tokens)
        x += nn.Embed(self.longest, self.form.width, name="positions")(places)
        sees = owners[:, :, None] == owners[:, None]
        x = Transformer(self.form, name="blocks")(self.form.norm("norm")(x), sees)
        pooled = owners[:, None] == jnp.arange(self.texts)[:, None]
        if self.pooling == "cls":
            pooled &= places[:, None] == 0
        elif self.unpooled:
            pooled &= places[:, None] >= self.unpooled
        if self.pooling == "max":
            x = jnp.where(pooled[..., None], x[:, None], x.min()).max(2)
        else:
            x = (pooled / jnp.maximum(pooled.sum(-1, keepdims=True), 1)) @ x
        return (
            x / jnp.maximum(jnp.linalg.norm(x, axis=-1, keepdims=True), 1e-12) if self.unit else x
        )


def _bicubic(old: int, new: int) -> np.ndarray:
    """`[new, old]`: PyTorch's resizing, with a = −0.75 and clamped edges. JAX's is 18% off."""
    centres = (np.arange(new) + 0.5) * old / new - 0.5
    taps = np.floor(centres)[:, None] + np.arange(-1, 3)
    d, a = np.abs(taps - centres[:, None]), -0.75
    weights = np.where(d <= 1, ((a + 2) * d - a - 3) * d * d + 1, a * (((d - 5) * d + 8) * d - 4))
    return np.einsum("nt,nto->no", weights, np.eye(old)[taps.clip(0, old - 1).astype(int)])


def _antialiased(old: int, new: int) -> np.ndarray:
    """The same for the models with registers, which resize as Pillow does."""
    identity = Image.fromarray(np.eye(old, dtype=np.float32))
    return np.asarray(identity.resize((old, new), Image.Resampling.BICUBIC))
