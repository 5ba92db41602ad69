from importlib.util import find_spec

import numpy as np
from pydicom import uid

from tests.helpers import cli, encode, folder_of, leg, need, scores
from tests.imaging.files import coded_heic, dicom, heic, in_hlg, in_pq, tiff
from tests.imaging.test_memory import TOO_LARGE


def scored(files, model, folder):
    cli("score", folder_of(folder / "in", files), "--out", folder / "out", "--model", model, "--scheduler", "sync")
    return {image: row["label"] or row["reason"] for image, row in scores(folder / "out").items()}


def test_the_right_picture_is_graded_or_none(model, tmp_path):
    severe, mild = leg(5).pixels, leg(1).pixels
    progressive = encode(severe, progressive=True)
    files = {
        "pq.heic": coded_heic(in_pq(severe), 9, 16),
        "hlg.heic": coded_heic(in_hlg(severe), 9, 18),
        "preview.dng": tiff((mild, {"subfiletype": 1, "subifds": 1}), (severe, {})),
        "broken tags.heic": heic(severe, exif=b"Exif\0\0MM\0*\0\0\0\x08\0\0\0\0\0\0").replace(b"MM\0*", b"????"),
        "sensor.dng": tiff((mild, {"subfiletype": 1, "subifds": 1}), (severe[..., 0], {"photometric": "cfa"})),
        "cut.jpg": progressive[: progressive.rindex(b"\xff\xda")] + b"\xff\xd9",
        **{way: TOO_LARGE[way]() for way in ("heic", "progressive", "webp")},
    }
    assert scored(files, model, tmp_path) == {
        **dict.fromkeys(["pq.heic", "hlg.heic", "preview.dng", "broken tags.heic"], "severe"),
        "sensor.dng": "unsupported",
        "cut.jpg": "damaged",
        **dict.fromkeys(["heic", "progressive", "webp"], "too_large"),
    }


def test_compressed_dicom_files_are_graded(model, tmp_path):
    need(find_spec("imagecodecs"), "the dicom extra")
    from imagecodecs import jpeg8_encode, jpegls_encode

    severe = leg(5).pixels
    deep = severe * np.uint16(16)
    lossless = jpeg8_encode(severe, lossless=True, colorspace="RGB", outcolorspace="RGB")
    files = {
        "lossless.dcm": dicom(severe, syntax=uid.JPEGLosslessSV1, frame=lossless),
        "jpeg-ls.dcm": dicom(severe, syntax=uid.JPEGLSLossless, frame=jpegls_encode(severe)),
        "12 bits.dcm": dicom(deep, "YBR_FULL_422", 12, uid.JPEGExtended12Bit, jpeg8_encode(deep, 95)),
    }
    assert scored(files, model, tmp_path) == dict.fromkeys(files, "severe")
