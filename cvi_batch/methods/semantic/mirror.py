"""Fill a cut-out's background with its own skin."""

import numpy as np

from cvi_batch.jit import kernel


@kernel
def mirror_outwards(pixels: np.ndarray, mask: np.ndarray, fill: int) -> np.ndarray:
    """Replace the background with each row's leg, mirrored, so that the outline does not read as texture."""
    height, width = mask.shape
    out = pixels.copy()
    for y in range(height):
        first, last = 0, width - 1
        while first < width and not mask[y, first]:
            first += 1
        if first == width:
            out[y] = fill
            continue
        while not mask[y, last]:
            last -= 1
        row = out[y].reshape(-1)
        for x in range(first + 1, last):  # a notch takes the colour to its left
            if not mask[y, x]:
                for c in range(3):
                    row[3 * x + c] = row[3 * x - 3 + c]
        for x in range(first):
            source = min(2 * first - x, last)
            for c in range(3):
                row[3 * x + c] = row[3 * source + c]
        for x in range(last + 1, width):
            source = max(2 * last - x, first)
            for c in range(3):
                row[3 * x + c] = row[3 * source + c]
    return out
