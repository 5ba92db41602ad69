"""A one-hidden-layer classifier that learns from partial labels, or from shares. No scikit-learn model takes either.

A partial label is a set of classes, one of which is right: an unmarked patch of a leg with varicose veins may be
anything but pigmentation or ulcer. Shares say how much of a patch each class fills.
"""

from collections.abc import Callable

import numpy as np

from cvi_batch.learning.arrays import Arrays, softmax

BATCH, PEAK_RATE, DECAY = 256, 2e-3, 1.0
Target = Callable[[np.ndarray, np.ndarray], np.ndarray]  # (logits, labels) -> the probabilities to move towards


def any_allowed(z: np.ndarray, allowed: np.ndarray) -> np.ndarray:
    """For partial labels. The loss is -log P(the class is an allowed one)."""
    return softmax(np.where(allowed, z, -np.inf))


def given_shares(z: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """The loss is the cross-entropy with the shares."""
    return shares


def logits(network: Arrays, x: np.ndarray) -> np.ndarray:
    return np.maximum(x @ network["hidden"] + network["hidden_bias"], 0) @ network["out"] + network["out_bias"]


def gradients(network: Arrays, x: np.ndarray, labels: np.ndarray, target: Target = any_allowed) -> Arrays:
    """Of the mean loss."""
    hidden = np.maximum(x @ network["hidden"] + network["hidden_bias"], 0)
    z = hidden @ network["out"] + network["out_bias"]
    error = (softmax(z) - target(z, labels)) / len(x)
    back = error @ network["out"].T * (hidden > 0)
    return {"hidden": x.T @ back, "hidden_bias": back.sum(0), "out": hidden.T @ error, "out_bias": error.sum(0)}


def fit_network(
    x: np.ndarray,
    labels: np.ndarray,
    rows: np.ndarray,
    width: int,
    steps: int,
    seed: int,
    target: Target = any_allowed,
    noise: float = 0,
) -> Arrays:
    """AdamW over the given rows of `x`, which should be standardised. Each step adds `noise` of that spread."""
    rng = np.random.default_rng(seed)
    network = {}
    for name, shape in (("hidden", (x.shape[1], width)), ("out", (width, labels.shape[1]))):
        network[name] = (rng.uniform(-1, 1, shape) / np.sqrt(shape[0])).astype(np.float32)
        network[f"{name}_bias"] = np.zeros(shape[1], np.float32)
    moments = {name: np.zeros((2, *array.shape), np.float32) for name, array in network.items()}
    for step in range(1, steps + 1):
        rate = PEAK_RATE * min(step / (0.3 * steps), (1 - step / steps) / 0.7)
        batch = rng.choice(rows, BATCH)
        inputs = x[batch].astype(np.float32)
        if noise:
            inputs += noise * rng.standard_normal(inputs.shape, np.float32)
        for name, gradient in gradients(network, inputs, labels[batch], target).items():
            mean, square = moments[name]
            mean += 0.1 * (gradient - mean)
            square += 0.001 * (gradient * gradient - square)
            network[name] *= 1 - rate * DECAY
            network[name] -= rate * (1 - 0.999**step) ** 0.5 / (1 - 0.9**step) * mean / (np.sqrt(square) + 1e-8)
    return network
