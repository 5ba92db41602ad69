"""Run-length masks, as COCO and Label Studio write them."""

from collections.abc import Sequence

import numpy as np


def from_coco_runs(counts: Sequence[float] | str, size: tuple[int, int]) -> np.ndarray:
    """Runs of off and on in turn, down the columns. In text, each is five bits to a character, lowest first."""
    runs = [] if isinstance(counts, str) else [int(count) for count in counts]
    value = shift = 0
    for code in (ord(character) - 48 for character in counts) if isinstance(counts, str) else ():
        value, shift = value | (code & 31) << shift, shift + 5
        if not code & 32:
            value -= (code & 16) << (shift - 4)
            runs.append(value + (runs[-2] if len(runs) > 2 else 0))
            value = shift = 0
    if sum(runs) != size[0] * size[1]:
        raise ValueError(f"its runs cover {sum(runs)} pixels")
    return np.repeat(np.arange(len(runs)) % 2 == 1, runs).reshape(size).T


def from_label_studio_runs(data: Sequence[float] | str, size: tuple[int, int]) -> np.ndarray:
    """A bit stream of repeated and literal stretches of RGBA values. Alpha says what was brushed."""
    bits, place = "".join(f"{int(byte):08b}" for byte in data), 0

    def take(count: int) -> int:
        nonlocal place
        place += count
        return int(bits[place - count : place], 2)

    total, word, lengths = take(32), take(5) + 1, [take(4) + 1 for _ in range(4)]
    if total != 4 * size[0] * size[1]:
        raise ValueError(f"its runs cover {total // 4} pixels")
    values, filled = np.zeros(total, np.uint8), 0
    while filled < total:
        repeated, count = take(1), take(lengths[take(2)]) + 1
        values[filled : filled + count] = take(word) if repeated else [take(word) for _ in range(count)]
        filled += count
    return values[3::4].reshape(size[::-1]) > 127
