"""The kinds of `auto` that are dense layers: the linear model, the kernel model and the MLP.

They are computed in NumPy, since compiling them would take longer than fitting a small table.
"""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np
from scipy.linalg import cho_factor, cho_solve
from scipy.sparse import csr_array
from scipy.special import softmax

from domi_jax.core.threads import ignoring_warnings
from domi_jax.learners.estimator import Examples, NamedArrays
from domi_jax.learners.logistic import logistic_path

SQUASH = 4.0
"""The kernel model and the MLP see no input beyond so many standard deviations."""
_LOGISTIC_PENALTIES = (1000.0, 100.0, 10.0, 1.0, 0.1, 0.01)
# In units of a row's mean squared length.
_RIDGE_PENALTIES = (100.0, 30.0, 10.0, 3.0, 1.0, 0.1, 0.001)
_KERNEL_PENALTIES = (10.0, 3.0, 0.3, 0.03, 0.003)
_SPARSE_SHARE = 0.1
_UNITS_AT_ONCE = 2**17  # hidden ones, of all rows of a block: so many stay in a core's cache
_HIDDEN_WIDTHS = (256, 128)
_LEARNING_RATE, _WARM_UP_STEPS, _WEIGHT_DECAY, _SQUARES_DECAY = 3e-3, 20, 0.1, 0.99
_INPUT_NOISE, _DROPOUT, _AVERAGE_EVERY, _SNAPSHOTS = 0.25, 0.2, 5, 4

Layer = tuple[np.ndarray, np.ndarray]
"""The weights `[inputs, outputs]` and the bias."""


def as_arrays(*layers: Layer) -> dict[str, np.ndarray]:
    return {
        f"{name}{number}": np.array(array, np.float32)
        for number, layer in enumerate(layers)
        for name, array in zip(("weights", "bias"), layer, strict=True)
    }


def last_features(arrays: NamedArrays, x: np.ndarray) -> np.ndarray:
    """What the last layer reads."""
    for number in range(_last_layer(arrays)):
        x = x if number else _squashed(x)
        x = np.maximum(x @ arrays[f"weights{number}"] + arrays[f"bias{number}"], 0)
    return x


