"""A decoded photo, and what people have marked on it."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from cvi_batch.imaging.grid import coverage


@dataclass(frozen=True)
class Photo:
    pixels: np.ndarray  # (height, width, 3), 8-bit sRGB, upright
    mask: np.ndarray | None = None  # the subject, where transparency or the user says which pixels it is
    orientation: int = 1  # the EXIF turn that made it upright
    composed: bool = False  # a training view, whose mask needs no checking

    @property
    def size(self) -> tuple[int, int]:
        return self.pixels.shape[1], self.pixels.shape[0]


@dataclass(frozen=True)
class Annotation:
    """Concept numbers painted over a whole photo, at any resolution. 0 is unlabelled.

    There is one map for each patch size that was labelled by itself.
    """

    maps: dict[int, np.ndarray]

    def merged(self) -> np.ndarray:
        return np.maximum.reduce(list(self.maps.values()))

    def concepts(self, scale: int, boxes: np.ndarray) -> np.ndarray:
        """The concept that covers over half of each box, else 0. Boxes are shares of the photo's sides."""
        painted = self.maps[scale] if scale in self.maps else self.merged()
        in_pixels = boxes * np.tile(painted.shape[::-1], 2)
        concepts = np.zeros(len(boxes), np.uint8)
        for concept in np.unique(painted[painted > 0]):
            concepts[coverage(painted == concept, in_pixels) > 0.5] = concept
        return concepts


def majority(raters: Sequence[Annotation], size: tuple[int, int]) -> Annotation | None:
    """Each pixel that most of the raters who painted it agree on."""
    if len(raters) < 2:
        return raters[0] if raters else None
    votes = np.array([resize_marks(rater.merged(), size) for rater in raters])
    agreed = np.zeros(votes.shape[1:], np.uint8)
    for concept in range(1, votes.max() + 1):
        agreed[2 * (votes == concept).sum(0) > (votes > 0).sum(0)] = concept
    return Annotation({0: agreed})


def resize_marks(marks: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    return cv2.resize(marks, size, interpolation=cv2.INTER_NEAREST_EXACT)


def resize(pixels: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """Resample to (width, height) without aliasing."""
    if pixels.shape[1::-1] == size:
        return pixels
    if pixels.dtype == bool:
        return resize(pixels.astype(np.uint8) * 255, size) > 127
    shrinking = size[0] * size[1] < pixels.shape[0] * pixels.shape[1]
    # Halving is the same average as any other reduction, and many times quicker.
    while (
        pixels.shape[1] >= 2 * size[0] and pixels.shape[0] >= 2 * size[1] and not any(n % 2 for n in pixels.shape[:2])
    ):
        pixels = cv2.resize(pixels, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    return cv2.resize(pixels, size, interpolation=cv2.INTER_AREA if shrinking else cv2.INTER_CUBIC)
