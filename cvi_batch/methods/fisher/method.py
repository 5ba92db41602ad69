"""Lei et al. 2015: dense local descriptors -> a multi-layer Fisher vector -> an SVM, for staging ultrasound."""

from typing import Literal

import cv2
import numpy as np
from pydantic import Field

from cvi_batch.errors import InputError, Rejected
from cvi_batch.features import sift
from cvi_batch.imaging.photo import Photo, resize
from cvi_batch.learning.arrays import Arrays
from cvi_batch.learning.classifier import Classifier, probabilities
from cvi_batch.learning.projection import fit_pca, projected
from cvi_batch.learning.splits import assign_folds
from cvi_batch.learning.svm import Svm
from cvi_batch.methods.base import Description, Layout, Method, OneOrMore, Prediction, Samples
from cvi_batch.methods.fisher import descriptors
from cvi_batch.methods.fisher.detectors import Detector, detect
from cvi_batch.methods.fisher.encodings import Encoding, encode, fit_codebook

# name: (function, its patch's side in px, its length)
DESCRIPTORS = {
    "sift": (sift.descriptors, 25, 128),
    "daisy": (descriptors.daisy, descriptors.DAISY_SIDE, 200),
    "liop": (descriptors.liop, descriptors.LIOP_SIDE, 144),
    "intensity": (descriptors.intensity, descriptors.INTENSITY_SIDE, 64),
}
PATCH_PER_SIGMA = 10
SAMPLE = 20_000  # descriptors that PCA and the codebook are fitted on


class Fisher(Method):
    name = "fisher"
    side = 1024
    describing = ("descriptor", "detector", "denoise", "patches")

    descriptor: Literal["daisy", "sift", "liop", "intensity", "sift+intensity"] = "daisy"
    """The local descriptor."""
    detector: Literal["dense"] | Detector = "dense"
    """A regular grid, or an interest-point detector."""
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
    def layout(self) -> Layout:
        names = (f"{part}_{k}" for part in self.descriptor.split("+") for k in range(DESCRIPTORS[part][2]))
        return Layout(self.scales, self.patches, tuple(names), "float16")

    def grey(self, photo: Photo) -> np.ndarray:
        grey = cv2.cvtColor(photo.pixels, cv2.COLOR_RGB2GRAY)
        return cv2.medianBlur(grey, 3) if self.denoise else grey

    def level(self, grey: np.ndarray, scale: int, found: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
        """The picture at the size where a patch of `scale` px is the descriptor's own, and the points in it."""
        side = DESCRIPTORS[self.descriptor.split("+")[0]][1]
        size = np.maximum(np.rint(np.array(grey.shape[::-1]) * side / scale), 1).astype(int)
        # Points lie on SIFT's lattice, whichever the descriptor.
        first = -(-(side // 2 - 2) // sift.STEP)
        last = (size - side // 2 - 3) // sift.STEP
        if found is None:
            step = 1
            while np.prod(np.maximum((last - first) // step + 1, 0)) > self.patches:
                step += 1
            cells = np.stack(np.meshgrid(*(np.arange(first, end + 1, step) for end in last)), axis=-1).reshape(-1, 2)
        else:
            nearest = np.abs(np.log(found[:, 2:] * PATCH_PER_SIGMA / self.scales)).argmin(1)
            cells = (found[nearest == self.scales.index(scale), :2] * side / scale // sift.STEP).astype(int)
            cells = cells[((cells >= first) & (cells <= last)).all(1)]
            cells = cells[np.sort(np.unique(cells, axis=0, return_index=True)[1])][: self.patches]
        return resize(grey.astype(np.float32), (int(size[0]), int(size[1]))), cells * sift.STEP + 2

    def describe(self, photo: Photo) -> Description:
        grey, description = self.grey(photo), Description.blank(self.layout)
        if min(grey.shape) < 1.5 * self.scales[0]:
            raise Rejected("too_small", f"The image is too small for patches of {self.scales[0]} px.")
        found = None if self.detector == "dense" else detect(grey, self.detector)
        for place, scale in enumerate(self.scales):
            level, points = self.level(grey, scale, found)
            if len(points):
                features = np.hstack([DESCRIPTORS[part][0](level, points) for part in self.descriptor.split("+")])
                centres, half = (points + 0.5) / level.shape[::-1], scale / 2 / np.array(photo.size)
                description.fill(
                    place, np.hstack([centres - half, centres + half]), np.ones(len(points), bool), features
                )
        if not description.kept.any():
            raise Rejected("featureless", "No interest point was found in the image.")
        return description

    def fit(self, samples: Samples, seed: int) -> Arrays:
        rng, samples = np.random.default_rng(seed), samples.labelled()
        some = samples[np.sort(rng.permutation(len(samples))[:500])]
        drawn = [
            description.features.reshape(-1, len(self.layout.features))[
                rng.permutation(np.flatnonzero(description.kept))[: SAMPLE // len(some)]
            ]
            for description, _ in some
        ]
        if len(x := np.concatenate(drawn, dtype=np.float32)) < 2:
            raise InputError("The photos have too few patches at these scales.")
        arrays = {"pca": (pca := fit_pca(x, self.components, whiten=True))}
        arrays["codebook"] = fit_codebook(projected(pca, x), self.vocabulary, self.encoding, seed)
        vectors = np.array([self.vector(arrays, description) for description, _ in samples])
        classifier = Classifier(
            Svm("linear", "one-vs-all", self.c), standardise=False, tied=True, balanced=self.balanced
        )
        folds = assign_folds(samples.labels, samples.groups, 5, seed)
        return arrays | {"svm": classifier.fit(vectors, samples.labels, folds, seed)[0]}

    def vector(self, arrays: Arrays, description: Description) -> np.ndarray:
        batches = (
            (projected(arrays["pca"], features[:count].astype(np.float32)), (boxes[:count, :2] + boxes[:count, 2:]) / 2)
            for features, boxes, count in zip(
                description.features, description.boxes, description.kept.sum(1), strict=True
            )
            if count
        )
        return encode(arrays["codebook"], batches, self.encoding, self.layers)

    def predict(self, arrays: Arrays, description: Description, classes: tuple[str, ...]) -> Prediction:
        p = probabilities(arrays["svm"], self.vector(arrays, description)[None], len(classes))[0]
        return Prediction(p, self.doubt(p, classes))
