"""WebP, GIF and BMP. Pillow reads their pixels, but not everything that they say of them."""

import io
import struct

import numpy as np
from PIL.ExifTags import Base

from cvi_batch.imaging.colour import spaces
from cvi_batch.imaging.colour.convert import Declared
from cvi_batch.imaging.colour.icc import from_profile
from cvi_batch.imaging.formats.budget import Budget
from cvi_batch.imaging.formats.jpeg import HOLE
from cvi_batch.imaging.formats.pixels import by_pillow, open_in_pillow, pillow_cost
from cvi_batch.imaging.formats.stored import Stored
from cvi_batch.imaging.formats.tags import declared_by, read_tags
from cvi_batch.imaging.refusals import damaged, unsupported

RIFF_HEADER, CHUNK_HEADER = 12, 8
WEBP_CANVASES = 12  # bytes for each pixel, in the pictures that Pillow's decoder keeps for animations
GIF_PROFILE = b"\x21\xff\x0bICCRGBG1012"  # the start of an application's block
BMP_HEADER = 14  # where the header that describes the picture starts
BMP_V4 = 108  # the length of the first such header to name a colour space
BMP_CODINGS = (0, 1, 2, 3)  # plain, two kinds of runs, and bit fields


def read_webp(data: bytes, budget: Budget) -> Stored:
    file = open_in_pillow(data, "WEBP")
    budget.admit(file.size, pillow_cost(file) + WEBP_CANVASES, file_copies=1)
    _check_for_holes(data)
    tags = read_tags(file.info)
    return Stored(by_pillow(file), declared_by(file.info, tags), tags.get(Base.Orientation))


def _check_for_holes(webp: bytes) -> None:
    """The decoder paints over them."""
    start = RIFF_HEADER
    while start + CHUNK_HEADER <= len(webp):
        kind, size = struct.unpack_from("<4sI", webp, start)
        if kind == b"VP8 " and webp.count(4 * HOLE, start, start + size):
            raise damaged("part of it is blank")
        start += CHUNK_HEADER + size + size % 2  # chunks are padded to an even length


def read_gif(data: bytes, budget: Budget) -> Stored:
    file = open_in_pillow(data, "GIF")
    budget.admit(file.size, pillow_cost(file))
    return Stored(by_pillow(file), _declared_by_gif(data))


def _declared_by_gif(data: bytes) -> Declared:
    start = data.find(GIF_PROFILE)
    if start < 0:
        return None
    stream = io.BytesIO(data)
    stream.seek(start + len(GIF_PROFILE))
    profile = bytearray()
    while length := int.from_bytes(stream.read(1)):  # each piece starts with its length
        profile += stream.read(length)
    return from_profile(bytes(profile))


def read_bmp(data: bytes, budget: Budget) -> Stored:
    length, coding = struct.unpack_from("<I12xI", data, BMP_HEADER)
    if length >= 40 and coding not in BMP_CODINGS:
        raise unsupported("it is a rare kind of BMP")
    file = open_in_pillow(data, "BMP")
    budget.admit(file.size, pillow_cost(file))
    return Stored(by_pillow(file), _declared_by_bmp(data) if length >= BMP_V4 else None)


def _declared_by_bmp(data: bytes) -> Declared:
    kind, *numbers = struct.unpack_from("<4s9i3I", data, BMP_HEADER + 56)
    name = kind[::-1]
    if name == b"MBED":
        start, size = struct.unpack_from("<II", data, BMP_HEADER + 112)
        return from_profile(data[BMP_HEADER + start : BMP_HEADER + start + size])
    if name == b"LINK":
        raise unsupported("its colour profile is in another file")
    colorants, gammas = np.reshape(numbers[:9], (3, 3)), np.array(numbers[9:]) / 2**16
    if name != bytes(4) or not colorants.any():  # it is named as sRGB, or the fields were left blank
        return None
    return spaces.from_measures(spaces.from_colorants(colorants, spaces.D65), gammas if gammas.all() else None)
