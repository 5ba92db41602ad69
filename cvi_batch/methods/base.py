"""What every method is, takes and gives."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Self

import numpy as np
from pydantic import BaseModel, ConfigDict

from cvi_batch.imaging.photo import Photo
from cvi_batch.learning.arrays import Arrays

UNLABELLED = -1


@dataclass(frozen=True)
class Layout:
    scales: tuple[int, ...]
    patches: int  # the most at any scale
    features: tuple[str, ...]


@dataclass(frozen=True)
class Description:
    """One photo's features. Every array is indexed by (scale, patch) first."""

    features: np.ndarray  # NaN wherever a patch is padding or background
    boxes: np.ndarray  # left, top, right and bottom, as shares of the upright photo's sides
    padding: np.ndarray  # there is no such patch
    background: np.ndarray  # the patch is not on the subject

    @classmethod
    def blank(cls, layout: Layout) -> Self:
        shape = len(layout.scales), layout.patches
        return cls(
            np.full((*shape, len(layout.features)), np.nan, np.float32),
            np.full((*shape, 4), np.nan, np.float32),
            np.ones(shape, bool),
            np.zeros(shape, bool),
        )

    def fill(self, scale: int, boxes: np.ndarray, kept: np.ndarray, features: np.ndarray) -> None:
        """Set one scale, by position. `features` has a row for each box that is `kept`."""
        count = len(boxes)
        self.boxes[scale, :count], self.padding[scale, :count] = boxes, False
        self.background[scale, :count] = ~kept
        self.features[scale, :count][kept] = features

    @property
    def kept(self) -> np.ndarray:
        return ~(self.padding | self.background)


@dataclass(frozen=True)
class Samples:
    """The photos that `fit` may learn from. Features are read in batches, on each pass over them."""

    classes: tuple[str, ...]
    labels: np.ndarray  # positions in `classes`, or UNLABELLED
    groups: np.ndarray
    rows: np.ndarray  # ascending
    read: Callable[[np.ndarray], Iterator[tuple[Description, np.ndarray]]]
    annotated: np.ndarray  # whether the photo has any patch label
    leaky: bool = False  # the published protocol: patch labels of the test photos are among these

    def __len__(self) -> int:
        return len(self.rows)

    def __iter__(self) -> Iterator[tuple[Description, np.ndarray]]:
        """Each photo's description, and its concept numbers by (scale, patch), with 0 for unlabelled."""
        return self.read(self.rows)

    def __getitem__(self, chosen: np.ndarray) -> Self:
        names = "labels", "groups", "rows", "annotated"
        return replace(self, **{name: getattr(self, name)[chosen] for name in names})


@dataclass(frozen=True)
class Prediction:
    probabilities: np.ndarray
    review: tuple[str, str] | None = None  # why a person should look: a code, and the same in words
    findings: dict[str, str | float] = field(default_factory=dict)  # values of the method's `columns`
    concepts: np.ndarray | None = None  # probabilities by (scale, patch, concept), 0 off the subject


class Method(BaseModel, ABC):
    """Frozen settings with three operations: describe, fit and predict."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True)

    name: ClassVar[str]
    side: ClassVar[int]  # photos are decoded to at most this many pixels a side
    describing: ClassVar[tuple[str, ...]] = ()  # the settings that `describe` depends on, scales aside
    concepts: ClassVar[tuple[str, ...]] = ()  # names of concept numbers 1, 2, ...
    columns: ClassVar[dict[str, type]] = {}  # what the method adds to each row of scores

    @property
    @abstractmethod
    def layout(self) -> Layout: ...

    @abstractmethod
    def describe(self, photo: Photo) -> Description:
        """Sees no label and learns nothing. Raises `Rejected` for a photo that it cannot use."""

    @abstractmethod
    def fit(self, samples: Samples, seed: int) -> Arrays:
        """Everything that is learned is learned here."""

    @abstractmethod
    def predict(self, arrays: Arrays, description: Description, classes: tuple[str, ...]) -> Prediction:
        """NumPy only. May raise `Rejected`."""

    def suited_to(self, samples: Samples) -> Self:
        """These settings, changed only where the samples rule them out. Logs any change."""
        return self

    def selected(self, arrays: Arrays) -> dict[str, list[str]]:
        """The names of the features that each fitted classifier kept."""
        return {}

    def feature_settings(self) -> dict[str, Any]:
        return {"method": self.name, **self.model_dump(mode="json", include=set(self.describing))}
