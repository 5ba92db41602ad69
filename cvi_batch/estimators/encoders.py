"""The encodings of `fisher`, for scikit-learn: each photo's set of local descriptors becomes one vector."""

from abc import ABC, abstractmethod
from itertools import product
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import Tags, check_scalar
from sklearn.utils.validation import check_is_fitted

from cvi_batch.estimators.descriptor_sets import DescriptorSets
from cvi_batch.estimators.parameters import seed_of
from cvi_batch.methods.fisher.encodings import SAMPLE, Encoding, encode, fit_whitened_codebook, some_descriptors

# Each encoder's docstring has this in place of {usage}.
USAGE = """\
X is (photo, patch, feature), or a store's (photo, scale, patch, feature), which may be lazy. A patch that is NaN
throughout is padding. X may also be a list with a (patch, feature) array for each photo. In a plain table each
row is a set of one, so a codebook can be fitted on pooled descriptors. Vectors get a signed square root and length 1.

Parameters
----------
n_words
    The size of the codebook. It is fitted on at most 20,000 descriptors, equally many from each photo.
n_components
    The most dimensions that PCA whitening keeps of a descriptor.
layers
    Of the spatial pyramid: the whole photo, then 2 x 2 regions, then 4 x 4. With more than one, the last two
    features must be the patch's x and y, from 0 to 1.
random_state
    It decides the sample of descriptors, and where the codebook starts.

Attributes
----------
pca_, codebook_
    The whitening and the codebook, as a model file holds them."""


class Encoder(TransformerMixin, BaseEstimator, ABC):
    _encoding: ClassVar[Encoding]

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        cls.__doc__ = cls.__doc__ and cls.__doc__.replace("{usage}", USAGE)

    def __init__(self, n_words: int = 64, *, n_components: int = 48, layers: int = 1, random_state: Any = 0) -> None:
        self.n_words = n_words
        self.n_components = n_components
        self.layers = layers
        self.random_state = random_state

    @abstractmethod
    def _names_in_a_region(self, words: range, components: range) -> list[str]: ...

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn the whitening and the codebook. `y` is not used."""
        check_scalar(self.n_words, "n_words", Integral, min_val=1)
        check_scalar(self.n_components, "n_components", Integral, min_val=1)
        check_scalar(self.layers, "layers", Integral, min_val=1, max_val=3)
        sets = DescriptorSets.checked(self, X, reset=True)
        seed = seed_of(self.random_state)
        x, _ = self._without_places(some_descriptors(sets.read, len(sets), SAMPLE, seed))
        if len(x) < 2:
            raise ValueError("A codebook cannot be fitted on one sample: it needs several descriptors.")
        self.pca_, self.codebook_ = fit_whitened_codebook(x, self.n_components, self.n_words, self._encoding, seed)
        return self

    def transform(self, X: Any) -> np.ndarray:
        """One vector for each photo. They are float32 unless X needs more, and have single precision either way."""
        check_is_fitted(self)
        sets = DescriptorSets.checked(self, X, reset=False)
        vectors = []
        for descriptors in sets.read(np.arange(len(sets))):
            x, places = self._without_places(descriptors)
            vectors.append(encode(self.codebook_, [(self.pca_(x), places)], self._encoding, self.layers))
        return np.array(vectors, np.promote_types(sets.dtype, np.float32))

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """The name of each value of a vector. In a pyramid, each starts with its layer, row and column."""
        # No name depends on `input_features`, but scikit-learn wants them checked, as its mixin does.
        OneToOneFeatureMixin.get_feature_names_out(self, input_features)
        words, components = self.codebook_.means.shape
        names = self._names_in_a_region(range(words), range(components))
        regions = _region_names(self.layers) if self.layers > 1 else [""]
        return np.array([region + name for region in regions for name in names], object)

    def _without_places(self, descriptors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The descriptors proper, and their (x, y)."""
        if self.layers == 1:
            return descriptors, np.zeros((len(descriptors), 2))
        x, places = descriptors[:, :-2], descriptors[:, -2:]
        if not x.size or places.min() < 0 or places.max() > 1:
            raise ValueError("With layers above 1, each descriptor must be followed by its x and y, from 0 to 1.")
        return x, places

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.three_d_array = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


def _region_names(layers: int) -> list[str]:
    return [
        f"layer{layer}_row{row}_column{column}_"
        for layer in range(layers)
        for row, column in product(range(2**layer), repeat=2)
    ]


class BagOfWords(Encoder):
    """How many of a photo's descriptors lie nearest to each K-means word.

    {usage}

    Examples
    --------
    >>> patches = cvi_batch.open_store("features.zarr").features
    >>> BagOfWords(3).set_output(transform="pandas").fit_transform(patches).columns.tolist()
    ['word0', 'word1', 'word2']
    """

    _encoding = "words"

    def _names_in_a_region(self, words: range, components: range) -> list[str]:
        return [f"word{word}" for word in words]


class Vlad(Encoder):
    """For each K-means word, the summed offsets from it of the descriptors that lie nearest to it.

    {usage}

    Examples
    --------
    >>> patches = cvi_batch.open_store("features.zarr").features
    >>> Vlad(2, n_components=2).fit(patches).get_feature_names_out().tolist()
    ['word0_offset0', 'word0_offset1', 'word1_offset0', 'word1_offset1']
    """

    _encoding = "vlad"

    def _names_in_a_region(self, words: range, components: range) -> list[str]:
        return [f"word{word}_offset{component}" for word in words for component in components]


class FisherVector(Encoder):
    """How a photo's descriptors pull on the mean and the spread of each word, a Gaussian of a diagonal mixture.

    {usage}

    Examples
    --------
    >>> patches = cvi_batch.open_store("features.zarr").features
    >>> FisherVector(4, n_components=10).fit(patches).transform(patches[:5]).shape
    (5, 80)
    """

    _encoding = "fisher"

    def _names_in_a_region(self, words: range, components: range) -> list[str]:
        return [f"word{word}_{term}{k}" for term in ("mean", "spread") for word in words for k in components]
