import struct
import zlib

import numpy as np
import pytest
from PIL import Image
from pydicom import uid

from cvi_batch.imaging.decode import decode
from tests.helpers import encode
from tests.imaging.files import SMALL, chunk, coded_avif, coded_heic, dicom, heic, in_pq, png, refusal, tiff

HEIGHT, WIDTH = SMALL.shape[:2]


def stating(data, size, layout, after=b"", height_first=False):
    """With another size in its header. Decoding it would show damage, so `too_large` shows that none was tried."""
    step = -1 if height_first else 1
    old, new = (after + struct.pack(layout, *sides[::step]) for sides in ((WIDTH, HEIGHT), size))
    assert old in data
    return data.replace(old, new, 1)


def jpeg(size, mode="RGB", **options):
    return stating(encode(Image.fromarray(SMALL).convert(mode), **options), size, ">HH", height_first=True)


def heif(data, size):
    return stating(data, size, ">II", after=b"ispe" + bytes(4))


def large_png(size, bits=8, colour_type=2):
    data = png(SMALL)
    return data[:8] + chunk(b"IHDR", struct.pack(">IIBB3x", *size, bits, colour_type)) + data[33:]


def large_tiff(size):
    data = tiff((SMALL, {}))
    for tag, old, new in zip((256, 257), (WIDTH, HEIGHT), size, strict=True):
        data = data.replace(struct.pack("<HHII", tag, 4, 1, old), struct.pack("<HHII", tag, 4, 1, new))
    return data


def large_webp(size):
    data = encode(SMALL, "WEBP")
    return stating(data, size, "<HH", after=b"\x9d\x01\x2a")


MP_50, MP_62, MP_200 = (8192, 6144), (9088, 6816), (16320, 12240)
TOO_LARGE = {
    "progressive": lambda: jpeg(MP_200, progressive=True),
    "progressive cmyk": lambda: jpeg((10_000, 8000), "CMYK", progressive=True),
    "heic": lambda: heif(heic(SMALL), MP_200),
    "10-bit heic": lambda: heif(coded_heic(in_pq(SMALL), 9, 16), MP_62),
    "avif": lambda: heif(encode(SMALL, "AVIF"), MP_62),
    "10-bit avif": lambda: heif(coded_avif(in_pq(SMALL), 9, 16), (6000, 4000)),
    "webp": lambda: large_webp(MP_62),
    "rgba png": lambda: large_png(MP_62, colour_type=6),
    "tiff of one strip": lambda: large_tiff((20_000, 4000)),
    "gif": lambda: stating(encode(SMALL, "GIF"), (10_000, 8000), "<HH"),
    "bmp": lambda: stating(encode(SMALL, "BMP"), (10_000, 8000), "<II"),
    "dicom": lambda: dicom(SMALL, Columns=MP_62[0], Rows=MP_62[1]),
}


@pytest.mark.parametrize("way", TOO_LARGE)
def test_what_would_not_fit_a_worker_is_refused_from_its_header(way):
    assert refusal(TOO_LARGE[way]()).reason == "too_large"


@pytest.mark.parametrize(
    "make",
    [
        lambda: jpeg(MP_200),
        lambda: jpeg(MP_50, progressive=True, subsampling=0),
        lambda: heif(heic(SMALL), MP_50),
        lambda: heif(heic(SMALL * np.uint16(257), full_range_flag=0), MP_50),
        lambda: heif(coded_heic(in_pq(SMALL), 9, 16), MP_50),
    ],
)
def test_a_phones_largest_photos_reach_their_decoder(make):
    assert refusal(make()).reason == "damaged"


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
def test_a_raised_limit_admits_more_even_past_pillows_own():
    pillows_limit = Image.MAX_IMAGE_PIXELS
    data = large_png(MP_200, colour_type=0)
    assert refusal(data, 500e6).reason == "too_large"
    assert refusal(data, 600e6).reason == "damaged"
    assert pillows_limit == Image.MAX_IMAGE_PIXELS


def test_a_lowered_limit_counts_only_pixels():
    assert decode(encode(SMALL, "WEBP"), 1024, WIDTH * HEIGHT).size == (WIDTH, HEIGHT)
    assert refusal(encode(SMALL), WIDTH * HEIGHT - 1).reason == "too_large"


def test_a_deflated_dicom_is_measured_before_it_is_inflated():
    data = dicom(SMALL, syntax=uid.DeflatedExplicitVRLittleEndian)
    end_of_meta = 144 + int.from_bytes(data[140:144], "little")
    deflater = zlib.compressobj(wbits=-zlib.MAX_WBITS)
    megabyte = deflater.compress(bytes(10**6)) + deflater.flush(zlib.Z_FULL_FLUSH)
    assert refusal(data[:end_of_meta] + 300 * megabyte).reason == "too_large"


def test_a_dicom_frame_cannot_be_larger_than_its_header_says():
    data = dicom(SMALL, "YBR_FULL_422", syntax=uid.JPEGBaseline8Bit, frame=jpeg(MP_200))
    assert "not of the size" in refusal(data).message
