"""What EXIF, TIFF and XMP tags say about showing a picture. Viewers pass over broken tags, and so do we."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np
from PIL import Image
from PIL.ExifTags import IFD, Base, Interop

from cvi_batch.imaging.colour import curves, spaces
from cvi_batch.imaging.colour.convert import Declared
from cvi_batch.imaging.colour.icc import from_profile
from cvi_batch.imaging.colour.spaces import Space

type Tags = Mapping[int, Any]

SRGB, ADOBE_RGB = 1, 2  # values of ColorSpace. The second is not in the standard, but some cameras write it
ADOBE_RGB_INDEX = "R03"  # the standard's way to say so


def read_tags(info: Mapping[Any, Any]) -> Tags:
    """From the EXIF and XMP in an `info` like Pillow's."""
    holder = Image.Image()
    holder.info = {key: value for key, value in info.items() if value}
    return tags_of(holder)


def tags_of(image: Image.Image) -> Tags:
    """Those that come before the first broken one."""
    tags: dict[int, Any] = {}
    with suppress(Exception):  # Pillow meets a garbled tag with any kind of error
        exif = image.getexif()
        wanted = (Base.Orientation, Base.WhitePoint, Base.PrimaryChromaticities, Base.TransferFunction)
        tags.update((tag, exif[tag]) for tag in wanted if tag in exif)
        tags.update(exif.get_ifd(IFD.Exif))
        tags[Interop.InteropIndex] = exif.get_ifd(IFD.Interop)[Interop.InteropIndex]
    return tags


def declared_by(info: Mapping[Any, Any], tags: Tags) -> Declared:
    """An ICC profile outranks the tags."""
    if info.get("icc_profile", b"") != b"":
        return from_profile(info["icc_profile"])
    if tags.get(Base.ColorSpace) == SRGB:
        return None
    if tags.get(Base.ColorSpace) == ADOBE_RGB or tags.get(Interop.InteropIndex) == ADOBE_RGB_INDEX:
        return spaces.ADOBE_RGB
    return _measured(tags)


def _measured(tags: Tags) -> Space | None:
    white = _numbers(tags, Base.WhitePoint) or spaces.D65
    colours = _numbers(tags, Base.PrimaryChromaticities) or spaces.BT709[2:]
    primaries = (*white, *colours)
    gamma = next(iter(_numbers(tags, Base.Gamma)), None)
    space = spaces.from_measures(primaries, gamma)
    table = np.array(_numbers(tags, Base.TransferFunction))
    if not table.any():
        return space
    is_one_for_each_channel = len(table) % 3 == 0  # a single table's length is a power of two
    first = table[: len(table) // 3] if is_one_for_each_channel else table
    return Space(primaries, curves.tabled(first / 65535))


def _numbers(tags: Tags, tag: int) -> tuple[float, ...]:
    """Nothing if the tag is missing, blank or garbled."""
    try:
        values = np.array(tags.get(tag, ()), float).ravel()
    except TypeError, ValueError:
        return ()
    return tuple(values.tolist()) if values.any() and np.isfinite(values).all() else ()
