import struct
import zlib
from functools import cache
from importlib.util import find_spec

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageCms
from PIL.ExifTags import IFD, Base

from cvi_batch.errors import Rejected
from cvi_batch.imaging.colour import curves, spaces
from cvi_batch.imaging.decode import decode
from cvi_batch.storage.model import load_model
from tests.helpers import encode, leg, need
from tests.imaging import files
from tests.imaging.files import (
    SMALL,
    coded_avif,
    coded_heic,
    dicom,
    difference,
    heic,
    in_adobe,
    in_hlg,
    in_pq,
    light,
    png,
    profile,
    refusal,
    tiff,
    whole,
)

RAMP = np.linspace(0, 1, 1024)
PQ, HLG, LINEAR, P3, ADOBE = in_pq(SMALL), in_hlg(SMALL), light(SMALL), files.in_p3(SMALL), in_adobe(SMALL)
ADOBE_XY = (0.3127, 0.329, 0.64, 0.33, 0.21, 0.71, 0.15, 0.06)
ADOBE_GAMMA = struct.pack(">I", 45455)
PQ_CODES = bytes([9, 16, 0, 1])
PQ_PROFILE = profile(cicp=b"cicp" + bytes(4) + PQ_CODES)
P3_PROFILE = profile(files.P3_COLORANTS)
LINEAR_PROFILE = profile(curve=RAMP)
PQ_TABLE = np.interp(RAMP, files.as_pq(10_000 * RAMP**6), RAMP**6)
HLG_TABLE = np.interp(RAMP, files.as_hlg(RAMP**2), RAMP**2)
NAMED_PQ = b"mluc" + struct.pack(">4xII4sII", 1, 12, b"enUS", 42, 28) + "Rec. ITU-R BT.2100 PQ".encode("utf-16-be")


def exif(colour_space, index=None):
    tags = Image.Exif()
    tags[IFD.Exif] = {Base.ColorSpace: colour_space} | ({IFD.Interop: {1: index}} if index else {})
    return tags.tobytes()


def iccp(data):
    return b"name\0\0" + zlib.compress(data)


def rationals(tag, values):
    return (tag, 5, len(values), [number for value in values for number in (round(value * 10_000), 10_000)])


def bmp_v5(pixels, kind, numbers=(0,) * 12, data=b""):
    plain = encode(pixels, "BMP")
    rows = plain[54:]
    more = struct.pack("<16x4s12I4xII4x", kind[::-1], *numbers, 124 + len(rows), len(data))
    return b"BM" + struct.pack("<I4xII", 138 + len(rows) + len(data), 138, 124) + plain[18:54] + more + rows + data


def calibrated_bmp():
    colorants = [round(value * 2**30) for x, y in np.reshape(ADOBE_XY[2:], (3, 2)) for value in (x, y, 1 - x - y)]
    return bmp_v5(whole(ADOBE), bytes(4), [*colorants, *3 * [round(2.2 * 2**16)]])


def gif_with(pixels, data):
    plain = encode(pixels, "GIF")
    pieces = [data[start : start + 255] for start in range(0, len(data), 255)]
    block = b"\x21\xff\x0bICCRGBG1012" + b"".join(bytes([len(piece)]) + piece for piece in pieces) + b"\0"
    after_palette = 13 + 3 * 2 ** (plain[10] % 8 + 1)
    return plain[:after_palette] + block + plain[after_palette:]


def hlg_in_av1_header():
    need(find_spec("imagecodecs"), "the dicom extra")
    from imagecodecs import avif_encode

    data = avif_encode(whole(HLG, 10), 95, speed=10, bitspersample=10, primaries=9, transfer=18, matrix=9)
    return bytes(data).replace(b"colr", b"free")


def lab_tiff():
    to_lab = ImageCms.buildTransform(ImageCms.createProfile("sRGB"), ImageCms.createProfile("LAB"), "RGB", "LAB")
    return encode(to_lab.apply(Image.fromarray(SMALL)), "TIFF", tiffinfo={Base.WhitePoint: (0.3457, 0.3585)})


