"""Measure deflated data without holding it."""

import zlib
from collections.abc import Iterable

PIECE = 16_384  # deflated bytes, which hold 17 MB at most


def inflated_length(parts: Iterable[memoryview], enough: float, has_header: bool) -> int:
    """Counting stops once there is `enough`."""
    inflater = zlib.decompressobj(zlib.MAX_WBITS if has_header else -zlib.MAX_WBITS)
    length = 0
    for part in parts:
        for start in range(0, len(part), PIECE):
            length += len(inflater.decompress(part[start : start + PIECE]))
            if length >= enough or inflater.eof:
                return length
    return length
