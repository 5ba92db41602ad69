"""TIFF, and the raw formats built on it. Each picture has a directory of tags, and the first is often a preview."""

import struct
from collections.abc import Iterator

from PIL import Image, TiffTags
from PIL.ExifTags import Base
from PIL.TiffImagePlugin import ImageFileDirectory_v2 as Directory

from cvi_batch.imaging.colour.convert import Declared
from cvi_batch.imaging.colour.spaces import Space
from cvi_batch.imaging.formats.budget import Budget
from cvi_batch.imaging.formats.pixels import by_opencv, by_pillow, open_in_pillow, pillow_cost, stream_of
from cvi_batch.imaging.formats.previews import check_is_main
from cvi_batch.imaging.formats.stored import Stored
from cvi_batch.imaging.formats.tags import Tags, declared_by, tags_of
from cvi_batch.imaging.refusals import damaged, unsupported

MOST_DIRECTORIES = 64  # a preview's full picture is among the first few
RGB, LAB, SENSOR_DATA = 2, 8, (32803, 34892)  # values of PhotometricInterpretation
REDUCED, MASK = 1, 4  # flags of NewSubfileType
OLD_REDUCED = 2  # a value of SubfileType
FLOAT = 3  # a value of SampleFormat
WEBP = 50001  # a value of Compression that Pillow knows, but is not built to read
TOPS = {"uint16": 65535, "float32": 1, "float64": 1}  # the value of a full signal
UNCOMPRESSED = PLANES_TOGETHER = UPRIGHT = 1


def read_tiff(data: bytes, budget: Budget) -> Stored:
    directories = list(_directories(data))
    first, main = directories[0], _main(directories)
    _check_is_all_there(main, len(data))
    has_bad_xmp = main.tagtype.get(Base.XMLPacket, TiffTags.BYTE) not in (TiffTags.BYTE, TiffTags.UNDEFINED)
    file_copies = (main is not first) + has_bad_xmp
    budget.admit(_size(main), _decoder_cost(main), file_copies)
    if main is not first:
        data = _starting_at(main, data)
    if has_bad_xmp:
        data = _without_xmp(main, data)

    file = _opened(data)
    tags = tags_of(file) if file else main
    profile = main.get(Base.InterColorProfile) or first.get(Base.InterColorProfile) or b""
    is_lab = main.get(Base.PhotometricInterpretation) == LAB  # which Pillow converts to sRGB
    declared = None if is_lab else declared_by({"icc_profile": profile}, tags)
    # Both decoders follow the picture's own orientation. In a raw file it is given once, beside the preview.
    orientation = None if Base.Orientation in main else first.get(Base.Orientation)

    if _needs_all_bits(main, declared):
        budget.admit(_size(main), _decoder_cost(main) + 2 * _pixel_bytes(main), file_copies)
        deep = by_opencv(data)
        if deep is not None and deep.dtype.name in TOPS:
            return Stored(deep, declared, orientation, top=TOPS[deep.dtype.name])
    if file is None or main.get(Base.Compression) == WEBP:
        raise unsupported("it is a rare kind of TIFF")
    is_compressed = main.get(Base.Compression, UNCOMPRESSED) != UNCOMPRESSED  # Pillow may then copy the file
    budget.admit(_size(main), _decoder_cost(main) + pillow_cost(file), file_copies + is_compressed)
    return Stored(by_pillow(file), declared, orientation, is_cmyk=file.mode == "CMYK")


def _opened(data: bytes) -> Image.Image | None:
    try:
        return open_in_pillow(data, "TIFF")
    except Image.UnidentifiedImageError:
        return None


def _is_big(data: bytes) -> bool:
    """BigTIFF has a longer header, and offsets of 64 bits."""
    return b"+" in data[2:4]


def _directories(data: bytes) -> Iterator[Directory]:
    """The pages, and the pictures that hang under them."""
    header = data[: 16 if _is_big(data) else 8]
    stream = stream_of(data)
    offsets = [Directory(header).next]
    for offset in offsets:  # which grows
        if offset >= len(data):
            raise damaged("it ends early")
        directory = Directory(header)
        stream.seek(offset)
        directory.load(stream)
        yield directory
        for linked in (*_values(directory, Base.SubIFDs), directory.next):
            if linked and linked not in offsets and len(offsets) < MOST_DIRECTORIES:
                offsets.append(linked)


