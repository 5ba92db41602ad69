"""The patch grid. Labels, features and overlays all take their patches from here."""

from dataclasses import dataclass
from functools import cached_property
from math import ceil

import cv2
import numpy as np


@dataclass(frozen=True)
class Grid:
    """Square patches numbered row by row, as the CVI data set numbers them.

    A partial last row counts and a partial last column does not.
    """

    width: int
    height: int
    size: int

    @property
    def shape(self) -> tuple[int, int]:
        return ceil(self.height / self.size), self.width // self.size

    def __len__(self) -> int:
        return self.shape[0] * self.shape[1]

    @cached_property
    def boxes(self) -> np.ndarray:
        """(left, top, right, bottom) of each patch."""
        top, left = np.indices(self.shape).reshape(2, -1) * self.size
        return np.stack([left, top, left + self.size, np.minimum(top + self.size, self.height)], axis=1)

    def paint(self, values: np.ndarray) -> np.ndarray:
        """A picture in which each patch holds its value."""
        picture = np.zeros((self.height, self.width), values.dtype)
        painted = values.reshape(self.shape).repeat(self.size, 0).repeat(self.size, 1)[: self.height]
        picture[:, : painted.shape[1]] = painted
        return picture


def coverage(mask: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    """The share of each box that lies in a boolean mask."""
    table = cv2.integral(mask.view(np.uint8))
    height, width = mask.shape
    left, top, right, bottom = np.rint(boxes).astype(int).T
    area = np.maximum((right - left) * (bottom - top), 1)
    left, right = np.clip([left, right], 0, width)
    top, bottom = np.clip([top, bottom], 0, height)
    return (table[bottom, right] - table[top, right] - table[bottom, left] + table[top, left]) / area
