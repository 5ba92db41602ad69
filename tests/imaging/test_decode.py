import struct
from functools import cache

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageOps

from cvi_batch.errors import Rejected
from cvi_batch.imaging.decode import decode
from cvi_batch.storage.model import load_model
from tests.helpers import encode, leg, with_orientation
from tests.imaging.files import P3_COLORANTS, SCENE, WALL, dicom, difference, heic, in_p3, profile, whole

JPEG = encode(SCENE)
IN_P3 = whole(in_p3(SCENE))


def turned(orientation, format):
    image, tags = with_orientation(SCENE, orientation)
    return heic(image, exif=tags.tobytes()) if format == "HEIC" else encode(image, format, exif=tags)


def broken_gps():
    image, _ = with_orientation(SCENE, 6)
    entries = struct.pack(">HHIHH", 0x0112, 3, 1, 6, 0) + struct.pack(">HHII", 0x8825, 4, 1, 60000)
    return encode(image, exif=b"Exif\0\0MM\0*\0\0\0\x08\0\x02" + entries + bytes(4))


SAVED = {
    "progressive": lambda: encode(SCENE, progressive=True),
    "cmyk": lambda: encode(Image.fromarray(SCENE).convert("CMYK")),
    "mpo": lambda: encode(SCENE, "MPO", quality=95, save_all=True, append_images=[Image.fromarray(WALL)]),
    "motion": lambda: JPEG + b"\0\0\0\x18ftypmp42" + np.random.default_rng(0).bytes(9000),
    "padding before the end": lambda: JPEG[:-2] + bytes(300) + JPEG[-2:],
    "stray bytes before the end": lambda: JPEG[:-2] + b"stray bytes of no meaning" + JPEG[-2:],
    "stray bytes in the header": lambda: JPEG.replace(b"\xff\xdb", b"\0\0\0\xff\xdb", 1),
    "broken gps": broken_gps,
    "p3 jpeg": lambda: encode(IN_P3, icc_profile=profile(P3_COLORANTS)),
    "p3 heic": lambda: heic(IN_P3, color_primaries=12, transfer_characteristics=13, matrix_coefficients=6),
    "16-bit png": lambda: cv2.imencode(".png", SCENE[..., ::-1] * np.uint16(257))[1].tobytes(),
    "16-bit tiff": lambda: cv2.imencode(".tiff", SCENE[..., ::-1] * np.uint16(257))[1].tobytes(),
    "palette": lambda: encode(Image.fromarray(SCENE).quantize(256, dither=Image.Dither.NONE), "PNG"),
    "gif": lambda: encode(SCENE, "GIF"),
    "bmp": lambda: encode(SCENE, "BMP"),
    "webp": lambda: encode(SCENE, "WEBP", quality=95),
    "avif": lambda: encode(SCENE, "AVIF", quality=90, speed=10),
    "dicom": lambda: dicom(SCENE),
    **{f"{name} {k}": lambda k=k, name=name: turned(k, name) for name in ("JPEG", "HEIC") for k in range(1, 9)},
    **{f"{name} 6": lambda name=name: turned(6, name) for name in ("PNG", "TIFF", "WEBP", "AVIF")},
}


@cache
def saved(way):
    return SAVED[way]()


@pytest.mark.parametrize("way", SAVED)
def test_one_leg_comes_back_upright_and_in_its_colours(way):
    assert difference(decode(saved(way), 1024).pixels, SCENE) < 1.5


@pytest.mark.parametrize("name", ["3/0003", "5/0030", "1/0003"])
def test_a_real_leg_keeps_its_grade_in_every_format(data, backbone, name):
    pixels = np.pad(
        decode(next(data.glob(f"cvi/*/imagedata/{name}.bmp")).read_bytes(), 700).pixels, ((0, 0), (1, 1), (0, 0))
    )
    image, tags = with_orientation(pixels, 6)
    files = [encode(pixels, format) for format in ("PNG", "JPEG", "WEBP", "AVIF", "GIF", "TIFF")]
    files += [heic(image, exif=tags.tobytes()), encode(image.convert("CMYK"), exif=tags), dicom(pixels)]
    files += [
        encode(np.dstack([np.where(pixels.any(2, keepdims=True), pixels, 200), pixels.any(2) * np.uint8(255)]), "PNG")
    ]
    model = load_model("cvi-deep")
    p = np.array([model.predict(model.method.describe(decode(file, 1024))).probabilities for file in files])
    assert np.abs(p - p[0]).max() < 0.1


def test_a_transparent_background_is_the_mask_whatever_lies_under_it():
    photo = decode(encode(np.dstack([leg().on(WALL[:700, :250]), leg().mask * np.uint8(255)]), "PNG"), 700)
    np.testing.assert_array_equal(photo.pixels, leg().pixels)
    np.testing.assert_array_equal(photo.mask, leg().mask)


