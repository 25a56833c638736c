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
    """The sizes and the kind of a transformer's blocks.

    Attributes:
        hidden: the width inside a block's MLP.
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
    config: BlockConfig
    is_first: bool = False

    @nn.compact
    def __call__(self, x: jax.Array, mask: jax.Array | None, first_only: bool) -> jax.Array:
        """`x` is `[n, tokens, width]`. `mask [n, tokens, tokens]` says who attends to whom."""
        norm1, norm2 = self.config.norm("norm1"), self.config.norm("norm2")
        queries = slice(1 if first_only else None)
        if self.config.norm_first:
            x = x[:, queries] + self._attend(norm1(x), mask, queries)
            return x + self._mlp(norm2(x))
        x = norm1(x[:, queries] + self._attend(x, mask, queries))
        return norm2(x + self._mlp(x))

    @nn.nowrap
    def _attend(self, x: jax.Array, mask: jax.Array | None, queries: slice) -> jax.Array:
        width, heads = self.config.width, self.config.heads
        query, key, value = (
            self._dense(tokens, width, name)
            .reshape(len(x), -1, heads, width // heads)
            .swapaxes(1, 2)
            for name, tokens in {"query": x[:, queries], "key": x, "value": x}.items()
        )
        scores = (query * (width // heads) ** -0.5) @ key.swapaxes(2, 3)
        if mask is not None:
            scores = jnp.where(mask[:, None, queries], scores, -jnp.inf)
        weights = jnp.exp(scores - scores.max(-1, keepdims=True))
        # The softmax divides after the product, where there are fewer numbers.
        mixed = (weights @ value) / weights.sum(-1, keepdims=True)
        return self._dense(mixed.swapaxes(1, 2).reshape(len(x), -1, width), width, "attended")

    @nn.nowrap
    def _mlp(self, x: jax.Array) -> jax.Array:
        x = self._dense(x, self.config.hidden * (1 + self.config.gated), "up")
        if self.config.gated:
            gate, x = jnp.split(x, 2, axis=-1)
            return self._dense(nn.silu(gate) * x, self.config.width, "down")
        # The exact GELU. JAX's own takes the slower erfc, for a tail that does not matter here.
        return self._dense(0.5 * x * (1 + jax.lax.erf(x * 0.5**0.5)), self.config.width, "down")

    @nn.nowrap
    def _dense(self, x: jax.Array, features: int, name: str) -> jax.Array:
        # In DINOv2, rounding this one layer's inputs harms some photos more than all others do.
        may_round = not (self.is_first and self.config.norm_first and name == "down")
        if may_round and self.is_mutable_collection(PEAKS):
            self.put_variable(PEAKS, name, jnp.abs(x).max((0, 1)))
        in_8_bits = may_round and self.config.int8
        layer = Int8Dense(name=name) if in_8_bits else nn.Dense(features, name=name)
        return _by_token(layer, x)


def _by_token(layer: nn.Module, x: jax.Array) -> jax.Array:
    """The layer on all tokens as the rows of one matrix."""
    return layer(x.reshape(-1, x.shape[-1])).reshape(*x.shape[:-1], -1)


class Transformer(nn.Module):
    """Gives each block's output. With `first_only`, the last one computes only the first token."""

    config: BlockConfig

    @nn.compact
    def __call__(
        self, x: jax.Array, mask: jax.Array | None = None, first_only: bool = False
    ) -> list[jax.Array]:
        outputs = []
        for number in range(self.config.depth):
            last = number == self.config.depth - 1
            x = TransformerBlock(self.config, number == 0, name=str(number))(
                x, mask, first_only and last
            )
            outputs.append(x)
        return outputs