def _main(directories: list[Directory]) -> Directory:
    if any(directory.get(Base.PhotometricInterpretation) in SENSOR_DATA for directory in directories):
        raise unsupported("it is a camera's raw file")
    pictures = [directory for directory in directories if all(_size(directory))]
    if not pictures:
        raise damaged("it holds no picture")
    full = [picture for picture in pictures if not _is_secondary(picture)]
    if not full:
        raise unsupported("it holds only a preview")
    check_is_main(_size(full[0]), map(_size, pictures))
    return full[0]


def _is_secondary(picture: Directory) -> bool:
    return bool(_value(picture, Base.NewSubfileType, 0) & (REDUCED | MASK)) or (
        picture.get(Base.SubfileType) == OLD_REDUCED
    )


def _check_is_all_there(picture: Directory, file_bytes: int) -> None:
    starts = _values(picture, Base.StripOffsets) or _values(picture, Base.TileOffsets)
    if not starts or max(starts) >= file_bytes:
        raise damaged("it ends early")
    if min(starts) == 0:  # the writer stopped before it got there
        raise damaged("part of it is blank")


def _starting_at(picture: Directory, data: bytes) -> bytes:
    """The file with this picture as its first, which is the one that decoders read."""
    pointer = struct.pack(_byte_order(data) + ("Q" if _is_big(data) else "I"), picture.offset)
    return b"".join([data[: len(pointer)], pointer, memoryview(data)[2 * len(pointer) :]])


def _without_xmp(picture: Directory, data: bytes) -> bytes:
    """Pillow refuses a file whose XMP is of the wrong type. Under a number that is not in use, it is passed over."""
    entry = struct.Struct(_byte_order(data) + "HH")
    kind = picture.tagtype[Base.XMLPacket]
    start = data.index(entry.pack(Base.XMLPacket, kind), picture.offset)
    view = memoryview(data)
    return b"".join([view[:start], entry.pack(Base.XMLPacket + 1, kind), view[start + entry.size :]])


def _byte_order(data: bytes) -> str:
    return "<" if data.startswith(b"II") else ">"


def _needs_all_bits(picture: Directory, declared: Declared) -> bool:
    if picture.get(Base.PhotometricInterpretation) != RGB:
        return False
    is_float = _value(picture, Base.SampleFormat, 1) == FLOAT
    if is_float and declared is None:
        raise unsupported("it is a floating-point TIFF that does not say what its values mean")
    if _value(picture, Base.PlanarConfiguration, PLANES_TOGETHER) != PLANES_TOGETHER:  # OpenCV scrambles the others
        return False
    return is_float or (_value(picture, Base.BitsPerSample, 1) > 8 and isinstance(declared, Space))


def _decoder_cost(picture: Directory) -> float:
    """The bytes for each pixel that go on unpacking one strip or tile, and on turning the picture."""
    width, height = _size(picture)
    rows = min(_value(picture, Base.RowsPerStrip, height), height)
    piece = _value(picture, Base.TileWidth, width) * _value(picture, Base.TileLength, rows)
    unpacking = max(_pixel_bytes(picture), 4) * piece / (width * height)
    turning = 0 if _value(picture, Base.Orientation, UPRIGHT) == UPRIGHT else 4
    return unpacking + turning


def _pixel_bytes(picture: Directory) -> float:
    return _value(picture, Base.SamplesPerPixel, 1) * _value(picture, Base.BitsPerSample, 1) / 8


def _size(picture: Directory) -> tuple[int, int]:
    return _value(picture, Base.ImageWidth, 0), _value(picture, Base.ImageLength, 0)


def _value(tags: Tags, tag: int, default: int) -> int:
    return next(iter(_values(tags, tag)), default)


def _values(tags: Tags, tag: int) -> list[int]:
    """A tag may hold one number or several, or anything at all if it is garbled."""
    values = tags.get(tag, ())
    return [value for value in (values if isinstance(values, tuple) else [values]) if isinstance(value, int)]
