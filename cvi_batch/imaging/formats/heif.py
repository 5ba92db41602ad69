"""HEIC and AVIF: two codings in one container of boxes. libheif reads the description of both."""

import io
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np
from PIL.ExifTags import Base

from cvi_batch.imaging.colour import curves, spaces
from cvi_batch.imaging.colour.convert import Declared
from cvi_batch.imaging.colour.spaces import Space
from cvi_batch.imaging.formats.budget import Budget
from cvi_batch.imaging.formats.jpeg import HOLE
from cvi_batch.imaging.formats.pixels import by_opencv, by_pillow, open_in_pillow, pillow_allowing, pillow_cost
from cvi_batch.imaging.formats.previews import check_is_main
from cvi_batch.imaging.formats.stored import Stored
from cvi_batch.imaging.formats.tags import declared_by, read_tags, tags_of
from cvi_batch.imaging.formats.video_header import hdr_in_stream
from cvi_batch.imaging.refusals import damaged, unsupported

HEADER = 8  # bytes, of a box: its size and its kind
MATRICES = (0, 1, 2, 4, 5, 6, 7, 8, 9, 12)  # the ways from YCbCr to RGB that the decoders know, by ITU-T H.273
YCGCO = 8  # one of them
NOT_IMPLEMENTED = re.compile("unsupported|no decoding plugin|unknown nclx", re.IGNORECASE)  # as libheif puts it
METADATA_ITEM = re.compile(rb"(infe.{8,10}?)(?:Exif|mime)", re.DOTALL)


def _brands(data: bytes) -> bytes:
    """The first box lists them. AVIF shares some of HEIC's."""
    return data[HEADER : min(int.from_bytes(data[:4]), 256)]


def read_heif(data: bytes, budget: Budget) -> Stored:
    _check_is_all_there(data)
    budget.holding(2 * len(data))  # libheif may copy it, and its metadata, before the size is known
    file = _opened(data)
    check_is_main(file.size, (picture.size for picture in file))
    _check_for_holes(data, file.info)
    declared = _declared(data, file.info)
    is_deep = file.info["bit_depth"] > 8
    keeps_all_bits = is_deep and isinstance(declared, Space)
    if b"avi" in _brands(data):
        return replace(_avif(data, file, keeps_all_bits, budget), declared=declared)
    if is_deep and not budget.allows(file.size, _heic_cost(file, keeps_all_bits), file_copies=1):
        keeps_all_bits = True  # cutting them to 8 takes libheif more memory
    return replace(_heic(_opened(data, keeps_all_bits), keeps_all_bits, budget), declared=declared)


def _opened(data: bytes, keeps_all_bits: bool = False) -> Any:
    """It stands for its primary picture, and never for a thumbnail, depth map or gain map."""
    import pillow_heif

    with _telling_rare_from_damaged():
        return pillow_heif.open_heif(io.BytesIO(data), convert_hdr_to_8bit=not keeps_all_bits, hdr_to_16bit=False)


@contextmanager
def _telling_rare_from_damaged() -> Iterator[None]:
    try:
        yield
    except (SyntaxError, RuntimeError, ValueError) as error:
        if NOT_IMPLEMENTED.search(str(error)):
            raise unsupported("it is a rare kind of HEIC or AVIF") from error
        raise


def _heic(file: Any, keeps_all_bits: bool, budget: Budget) -> Stored:
    budget.admit(file.size, _heic_cost(file, keeps_all_bits), file_copies=1)
    with _telling_rare_from_damaged():
        pixels = np.asarray(file)
    if pixels.shape[2:] == (2,):  # grey and alpha
        pixels = pixels[..., [0, 0, 0, 1]]
    return Stored(
        pixels,
        orientation=read_tags({"exif": file.info.get("exif")}).get(Base.Orientation),
        top=_top(pixels, file),
        is_turned=True,  # by the container's own turn, of which the EXIF tag is only a copy
    )


