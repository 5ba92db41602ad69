"""The settings of `symbolic`, and its way from blocks to symbols to the nearest training images."""

from dataclasses import dataclass
from typing import Literal

import cv2
import numpy as np
from pydantic import Field, PositiveInt

from cvi_batch.imaging.photo import Photo, resize
from cvi_batch.learning.fitted import Inline
from cvi_batch.learning.projection import Projection, fit_pca
from cvi_batch.learning.splits import assign_folds
from cvi_batch.learning.standardising import Scaling
from cvi_batch.methods.base import Method, OneOrMore, Prediction, plain_prediction
from cvi_batch.methods.description import Description, Layout
from cvi_batch.methods.samples import Samples
from cvi_batch.methods.symbolic import blocks
from cvi_batch.methods.symbolic.alphabet import Alphabet, Linkage, fit_alphabet
from cvi_batch.methods.symbolic.neighbours import Neighbours, class_profiles

FEATURES = tuple(name for names in blocks.NAMES.values() for name in names)
FAMILY_OF = np.array([family for family, names in blocks.NAMES.items() for _ in names])
PCA_COMPONENTS = 113  # as in the paper
MOST_HELD_OUT = 100  # from each fold, to measure the trust


@dataclass(frozen=True)
class Representation:
    """An image's blocks as one row: of symbols, of principal components, or else as they are."""

    scaling: Inline[Scaling]
    alphabet: Inline[Alphabet | None] = None
    pca: Projection | None = None

    def __call__(self, vector: np.ndarray) -> np.ndarray:
        z = self.scaling(vector.reshape(blocks.COUNT, -1))
        if self.alphabet:
            return self.alphabet.symbols(z).ravel()
        return self.pca(z.ravel()) if self.pca else z.ravel()


@dataclass(frozen=True)
class FittedSymbolic:
    representation: Inline[Representation]
    known: Inline[Neighbours]
    trust: np.ndarray  # from 0 to 1. The rest of the probability is spread over all classes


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
    """Where to cut the tree of medoids. Each cut gives each block one symbol."""
    linkage: Linkage = "ward"
    """How the tree joins medoids. The paper's `single` gives most blocks the same symbol at the coarse cuts."""
    smoothing: float = Field(2, ge=0)
    """How many images' worth of a symbol's classes in all blocks is added to those in each. The paper has 0."""
    neighbours: int = Field(3, ge=1)
    """The k of k-NN. The paper compares 1, 3 and 5."""
    representation: Literal["symbols", "pca", "raw"] = "symbols"
    """`pca` and `raw` are the paper's baselines, by Euclidean distance."""

    @property
    def layout(self) -> Layout:
        return Layout((blocks.BLOCK,), blocks.COUNT, FEATURES)

    def grey(self, photo: Photo) -> np.ndarray:
        return resize(cv2.cvtColor(photo.pixels, cv2.COLOR_RGB2GRAY), (blocks.SIDE, blocks.SIDE))

    def describe(self, photo: Photo) -> Description:
        features = blocks.block_features(self.grey(photo))
        return Description.of_one_scale(self.layout, features, blocks.GRID.boxes / blocks.SIDE)

    def embed(self, description: Description) -> np.ndarray:
        """Compressed, since a nearly black block has a kurtosis in the thousands."""
        return np.arcsinh(description.features[0][:, np.isin(FAMILY_OF, self.features)]).ravel()

    def fit(self, samples: Samples, seed: int) -> FittedSymbolic:
        samples = samples.labelled()
        vectors = np.array([self.embed(description) for description in samples.descriptions()])
        representation = self._fit_representation(vectors, seed)
        rows = np.array([representation(vector) for vector in vectors])
        known = self._remember(rows, samples.labels, len(samples.classes))
        return FittedSymbolic(representation, known, self._trust(rows, samples, seed))

    def _fit_representation(self, vectors: np.ndarray, seed: int) -> Representation:
        every_block = vectors.reshape(blocks.COUNT * len(vectors), -1)
        scaling = Scaling.of(every_block)
        z = scaling(every_block)
        if self.representation == "symbols":
            return Representation(scaling, alphabet=fit_alphabet(z, self.medoids, self.levels, self.linkage, seed))
        if self.representation == "pca":
            return Representation(scaling, pca=fit_pca(z.reshape(len(vectors), -1), PCA_COMPONENTS))
        return Representation(scaling)

    def _remember(self, rows: np.ndarray, y: np.ndarray, classes: int) -> Neighbours:
        if self.representation != "symbols":
            return Neighbours(rows, y)
        symbols = rows.reshape(len(rows), blocks.COUNT, -1)
        return Neighbours(rows, y, class_profiles(symbols, y, self.medoids, classes, self.smoothing))

    def _trust(self, rows: np.ndarray, samples: Samples, seed: int) -> np.ndarray:
        """A few neighbours' votes would claim certainty. They are worth what such votes were on held-out photos."""
        y, classes = samples.labels, len(samples.classes)
        folds = assign_folds(y, samples.groups, 5, seed)
        right = []
        if len(set(folds)) > 1:
            for fold in np.unique(folds):
                known = self._remember(rows[folds != fold], y[folds != fold], classes)
                held_out = np.flatnonzero(folds == fold)[:MOST_HELD_OUT]
                right += [known.votes(rows[n], self.neighbours, classes).argmax() == y[n] for n in held_out]
        accuracy = np.mean(right) if right else 0
        above_chance = (accuracy * classes - 1) / (classes - 1)
        return np.array(np.clip(above_chance, 0.01, 0.99))

    def predict(self, fitted: FittedSymbolic, description: Description, classes: tuple[str, ...]) -> Prediction:
        shares = fitted.known.votes(fitted.representation(self.embed(description)), self.neighbours, len(classes))
        return plain_prediction(self, fitted.trust * shares + (1 - fitted.trust) / len(classes), classes)
