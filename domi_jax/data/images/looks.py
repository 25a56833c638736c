"""A few plain measures of how a photo looks, in which a person can be told that photos differ."""

import numpy as np

from domi_jax.core.rows import Inputs

_SIDE = 128  # about so many pixels of each side are read
_PHOTOS_AT_ONCE = 64


def looks_of(photos: Inputs, rows: np.ndarray) -> dict[str, np.ndarray]:
    """By name, a value for each of `rows`. Levels are in the units of the pixels."""
    parts = np.array_split(rows, -(-len(rows) // _PHOTOS_AT_ONCE))
    step = -(-max(photos.shape[1:3]) // _SIDE)
    blocks = [_looks(photos[part][:, ::step, ::step].astype(np.float32)) for part in parts]
    return {name: np.concatenate([block[name] for block in blocks]) for name in blocks[0]}


def _looks(pixels: np.ndarray) -> dict[str, np.ndarray]:
    grey = pixels.mean(3)
    looks = {"brightness": grey, "contrast": np.abs(grey - grey.mean((1, 2), keepdims=True))}
    if pixels.shape[3] == 3:
        looks["colourfulness"] = np.ptp(pixels, axis=3)
        looks["warmth of colour"] = pixels[..., 0] - pixels[..., 2]
    if min(grey.shape[1:]) > 1:
        down, across = np.gradient(grey, axis=(1, 2))
        energy = np.maximum((down**2 + across**2).mean((1, 2), keepdims=True), 1e-12)
        looks["sharpness"] = np.sqrt(energy)
        looks["share of upright edges"] = across**2 / energy
        looks["slant to the right"] = 2 * down * across / energy
    return {name: values.mean((1, 2), dtype=float) for name, values in looks.items()}
