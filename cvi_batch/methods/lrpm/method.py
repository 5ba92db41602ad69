"""The settings of `lrpm`, its features, and its classifier."""

from itertools import product
from typing import Literal

import cv2
import numpy as np
from pydantic import Field

from cvi_batch.imaging.photo import Photo, resize
from cvi_batch.learning.classifier import Classifier, FittedClassifier
from cvi_batch.learning.projection import squared_distances
from cvi_batch.learning.splits import assign_folds, folds_to_test
from cvi_batch.learning.standardising import Scaling
from cvi_batch.learning.svm import Svm
from cvi_batch.methods.base import Method, OneOrMore, Prediction, plain_prediction
from cvi_batch.methods.description import Description, Layout
from cvi_batch.methods.lrpm import blobworld
from cvi_batch.methods.lrpm.nearest import NearestImage, fit_nearest_image
from cvi_batch.methods.samples import Samples

SIDE, MAP = 128, 16  # px, of the picture that is described, and of its low-resolution maps
BINS = 256
GAMMAS, CS = (0.5, 1, 0.25, 2, 0.1), (10, 1, 100)  # of the SVM. The first wins a tie
TEXTURES = ("contrast", "anisotropy", "polarity")
SETS = {name: [f"{name}_{y}_{x}" for y in range(MAP) for x in range(MAP)] for name in ("grey", *TEXTURES)}
SETS |= {"histograms": [f"{name}_bin{k}" for name in TEXTURES for k in range(BINS)], "blobs": blobworld.BLOB_NAMES}
FEATURES = tuple(name for names in SETS.values() for name in names)
SET_OF = np.array([key for key, names in SETS.items() for _ in names])


class Lrpm(Method):
    name = "lrpm"
    side = 512
    describing = ("filtered",)

    features: OneOrMore[Literal["grey", "contrast", "anisotropy", "polarity", "histograms", "blobs"]] = (
        "anisotropy",
        "blobs",
        "contrast",
        "grey",
    )
    """The feature sets to stack: four pixel maps, the texture histograms, and the blobs."""
    filtered: bool = False
    """Median-filter the image first."""
    most_per_class: int = Field(600, ge=2)
    """The cap on training images in each class."""
    classifier: Literal["svm", "pca"] = "svm"
    """`pca` is the paper's baseline: the nearest training image among 40 principal components."""

    @property
    def layout(self) -> Layout:
        return Layout((SIDE,), 1, FEATURES)

    def lightness(self, photo: Photo) -> np.ndarray:
        small = resize(photo.pixels, (SIDE, SIDE))
        if self.filtered:
            small = cv2.medianBlur(small, 3)
        return cv2.cvtColor(small, cv2.COLOR_RGB2Lab)[..., 0] / np.float32(255)

    def describe(self, photo: Photo) -> Description:
        lightness = self.lightness(photo)
        textures = blobworld.texture(lightness)
        pixel_maps = [resize(plane, (MAP, MAP)) for plane in (lightness, *textures)]
        histograms = [_histogram(plane) for plane in textures]
        blobs = blobworld.blobs(blobworld.blob_points(lightness, textures))
        return Description.of_one_scale(self.layout, np.concatenate([*pixel_maps, *histograms, blobs], axis=None)[None])

    def embed(self, description: Description) -> np.ndarray:
        return description.features[0, 0, np.isin(SET_OF, self.features)]

    def fit(self, samples: Samples, seed: int) -> FittedClassifier | NearestImage:
        samples = self._capped(samples.labelled(), seed)
        x = np.array([self.embed(description) for description in samples.descriptions()])
        y = samples.labels
        folds = assign_folds(y, samples.groups, 5, seed)
        if self.classifier == "pca":
            return fit_nearest_image(x, y, folds)
        return Classifier(_tuned(x, y, folds), tied=True).fit(x, y, folds, seed)

    def _capped(self, samples: Samples, seed: int) -> Samples:
        rng = np.random.default_rng(seed)
        by_class = [np.flatnonzero(samples.labels == label) for label in np.unique(samples.labels)]
        chosen = [rng.permutation(rows)[: self.most_per_class] for rows in by_class]
        return samples[np.sort(np.concatenate(chosen))]

    def predict(
        self, fitted: FittedClassifier | NearestImage, description: Description, classes: tuple[str, ...]
    ) -> Prediction:
        p = fitted.probabilities(self.embed(description)[None], len(classes))[0]
        return plain_prediction(self, p, classes)


def _histogram(plane: np.ndarray) -> np.ndarray:
    bins = np.minimum(plane * BINS, BINS - 1).astype(int)
    return np.bincount(bins.ravel(), minlength=BINS) / plane.size


def _tuned(x: np.ndarray, y: np.ndarray, folds: np.ndarray) -> Svm:
    """The kernel width and C that do best across the training photos' own folds."""
    from sklearn.svm import SVC

    z = Scaling.of(x)(x)
    distances = squared_distances(z, z) / z.shape[1]

    def right_answers(svm: Svm) -> int:
        kernel = np.exp(-svm.gamma * distances)
        right = 0
        for train, test in folds_to_test(folds, y):
            machine = SVC(kernel="precomputed", C=svm.c).fit(kernel[np.ix_(train, train)], y[train])
            right += (machine.predict(kernel[np.ix_(test, train)]) == y[test]).sum()
        return right

    return max((Svm("rbf", "one-vs-all", c, gamma) for gamma, c in product(GAMMAS, CS)), key=right_answers)
