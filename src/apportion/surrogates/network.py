"""Small regression networks, several at a time.

They are written in NumPy because they train in less time than JAX takes to import and compile.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from apportion.arrays import Floats

_BATCH = 128
_MOMENTUM, _MEMORY = 0.9, 0.98
_GAIN = 0.7  # of the first weights: the ramp's slope reaches 2, and this keeps each layer's variance near 1
_WARM_UP = 30  # steps
_EARLY_ROTATIONS, _ROTATION_PERIOD = (3, 15, 47), 64  # eigenbases cost many steps' work, and soon settle


@dataclass(frozen=True, eq=False)
class Networks:
    """Each layer has shape (networks, outputs, inputs + 1), with the bias last. Data are (networks, features, rows)."""

    layers: Sequence[Floats]

    def hidden(self, inputs: Floats) -> Floats:
        """The last hidden layer."""
        for layer in self.layers[:-1]:
            inputs = layer[..., :-1] @ inputs
            inputs += layer[..., -1:]
            inputs *= _gate(inputs)
        return inputs

    def __call__(self, inputs: Floats) -> Floats:
        return self.layers[-1][..., :-1] @ self.hidden(inputs) + self.layers[-1][..., -1:]


def _gate(level: Floats) -> Floats:
    """1 + z / sqrt(1 + z^2). Times z it is a smooth ramp, much like GELU and a third of the cost."""
    gate = np.square(level)
    gate += 1
    np.divide(level, np.sqrt(gate, out=gate), out=gate)
    gate += 1
    return gate


def train(
    inputs: Floats,
    targets: Floats,
    rng: np.random.Generator,
    *,
    widths: Sequence[int],
    steps: int,
    rate: float,
    sparsity: float = 0.0,
) -> Networks:
    """Minimise squared error. `sparsity` shrinks the first layer, so that inputs which do nothing drop out."""
    sizes = [inputs.shape[1], *widths, targets.shape[1]]
    layers = [
        (rng.standard_normal((len(inputs), after, before + 1)) * _GAIN / np.sqrt(before)).astype(np.float32)
        for before, after in pairwise(sizes)
    ]
    layers[-1] *= 0
    optimisers = [_Soap(layer) for layer in layers]
    data = np.ascontiguousarray(np.concatenate([inputs, targets], axis=1).transpose(2, 0, 1), np.float32)
    activations = [np.ones((len(inputs), size + 1, _BATCH), np.float32) for size in sizes[:-1]]
    for step, rows in enumerate(rng.integers(len(data), size=(steps, _BATCH))):
        batch = data[rows].transpose(1, 2, 0)
        activations[0][:, :-1] = batch[:, : sizes[0]]
        slopes = []
        for layer, (before, after) in zip(layers, pairwise(activations), strict=False):
            level = layer @ before
            gate = _gate(level)
            np.multiply(level, gate, out=after[:, :-1])
            slopes.append(gate + (gate - 1) * gate * (2 - gate))
        error = layers[-1] @ activations[-1] - batch[:, sizes[0] :]
        pace = rate * min((step + 1) / _WARM_UP, 1 - step / steps)
        for depth in reversed(range(len(layers))):
            gradient = error @ activations[depth].mT
            if depth:
                error = (layers[depth][..., :-1].mT @ error) * slopes[depth - 1]
            layers[depth] -= pace * optimisers[depth].direction(gradient, step)
        first = layers[0][..., :-1]
        first -= first.clip(-pace * sparsity, pace * sparsity)
    return Networks(layers)


class _Soap:
    """Adam in the eigenbases of a layer's gradient covariances (SOAP; Vyas et al. 2024)."""

    def __init__(self, layer: Floats) -> None:
        self.momentum, self.squares = np.zeros_like(layer), np.zeros_like(layer)
        self.covariances = [np.zeros((len(layer), size, size), np.float32) for size in layer.shape[1:]]
        self.left, self.right = (np.eye(size, dtype=np.float32) for size in layer.shape[1:])

    def direction(self, gradient: Floats, step: int) -> Floats:
        if step % 2:
            for covariance, part in zip(self.covariances, (gradient, gradient.mT), strict=True):
                covariance *= _MEMORY
                covariance += part @ part.mT
        if step in _EARLY_ROTATIONS or step % _ROTATION_PERIOD == _EARLY_ROTATIONS[-1]:
            self.left, self.right = (np.linalg.eigh(covariance)[1] for covariance in self.covariances)
        self.momentum += (1 - _MOMENTUM) * (gradient - self.momentum)
        self.squares += (1 - _MEMORY) * (np.square(self.left.mT @ gradient @ self.right) - self.squares)
        size = np.sqrt(self.squares / (1 - _MEMORY ** (step + 1))) + 1e-6
        return self.left @ (self.left.mT @ self.momentum @ self.right / size).clip(-1, 1) @ self.right.mT
