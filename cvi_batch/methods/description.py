"""What `describe` makes of a photo, and what a store keeps of it."""

from dataclasses import dataclass
from typing import Self

import numpy as np

WHOLE_PICTURE = np.array([[0, 0, 1, 1]])


@dataclass(frozen=True)
class Layout:
    """The shape of every description that a method gives under its settings."""

    scales: tuple[int, ...]
    patches: int  # the most at any scale
    features: tuple[str, ...]  # the names of a patch's values
    dtype: str = "float32"
    facts: tuple[str, ...] = ()  # the names of any values that belong to the whole photo


@dataclass(frozen=True)
class Description:
    """One photo. Every array but `facts` is indexed by (scale, patch) first."""

    features: np.ndarray  # NaN wherever a patch is padding or background
    boxes: np.ndarray  # left, top, right and bottom, as shares of the upright photo's sides
    padding: np.ndarray  # there is no such patch
    background: np.ndarray  # the patch is not on the subject
    facts: np.ndarray

    @classmethod
    def blank(cls, layout: Layout) -> Self:
        shape = len(layout.scales), layout.patches
        return cls(
            features=np.full((*shape, len(layout.features)), np.nan, layout.dtype),
            boxes=np.full((*shape, 4), np.nan, np.float32),
            padding=np.ones(shape, bool),
            background=np.zeros(shape, bool),
            facts=np.full(len(layout.facts), np.nan, layout.dtype),
        )

    @classmethod
    def of_one_scale(cls, layout: Layout, features: np.ndarray, boxes: np.ndarray = WHOLE_PICTURE) -> Self:
        """`features` has a row for each box."""
        description = cls.blank(layout)
        description.fill(0, boxes, features)
        return description

    def fill(self, scale: int, boxes: np.ndarray, features: np.ndarray, kept: np.ndarray | None = None) -> None:
        """Set the scale at this position. `features` has a row for each box, or for each that is `kept`."""
        count = len(boxes)
        kept = np.ones(count, bool) if kept is None else kept
        self.boxes[scale, :count] = boxes
        self.padding[scale, :count] = False
        self.background[scale, :count] = ~kept
        self.features[scale, :count][kept] = features

    def only(self, chosen: np.ndarray) -> Self:
        """With just these of its patches, which come first. `chosen` is by (scale, patch)."""
        no_features, no_boxes = np.full_like(self.features, np.nan), np.full_like(self.boxes, np.nan)
        part = type(self)(no_features, no_boxes, np.ones_like(self.padding), np.zeros_like(self.padding), self.facts)
        for scale, own in enumerate(chosen):
            part.fill(scale, self.boxes[scale, own], self.features[scale, own])
        return part

    @property
    def kept(self) -> np.ndarray:
        """By (scale, patch), whether it has features."""
        return ~(self.padding | self.background)
