"""What every reader gives."""

from dataclasses import dataclass

import numpy as np

from cvi_batch.imaging.colour.convert import Declared


@dataclass(frozen=True)
class Stored:
    """A picture as its file holds it, and what the file says about showing it."""

    pixels: np.ndarray  # grey, RGB, RGBA or CMYK
    declared: Declared = None
    orientation: int | None = None
    top: float = 255  # the value of a full signal
    is_turned: bool = False  # the decoder has made it upright already
    is_cmyk: bool = False

    @property
    def has_alpha(self) -> bool:
        return self.pixels.shape[2:] == (4,) and not self.is_cmyk
