"""Convolution of a small map with few multiplications.

A zero-padded convolution is bilinear, so it can be written `out @ ((taps @ w) * (pixels @ x))`
for three constant matrices. Each entry of the middle product is one channel-mixing matmul, and
a good choice of matrices needs few: for a 3×3 kernel, 94 in place of 441 on a 7×7 map, 37 in
place of 144 on 4×4, and 9 in place of 36 on 2×2.
"""

from functools import cache
from typing import NamedTuple

import numpy as np


class Factors(NamedTuple):
    """The three constant matrices."""

    pixels: np.ndarray  # [products, height * width]
    taps: np.ndarray  # [products, 9]
    out: np.ndarray  # [height * width, products]


@cache
def factors(height: int, width: int) -> Factors:
    """The matrices for a 3×3 kernel with stride 1 and one pixel of padding."""
    return _karatsuba() if (height, width) == (2, 2) else _fourier(height, width)


def _karatsuba() -> Factors:
    """Three products in place of four along each axis of a 2×2 map."""
    pixels = np.array([[1, 1], [0, 1], [1, 0]])
    taps = np.array([[0, 1, 0], [0, -1, 1], [1, -1, 0]])
    out = np.array([[1, 1, 0], [1, 0, 1]])
    return Factors(np.kron(pixels, pixels), np.kron(taps, taps), np.kron(out, out))


def _fourier(height: int, width: int) -> Factors:
    """A cyclic convolution by the discrete Fourier transform, in real numbers.

    The map gets one more row and column of zeros, which serve as the padding on both sides.
    Winograd's real points would save a tenth more, but lose digits on a 7×7 map.
    """
    period = np.array([height + 1, width + 1])
    positions = np.array(list(np.ndindex(height, width)))
    offsets = np.array(list(np.ndindex(3, 3))) - 1
    products = []
    for frequency in np.ndindex(*period):
        mirror = tuple(-np.array(frequency) % period)
        phase_step = 2j * np.pi * np.array(frequency) / period
        x, w = np.exp(-positions @ phase_step), np.exp(offsets @ phase_step)
        inverse = x.conj() / period.prod()
        # A frequency and its mirror image are complex conjugates, so one of them is enough.
        if frequency == mirror:
            products.append((x.real, w.real, inverse.real))
        elif frequency < mirror:  # Gauss's trick: a complex product from three real ones
            products += [
                (x.real + x.imag, w.real, 2 * (inverse.real - inverse.imag)),
                (x.real, w.imag - w.real, -2 * inverse.imag),
                (x.imag, w.real + w.imag, -2 * inverse.real),
            ]
    pixels, taps, out = map(np.array, zip(*products, strict=True))
    return Factors(pixels, taps, out.T)