def _heic_cost(file: Any, keeps_all_bits: bool) -> float:
    """The bytes for each pixel. libheif goes straight to RGB only from the layouts that most phones use."""
    codes = file.info.get("nclx_profile", {})
    is_plain_ycbcr = _has_quartered_chroma(file) and not file.has_alpha and codes.get("matrix_coefficients") != YCGCO
    is_direct = is_plain_ycbcr and (keeps_all_bits or codes.get("full_range_flag"))
    cutting = 3 if file.info["bit_depth"] > 8 and not keeps_all_bits else 0
    converting = (1 if is_direct else 2) * _rgb_bytes(file, keeps_all_bits)
    decoding = 0 if "tiling" in file.info else 0.3  # the decoder's own tables, for one tile at a time
    return _plane_bytes(file) + cutting + converting + decoding


def _avif(data: bytes, file: Any, keeps_all_bits: bool, budget: Budget) -> Stored:
    data = _without_metadata(data)
    image = open_in_pillow(data, "AVIF")
    planes = _plane_bytes(file)
    cost = 2 * planes + 3.5 * _rgb_bytes(file, keeps_all_bits) if keeps_all_bits else 1.3 * planes + pillow_cost(image)
    budget.admit(file.size, cost, file_copies=3)
    orientation = tags_of(image).get(Base.Orientation)  # Pillow gives the container's turn as a tag
    pixels = by_opencv(data) if keeps_all_bits else None
    if pixels is None:
        with pillow_allowing(2 * image.width * image.height):  # it gives this decoder half of its limit
            pixels = by_pillow(image)
    return Stored(pixels, orientation=orientation, top=_top(pixels, file))


def _without_metadata(avif: bytes) -> bytes:
    """With its EXIF and XMP renamed to a kind that means nothing. The decoder refuses a file if they are broken."""
    end = max((end for kind, _, end in _boxes(avif) if kind == b"meta"), default=0)
    return b"".join([METADATA_ITEM.sub(rb"\1skip", avif[:end]), memoryview(avif)[end:]])


def _has_quartered_chroma(file: Any) -> bool:
    """With an odd side, it is enlarged before the picture is cropped or turned."""
    return file.info.get("chroma") == 420 and not any(side % 2 for side in file.size)


def _plane_bytes(file: Any) -> float:
    """For each pixel, as it is coded."""
    samples = (1.5 if _has_quartered_chroma(file) else 3) + file.has_alpha
    return samples * (2 if file.info["bit_depth"] > 8 else 1)


def _rgb_bytes(file: Any, keeps_all_bits: bool) -> int:
    return (3 + file.has_alpha) * (2 if keeps_all_bits else 1)


def _top(pixels: np.ndarray, file: Any) -> int:
    return 255 if pixels.dtype == np.uint8 else 2 ** file.info["bit_depth"] - 1


def _declared(data: bytes, info: Mapping[str, Any]) -> Declared:
    codes = info.get("nclx_profile")
    if not codes:
        declared = declared_by(info, read_tags(info))
        return hdr_in_stream(data) if declared is None and info["bit_depth"] > 8 else declared
    if codes["matrix_coefficients"] not in MATRICES:
        raise unsupported(f"its colours are coded in a rare way, with matrix {codes['matrix_coefficients']}")
    space = spaces.from_code_points(codes["color_primaries"], codes["transfer_characteristics"])
    white = info.get("nominal_diffuse_white_luminance")  # in ten thousandths of a cd/m2
    if space and space.is_hdr and white:
        return replace(space, white=white / 10_000 / curves.REFERENCE_WHITE)
    return space


def _check_is_all_there(data: bytes) -> None:
    if any(kind in (b"mdat", b"meta") and end > len(data) for kind, _, end in _boxes(data)):
        raise damaged("it ends early")


def _check_for_holes(data: bytes, info: Mapping[str, Any]) -> None:
    """The decoders paint over them."""
    # Metadata is stored among the pixels, and may be padded with zeros.
    harmless_holes = sum((info.get(name) or b"").count(HOLE) for name in ("exif", "xmp"))
    for kind, start, end in _boxes(data):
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
