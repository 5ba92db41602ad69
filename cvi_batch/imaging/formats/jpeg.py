"""Decode JPEG strictly. Pillow and OpenCV paint over a damaged stream without a word."""

import re
import struct
from collections.abc import Iterator
from contextlib import suppress
from itertools import pairwise, product
from math import ceil
from typing import Any

import numpy as np
import simplejpeg
from PIL import Image
from PIL.ExifTags import Base

from cvi_batch.imaging.formats import jpeg_layout as layout
from cvi_batch.imaging.formats.budget import Budget
from cvi_batch.imaging.formats.jpeg_layout import Header, Scan
from cvi_batch.imaging.formats.pixels import by_pillow, open_in_pillow, pillow_allowing
from cvi_batch.imaging.formats.previews import check_is_main
from cvi_batch.imaging.formats.stored import Stored
from cvi_batch.imaging.formats.tags import declared_by, read_tags
from cvi_batch.imaging.refusals import damaged, unsupported

APP0, APP1, APP2, ADOBE = 0xE0, 0xE1, 0xE2, 0xEE  # metadata, though Adobe's says how the colours are coded
CODINGS = (layout.BASELINE, layout.EXTENDED, layout.PROGRESSIVE)  # in the others, the decoder cannot tell a cut
GREY, RGB, CMYK = 1, 3, 4  # components
PICTURE_LIST = 0xB002  # the tag, in a file of several pictures
MOST_PICTURES = 16  # that are looked at
HOLE = bytes(256)  # compressed pixels never hold so many zeros in a row, but a half-written file does
# What the decoder says.
STRAY = re.compile(r"(\d+) extraneous bytes before marker 0xd9")
DAMAGE = re.compile(r"corrupt|premature|inconsistent progression", re.IGNORECASE)


def is_jpeg(data: bytes) -> bool:
    return data.startswith(b"\xff\xd8\xff")


def read_jpeg(data: bytes, budget: Budget, side: int) -> Stored:
    """It may come out smaller than it is, but not much smaller than `side`."""
    header = layout.read_header(data)
    if header.coding not in CODINGS or header.bits != 8 or len(header.sampling) not in (GREY, RGB, CMYK):
        raise unsupported("it is a rare kind of JPEG, such as a 12-bit, lossless or arithmetic one")
    if not all(header.size):
        raise unsupported("it is a JPEG whose header does not give its size")
    # Decoding at a half, quarter or eighth is far quicker, and worth coming out a little small.
    factor = max((factor for factor in (2, 4, 8) if max(header.size) >= 0.7 * side * factor), default=1)
    budget = budget.holding(2 * header.first_scan.start)  # the metadata, in pieces and joined
    budget.admit(header.size, 9 / factor**2 + coefficient_cost(header), file_copies=1)
    check_is_main(header.size, _sizes_of_other_pictures(data, header))

    info = _metadata(header)
    tags = read_tags(info)
    declared = declared_by(info, tags)
    pixels = decode_strictly(data, header, factor)
    is_cmyk = len(header.sampling) == CMYK
    if pixels is None or is_cmyk:  # no damage was found, and Pillow knows more about inks and rare layouts
        pixels = _by_pillow(data, header, factor)
    elif len(header.sampling) == GREY:
        pixels = pixels[..., 0]
    return Stored(pixels, declared, tags.get(Base.Orientation), is_cmyk=is_cmyk)


def coefficient_cost(header: Header) -> float:
    """The bytes for each pixel that are kept from one scan to the next, at full size whatever size is asked for."""
    if header.has_one_scan:
        return 0
    blocks = header.sampling.values()
    return 2 * sum(blocks) / max(*blocks, 1)


def decode_strictly(data: bytes, header: Header, factor: int) -> np.ndarray | None:
    """Pixels that are `factor` times smaller, or None for a rare layout that only Pillow reads."""
    if not header.has_one_scan:
        _check_scans(data, header)
    stream = _without_metadata(data, header)
    width, height = header.size
    options = {
        "colorspace": "CMYK" if len(header.sampling) == CMYK else "RGB",
        "min_width": ceil(width / factor),
        "min_height": ceil(height / factor),
    }
    try:
        return simplejpeg.decode_jpeg(stream, strict=True, **options)
    except ValueError as error:
        stray = STRAY.search(str(error))
        if stray and _ends_in_padding(data, header.first_scan.start, int(stray[1])):
            return simplejpeg.decode_jpeg(stream, strict=False, **options)
        if DAMAGE.search(str(error)):
            raise damaged(str(error)) from error
        return None


