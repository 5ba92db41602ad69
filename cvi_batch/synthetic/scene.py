"""A picture whose every pixel is labelled, and the few operations that all changes to one share."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np

from cvi_batch.clinical import LEG, Surface

type Window = tuple[slice, slice]


@dataclass(frozen=True)
class Scene:
    pixels: np.ndarray  # (height, width, 3) floats from 0 to 255
    surfaces: np.ndarray  # each pixel's `Surface`
    marks: np.ndarray  # each pixel's `Concept.mark`, or UNMARKED where it is not known

    @classmethod
    def of(cls, pixels: np.ndarray, surfaces: np.ndarray, marks: np.ndarray | None = None) -> Self:
        """`surfaces` may be a leg's boolean mask."""
        marks = np.zeros(surfaces.shape, np.uint8) if marks is None else marks
        return cls(pixels.astype(np.float32), surfaces.astype(np.uint8), marks)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.surfaces.shape

    @property
    def size(self) -> tuple[int, int]:
        return self.shape[1], self.shape[0]

    @property
    def skin(self) -> np.ndarray:
        return self.surfaces == Surface.LEG_SKIN

    @property
    def leg(self) -> np.ndarray:
        return self.showing(*LEG)

    def showing(self, *surfaces: Surface) -> np.ndarray:
        return np.logical_or.reduce([self.surfaces == surface for surface in surfaces])

    def __getitem__(self, window: Window) -> Self:
        return type(self)(self.pixels[window], self.surfaces[window], self.marks[window])

    def copy(self) -> Self:
        return type(self)(self.pixels.copy(), self.surfaces.copy(), self.marks.copy())

    def warped(self, affine: np.ndarray, shape: tuple[int, ...]) -> Self:
        """Moved onto a picture of this shape. Whatever it does not reach is black background."""
        surfaces = cv2.warpAffine(self.surfaces, affine, shape[::-1], flags=cv2.INTER_NEAREST)
        marks = cv2.warpAffine(self.marks, affine, shape[::-1], flags=cv2.INTER_NEAREST)
        return type(self)(warp(self.pixels, affine, shape), surfaces, marks)

    def under(self, other: Self, opacity: np.ndarray) -> Self:
        """With another scene of the same shape laid over it."""
        pixels = cv2.blendLinear(other.pixels, self.pixels, opacity, 1 - opacity)
        hidden = opacity > 0.5
        surfaces = np.where(hidden, other.surfaces, self.surfaces)
        marks = np.where(hidden, other.marks, self.marks)
        return type(self)(pixels, surfaces, marks)


@dataclass(frozen=True)
class Spot:
    """A place on a limb."""

    centre: np.ndarray  # x and y
    half_width: float  # of the limb there

    def window(self, reach: float) -> Window:
        left, top = np.maximum(self.centre - reach, 0).astype(int)
        right, bottom = (self.centre + reach + 1).astype(int)
        return np.s_[top:bottom, left:right]


def warp(layer: np.ndarray, affine: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Resample floats without aliasing."""
    zoom = np.sqrt(abs(np.linalg.det(affine[:, :2])))
    if zoom < 0.7:
        layer = cv2.GaussianBlur(layer, (0, 0), 0.35 / zoom)
    return cv2.warpAffine(layer, affine, shape[::-1], flags=cv2.INTER_LINEAR)


def moving(source: np.ndarray, target: np.ndarray, linear: np.ndarray) -> np.ndarray:
    """The affine map that applies a 2 x 2 matrix about the point `source`, and puts that point at `target`."""
    return np.column_stack([linear, target - linear @ source])


def turning(angle: float) -> np.ndarray:
    return np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])


def depth(mask: np.ndarray) -> np.ndarray:
    """Each pixel's distance from the mask's edge."""
    return cv2.distanceTransform(mask.view(np.uint8), cv2.DIST_L2, 3).clip(0, min(mask.shape))


def roundness(mask: np.ndarray) -> np.ndarray:
    """0 at an upright leg's edge, and 1 along its middle."""
    inside = depth(mask)
    widest = cv2.blur(inside.max(1, keepdims=True), (1, 31))
    return np.minimum(cv2.blur(inside, (9, 9)) / np.maximum(widest, 1), 1)


def spot_on(mask: np.ndarray, rng: np.random.Generator, highest: float = 0.25) -> Spot | None:
    """A place away from an upright leg's edges, and below the `highest` share of it. None if there is no room."""
    inside = depth(mask)
    widest = inside.max(1, keepdims=True)
    places = np.argwhere((inside > 0.55 * widest) & (widest > max(0.4 * widest.max(), 4)))
    if not len(places):
        return None
    y, x = places[int(len(places) * rng.uniform(highest, 1))]
    return Spot(np.array([x, y], float), float(widest[y, 0]))


def soft(mask: np.ndarray, sigma: float) -> np.ndarray:
    return cv2.GaussianBlur(mask.astype(np.float32), (0, 0), max(sigma, 0.5))


def strokes(paths: Iterable[np.ndarray], shape: tuple[int, ...], thickness: float) -> np.ndarray:
    """How much of each pixel some (x, y) paths cover. They are drawn twice as large, so they can be very fine."""
    large = np.zeros((2 * shape[0], 2 * shape[1]), np.uint8)
    cv2.polylines(large, [(2 * path).astype(np.int32) for path in paths], False, 255, max(round(2 * thickness), 1))
    return cv2.resize(large, shape[::-1], interpolation=cv2.INTER_AREA) / np.float32(255)


def noise(rng: np.random.Generator, shape: tuple[int, ...], grain: float) -> np.ndarray:
    """Smooth noise of about unit spread, with blobs `grain` px wide."""
    coarse = rng.standard_normal((int(shape[0] / grain) + 2, int(shape[1] / grain) + 2), np.float32)
    return cv2.resize(coarse, (shape[1], shape[0]), interpolation=cv2.INTER_CUBIC)


def log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))
