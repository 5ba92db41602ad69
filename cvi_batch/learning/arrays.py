"""What fitting gives."""

from typing import Any

import numpy as np

# Names to NumPy arrays, or to further such tables. Nothing else, so that a model file needs no pickle.
Arrays = dict[str, Any]


def softmax(logits: np.ndarray) -> np.ndarray:
    powers = np.exp(logits - logits.max(-1, keepdims=True))
    return powers / powers.sum(-1, keepdims=True)
