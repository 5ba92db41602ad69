"""Pin a grid of cells to what a picture shows, so that cutting off an edge or changing a mask does not move it.

The backbone's tokens change a good deal when their cells move by a single pixel. A grid that follows the photo's
edges or the leg's rough outline would make the grade of a close call a matter of chance.
"""

from dataclasses import dataclass

import cv2
import numpy as np

STEPS_IN_AN_OCTAVE = 4


@dataclass(frozen=True)
class Step:
    """One of a fixed ladder of cell widths."""

    number: int

    @property
    def pitch(self) -> float:
        """The width of a cell, in px."""
        return 2 ** (self.number / STEPS_IN_AN_OCTAVE)

    @property
    def mirrored(self) -> bool:
        """Every other step is seen in a mirror, so that two neighbours are as independent as they can be."""
        return self.number % 2 == 1


def steps_around(wished: float) -> tuple[Step, Step]:
    """The steps on either side of a cell width, the nearer first.

    A slightly different wish nearly always gets the same two. If it crosses their middle, they only change places.
    """
    place = STEPS_IN_AN_OCTAVE * np.log2(wished)
    below = int(np.floor(place))
    return (Step(below), Step(below + 1)) if place - below < 0.5 else (Step(below + 1), Step(below))


def anchor(pixels: np.ndarray, period: float) -> np.ndarray:
    """An (x, y) in px that moves with the picture, up to whole periods: a crest of its wave of that period."""
    green = cv2.extractChannel(pixels, 1)
    across, down = (cv2.reduce(green, axis, cv2.REDUCE_SUM, dtype=cv2.CV_32S).ravel() for axis in (0, 1))
    return np.array([_crest(across, period), _crest(down, period)])


def _crest(profile: np.ndarray, period: float) -> float:
    # The window fades out the picture's edges, which are what a crop changes.
    window = np.hanning(len(profile) + 2)[1:-1]
    wave = np.exp(2j * np.pi * (np.arange(len(profile)) + 0.5) / period)
    return float(np.angle(window * (profile - np.average(profile, weights=window)) @ wave) / (2 * np.pi) * period)
