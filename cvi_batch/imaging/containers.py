"""Damage that the HEIC, AVIF and WebP decoders paint over: a missing end, or a hole of zeros."""

from collections.abc import Sequence

from cvi_batch.imaging.jpeg import damaged

HOLE = bytes(256)  # compressed pixels never hold so many zeros in a row


def is_heic(data: bytes) -> bool:
    brands = data[8 : min(int.from_bytes(data[:4]), 256)]
    return data[4:8] == b"ftyp" and b"avi" not in brands and any(brand in brands for brand in (b"hei", b"hev", b"mif1"))


def check_boxes(data: bytes, metadata: Sequence[bytes]) -> None:
    """`metadata` is stored among the pixels, and may be padded with zeros."""
    place = 0
    while place + 8 <= len(data):
        size, kind = int.from_bytes(data[place : place + 4]), data[place + 4 : place + 8]
        size = int.from_bytes(data[place + 8 : place + 16]) if size == 1 else size or len(data) - place
        if kind in (b"mdat", b"meta") and place + size > len(data):
            raise damaged("it ends early")
        if kind == b"mdat" and data.count(HOLE, place, place + size) > sum(part.count(HOLE) for part in metadata):
            raise damaged("part of it is blank")
        place += max(size, 8)


def check_webp(data: bytes) -> None:
    place = 12
    while place + 8 <= len(data):
        size = int.from_bytes(data[place + 4 : place + 8], "little")
        if data[place : place + 4] == b"VP8 " and data.count(4 * HOLE, place, place + size):
            raise damaged("part of it is blank")
        place += 8 + size + size % 2
