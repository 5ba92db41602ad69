"""The paper's baseline: the class of the nearest training image, among principal components."""

from dataclasses import dataclass

import numpy as np

from cvi_batch.learning.calibration import Calibration, fit_calibration
from cvi_batch.learning.fitted import Inline
from cvi_batch.learning.projection import Projection, fit_pca, squared_distances
from cvi_batch.learning.standardising import Scaling

COMPONENTS = 40
FARTHEST = 20  # times the nearest image's distance. A class beyond it counts as no farther


@dataclass(frozen=True)
class NearestImage:
    scaling: Inline[Scaling]
    pca: Projection
    points: np.ndarray  # the training images
    labels: np.ndarray
    calibration: Calibration

    def probabilities(self, x: np.ndarray, count: int) -> np.ndarray:
        distances = squared_distances(self.pca(self.scaling(x)), self.points)
        return self.calibration.probabilities(_nearness(distances, self.labels), count)


def fit_nearest_image(x: np.ndarray, y: np.ndarray, folds: np.ndarray) -> NearestImage:
    scaling = Scaling.of(x)
    pca = fit_pca(scaling(x), COMPONENTS)
    points = pca(scaling(x))
    to_other_folds = np.where(folds[:, None] == folds, np.inf, squared_distances(points, points))
    return NearestImage(scaling, pca, points, y, fit_calibration(_nearness(to_other_folds, y), y, tied=True))


def _nearness(distances: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """(row, class): how near the nearest example of each class is, against the nearest of any."""
    nearest = np.column_stack([distances[:, labels == label].min(1) for label in np.unique(labels)]) + 1e-9
    return -np.log(np.minimum(nearest / nearest.min(1, keepdims=True), FARTHEST))