DECLARED = {
    "heic pq": lambda: coded_heic(PQ, 9, 16),
    "heic pq, narrow": lambda: coded_heic(PQ, 9, 16, full_range_flag=0),
    "heic hlg": lambda: coded_heic(HLG, 9, 18),
    "heic bt.2020": lambda: coded_heic(files.as_srgb(LINEAR @ files.TO_BT2020.T), 9, 13),
    "heic gamma 2.8": lambda: coded_heic(LINEAR ** (1 / 2.8), 1, 5),
    "heic pq profile": lambda: heic(whole(PQ, 16), icc_profile=PQ_PROFILE),
    "heic pq, in its stream alone": lambda: coded_heic(PQ, 9, 16).replace(b"colr", b"free"),
    "avif hlg, in its stream alone": hlg_in_av1_header,
    "heic pq, with its own white": lambda: coded_heic(in_pq(SMALL, 100), 9, 16, nominal_diffuse_white_luminance=10**6),
    "avif pq": lambda: coded_avif(PQ, 9, 16),
    "avif hlg, 12 bits": lambda: coded_avif(HLG, 9, 18, bits=12),
    "avif p3, 8 bits": lambda: coded_avif(P3, 12, 13, bits=8),
    "png pq": lambda: png(whole(PQ, 16), cICP=PQ_CODES),
    "png pq, opaque": lambda: png(whole(np.dstack([PQ, np.ones(PQ.shape[:2])]), 16), cICP=PQ_CODES),
    "png pq over a profile": lambda: png(whole(PQ, 16), cICP=PQ_CODES, iCCP=iccp(P3_PROFILE)),
    "png hlg, narrow": lambda: png(np.rint(256 * (16 + 219 * HLG)).astype(np.uint16), cICP=bytes([9, 18, 0, 0])),
    "png linear": lambda: png(whole(LINEAR, 16), gAMA=struct.pack(">I", 100_000)),
    "png chromaticities": lambda: png(
        whole(ADOBE), gAMA=ADOBE_GAMMA, cHRM=struct.pack(">8I", *(round(value * 1e5) for value in ADOBE_XY))
    ),
    "png pq table": lambda: png(whole(PQ, 16), iCCP=iccp(profile(files.BT2020_COLORANTS, PQ_TABLE))),
    "png hlg table": lambda: png(whole(HLG, 16), iCCP=iccp(profile(files.BT2020_COLORANTS, HLG_TABLE))),
    "png pq by name": lambda: png(whole(PQ, 16), iCCP=iccp(profile(desc=NAMED_PQ))),
    "png pq by its chunk's name": lambda: png(whole(PQ, 16), iCCP=b"ITUR_2100_PQ_FULL" + iccp(profile())[4:]),
    "jpeg pq profile": lambda: encode(whole(PQ), icc_profile=PQ_PROFILE, quality=100, subsampling=0),
    "jpeg long profile": lambda: encode(whole(P3), icc_profile=profile(files.P3_COLORANTS, long=bytes(150_000))),
    "jpeg adobe": lambda: encode(whole(ADOBE), exif=exif(0xFFFF, "R03")),
    "jpeg adobe, by number": lambda: encode(whole(ADOBE), exif=exif(2)),
    "jpeg profile over tags": lambda: encode(whole(P3), exif=exif(0xFFFF, "R03"), icc_profile=P3_PROFILE),
    "webp pq profile": lambda: encode(whole(PQ), "WEBP", icc_profile=PQ_PROFILE, lossless=True),
    "webp adobe": lambda: encode(whole(ADOBE), "WEBP", exif=exif(0xFFFF, "R03"), lossless=True),
    "tiff pq profile": lambda: tiff((whole(PQ, 16), {"iccprofile": PQ_PROFILE})),
    "tiff planes": lambda: tiff((np.moveaxis(whole(P3), 2, 0), {"iccprofile": P3_PROFILE, "planarconfig": "separate"})),
    "tiff float": lambda: tiff((LINEAR.astype(np.float32), {"iccprofile": LINEAR_PROFILE})),
    "tiff chromaticities": lambda: tiff(
        (whole(ADOBE), {"extratags": [rationals(318, ADOBE_XY[:2]), rationals(319, ADOBE_XY[2:])]})
    ),
    "tiff transfer table": lambda: tiff(
        (whole(LINEAR ** (1 / 3)), {"extratags": [(301, 3, 256, whole(np.linspace(0, 1, 256) ** 3, 16))]})
    ),
    "tiff lab": lab_tiff,
    "bmp profile": lambda: bmp_v5(whole(P3), b"MBED", data=P3_PROFILE),
    "bmp calibrated": calibrated_bmp,
    "gif profile": lambda: gif_with(whole(P3), P3_PROFILE),
    "dicom adobe": lambda: dicom(whole(ADOBE), ColorSpace="ADOBERGB"),
    "dicom p3": lambda: dicom(whole(P3), ColorSpace="DISPLAYP3"),
    "dicom romm": lambda: dicom(whole((LINEAR @ files.TO_ROMM.T) ** (1 / 1.8), 12), bits=12, ColorSpace="ROMMRGB"),
}


