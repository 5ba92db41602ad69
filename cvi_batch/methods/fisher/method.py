"""The settings of `fisher`, and its way from a grey picture to a stage."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import cv2
import numpy as np
from pydantic import Field

from cvi_batch.clinical import Reason
from cvi_batch.errors import InputError, Rejected
from cvi_batch.imaging.photo import Photo, resize, size_of
from cvi_batch.learning.classifier import Classifier, FittedClassifier
from cvi_batch.learning.projection import Projection
from cvi_batch.learning.splits import assign_folds
from cvi_batch.learning.svm import Svm
from cvi_batch.methods.base import Method, OneOrMore, Prediction, plain_prediction
from cvi_batch.methods.description import Description, Layout
from cvi_batch.methods.fisher.descriptors import DESCRIPTORS
from cvi_batch.methods.fisher.detectors import Detector, detect
from cvi_batch.methods.fisher.encodings import Codebook, Encoding, encode, fit_whitened_codebook, some_descriptors
from cvi_batch.methods.fisher.points import dense_points, snapped_points
from cvi_batch.methods.samples import Samples

PATCH_PER_SIGMA = 10
MOST_PHOTOS = 500  # that are read to fit PCA and the codebook


@dataclass(frozen=True)
class FittedFisher:
    pca: Projection
    codebook: Codebook
    svm: FittedClassifier


class Fisher(Method):
    name = "fisher"
    side = 1024
    describing = ("descriptor", "detector", "faint_points", "denoise", "patches")

    descriptor: Literal["daisy", "sift", "liop", "intensity", "sift+intensity"] = "daisy"
    """The local descriptor."""
    detector: Literal["dense"] | Detector = "dense"
    """A regular grid, or an interest-point detector."""
    faint_points: bool = True
    """Keep a detector's points down to 0.1% of the highest contrast. Off, Hessian stops at 3% and Harris at 18%."""
    scales: OneOrMore[Literal[16, 24, 32, 48, 64, 96]] = (24, 32, 48)
    """Patch sizes in px. Training may use fewer than the store holds."""
    patches: int = Field(1024, ge=16, le=20_000)
    """The most patches at each scale. The grid is as fine as this allows."""
    denoise: bool = True
    """Reduce speckle with a 3 x 3 median."""
    encoding: Encoding = "fisher"
    """Fisher vector, VLAD, or bag of words."""
    vocabulary: int = Field(64, ge=1, le=4096)
    """The number of Gaussians or words."""
    components: int = Field(48, ge=1)
    """The dimensions kept by PCA whitening."""
    layers: int = Field(2, ge=1, le=3)
    """Layers of the spatial pyramid: the whole image, then 2 x 2 regions, then 4 x 4."""
    balanced: bool = True
    """Give probabilities as if all stages were equally common, so that the rare late ones are found."""
    c: float = Field(1, gt=0)
    """The SVM's C."""

    @property
    def _parts(self) -> list[str]:
        return self.descriptor.split("+")

    @property
    def layout(self) -> Layout:
        names = (f"{part}_{k}" for part in self._parts for k in range(DESCRIPTORS[part].length))
        return Layout(self.scales, self.patches, tuple(names), "float16")

    def grey(self, photo: Photo) -> np.ndarray:
        grey = cv2.cvtColor(photo.pixels, cv2.COLOR_RGB2GRAY)
        return cv2.medianBlur(grey, 3) if self.denoise else grey

    def level(self, grey: np.ndarray, scale: int, found: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
        """The picture at the size where a patch of `scale` px is the descriptor's own, and the points in it.

        `found` has a detector's rows of (x, y, sigma). Without them, the points are a regular grid.
        """
        side = DESCRIPTORS[self._parts[0]].side
        size = np.maximum(np.rint(np.array(size_of(grey)) * side / scale), 1).astype(int)
        if found is None:
            points = dense_points(size, side, self.patches)
        else:
            nearest_scale = np.abs(np.log(found[:, 2:] * PATCH_PER_SIGMA / self.scales)).argmin(1)
            places = found[nearest_scale == self.scales.index(scale), :2] * side / scale
            points = snapped_points(places, size, side)[: self.patches]
        return resize(grey.astype(np.float32), (int(size[0]), int(size[1]))), points

    def describe(self, photo: Photo) -> Description:
        grey = self.grey(photo)
        if min(grey.shape) < 1.5 * self.scales[0]:
            raise Rejected(Reason.TOO_SMALL, f"The image is too small for patches of {self.scales[0]} px.")
        found = None if self.detector == "dense" else detect(grey, self.detector, self.faint_points)
        description = Description.blank(self.layout)
        for place, scale in enumerate(self.scales):
            level, points = self.level(grey, scale, found)
            if len(points):
                features = np.hstack([DESCRIPTORS[part].compute(level, points) for part in self._parts])
                centres = (points + 0.5) / size_of(level)
                reach = scale / 2 / np.array(photo.size)
                description.fill(place, np.hstack([centres - reach, centres + reach]), features)
        if not description.kept.any():
            raise Rejected(Reason.FEATURELESS)
        return description

    def fit(self, samples: Samples, seed: int) -> FittedFisher:
        samples = samples.labelled()
        x = _some_descriptors(samples, seed)
        if len(x) < 2:
            raise InputError("The photos have too few patches at these scales.")
        pca, codebook = fit_whitened_codebook(x, self.components, self.vocabulary, self.encoding, seed)
        vectors = np.array([self.vector(pca, codebook, description) for description in samples.descriptions()])
        svm = Svm("linear", "one-vs-all", self.c)
        classifier = Classifier(svm, standardise=False, tied=True, balanced=self.balanced)
        folds = assign_folds(samples.labels, samples.groups, 5, seed)
        return FittedFisher(pca, codebook, classifier.fit(vectors, samples.labels, folds, seed))

    def vector(self, pca: Projection, codebook: Codebook, description: Description) -> np.ndarray:
        batches = ((pca(x), centres) for x, centres in _by_scale(description))
        return encode(codebook, batches, self.encoding, self.layers)

    def predict(self, fitted: FittedFisher, description: Description, classes: tuple[str, ...]) -> Prediction:
        vector = self.vector(fitted.pca, fitted.codebook, description)
        return plain_prediction(self, fitted.svm.probabilities(vector[None], len(classes))[0], classes)


def _by_scale(description: Description) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The descriptors and their centres, for each scale that has any."""
    for features, boxes, count in zip(description.features, description.boxes, description.kept.sum(1), strict=True):
        if count:
            yield features[:count].astype(np.float32), (boxes[:count, :2] + boxes[:count, 2:]) / 2


def _some_descriptors(samples: Samples, seed: int) -> np.ndarray:
    def read(photos: np.ndarray) -> Iterator[np.ndarray]:
        return (description.features[description.kept] for description in samples[photos].descriptions())

    return some_descriptors(read, len(samples), MOST_PHOTOS, seed)
