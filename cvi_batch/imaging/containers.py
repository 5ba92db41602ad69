"""Damage that the HEIC, AVIF and WebP decoders paint over: a missing end, or a hole of zeros."""

from collections.abc import Iterator, Mapping
from typing import Any

from cvi_batch.imaging.jpeg import HOLE, damaged

HEADER = 8  # bytes, of a box or a chunk: its size and its kind
RIFF_HEADER = 12


def is_heic(data: bytes) -> bool:
    """The first box lists the file's brands. AVIF shares some of HEIC's."""
    if data[4:8] != b"ftyp":
        return False
    brands = data[HEADER : min(int.from_bytes(data[:4]), 256)]
    return b"avi" not in brands and any(brand in brands for brand in (b"hei", b"hev", b"mif1"))


def check_boxes(data: bytes, info: Mapping[Any, Any]) -> None:
    """Of a HEIC or AVIF, with the `info` that its decoder has read."""
    # Metadata is stored among the pixels, and may be padded with zeros.
    harmless_holes = sum((info.get(name) or b"").count(HOLE) for name in ("exif", "xmp"))
    for kind, start, end in _boxes(data):
        if kind in (b"mdat", b"meta") and end > len(data):
            raise damaged("it ends early")
        if kind == b"mdat" and data.count(HOLE, start, end) > harmless_holes:
            raise damaged("part of it is blank")


def _boxes(data: bytes) -> Iterator[tuple[bytes, int, int]]:
    """The kind, start and stated end of each outermost box."""
    start = 0
    while start + HEADER <= len(data):
        size = int.from_bytes(data[start : start + 4])
        if size == 0:  # it runs to the end of the file
            size = len(data) - start
        elif size == 1:  # its real size follows, in 64 bits
            size = int.from_bytes(data[start + HEADER : start + HEADER + 8])
        yield data[start + 4 : start + HEADER], start, start + size
        start += max(size, HEADER)


def check_webp(data: bytes) -> None:
    start = RIFF_HEADER
    while start + HEADER <= len(data):
        kind = data[start : start + 4]
        size = int.from_bytes(data[start + 4 : start + HEADER], "little")
        if kind == b"VP8 " and data.count(4 * HOLE, start, start + size):
            raise damaged("part of it is blank")
        start += HEADER + size + size % 2  # chunks are padded to an even length
