"""A one-hidden-layer classifier that learns from partial labels, or from shares. No scikit-learn model takes either.

A partial label is a set of classes, one of which is right: an unmarked patch of a leg with varicose veins may be
anything but pigmentation or ulcer. Shares say how much of a patch each class fills.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from cvi_batch.learning.softmax import softmax

BATCH, PEAK_RATE, DECAY = 256, 2e-3, 1.0
WARM_UP = 0.3  # the share of the steps over which the rate rises. Over the rest it falls to 0
type Target = Callable[[np.ndarray, np.ndarray], np.ndarray]  # (logits, labels) -> the probabilities to move towards


def any_allowed(z: np.ndarray, allowed: np.ndarray) -> np.ndarray:
    """For partial labels. The loss is -log P(the class is an allowed one)."""
    return softmax(np.where(allowed, z, -np.inf))


def given_shares(z: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """The loss is the cross-entropy with the shares."""
    return shares


@dataclass(frozen=True)
class Network:
    hidden: np.ndarray  # (feature, unit)
    hidden_bias: np.ndarray
    out: np.ndarray  # (unit, class)
    out_bias: np.ndarray

    @property
    def parameters(self) -> list[np.ndarray]:
        return [self.hidden, self.hidden_bias, self.out, self.out_bias]

    def logits(self, x: np.ndarray) -> np.ndarray:
        return self._units(x) @ self.out + self.out_bias

    def gradients(self, x: np.ndarray, labels: np.ndarray, target: Target = any_allowed) -> list[np.ndarray]:
        """Of the mean loss, for each of the `parameters`."""
        units = self._units(x)
        z = units @ self.out + self.out_bias
        error = (softmax(z) - target(z, labels)) / len(x)
        back = error @ self.out.T * (units > 0)
        return [x.T @ back, back.sum(0), units.T @ error, error.sum(0)]

    def _units(self, x: np.ndarray) -> np.ndarray:
        return np.maximum(x @ self.hidden + self.hidden_bias, 0)


def fit_network(
    x: np.ndarray,
    labels: np.ndarray,
    rows: np.ndarray,
    width: int,
    steps: int,
    seed: int,
    target: Target = any_allowed,
    noise: float = 0,
) -> Network:
    """AdamW over the given rows of `x`, which should be standardised. Each step adds `noise` of that spread."""
    rng = np.random.default_rng(seed)
    network = Network(*_new_layer(rng, x.shape[1], width), *_new_layer(rng, width, labels.shape[1]))
    means = [np.zeros_like(parameter) for parameter in network.parameters]  # running, of the gradients
    squares = [np.zeros_like(parameter) for parameter in network.parameters]
    for step in range(1, steps + 1):
        batch = rng.choice(rows, BATCH)
        inputs = x[batch].astype(np.float32)
        if noise:
            inputs += noise * rng.standard_normal(inputs.shape, np.float32)
        gradients = network.gradients(inputs, labels[batch], target)

        rate = PEAK_RATE * min(step / (WARM_UP * steps), (1 - step / steps) / (1 - WARM_UP))
        corrected_rate = rate * (1 - 0.999**step) ** 0.5 / (1 - 0.9**step)  # since the running means start at 0
        for parameter, gradient, mean, square in zip(network.parameters, gradients, means, squares, strict=True):
            mean += 0.1 * (gradient - mean)
            square += 0.001 * (gradient * gradient - square)
            parameter *= 1 - rate * DECAY
            parameter -= corrected_rate * mean / (np.sqrt(square) + 1e-8)
    return network


def _new_layer(rng: np.random.Generator, inputs: int, outputs: int) -> tuple[np.ndarray, np.ndarray]:
    weights = rng.uniform(-1, 1, (inputs, outputs)) / np.sqrt(inputs)
    return weights.astype(np.float32), np.zeros(outputs, np.float32)
