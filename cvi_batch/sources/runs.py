"""Run-length masks, as COCO and Label Studio write them."""

import io
from collections.abc import Sequence

import numpy as np


def from_coco_runs(counts: Sequence[float] | str, size: tuple[int, int]) -> np.ndarray:
    """Runs of off and on in turn, down the columns: as numbers, or compressed into text."""
    from pycocotools import mask

    width, height = size
    if isinstance(counts, str):
        runs = {"size": [height, width], "counts": counts.encode()}
    elif min(counts, default=0) < 0 or sum(counts) != width * height:
        raise ValueError(f"its runs cover {sum(counts)} pixels")
    else:
        runs = mask.frPyObjects({"size": [height, width], "counts": list(counts)}, height, width)
    inside = mask.decode(runs)
    # pycocotools refuses runs that are too long. With too few, it leaves the rest of the picture unset.
    if isinstance(counts, str) and mask.encode(inside)["counts"] != runs["counts"]:
        raise ValueError("its runs do not cover it")
    return inside.view(bool)


def from_label_studio_runs(data: Sequence[float] | str, size: tuple[int, int]) -> np.ndarray:
    """A stream of bits: a header, then stretches of RGBA values, each repeated or spelt out. Alpha is the brush.

    Label Studio's own decoder comes only with its whole SDK.
    """
    bits = io.StringIO("".join(f"{int(byte):08b}" for byte in data))

    def take(count: int) -> int:
        return int(bits.read(count), 2)

    total = take(32)
    bits_of_a_value = take(5) + 1
    bits_of_a_length = [take(4) + 1 for _ in range(4)]  # each stretch chooses one of these
    width, height = size
    if total != 4 * width * height:
        raise ValueError(f"its runs cover {total // 4} pixels")
    inside = np.zeros(width * height, bool)
    filled = 0
    while filled < total:
        is_repeated = take(1)
        length = take(bits_of_a_length[take(2)]) + 1
        values = [take(bits_of_a_value) > 127 for _ in range(1 if is_repeated else length)]
        first_alpha = 3 - filled % 4
        inside[filled // 4 : (filled + length) // 4] = values if is_repeated else values[first_alpha::4]
        filled += length
    return inside.reshape(height, width)