@cache
def declared(way):
    return DECLARED[way]()


@pytest.mark.parametrize("way", DECLARED)
def test_declared_colours_come_back_as_srgb(way):
    assert difference(decode(declared(way), 1024).pixels, SMALL) < 1.5


@pytest.mark.parametrize(
    "write",
    [
        lambda signal: png(whole(signal, 16), cICP=PQ_CODES),
        lambda signal: tiff((whole(signal, 16), {"iccprofile": PQ_PROFILE})),
        lambda signal: coded_heic(signal, 9, 16),
        lambda signal: coded_avif(signal, 9, 16),
    ],
)
def test_bits_are_kept_until_after_the_conversion(write):
    greys = np.tile(np.arange(128, 256).repeat(4)[:, None], (16, 1, 3))
    assert len(np.unique(decode(write(in_pq(greys)), 1024).pixels[..., 1])) > 90  # 8 bits of PQ have 40 of them


@pytest.mark.parametrize(
    "data",
    [
        png(SMALL, gAMA=ADOBE_GAMMA),
        png(SMALL, gAMA=ADOBE_GAMMA, cHRM=struct.pack(">8I", 31270, 32900, 64000, 33000, 30000, 60000, 15000, 6000)),
        png(SMALL, sRGB=b"\0", gAMA=struct.pack(">I", 100_000)),
        png(SMALL, cICP=bytes([1, 13, 0, 1])),
        png(SMALL, gAMA=bytes(4), cHRM=bytes(32)),
        png(SMALL, iCCP=iccp(profile(grey=True))),
        encode(SMALL, "PNG", exif=exif(0xFFFF, "R98")),
        bmp_v5(SMALL, b"sRGB"),
        bmp_v5(SMALL, bytes(4)),
        dicom(SMALL, ColorSpace="SRGB"),
    ],
    ids=range(10),
)
def test_the_ways_of_saying_srgb_or_nothing_change_no_pixel(data):
    np.testing.assert_array_equal(decode(data, 1024).pixels, SMALL)


@pytest.mark.parametrize("gamma", [1, 1.4])
def test_grey_with_alpha_follows_its_profile(gamma):
    grey = SMALL[..., 0]
    stored = np.dstack([whole(light(grey) ** (1 / gamma)), np.full_like(grey, 255)])
    photo = decode(encode(stored, "PNG", icc_profile=profile(curve=RAMP**gamma, grey=True)), 1024)
    assert difference(photo.pixels[..., 1], grey) < 1.5


def test_a_ten_bit_grey_heic_is_not_clipped_to_white():
    assert difference(decode(heic(SMALL[..., 0] * np.uint16(257)), 1024).pixels[..., 1], SMALL[..., 0]) < 1.5


def test_an_hdr_cut_out_keeps_its_mask():
    photo = decode(png(whole(np.dstack([in_pq(leg().pixels), leg().mask]), 16), cICP=PQ_CODES), 700)
    np.testing.assert_array_equal(photo.mask, leg().mask)


def test_hdr_light_above_white_keeps_its_hue():
    def chromaticity(pixels):
        return light(pixels) / light(pixels).sum(2, keepdims=True)

    pixels = decode(png(whole(in_pq(SMALL, white=1000), 16), cICP=PQ_CODES), 1024).pixels
    assert np.abs(chromaticity(pixels) - chromaticity(SMALL)).max() < 0.02


