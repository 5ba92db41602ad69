"""The one way from a file's bytes to upright 8-bit sRGB pixels."""

import re
import struct
import zlib
from dataclasses import replace

import numpy as np
from PIL import Image, UnidentifiedImageError

from cvi_batch.clinical import Reason
from cvi_batch.errors import Rejected
from cvi_batch.imaging.colour.convert import in_bytes, to_srgb
from cvi_batch.imaging.formats import bitmaps, dicom, heif, jpeg, png, tiff
from cvi_batch.imaging.formats.budget import Budget, release_freed_memory
from cvi_batch.imaging.formats.pixels import pillow_allowing
from cvi_batch.imaging.formats.stored import Stored
from cvi_batch.imaging.formats.unread import refuse_known_formats
from cvi_batch.imaging.photo import Photo
from cvi_batch.imaging.refusals import damaged
from cvi_batch.imaging.thumbnail import reduced
from cvi_batch.limits import Limits

# How a file starts, and its reader. A DICOM file may start as a TIFF too, so it comes first.
READERS = {
    rb".{128}DICM": dicom.read_dicom,
    rb".{4}ftyp(.{4}){0,62}?(hei.|hev.|mif1|avi[fs])": heif.read_heif,
    rb"\x89PNG\r\n\x1a\n": png.read_png,
    rb"II[*+]\0|MM\0[*+]": tiff.read_tiff,
    rb"RIFF.{4}WEBP": bitmaps.read_webp,
    rb"GIF8[79]a": bitmaps.read_gif,
    rb"BM.{13}\0\0\0": bitmaps.read_bmp,
}
UPRIGHT = 1
# What makes a picture upright, for each other EXIF orientation.
TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
# What the decoders raise on a file that makes no sense.
GARBLED = (OSError, ValueError, SyntaxError, EOFError, RuntimeError, LookupError, OverflowError, TypeError)
LEAST_COST = 5.6  # bytes for each pixel, of any picture that Pillow decodes at full size
CUT_OUT = 0.05  # the least share of a cut-out that is transparent. Rounded corners and soft edges come to less


def decode(data: bytes, side: int, most_pixels: float = Limits.pixels) -> Photo:
    """The main picture in a file, with neither side over `side`. Raises `Rejected` unless it can be shown rightly."""
    if not data:
        raise Rejected(Reason.EMPTY)
    try:
        stored = _read(data, side, Budget(most_pixels, len(data)))
        full_size = stored.pixels.nbytes
        stored = replace(stored, pixels=reduced(stored.pixels, side))
        release_freed_memory(beside=full_size)
        return _shown(stored)
    except UnidentifiedImageError as error:
        raise damaged("its header makes no sense") from error
    except Image.DecompressionBombError as error:
        raise Rejected(Reason.TOO_LARGE, str(error)) from error
    except (*GARBLED, struct.error, zlib.error) as error:
        raise damaged(str(error)) from error


def _read(data: bytes, side: int, budget: Budget) -> Stored:
    if jpeg.is_jpeg(data):
        return jpeg.read_jpeg(data, budget, side)
    refuse_known_formats(data)
    for start, read in READERS.items():
        if re.match(start, data, re.DOTALL):
            with pillow_allowing(budget.most_bytes / LEAST_COST):
                return read(data, budget)
    raise Rejected(Reason.NOT_AN_IMAGE)


def _shown(stored: Stored) -> Photo:
    orientation = stored.orientation if stored.orientation in TURNS else UPRIGHT

    def upright(picture: np.ndarray) -> np.ndarray:
        if orientation == UPRIGHT or stored.is_turned:
            return picture
        return np.array(Image.fromarray(picture).transpose(TURNS[orientation]))

    colours = stored.pixels[..., :3] if stored.has_alpha else stored.pixels
    photo = Photo(upright(to_srgb(colours, stored.declared, stored.top)), orientation=orientation)
    if not stored.has_alpha:
        return photo
    return _on_black(photo, alpha=upright(in_bytes(stored.pixels[..., 3], stored.top)))


def _on_black(photo: Photo, alpha: np.ndarray) -> Photo:
    """Whatever lies under the transparency is dropped. If the photo is a cut-out, the rest is its mask."""
    if alpha.min() == 255:
        return photo
    pixels = (photo.pixels * (alpha[..., None] / np.float32(255)) + 0.5).astype(np.uint8)
    opaque = alpha > 127
    return replace(photo, pixels=pixels, mask=opaque if (~opaque).mean() > CUT_OUT else None)
