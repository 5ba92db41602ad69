"""A decoded photo, and what people have marked on it."""

from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np

from cvi_batch.clinical import UNMARKED
from cvi_batch.imaging.grid import coverage

EVERY_SCALE = 0  # in place of a patch size, for marks that were not made on a grid


@dataclass(frozen=True)
class Photo:
    pixels: np.ndarray  # (height, width, 3), 8-bit sRGB, upright
    mask: np.ndarray | None = None  # the subject, where transparency or the user says which pixels it is
    orientation: int = 1  # the EXIF turn that made it upright
    composed: bool = False  # a training view, whose mask needs no checking

    @property
    def size(self) -> tuple[int, int]:
        return size_of(self.pixels)


@dataclass(frozen=True)
class Annotation:
    """Marks painted over a whole photo, at any resolution. Each patch size that was labelled apart has its own map."""

    maps: dict[int, np.ndarray]

    @classmethod
    def painted(cls, marks: np.ndarray) -> Self:
        return cls({EVERY_SCALE: marks})

    def merged(self) -> np.ndarray:
        """The worst mark at each pixel."""
        return np.maximum.reduce(list(self.maps.values()))

    def marks(self, scale: int, boxes: np.ndarray) -> np.ndarray:
        """The mark that covers over half of each box, if one does. Boxes are shares of the photo's sides."""
        painted = self.maps[scale] if scale in self.maps else self.merged()
        pixel_boxes = in_pixels(boxes, size_of(painted))
        marks = np.full(len(boxes), UNMARKED, np.uint8)
        for mark in np.unique(painted[painted != UNMARKED]):
            marks[coverage(painted == mark, pixel_boxes) > 0.5] = mark
        return marks


def size_of(picture: np.ndarray) -> tuple[int, int]:
    """(width, height), which is the order that OpenCV and Pillow take. An array's shape has them the other way."""
    return picture.shape[1], picture.shape[0]


def in_pixels(boxes: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """Boxes that are given as shares of a picture's sides."""
    return boxes * np.tile(size, 2)


def resize_marks(marks: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """Resample without blending two marks into a third."""
    return cv2.resize(marks, size, interpolation=cv2.INTER_NEAREST_EXACT)


def resize(pixels: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """Resample to (width, height) without aliasing."""
    if size_of(pixels) == size:
        return pixels
    if pixels.dtype == bool:
        return resize(pixels.astype(np.uint8) * 255, size) > 127
    is_shrinking = size[0] * size[1] < pixels.shape[0] * pixels.shape[1]
    # Halving is the same average as any other reduction, and many times quicker.
    while _can_be_halved(size_of(pixels), size):
        pixels = cv2.resize(pixels, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    return cv2.resize(pixels, size, interpolation=cv2.INTER_AREA if is_shrinking else cv2.INTER_CUBIC)


def _can_be_halved(size: tuple[int, int], wanted: tuple[int, int]) -> bool:
    return all(side % 2 == 0 and side >= 2 * least for side, least in zip(size, wanted, strict=True))