def dense_outputs(arrays: NamedArrays, x: np.ndarray) -> np.ndarray:
    """In float64, so that a row's result does not depend on which rows come with it."""
    layers = range(_last_layer(arrays) + 1)
    weights = [arrays[f"weights{number}"].astype(float, "F") for number in layers]
    # As max(z + b, 0) = max(z, -b) + b, each bias passes to the next layer, and is added only once.
    floors, bias = [], arrays["bias0"].astype(float)
    for number, matrix in enumerate(weights[1:], 1):
        floors.append(-bias)
        bias = bias @ matrix + arrays[f"bias{number}"]
    x, outputs = _squashed(x.astype(float)) if floors else x, []
    step = max(_UNITS_AT_ONCE // weights[0].shape[1], x.shape[1])
    for start in range(0, len(x), step):
        sums = x[start : start + step] @ weights[0]
        for floor, matrix in zip(floors, weights[1:], strict=True):
            sums = _product(np.maximum(sums, floor, out=sums), matrix)
        outputs.append(sums)
    return np.vstack(outputs) + bias


def targets_of(examples: Examples) -> np.ndarray:
    """`[n, outputs]`: the one-hot class, or the number."""
    if examples.classes:
        return np.eye(len(examples.classes), dtype=np.float32)[examples.y]
    return examples.y[:, None].astype(np.float32)


def linear_models(examples: Examples, iterations: int) -> Iterator[dict[str, np.ndarray]]:
    """Logistic or ridge regression, for each of several penalties."""
    from sklearn.linear_model import LogisticRegression

    if not examples.classes:
        yield from map(as_arrays, _ridge_layers(examples.x.copy(), examples, _RIDGE_PENALTIES))
        return
    x, origin = examples.x, np.zeros(examples.x.shape[1], np.float32)
    if np.mean(x != (lowest := x.min(0))) < _SPARSE_SHARE:  # such as the bits of fingerprints
        x, origin = csr_array(x - lowest), lowest
    if examples.offsets is not None:
        path = logistic_path(x, examples.counts, examples.offsets, _LOGISTIC_PENALTIES, iterations)
        yield from (as_arrays((weights, bias - origin @ weights)) for weights, bias in path)
        return
    model = LogisticRegression(max_iter=iterations, warm_start=True)
    for penalty in _LOGISTIC_PENALTIES:
        with ignoring_warnings(module="sklearn|scipy"):  # each goes on where the last one stopped
            model.set_params(C=1 / penalty).fit(x, examples.y, sample_weight=examples.weights)
        layer = np.vstack([model.coef_.T, model.intercept_ - model.coef_ @ origin])
        if len(examples.classes) == 2:
            layer = layer * [-0.5, 0.5]
        yield as_arrays((layer[:-1], layer[-1]))


def kernel_models(
    examples: Examples, features: int, random: np.random.Generator
) -> Iterator[dict[str, np.ndarray]]:
    """Ridge regression on random ReLU features, for each of several penalties.

    They approximate the arc-cosine kernel of Cho and Saul (2009). An exact kernel, or Nyström's
    approximation, would keep training rows.
    """
    x = _squashed(examples.x)
    distance = np.float32(np.sqrt(2 * x.var(0).sum()) or 1)  # the usual one between two rows
    directions = random.standard_normal((x.shape[1], features), np.float32) / distance
    offsets = random.standard_normal(features, np.float32) / 2
    hidden = np.maximum(x @ directions + offsets, 0)
    first = as_arrays((directions, offsets))  # shared by all, since it is large
    gain = 4 if examples.classes else 1  # the slope of the logit at a probability of a half
    for weights, bias in _ridge_layers(hidden, examples, _KERNEL_PENALTIES):
        yield first | {"weights1": gain * weights, "bias1": gain * bias}


def mlps(
    examples: Examples, steps: int, batch_size: int, random: np.random.Generator
) -> Iterator[dict[str, np.ndarray]]:
    """The running mean of an MLP's weights, after an eighth, a quarter, half and all `steps`.

    RMSProp trains it, with weight decay, dropout, and noise on the inputs.
    """
    x, targets = _squashed(examples.x), targets_of(examples)
    gain = np.float32(1 / (np.sqrt(x.var(0).mean()) or 1))  # bits and embeddings vary little
    x *= gain
    noise = np.float32(_INPUT_NOISE) * x.std(0)
    parameters = []  # the weights and the bias of each layer in turn
    for shape in pairwise((x.shape[1], *_HIDDEN_WIDTHS, targets.shape[1])):
        weights = random.standard_normal(shape, np.float32) / np.float32(np.sqrt(shape[0]))
        parameters += [weights, np.zeros(shape[1], np.float32)]
    parameters[-2][:] = 0
    squares, means = [0 * p for p in parameters], [p.copy() for p in parameters]
    chances = None if examples.weights is None else examples.weights.astype(float)
    batches = random.choice(
        len(x), (steps, batch_size), p=None if chances is None else chances / chances.sum()
    )
    for step, rows in enumerate(batches, 1):
        noisy = x[rows] + noise * random.standard_normal((batch_size, len(noise)), np.float32)
        offsets = 0.0 if examples.offsets is None else examples.offsets[rows]
        gradients = _gradients(parameters, noisy, targets[rows], random, offsets)
        rate = _LEARNING_RATE * min(1, step / _WARM_UP_STEPS) * (1 - _SQUARES_DECAY**step) ** 0.5
        for parameter, gradient, square, mean in zip(
            parameters, gradients, squares, means, strict=True
        ):
            square *= _SQUARES_DECAY
            square += (1 - _SQUARES_DECAY) * gradient**2
            parameter *= 1 - _LEARNING_RATE * _WEIGHT_DECAY
            parameter -= rate * gradient / (np.sqrt(square) + 1e-8)
            if step % _AVERAGE_EVERY == 0:  # mostly of the last quarter of the steps so far
                mean += min(1, 4 * _AVERAGE_EVERY / step) * (parameter - mean)
        if step in [steps >> halvings for halvings in range(_SNAPSHOTS)]:
            yield as_arrays(*zip([gain * means[0], *means[2::2]], means[1::2], strict=True))


def _gradients(
    parameters: list[np.ndarray],
    x: np.ndarray,
    targets: np.ndarray,
    random: np.random.Generator,
    offsets: np.ndarray | float = 0.0,
) -> list[np.ndarray]:
    """Of the cross-entropy, or for a single output of half the squared error."""
    weights, biases, inputs, gates = parameters[::2], parameters[1::2], [x], [np.float32(1)]
    for matrix, bias in zip(weights[:-1], biases, strict=False):
        sums = inputs[-1] @ matrix + bias
        is_open = (sums > 0) & (random.random(sums.shape, np.float32) >= _DROPOUT)
        gates.append(is_open / np.float32(1 - _DROPOUT))
        inputs.append(sums * gates[-1])
    outputs = inputs[-1] @ weights[-1] + biases[-1] + offsets
    error = ((softmax(outputs, 1) if targets.shape[1] > 1 else outputs) - targets) / len(x)
    gradients: list[np.ndarray] = []
    for layer in reversed(range(len(weights))):
        gradients[:0] = inputs[layer].T @ error, error.sum(0)
        if layer:
            error = error @ weights[layer].T * gates[layer]
    return gradients


def _ridge_layers(
    x: np.ndarray, examples: Examples, penalties: tuple[float, ...]
) -> Iterator[Layer]:
    """From the smaller of the two Gram matrices. `x` is overwritten."""
    targets = targets_of(examples)
    weights = np.ones(len(x), np.float32) if examples.weights is None else examples.weights
    x_mean, mean = weights @ x / weights.sum(), weights @ targets / weights.sum()
    x -= x_mean
    x *= np.sqrt(weights)[:, None]
    targets = (targets - mean) * np.sqrt(weights)[:, None]
    is_wide = len(x) < x.shape[1]
    gram, right_side = (x @ x.T, targets) if is_wide else (x.T @ x, x.T @ targets)
    unit = np.trace(gram) / len(x) or 1
    least = 1e-6 * np.abs(gram).sum(0).max()  # what float32 cannot tell from 0
    for penalty in penalties:
        ridged = gram + np.float32(max(penalty * unit, least)) * np.eye(len(gram), dtype=np.float32)
        solution = cho_solve(cho_factor(ridged, overwrite_a=True), right_side)
        solution = x.T @ solution if is_wide else solution
        yield solution, mean - x_mean @ solution


def _product(x: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """BLAS is quicker with a few vectors than with a narrow matrix, for which it copies `x`."""
    return x @ matrix if matrix.shape[1] > 4 else np.array([x @ vector for vector in matrix.T]).T


def _squashed(x: np.ndarray) -> np.ndarray:
    # `hypot` is slow, and only float32 needs it to keep the square from overflowing.
    length = np.sqrt(SQUASH**2 + x * x) if x.dtype == float else np.hypot(np.float32(SQUASH), x)
    return SQUASH * (x / length)


def _last_layer(arrays: NamedArrays) -> int:
    return sum(name.startswith("weights") for name in arrays) - 1