def test_16_bit_grey_is_scaled_and_not_clipped():
    np.testing.assert_array_equal(
        decode(encode(SCENE[..., 0] * np.uint16(257), "PNG"), 1024).pixels[..., 1], SCENE[..., 0]
    )


def test_a_200_megapixel_jpeg_is_decoded_small_and_a_larger_one_is_refused():
    data = encode(Image.new("L", (16320, 12240), 128), quality=10)
    pillows_limit = Image.MAX_IMAGE_PIXELS
    assert decode(data, 1024).size == (1024, 768)
    assert pillows_limit == Image.MAX_IMAGE_PIXELS is not None
    with pytest.raises(Rejected, match="too_large"):
        decode(data.replace(struct.pack(">HH", 12240, 16320), struct.pack(">HH", 30000, 30000), 1), 1024)


NOISY = np.clip(SCENE + np.random.default_rng(0).normal(0, 6, SCENE.shape), 0, 255).astype(np.uint8)


@pytest.mark.parametrize("format", ["JPEG", "progressive", "HEIC", "PNG", "WEBP", "AVIF"])
def test_a_cut_or_holed_file_is_never_graded(format):
    special = {"progressive": lambda: encode(NOISY, progressive=True), "HEIC": lambda: heic(NOISY, tile_size=256)}
    data, rng = (special.get(format, lambda: encode(NOISY, format, quality=90, speed=10))(), np.random.default_rng(0))
    for place in (rng.uniform(0.1, 0.85, 12) * len(data)).astype(int):
        holed = data[:place] + bytes(4096) + data[place + 4096 :]
        for harmed in (data[:place], data[:place] + b"\xff\xd9", holed, data[:place].ljust(len(data), b"\0")):
            with pytest.raises(Rejected):
                decode(harmed, 1024)


@pytest.mark.parametrize("way", ["progressive", "palette", "gif", "bmp", "webp", "TIFF 6", "dicom", "HEIC 6", "mpo"])
@pytest.mark.filterwarnings("ignore::UserWarning")
@settings(max_examples=25)
@given(st.data())
def test_any_garbling_gives_a_photo_or_a_rejection(way, chosen):
    garbled = bytearray(saved(way))
    places = st.integers(0, 200) | st.integers(0, 1000) | st.integers(0, len(garbled) - 1)
    for place, value in chosen.draw(st.dictionaries(places, st.integers(0, 255), min_size=1, max_size=3)).items():
        garbled[place] = value
    try:
        assert decode(bytes(garbled), 256).pixels.shape[2] == 3
    except Rejected as rejection:
        assert rejection.reason in ("damaged", "not_an_image", "too_large", "unsupported")


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("value", [0, 255])
def test_no_one_byte_of_a_jpegs_header_can_raise_another_error(value):
    data, rejected = encode(SCENE[::16, ::16].copy()), 0
    for place in range(data.index(b"\xff\xda")):
        try:
            decode(data[:place] + bytes([value]) + data[place + 1 :], 256)
        except Rejected:
            rejected += 1
    assert rejected > 10


def test_a_dicom_file_that_has_lost_an_element_is_damaged():
    with pytest.raises(Rejected, match=r"damaged.*Photometric"):
        decode(saved("dicom").replace(b"\x28\0\x04\0CS", b"\0\0\x04\0CS"), 256)


def test_every_format_sample_decodes_as_pillow_shows_it(data):
    paths = sorted(data.glob("format_samples/*/*"))
    assert len(paths) == 214
    for path in paths:
        photo = decode(path.read_bytes(), 5000)
        if path.parent.name in ("heic", "dicom"):
            assert photo.pixels.std() > 5, path
            continue
        image = ImageOps.exif_transpose(Image.open(path))
        assert photo.size == image.size, path
        declares_colours = image.info.get("icc_profile") or image.info.get("gamma", 0.45) != 0.45
        if not (declares_colours or image.has_transparency_data or image.mode.startswith("I")):
            assert np.abs(photo.pixels.astype(int) - np.asarray(image.convert("RGB"))).mean() < 2, path


def test_the_samples_that_show_orientation_and_colour_management(data):
    def sample(name):
        return decode((data / "format_samples" / name).read_bytes(), 256).pixels.astype(int)

    for k in range(2, 9):
        assert (
            np.abs(sample(f"exif_orientation/Portrait_{k}.jpg") - sample("exif_orientation/Portrait_1.jpg")).mean() < 4
        )
    unmanaged = np.asarray(Image.open(data / "format_samples/icc/rgb-to-gbr-test.jpg").convert("RGB")).mean((0, 1))
    np.testing.assert_allclose(np.sort(sample("icc/rgb-to-gbr-test.jpg").mean((0, 1))), np.sort(unmanaged), atol=4)
    assert np.abs(sample("icc/rgb-to-gbr-test.jpg").mean((0, 1)) - unmanaged).max() > 2
    assert 5 < sample("tiff/16bit.MM.cropped.tif").mean() < 250
