"""What `fit` learns from."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from cvi_batch.methods.description import Description

UNLABELLED = -1


class Sample(NamedTuple):
    description: Description
    marks: np.ndarray  # patch labels, by (scale, patch)


@dataclass(frozen=True)
class Samples:
    """Photos and their views. Each array has a value for each. Features are read afresh on every pass over them."""

    classes: tuple[str, ...]
    read: Callable[[np.ndarray], Iterator[Sample]]  # of some ascending rows
    rows: np.ndarray  # in the store, ascending
    photo_rows: np.ndarray  # for a view, the row of the photo that it was made from. For a photo, its own
    labels: np.ndarray  # positions in `classes`, or UNLABELLED
    groups: np.ndarray  # those with one number must stay on one side of any split
    annotated: np.ndarray  # whether it has any patch label
    leaky: bool = False  # the published protocol: patch labels of the test photos are among these

    def __len__(self) -> int:
        return len(self.rows)

    def __iter__(self) -> Iterator[Sample]:
        return self.read(self.rows)

    def __getitem__(self, chosen: np.ndarray) -> Self:
        return replace(
            self,
            rows=self.rows[chosen],
            photo_rows=self.photo_rows[chosen],
            labels=self.labels[chosen],
            groups=self.groups[chosen],
            annotated=self.annotated[chosen],
        )

    def descriptions(self) -> Iterator[Description]:
        return (sample.description for sample in self)

    @property
    def is_view(self) -> np.ndarray:
        return self.rows != self.photo_rows

    @property
    def is_labelled(self) -> np.ndarray:
        return self.labels != UNLABELLED

    def labelled(self) -> Self:
        return self[self.is_labelled]

    def photos(self) -> Self:
        """Without the views."""
        return self[~self.is_view]

    def label_names(self) -> list[str | None]:
        return [None if label == UNLABELLED else self.classes[label] for label in self.labels]
