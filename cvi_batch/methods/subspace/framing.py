"""What differs between the crops of one photo says how it was framed, and not what it shows.

Finding those directions takes no label, so this is where unlabelled photos help.
"""

from dataclasses import dataclass

import numpy as np

from cvi_batch.learning.standardising import Scaling

DAMPING = 2  # added to each variance, in units of the average, so that only large ones shrink their direction much


@dataclass(frozen=True)
class Framing:
    axes: np.ndarray  # (feature, direction), orthonormal
    gains: np.ndarray  # what is left of each direction, from 0 to 1

    def played_down(self, z: np.ndarray) -> np.ndarray:
        return z - (z @ self.axes * (1 - self.gains)) @ self.axes.T


def fit_framing(sets: np.ndarray, scaling: Scaling) -> Framing:
    """The directions along which crops differ more than on average. `sets` is (photo, crop, feature)."""
    width = sets.shape[2]
    scatter = np.zeros((width, width))
    for some in np.array_split(sets, len(sets) // 256 + 1):  # so that they are never all held twice
        z = scaling(np.concatenate(some)).reshape(some.shape)
        from_own_mean = np.concatenate(z - z.mean(1, keepdims=True))
        scatter += from_own_mean.T @ from_own_mean
    variances, axes = np.linalg.eigh(scatter)
    relative = variances / (variances.mean() + 1e-9)
    is_large = relative > 1
    gains = np.sqrt((1 + DAMPING) / (relative[is_large] + DAMPING))
    return Framing(axes[:, is_large].astype(np.float32), gains.astype(np.float32))
