import re
import sys
import zlib
from importlib.util import find_spec

import cv2
import numpy as np
import pytest
from PIL import Image
from pydicom import uid

from cvi_batch.imaging.decode import decode
from tests.helpers import encode, need
from tests.imaging.files import SMALL, chunk, dicom, difference, heic, png, refusal, tiff

DEEP = np.rint(SMALL / 255 * 4095).astype(np.uint16)
PROGRESSIVE = {
    "colour": encode(SMALL, progressive=True),
    "grey": encode(SMALL[..., 0], progressive=True),
    "cmyk": encode(Image.fromarray(SMALL).convert("CMYK"), progressive=True),
    "restarts": encode(SMALL, progressive=True, restart_marker_rows=1),
}


def one_scan_for_each_channel():
    """The scans of three grey files, which share their tables, under one frame."""
    greys = [encode(plane) for plane in Image.fromarray(SMALL).convert("YCbCr").split()]
    frame = greys[0].index(b"\xff\xc0")
    components = b"\x03\x01\x11\0\x02\x11\0\x03\x11\0"
    data = greys[0][:frame] + b"\xff\xc0\0\x11" + greys[0][frame + 4 : frame + 9] + components
    data += greys[0][frame + 13 : greys[0].index(b"\xff\xda")]
    for number, grey in enumerate(greys, 1):
        scan = grey[grey.index(b"\xff\xda") : -2]
        data += scan[:5] + bytes([number]) + scan[6:]
    return data + b"\xff\xd9"


@pytest.mark.parametrize("way", [*PROGRESSIVE, "not interleaved"])
def test_a_jpeg_needs_all_of_its_scans(way):
    data = PROGRESSIVE.get(way) or one_scan_for_each_channel()
    assert difference(decode(data, 1024).pixels[..., 0], SMALL[..., 0]) < 2
    first_scan = data.index(b"\xff\xda")
    for scan_or_table in re.compile(rb"\xff[\xda\xc4]").finditer(data, first_scan + 2):
        for end in (b"", b"\xff\xd9", b"\xff\xd9" + data):
            assert refusal(data[: scan_or_table.start()] + end).reason == "damaged"


def test_markers_inside_a_comment_between_scans_are_not_markers():
    before, marker, after = PROGRESSIVE["colour"].rpartition(b"\xff\xda")
    assert difference(decode(before + b"\xff\xfe\0\x06\xff\xd9\xff\xda" + marker + after, 1024).pixels, SMALL) < 1.5


@pytest.mark.parametrize("format", ["PNG", "GIF", "BMP", "TIFF"])
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_other_formats_are_damaged_when_cut_and_given_their_ending(format):
    data = encode(SMALL, format)
    for length in np.linspace(40, len(data) - 200, 8).astype(int):
        assert refusal(data[:length] + data[-12:]).reason == "damaged"


def test_a_png_whose_writer_stopped_between_rows_is_damaged():
    data = png(SMALL)
    rows = b"".join(b"\0" + row.tobytes() for row in SMALL[:100])
    assert refusal(data[:33] + chunk(b"IDAT", zlib.compress(rows)) + data[-12:]).reason == "damaged"


@pytest.mark.parametrize(
    "frame", [b"\xff\xc1\0\x11\x0c", b"\xff\xc3\0\x11\x08", b"\xff\xc9\0\x11\x08", b"\xff\xf7\0\x11\x08"]
)
def test_a_rare_jpeg_coding_is_not_called_damaged(frame):
    assert refusal(encode(SMALL).replace(b"\xff\xc0\0\x11\x08", frame)).reason == "unsupported"


def with_broken_tags(format, broken):
    """The tags are broken in the finished file, since writers check them."""
    tags = Image.Exif()
    tags[0x010E] = "a description"
    good = tags.tobytes()[6:]
    options = {"exif": tags.tobytes(), "xmp": b"<x:xmpmeta \xff\xfe tiff:Orientation="}
    data = heic(SMALL, **options) if format == "HEIC" else encode(SMALL, format, quality=95, **options)
    assert good in data
    return data.replace(good, broken + good[len(broken) :])


@pytest.mark.parametrize("format", ["JPEG", "HEIC", "AVIF", "WEBP", "PNG"])
@pytest.mark.parametrize("broken", [b"no header", b"MM\0*\xff\xff\xff\xff", b"MM\0*\0\0\0\x08\xff\xff", b"MM\0+"])
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_broken_tags_do_not_cost_a_photo_its_grade(format, broken):
    assert difference(decode(with_broken_tags(format, broken), 1024).pixels, SMALL) < 1.5