def test_a_photo_with_a_gain_map_is_its_base_picture():
    data = encode(SMALL, "MPO", save_all=True, append_images=[Image.new("L", (50, 88))], xmp=b' hdrgm:Version="1.0"')
    assert difference(decode(data, 1024).pixels, SMALL) < 1.5


UNCONVERTIBLE = {
    "png primaries": lambda: png(SMALL, cICP=bytes([3, 13, 0, 1])),
    "png curve": lambda: png(SMALL, cICP=bytes([1, 99, 0, 1])),
    "png chromaticities": lambda: png(SMALL, cHRM=struct.pack(">8I", *8 * [30_000])),
    "heic curve": lambda: files.with_codes(declared("heic pq"), 9, 99),
    "avif primaries": lambda: files.with_codes(declared("avif pq"), 99, 16),
    "heic ictcp": lambda: declared("heic pq").replace(b"nclx\0\x09\0\x10\0\x09", b"nclx\0\x09\0\x10\0\x0e"),
    "jpeg profile without its red": lambda: encode(SMALL, icc_profile=P3_PROFILE.replace(b"rXYZ", b"none")),
    "tiff float": lambda: tiff((LINEAR.astype(np.float32), {})),
    "tiff 16-bit lab": lambda: tiff((whole(LINEAR, 16), {"photometric": "cielab"})),
    "bmp link": lambda: bmp_v5(SMALL, b"LINK", data=b"C:\\wide.icc\0"),
    "dicom": lambda: dicom(SMALL, ColorSpace="OTHER"),
}


@pytest.mark.parametrize("way", UNCONVERTIBLE)
def test_colours_that_cannot_be_converted_are_never_taken_for_srgb(way):
    assert refusal(UNCONVERTIBLE[way]()).reason == "unsupported"


GARBLED_PROFILES = {
    "png": lambda: png(SMALL, iCCP=b"name\0\0not deflated"),
    "jpeg": lambda: encode(SMALL, icc_profile=b"not a profile"),
    "half": lambda: encode(SMALL, icc_profile=P3_PROFILE[:300]),
}


@pytest.mark.parametrize("way", GARBLED_PROFILES)
def test_a_garbled_profile_declares_nothing(way):
    assert difference(decode(GARBLED_PROFILES[way](), 1024).pixels, SMALL) < 1.5


def test_every_curve_rises_from_black_and_every_gamut_keeps_white():
    greys = np.tile(RAMP[:, None], 3)
    for curve in spaces.CURVES.values():
        assert curve(greys)[0, 0] < 1e-6
        assert (np.diff(curve(greys)[:, 0]) >= 0).all()
    for primaries in spaces.PRIMARIES.values():
        np.testing.assert_allclose(spaces.Space(primaries, curves.linear).matrix().sum(1), 1)


@pytest.mark.parametrize("way", [way for way in DECLARED if "long" not in way and "table" not in way])
@pytest.mark.filterwarnings("ignore::UserWarning", "ignore::RuntimeWarning")
@settings(max_examples=5)
@given(st.dictionaries(st.integers(0, 900), st.integers(0, 255), min_size=1, max_size=4))
def test_a_garbled_declaration_gives_a_photo_or_a_rejection(way, changes):
    garbled = bytearray(declared(way))
    for place, value in changes.items():
        garbled[place % len(garbled)] = value
    try:
        assert decode(bytes(garbled), 64, 1e6).pixels.shape[2] == 3
    except Rejected as rejection:
        assert "\n" not in rejection.message


@pytest.mark.parametrize("name", ["5/0030", "5/0003"])
def test_a_real_severe_leg_is_severe_in_hdr(data, backbone, name):
    pixels = decode(next(data.glob(f"cvi/*/imagedata/{name}.bmp")).read_bytes(), 700).pixels
    model = load_model("cvi-deep")
    for twin in (coded_heic(in_pq(pixels), 9, 16), coded_avif(in_hlg(pixels), 9, 18)):
        assert np.argmax(model.predict(model.method.describe(decode(twin, 1024))).probabilities) == 2
