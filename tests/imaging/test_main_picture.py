import io

import numpy as np
import pillow_heif
import pydicom
import pytest
from PIL import Image

from cvi_batch.imaging.decode import decode
from tests.helpers import encode
from tests.imaging.files import SMALL, dicom, difference, heic, refusal, tiff

PREVIEW = 255 - SMALL[::2, ::2]
REDUCED = {"subfiletype": 1}
DNG = (50706, 1, 4, (1, 4, 0, 0))


def with_icon():
    icon = pydicom.Dataset()
    icon.set_pixel_data(PREVIEW, "RGB", 8)
    return dicom(SMALL, IconImageSequence=[icon])


def heic_of(*pictures, primary):
    heif = pillow_heif.HeifFile()
    for picture in pictures:
        heif.add_from_pillow(Image.fromarray(picture))
    heif.save(file := io.BytesIO(), quality=90, primary_index=primary, enc_params={"preset": "ultrafast"})
    return file.getvalue()


def mpo(first, second):
    return encode(first, "MPO", quality=95, save_all=True, append_images=[Image.fromarray(second)])


FULL = {
    "dng": lambda: tiff((PREVIEW, {**REDUCED, "subifds": 1, "extratags": [DNG]}), (SMALL, {})),
    "turned by its preview's tag": lambda: tiff(
        (PREVIEW, {**REDUCED, "subifds": 1, "extratags": [(274, 3, 1, 6)]}), (np.rot90(SMALL), {})
    ),
    "second page": lambda: tiff((PREVIEW, REDUCED), (SMALL, {"compression": "zlib"})),
    "big-endian": lambda: tiff((PREVIEW, REDUCED), (SMALL, {}), byteorder=">"),
    "bigtiff": lambda: tiff((PREVIEW, REDUCED), (PREVIEW, REDUCED), (SMALL, {}), bigtiff=True),
    "pyramid": lambda: tiff((SMALL, {"subifds": 1}), (PREVIEW, REDUCED)),
    "equal pages": lambda: tiff((SMALL, {}), (255 - SMALL, {})),
    "mpo": lambda: mpo(SMALL, PREVIEW),
    "mpo that lost its second picture": lambda: mpo(SMALL, PREVIEW).rpartition(b"\xff\xd8")[0],
    "heic thumbnail": lambda: heic(SMALL, thumbnails=[64]),
    "heic second": lambda: heic_of(PREVIEW, SMALL, primary=1),
    "dicom icon": with_icon,
}
REFUSED = {
    "sensor data": lambda: tiff((SMALL, {"subifds": 1}), (SMALL[..., 0], {"photometric": "cfa"})),
    "linear raw": lambda: tiff((PREVIEW, {**REDUCED, "subifds": 1}), (SMALL, {"photometric": 34892})),
    "only a preview": lambda: tiff((PREVIEW, REDUCED)),
    "unmarked first page": lambda: tiff((PREVIEW, {}), (SMALL, {})),
    "mpo": lambda: mpo(PREVIEW, SMALL),
    "heic": lambda: heic_of(PREVIEW, SMALL, primary=0),
    "cr2": lambda: b"II*\0\x10\0\0\0CR\x02\0" + encode(SMALL),
    "cr3": lambda: b"\0\0\0\x18ftypcrx \0\0\0\x01crx isom" + encode(SMALL),
    "raf": lambda: b"FUJIFILMCCD-RAW 0201" + encode(SMALL),
    "orf": lambda: b"IIRO" + tiff((SMALL, {}))[4:],
    "rw2": lambda: b"IIU\0" + tiff((SMALL, {}))[4:],
    "jpeg xl": lambda: b"\xff\x0a" + bytes(range(200)),
    "jpeg 2000": lambda: encode(SMALL, "JPEG2000"),
    "webp in a tiff": lambda: tiff((SMALL, {})).replace(b"\3\1\3\0\1\0\0\0\1\0", b"\3\1\3\0\1\0\0\0\x51\xc3"),
    "ppm": lambda: encode(SMALL, "PPM"),
}


@pytest.mark.parametrize("way", FULL)
def test_the_full_picture_is_read(way):
    assert difference(decode(FULL[way](), 1024).pixels, SMALL) < 1.5


@pytest.mark.parametrize("way", REFUSED)
def test_without_a_full_picture_that_we_read_the_sender_is_told_what_to_send(way):
    rejection = refusal(REFUSED[way]())
    assert rejection.reason == "unsupported"
    assert "ordinary JPEG" in rejection.message


@pytest.mark.parametrize("way", ["dng", "second page", "bigtiff", "dicom icon"])
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_cut_file_does_not_fall_back_on_its_preview(way):
    data = FULL[way]()
    for length in np.linspace(300, len(data) - 100, 20).astype(int):
        assert refusal(data[:length]).reason in ("damaged", "not_an_image", "unsupported")


@pytest.mark.parametrize("text", [b"BMI,patient\n31,7\n32,8\n", b"P1 left leg\n", b"II. Findings"])
def test_text_that_starts_like_a_picture_is_not_one(text):
    assert refusal(text).reason == "not_an_image"