BAD_METADATA = {
    "short jfif": lambda: b"\xff\xd8\xff\xe0\0\x06JFIF" + encode(SMALL)[2:],
    "huge png text": lambda: png(SMALL, zTXt=b"XML:com.adobe.xmp\0\0" + zlib.compress(bytes(3_000_000))),
    "tiff exif pointer": lambda: tiff((SMALL, {"extratags": [(34666, 4, 1, 2**31)]})).replace(
        b"j\x87\x04", b"i\x87\x04"
    ),
    "tiff xmp": lambda: tiff((SMALL, {"extratags": [(700, 2, 0, "<x:xmpmeta tiff:Orientation=")]})),
}


@pytest.mark.parametrize("way", BAD_METADATA)
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_other_bad_metadata_does_not_either(way):
    assert difference(decode(BAD_METADATA[way](), 1024).pixels, SMALL) < 1.5


@pytest.fixture
def codecs():
    need(find_spec("imagecodecs"), "the dicom extra")
    return __import__("imagecodecs")


def lossless(codecs, pixels, bits):
    return codecs.jpeg8_encode(pixels, lossless=True, bitspersample=bits, colorspace="RGB", outcolorspace="RGB")


# The pixels, their kind and bits, the transfer syntax, and the frame.
COMPRESSED = {
    "lossless": lambda codecs: (SMALL, "RGB", 8, uid.JPEGLosslessSV1, lossless(codecs, SMALL, 8)),
    "lossless, 12 bits": lambda codecs: (DEEP, "RGB", 12, uid.JPEGLossless, lossless(codecs, DEEP, 12)),
    "12 bits": lambda codecs: (DEEP, "YBR_FULL_422", 12, uid.JPEGExtended12Bit, codecs.jpeg8_encode(DEEP, 95)),
    "jpeg-ls": lambda codecs: (SMALL, "RGB", 8, uid.JPEGLSLossless, codecs.jpegls_encode(SMALL)),
    "jpeg 2000": lambda codecs: (
        SMALL,
        "YBR_RCT",
        8,
        uid.JPEG2000Lossless,
        encode(SMALL, "JPEG2000", no_jp2=True, mct=1),
    ),
    "jpeg 2000, 12 bits": lambda codecs: (
        *(DEEP, "YBR_RCT", 12, uid.JPEG2000Lossless),
        codecs.jpeg2k_encode(DEEP, codecformat="j2k", bitspersample=12),
    ),
    "htj2k": lambda codecs: (SMALL, "YBR_RCT", 8, uid.HTJ2KLossless, codecs.htj2k_encode(SMALL, reversible=True)),
    "progressive": lambda codecs: (SMALL, "YBR_FULL_422", 8, uid.JPEGExtended12Bit, PROGRESSIVE["colour"]),
}


@pytest.mark.parametrize("way", COMPRESSED)
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_compressed_dicom_is_read_if_it_is_whole(codecs, way):
    *description, frame = COMPRESSED[way](codecs)
    data = dicom(*description, frame)
    assert difference(decode(data, 1024).pixels, SMALL) < 1.5
    assert refusal(data[:-500]).reason == "damaged"
    assert refusal(dicom(*description, frame[: len(frame) // 2])).reason == "damaged"
    assert refusal(dicom(*description, bytes(frame[: len(frame) // 2]) + b"\xff\xd9")).reason == "damaged"


@pytest.mark.parametrize("syntax", [uid.RLELossless, uid.DeflatedExplicitVRLittleEndian])
def test_pydicoms_own_codings_are_read(syntax):
    np.testing.assert_array_equal(decode(dicom(SMALL, syntax=syntax), 1024).pixels, SMALL)


def test_a_twelve_bit_ycbcr_dicom_is_read():
    ycbcr = cv2.cvtColor(SMALL, cv2.COLOR_RGB2YCrCb)[..., [0, 2, 1]].astype(np.uint16) * 16
    assert difference(decode(dicom(ycbcr, "YBR_FULL", 12), 1024).pixels, SMALL) < 1.5


def test_a_missing_decoder_is_named(codecs, monkeypatch):
    data = dicom(*COMPRESSED["jpeg-ls"](codecs))
    monkeypatch.setitem(sys.modules, "imagecodecs", None)
    with pytest.raises(ModuleNotFoundError, match=r"imagecodecs.*dicom extra"):
        decode(data, 1024)


def test_a_dicom_video_is_unsupported():
    assert refusal(dicom(SMALL, syntax=uid.MPEG4HP41, frame=b"frames")).reason == "unsupported"
