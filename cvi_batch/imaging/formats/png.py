"""PNG: a signature, then chunks. Each has a length, a kind, its content and a checksum."""

import struct
import zlib
from collections.abc import Iterator, Mapping
from math import ceil
from typing import Any

from PIL import Image
from PIL.ExifTags import Base

from cvi_batch.imaging.colour import curves, spaces
from cvi_batch.imaging.colour.convert import Declared
from cvi_batch.imaging.colour.spaces import Space
from cvi_batch.imaging.formats.budget import Budget
from cvi_batch.imaging.formats.deflate import inflated_length
from cvi_batch.imaging.formats.pixels import by_opencv, by_pillow, open_in_pillow, pillow_cost
from cvi_batch.imaging.formats.stored import Stored
from cvi_batch.imaging.formats.tags import Tags, declared_by, read_tags
from cvi_batch.imaging.refusals import damaged

SIGNATURE = b"\x89PNG\r\n\x1a\n"
HEADER = struct.Struct(">16xIIBB")  # from the start of the file: width, height, bits and colour type
CHANNELS = {0: 1, 2: 3, 3: 1, 4: 2, 6: 4}  # by colour type
FRAMING = 12  # the bytes of a chunk that are not its content
TEXT = (b"tEXt", b"zTXt", b"iTXt")
DEEP_COST = 17  # bytes for each pixel, in the two copies that OpenCV makes of 16-bit RGBA


def read_png(data: bytes, budget: Budget) -> Stored:
    width, height, bits, _ = HEADER.unpack_from(data)
    budget.admit((width, height), 4)  # merely opening an animation takes this much
    try:
        return _read(data, bits, budget, file_copies=0)
    except SyntaxError, ValueError, Image.UnidentifiedImageError:  # Pillow stops at bad metadata too
        budget.admit((width, height), 4, file_copies=1)
    return _read(_without_bad_metadata(data), bits, budget, file_copies=1)


def _read(data: bytes, bits: int, budget: Budget, file_copies: int) -> Stored:
    file = open_in_pillow(data, "PNG")
    backdrop = 4 if getattr(file, "is_animated", False) else 0
    budget.admit(file.size, pillow_cost(file) + backdrop, file_copies)
    open_in_pillow(data, "PNG").verify()  # loading alone does not look at the checksums
    file.load()  # tags may follow the pixels
    _check_has_every_row(data, file)
    tags = read_tags(file.info)
    declared = _declared(data, file.info, tags)
    if bits < 16 or not isinstance(declared, Space):
        return Stored(by_pillow(file), declared, tags.get(Base.Orientation))
    budget.admit(file.size, DEEP_COST, file_copies)
    file.close()
    if (pixels := by_opencv(data)) is None:
        raise damaged("its pixels cannot be read")
    return Stored(pixels, declared, tags.get(Base.Orientation), top=65535)


def _check_has_every_row(data: bytes, file: Image.Image) -> None:
    """If the pixels end early, Pillow leaves the rest at zero. In an interlaced file that may be every other row."""
    width, height, bits, colour_type = HEADER.unpack_from(data)
    last_rows = (file.crop((0, row, width, row + 1)) for row in range(max(height - 2, 0), height))
    if all(any(row.tobytes()) for row in last_rows):
        return
    needed = height * (1 + ceil(width * bits * CHANNELS[colour_type] / 8))  # each row starts with its filter
    parts = (chunk[8:-4] for kind, chunk in _chunks(data) if kind == b"IDAT")
    if inflated_length(parts, enough=needed, has_header=True) < needed:
        raise damaged("its last rows are missing")


def _declared(data: bytes, info: Mapping[Any, Any], tags: Tags) -> Declared:
    """In the standard's order of precedence."""
    for kind, chunk in _chunks(data):
        if kind == b"cICP":
            primaries, transfer, _, is_full = chunk[8:-4]
            return spaces.from_code_points(primaries, transfer, is_narrow=not is_full)
        if kind == b"iCCP" and bytes(chunk[8:26]) == b"ITUR_2100_PQ_FULL\0":  # how PQ was declared before cICP
            return Space(spaces.BT2020, curves.pq)
        if kind == b"IDAT":
            break
    if "icc_profile" not in info:
        if "srgb" in info:
            return None
        gamma, primaries = info.get("gamma"), info.get("chromaticity", ())
        if gamma or any(primaries):
            return spaces.from_measures(primaries if any(primaries) else None, 1 / gamma if gamma else None)
    return declared_by(info, tags)


def _chunks(data: bytes) -> Iterator[tuple[bytes, memoryview]]:
    """The kind of each chunk, and the whole of it."""
    start = len(SIGNATURE)
    while start + FRAMING <= len(data):
        length, kind = struct.unpack_from(">I4s", data, start)
        yield kind, memoryview(data)[start : start + length + FRAMING]
        if not kind.isalpha() or kind == b"IEND":
            return
        start += length + FRAMING


def _without_bad_metadata(data: bytes) -> bytes:
    def is_kept(kind: bytes, chunk: memoryview) -> bool:
        if kind == b"eXIf":
            return zlib.crc32(chunk[4:-4]) == int.from_bytes(chunk[-4:])
        return kind not in TEXT

    return b"".join([SIGNATURE, *(chunk for kind, chunk in _chunks(data) if is_kept(kind, chunk))])