class VisionTransformer(nn.Module):
    """Normalised photos `[n, h, w, 3]` to their class tokens `[n, width]`.

    Attributes:
        patch: the side of a patch, in pixels.
        grid: the side of the square of learnt positions, which is resized to the photos' patches.
        registers: learnt tokens that follow the class token. With it they are the *leading* ones.
        middle_layer: each token is followed by the patches after five sixths of the blocks,
            averaged over each quarter of the photo. That makes it `[n, 5 * width]`.
    """

    config: BlockConfig
    patch: int
    grid: int
    registers: int = 0
    middle_layer: bool = False

    @nn.compact
    def __call__(self, photos: jax.Array) -> jax.Array:
        chex.assert_shape(photos, (None, None, None, 3))
        count, patch, width = len(photos), self.patch, self.config.width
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
        layers = Transformer(self.config, name="blocks")(x, first_only=True)
        norm = self.config.norm("norm")
        token = norm(layers[-1][:, 0])
        if not self.middle_layer:
            return token
        middle = norm(layers[5 * len(layers) // 6 - 1][:, len(leading) :])
        quarters = np.kron(_halves(down), _halves(across)) @ middle
        return jnp.hstack([token, quarters.reshape(count, -1)])


class TextTransformer(nn.Module):
    """Rows of tokens, each with several texts, to embeddings `[n, texts_per_row, width]`.

    Attributes:
        pooling: "mean", "cls" or "max", over a text's tokens.
        normalise: scale each vector to length 1.
        unpooled_tokens: how many of a text's first tokens stay out of a mean or a maximum.
    """

    config: BlockConfig
    vocabulary_size: int
    max_tokens: int
    pooling: str = "mean"
    normalise: bool = False
    texts_per_row: int = 16
    unpooled_tokens: int = 0

    @nn.compact
    def __call__(self, tokens: jax.Array, positions: jax.Array, text_ids: jax.Array) -> jax.Array:
        """Per token, its position within its text, and that text's number, or -1 for padding."""
        chex.assert_equal_shape([tokens, positions, text_ids])
        x = nn.Embed(self.vocabulary_size, self.config.width, name="words")(tokens)
        x += nn.Embed(self.max_tokens, self.config.width, name="positions")(positions)
        mask = text_ids[:, :, None] == text_ids[:, None]
        x = Transformer(self.config, name="blocks")(self.config.norm("norm")(x), mask)[-1]
        pooled = text_ids[:, None] == jnp.arange(self.texts_per_row)[:, None]
        if self.pooling == "cls":
            pooled &= positions[:, None] == 0
        elif self.unpooled_tokens:
            pooled &= positions[:, None] >= self.unpooled_tokens
        if self.pooling == "max":
            x = jnp.where(pooled[..., None], x[:, None], x.min()).max(2)
        else:
            x = (pooled / jnp.maximum(pooled.sum(-1, keepdims=True), 1)) @ x
        if self.normalise:
            x /= jnp.maximum(jnp.linalg.norm(x, axis=-1, keepdims=True), 1e-12)
        return x


def _halves(count: int) -> np.ndarray:
    """The mean of each half of a line, as a matrix `[2, count]`. They share a middle element."""
    in_first = np.clip(count / 2 - np.arange(count), 0, 1)
    return (np.stack([in_first, 1 - in_first]) / (count / 2)).astype(np.float32)


def _bicubic(old: int, new: int) -> np.ndarray:
    """PyTorch's resizing as a matrix `[new, old]`: a = −0.75, edges clamped. JAX's is 18% off."""
    centres = (np.arange(new) + 0.5) * old / new - 0.5
    taps = np.floor(centres)[:, None] + np.arange(-1, 3)
    d, a = np.abs(taps - centres[:, None]), -0.75
    weights = np.where(d <= 1, ((a + 2) * d - a - 3) * d * d + 1, a * (((d - 5) * d + 8) * d - 4))
    return np.einsum("nt,nto->no", weights, np.eye(old)[taps.clip(0, old - 1).astype(int)])


def _antialiased(old: int, new: int) -> np.ndarray:
    """Pillow's resizing as a matrix `[new, old]`, which the models with registers use."""
    identity = Image.fromarray(np.eye(old, dtype=np.float32))
    return np.asarray(identity.resize((old, new), Image.Resampling.BICUBIC))
