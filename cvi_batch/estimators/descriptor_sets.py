"""Each photo's set of local descriptors, from whichever form an encoder was given them in."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import batched
from typing import Any, Self

import numpy as np
from sklearn.utils.validation import validate_data

PHOTOS_AT_ONCE = 32  # so that a store's lazy array is neither loaded whole nor read anew for each photo


@dataclass(frozen=True)
class DescriptorSets:
    photos: Any  # a list of arrays, or an array that may be lazy. Features are along the last axis
    width: int
    dtype: np.dtype

    @classmethod
    def checked(cls, encoder: Any, X: Any, reset: bool) -> Self:
        """`reset` notes X's features on the encoder. Otherwise they must be those that it has noted."""
        if getattr(X, "ndim", 0) > 2:
            sets = cls(X, X.shape[-1], X.dtype)
        elif _is_list_of_sets(X):
            photos = [np.asarray(photo) for photo in X]
            sets = cls(photos, photos[0].shape[-1], photos[0].dtype)
        else:
            table = validate_data(encoder, X, dtype=[np.float64, np.float32], reset=reset)
            return cls(table[:, None], table.shape[1], table.dtype)
        if not len(sets):
            raise ValueError("X has no photos.")
        # scikit-learn counts features along the second axis, so it is shown one descriptor.
        validate_data(encoder, np.zeros((1, sets.width)), reset=reset)
        return sets

    def __len__(self) -> int:
        return len(self.photos)

    def read(self, numbers: np.ndarray) -> Iterator[np.ndarray]:
        """(descriptor, feature) for each of these photos, without its padding."""
        for some in batched(numbers, PHOTOS_AT_ONCE, strict=False):
            if isinstance(self.photos, list):
                loaded: Any = [self.photos[number] for number in some]
            else:
                loaded = np.asarray(self.photos[list(some)])
            for number, photo in zip(some, loaded, strict=True):
                yield self._descriptors(photo, number)

    def _descriptors(self, photo: np.ndarray, number: int) -> np.ndarray:
        if photo.ndim < 2 or photo.shape[-1] != self.width:
            raise ValueError(f"Photo {number} of X has the shape {photo.shape}, not (descriptors, {self.width}).")
        if photo.dtype.kind not in "biuf":
            raise ValueError(f"Photo {number} of X holds {photo.dtype}, not real numbers.")
        descriptors = photo[~np.isnan(photo).all(-1)].astype(np.float32)
        if not np.isfinite(descriptors).all():
            raise ValueError(f"Photo {number} of X has NaN or infinity in a descriptor. Padding is NaN throughout.")
        if not len(descriptors):  # a vector of zeros would be classified like any other
            raise ValueError(f"Photo {number} of X has no descriptors. Keep those whose status is 'described'.")
        return descriptors


def _is_list_of_sets(X: Any) -> bool:
    """A column of arrays, as pandas holds them, is such a list too."""
    is_list = isinstance(X, list | tuple) or getattr(X, "ndim", None) == 1
    return is_list and np.ndim(next(iter(X), [])) >= 2
