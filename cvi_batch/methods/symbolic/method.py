"""Florea et al. 2006: block textures -> cluster symbols -> nearest neighbours, for telling modalities apart."""

from typing import Literal

import cv2
import numpy as np
from pydantic import Field, PositiveInt

from cvi_batch.imaging.grid import Grid
from cvi_batch.imaging.photo import Photo, resize
from cvi_batch.learning.arrays import Arrays
from cvi_batch.learning.classifier import standardised, standardiser
from cvi_batch.learning.medoids import clara
from cvi_batch.learning.projection import fit_pca, projected, squared_distances
from cvi_batch.learning.splits import assign_folds
from cvi_batch.methods.base import Description, Layout, Method, OneOrMore, Prediction, Samples
from cvi_batch.methods.symbolic import blocks
from cvi_batch.methods.symbolic.neighbours import class_profiles, value_differences, votes

FEATURES = tuple(name for names in blocks.NAMES.values() for name in names)
FAMILY_OF = np.array([family for family, names in blocks.NAMES.items() for _ in names])
PCA_COMPONENTS = 113  # as in the paper


class Symbolic(Method):
    name = "symbolic"
    side = 512

    features: OneOrMore[Literal["cooccurrence", "fractal", "gabor", "statistics"]] = (
        "cooccurrence",
        "fractal",
        "gabor",
        "statistics",
    )
    """The feature families to use."""
    medoids: int = Field(400, ge=2, le=2000)
    """CLARA's clusters."""
    levels: OneOrMore[PositiveInt] = (100, 200, 300, 400)
    """Where to cut the single-link tree of medoids. Each cut gives each block one symbol."""
    neighbours: int = Field(1, ge=1)
    """The k of k-NN. The paper compares 1, 3 and 5."""
    representation: Literal["symbols", "pca", "raw"] = "symbols"
    """`pca` and `raw` are the paper's baselines, by Euclidean distance."""

    @property
    def layout(self) -> Layout:
        return Layout((blocks.BLOCK,), 16, FEATURES)

    def grey(self, photo: Photo) -> np.ndarray:
        return resize(cv2.cvtColor(photo.pixels, cv2.COLOR_RGB2GRAY), (blocks.SIDE, blocks.SIDE))

    def describe(self, photo: Photo) -> Description:
        boxes = Grid(4, 4, 1).boxes / 4
        return Description.whole(self.layout, blocks.block_features(self.grey(photo)), boxes)

    def embed(self, description: Description) -> np.ndarray:
        """Compressed, since a nearly black block has a kurtosis in the thousands."""
        return np.arcsinh(description.features[0][:, np.isin(FAMILY_OF, self.features)]).ravel()

    def fit(self, samples: Samples, seed: int) -> Arrays:
        from scipy.cluster.hierarchy import cut_tree, linkage

        samples, count = samples.labelled(), len(samples.classes)
        x, y = np.array([self.embed(description) for description, _ in samples]), samples.labels
        arrays = standardiser(every_block := x.reshape(16 * len(x), -1))
        z = standardised(arrays, every_block)
        if self.representation == "symbols":
            medoids = arrays["medoids"] = z[clara(z, self.medoids, seed)]
            tree = linkage(medoids, "single")
            arrays["cuts"] = np.hstack([cut_tree(tree, min(level, len(medoids))) for level in self.levels]).astype(
                np.int16
            )
        elif self.representation == "pca":
            arrays["pca"] = fit_pca(z.reshape(len(x), -1), PCA_COMPONENTS)
        rows = np.array([self._represent(arrays, vector) for vector in x])
        # One neighbour's vote would claim certainty. It is worth what such votes were on held-out photos.
        folds, right = assign_folds(y, samples.groups, 5, seed), []
        for fold in np.unique(folds) if len(set(folds)) > 1 else ():
            known = self._memory(rows[folds != fold], y[folds != fold], count)
            held_out = np.flatnonzero(folds == fold)[:100]
            right += [self._votes(known, rows[n], count).argmax() == y[n] for n in held_out]
        trust = np.clip((np.mean(right or 0) * count - 1) / (count - 1), 0.01, 0.99)
        return arrays | self._memory(rows, y, count) | {"trust": np.array(trust)}

    def _represent(self, arrays: Arrays, vector: np.ndarray) -> np.ndarray:
        z = standardised(arrays, vector.reshape(16, -1))
        if self.representation == "symbols":
            return arrays["cuts"][squared_distances(z, arrays["medoids"]).argmin(1)].ravel()
        return projected(arrays["pca"], z.ravel()) if self.representation == "pca" else z.ravel()

    def _memory(self, rows: np.ndarray, y: np.ndarray, count: int) -> Arrays:
        profiles = (
            {"profiles": class_profiles(rows, y, self.medoids, count)} if self.representation == "symbols" else {}
        )
        return {"rows": rows, "labels": y} | profiles

    def _votes(self, known: Arrays, row: np.ndarray, count: int) -> np.ndarray:
        if self.representation == "symbols":
            distances = value_differences(known["profiles"], row, known["rows"])
        else:
            distances = np.sqrt(squared_distances(row[None], known["rows"])[0])
        return votes(distances, known["labels"], self.neighbours, count)

    def predict(self, arrays: Arrays, description: Description, classes: tuple[str, ...]) -> Prediction:
        shares = self._votes(arrays, self._represent(arrays, self.embed(description)), len(classes))
        p = arrays["trust"] * shares + (1 - arrays["trust"]) / len(classes)
        return Prediction(p, self.doubt(p, classes))
