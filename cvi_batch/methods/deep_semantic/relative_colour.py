"""A patch's colour against the same leg's ordinary skin, so that darker skin is not itself a finding.

Brightness, redness and yellowness are log ratios, which exposure and cast do not move. All are 0 on even skin.
"""

import numpy as np

from cvi_batch.features.context import context

NAMES = [
    f"{quality}_{reach}"
    for reach in ("own", "near", "wide", "contrast")
    for quality in ("brightness", "redness", "yellowness")
]


def relative_colour(colours: np.ndarray, ordinary: np.ndarray, weights: np.ndarray, kept: np.ndarray) -> np.ndarray:
    """`colours` has the mean RGB of each true cell of the grid `kept`.

    The `ordinary` cells give the skin's own colour. A cell whose weight is 0 is off the leg, and counts as even skin.
    """
    red, green, blue = np.log(colours.astype(np.float32) + 8).T
    own = np.column_stack([(red + green + blue) / 3, red - green, green - blue])
    own = (own - np.median(own[ordinary], axis=0)) * weights[:, None]
    wide = near = context(own, kept)
    for _ in range(3):
        wide = context(wide, kept)
    return np.hstack([own, near, wide, own - near])
