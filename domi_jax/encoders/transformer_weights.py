"""Transformers and their parameters, from the config and the tensors that Hugging Face saves."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from domi_jax.core.errors import DomiError
from domi_jax.encoders.resnet_weights import read_tensors
from domi_jax.encoders.transformer import BlockConfig, TextTransformer, VisionTransformer
from domi_jax.models.network import Tree

Config = Mapping[str, Any]
"""The content of a config.json."""

# For each layer of our block, its name in the file.
_DINOV2_LAYERS = {
    "query": "attention.attention.query",
    "key": "attention.attention.key",
    "value": "attention.attention.value",
    "attended": "attention.output.dense",
    "up": "mlp.fc1",
    "down": "mlp.fc2",
    "norm1": "norm1",
    "norm2": "norm2",
}
_SWIGLU_LAYERS = {"up": "mlp.weights_in", "down": "mlp.weights_out"}
_BERT_LAYERS = {
    "query": "attention.self.query",
    "key": "attention.self.key",
    "value": "attention.self.value",
    "attended": "attention.output.dense",
    "up": "intermediate.dense",
    "down": "output.dense",
    "norm1": "attention.output.LayerNorm",
    "norm2": "output.LayerNorm",
}
_TENSORFLOW_NAMES = {"gamma": "weight", "beta": "bias"}  # in the first BERT checkpoints


def _vision_module(config: Config, grid: int) -> VisionTransformer:
    hidden = int(config["hidden_size"] * config.get("mlp_ratio", 4))
    if gated := config.get("use_swiglu_ffn", False):
        hidden = (int(hidden * 2 / 3) + 7) // 8 * 8
    block_config = _block_config(
        config, hidden, config.get("layer_norm_eps", 1e-6), norm_first=True, gated=gated
    )
    return VisionTransformer(
        block_config, config["patch_size"], grid, config.get("num_register_tokens", 0)
    )


def text_module(config: Config, pooling: str, normalise: bool) -> TextTransformer:
    epsilon = config.get("layer_norm_eps", 1e-12)
    block_config = _block_config(config, config["intermediate_size"], epsilon, norm_first=False)
    return TextTransformer(
        block_config, config["vocab_size"], config["max_position_embeddings"], pooling, normalise
    )


def _block_config(
    config: Config, hidden: int, epsilon: float, norm_first: bool, gated: bool = False
) -> BlockConfig:
    supported = {"hidden_act": "gelu", "position_embedding_type": "absolute", "is_decoder": False}
    for key, value in supported.items():
        if config.get(key, value) != value:
            raise DomiError(f"its {key} is {config[key]!r}, and only {value!r} is supported")
    width, depth = config["hidden_size"], config["num_hidden_layers"]
    heads = config["num_attention_heads"]
    return BlockConfig(width, depth, heads, hidden, epsilon, norm_first, gated)


def vision_model(config: Config, files: list[Path]) -> tuple[VisionTransformer, Tree]:
    """DINOv2 and its parameters. Each layer scale is folded into the layer before it."""
    tensors = _tensors(files, ("dinov2.", "dinov2_with_registers."))
    positions = tensors["embeddings.position_embeddings"][0]
    module = _vision_module(config, math.isqrt(len(positions) - 1))
    block_config = module.config
    blocks = _blocks(
        tensors, block_config, _DINOV2_LAYERS | (_SWIGLU_LAYERS if block_config.gated else {})
    )
    for number, block in blocks.items():
        for branch, name in enumerate(("attended", "down"), 1):
            scale = tensors[f"encoder.layer.{number}.layer_scale{branch}.lambda1"]
            block[name] = {key: value * scale for key, value in block[name].items()}
    leading = [tensors["embeddings.cls_token"][0] + positions[0]]
    leading += [tensors["embeddings.register_tokens"][0]] if module.registers else []
    patches = "embeddings.patch_embeddings.projection"
    kernel = tensors[f"{patches}.weight"].transpose(2, 3, 1, 0).reshape(-1, block_config.width)
    return module, {
        "patches": {"kernel": kernel, "bias": tensors[f"{patches}.bias"]},
        "positions": positions[1:].reshape(module.grid, module.grid, -1),
        "leading": np.vstack(leading),
        "blocks": blocks,
        "norm": _layer(tensors, "layernorm"),
    }


def text_params(module: TextTransformer, files: list[Path]) -> Tree:
    tensors = _tensors(files, ("bert.",))
    words, positions, types = (
        tensors[f"embeddings.{name}_embeddings.weight"]
        for name in ("word", "position", "token_type")
    )
    return {
        "words": {"embedding": words},
        "positions": {"embedding": positions + types[0]},
        "norm": _layer(tensors, "embeddings.LayerNorm"),
        "blocks": _blocks(tensors, module.config, _BERT_LAYERS),
    }


def _tensors(files: list[Path], prefixes: tuple[str, ...]) -> dict[str, np.ndarray]:
    """In float32, without the `prefixes` that names have in a model saved with a head."""
    tensors = {}
    for name, tensor in read_tensors(files).items():
        *path, last = name.split(".")[name.startswith(prefixes) :]
        tensors[".".join([*path, _TENSORFLOW_NAMES.get(last, last)])] = np.asarray(
            tensor, np.float32
        )
    return tensors


def _blocks(
    tensors: Mapping[str, np.ndarray], block_config: BlockConfig, names: Mapping[str, str]
) -> Tree:
    if any(name.startswith(f"encoder.layer.{block_config.depth}.") for name in tensors):
        raise DomiError(f"it has more blocks than the {block_config.depth} of its config.json")
    return {
        str(number): {
            ours: _layer(tensors, f"encoder.layer.{number}.{theirs}")
            for ours, theirs in names.items()
        }
        for number in range(block_config.depth)
    }


def _layer(tensors: Mapping[str, np.ndarray], name: str) -> Tree:
    weight = tensors[f"{name}.weight"]
    bias = tensors.get(f"{name}.bias", np.zeros(len(weight), np.float32))
    return {"kernel" if weight.ndim == 2 else "scale": weight.T, "bias": bias}