def _by_pillow(data: bytes, header: Header, factor: int) -> np.ndarray:
    width, height = header.size
    with pillow_allowing(width * height):
        file = open_in_pillow(_without_metadata(data, header), "JPEG")
        file.draft(None, (width // factor or 1, height // factor or 1))
        return by_pillow(file)


def _without_metadata(data: bytes, header: Header) -> bytes:
    """A strict decoder stops at its first complaint, so harmless ones about metadata must not arise."""
    view = memoryview(data)
    needed = (segment for segment in header.segments if segment.marker < APP0 or segment.marker == ADOBE)
    return b"".join([view[:2], *(view[part.start : part.end] for part in needed), view[header.first_scan.start :]])


def _metadata(header: Header) -> dict[str, Any]:
    """By Pillow's names."""
    info: dict[str, Any] = {
        "exif": b"".join(header.contents(APP1, b"Exif\0\0")),
        "xmp": b"".join(header.contents(APP1, b"http://ns.adobe.com/xap/1.0/\0")),
    }
    # Each piece of a profile starts with its number, and the number of pieces. Some programs write it all twice.
    if pieces := {piece[:1]: piece[2:] for piece in header.contents(APP2, b"ICC_PROFILE\0")}:
        info["icc_profile"] = b"".join(pieces[number] for number in sorted(pieces))
    return info


def _sizes_of_other_pictures(data: bytes, header: Header) -> Iterator[tuple[int, int]]:
    """In an MPO, or beside a gain map. The list outlives them when a photo is edited, so they may not be there."""
    for segment in header.segments:
        if segment.marker == APP2 and segment.content.startswith(b"MPF\0"):
            origin = segment.start + 8  # offsets count from the end of that name
            with suppress(Exception):  # Pillow meets a garbled tag with any kind of error
                tags = Image.Exif()
                tags.load(segment.content[4:])
                offsets = [offset for (offset,) in struct.iter_unpack(f"{tags.endian}8xI4x", tags[PICTURE_LIST])]
                for offset in offsets[1:MOST_PICTURES]:
                    if data.startswith(b"\xff\xd8", origin + offset):
                        yield layout.read_header(data, origin + offset).size
            return


def _check_scans(data: bytes, header: Header) -> None:
    """The decoder shows whichever scans it gets. A whole file has every bit of every component's coefficients."""
    missing = set(product(header.sampling, range(64)))
    for segment, following in pairwise(layout.segments(data, header.first_scan.start)):
        if segment.marker != layout.START_OF_SCAN:
            continue
        scan = Scan.of(segment)
        if header.coding != layout.PROGRESSIVE:
            missing -= set(product(scan.components, range(64)))
        elif scan.bits_to_come == 0:
            missing -= set(product(scan.components, scan.coefficients))
        # To the decoder, zeros in a scan of detail are valid data. No encoder writes them, even for a flat area.
        if 0 not in scan.coefficients and HOLE in data[segment.end : following.start].rstrip(b"\0"):
            raise damaged("part of it is blank")
    if missing:
        raise damaged("its last scans are missing")


def _ends_in_padding(data: bytes, start: int, stray: int) -> bool:
    """Whether the `stray` bytes that were left over after the last block are filler. Scans begin at `start`.

    Damage leaves bytes over too, when it makes the decoder finish early. Those are picture data, which
    takes nearly every value, and a zeroed hole shows as a run of zeros before them.
    """
    end = data.find(b"\xff\xd9", start)
    follows_a_hole = data.find(bytes(64), start, max(end - stray - 16, 0)) >= 0
    is_filler = stray <= 64 or len(set(memoryview(data)[end - stray : end])) <= 40
    return is_filler and not follows_a_hole
