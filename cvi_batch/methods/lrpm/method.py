"""Qiu et al., ImageCLEF 2005: low-resolution pixel maps and blobs -> an RBF SVM, for annotating radiographs."""

from itertools import product
from typing import Literal

import cv2
import numpy as np
from pydantic import Field

from cvi_batch.imaging.photo import Photo, resize
from cvi_batch.learning.arrays import Arrays
from cvi_batch.learning.calibration import calibrated, fit_calibration
from cvi_batch.learning.classifier import Classifier, probabilities, standardised, standardiser
from cvi_batch.learning.projection import fit_pca, projected, squared_distances
from cvi_batch.learning.splits import assign_folds
from cvi_batch.learning.svm import Svm
from cvi_batch.methods.base import Description, Layout, Method, OneOrMore, Prediction, Samples
from cvi_batch.methods.lrpm import blobworld

SIDE, MAP, BINS = 128, 16, 256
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
        return cv2.cvtColor(cv2.medianBlur(small, 3) if self.filtered else small, cv2.COLOR_RGB2Lab)[
            ..., 0
        ] / np.float32(255)

    def describe(self, photo: Photo) -> Description:
        lightness = self.lightness(photo)
        maps = blobworld.texture(lightness)
        features = [resize(plane, (MAP, MAP)) for plane in (lightness, *maps)]
        features += [
            np.bincount(np.minimum(plane * BINS, BINS - 1).astype(int).ravel(), minlength=BINS) / plane.size
            for plane in maps
        ]
        features += [blobworld.blobs(blobworld.blob_points(lightness, maps))]
        return Description.whole(self.layout, np.concatenate(features, axis=None)[None])

    def embed(self, description: Description) -> np.ndarray:
        return description.features[0, 0, np.isin(SET_OF, self.features)]

    def fit(self, samples: Samples, seed: int) -> Arrays:
        samples, rng = samples.labelled(), np.random.default_rng(seed)
        capped = (
            rng.permutation(np.flatnonzero(samples.labels == k))[: self.most_per_class]
            for k in np.unique(samples.labels)
        )
        samples = samples[np.sort(np.concatenate(list(capped)))]
        x, y = np.array([self.embed(description) for description, _ in samples]), samples.labels
        folds, scaling = assign_folds(y, samples.groups, 5, seed), standardiser(x)
        z = standardised(scaling, x)
        if self.classifier == "svm":
            return Classifier(_tuned(z, y, folds), tied=True).fit(x, y, folds, seed)[0]
        pca = fit_pca(z, 40)
        arrays: Arrays = scaling | {"pca": pca, "points": projected(pca, z), "labels": y}
        distances = np.where(folds[:, None] == folds, np.inf, squared_distances(arrays["points"], arrays["points"]))
        return arrays | {"calibration": fit_calibration(_nearness(distances, y), y, tied=True)}

    def predict(self, arrays: Arrays, description: Description, classes: tuple[str, ...]) -> Prediction:
        x = self.embed(description)[None]
        if self.classifier == "svm":
            p = probabilities(arrays, x, len(classes))[0]
        else:
            distances = squared_distances(projected(arrays["pca"], standardised(arrays, x)), arrays["points"])
            p = calibrated(arrays["calibration"], _nearness(distances, arrays["labels"]), len(classes))[0]
        return Prediction(p, self.doubt(p, classes))


def _nearness(distances: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """(row, class): how near the nearest example of each class is, against the nearest of any."""
    nearest = np.column_stack([distances[:, labels == k].min(1) for k in np.unique(labels)]) + 1e-9
    return -np.log(np.minimum(nearest / nearest.min(1, keepdims=True), 20))


def _tuned(z: np.ndarray, y: np.ndarray, folds: np.ndarray) -> Svm:
    """The kernel width and C that do best across the training photos' own folds."""
    from sklearn.svm import SVC

    distances = squared_distances(z, z) / z.shape[1]

    def accuracy(gamma: float, c: float) -> int:
        kernel, right = np.exp(-gamma * distances), 0
        for train, test in ((folds != k, folds == k) for k in np.unique(folds) if len(set(y[folds != k])) > 1):
            machine = SVC(kernel="precomputed", C=c).fit(kernel[np.ix_(train, train)], y[train])
            right += (machine.predict(kernel[np.ix_(test, train)]) == y[test]).sum()
        return right

    gamma, c = max(product((0.5, 1, 0.25, 2, 0.1), (10, 1, 100)), key=lambda pair: accuracy(*pair))
    return Svm("rbf", "one-vs-all", c, gamma)
