"""Writers of the files that Pillow cannot write, and colours worked out apart from the package's own code."""

import io
import struct
import zlib

import cv2
import numpy as np
import pillow_heif
import pydicom
import pytest
import tifffile
from PIL import Image, ImageCms

from cvi_batch.errors import Rejected
from cvi_batch.imaging.decode import decode
from tests.helpers import leg

WALL = np.full((704, 400, 3), (70, 110, 160), np.uint8)
SCENE = leg(5).on(WALL)
SMALL = SCENE[::4, ::4].copy()

# From linear sRGB to other primaries.
TO_BT2020 = np.array([[0.6274, 0.3293, 0.0433], [0.0691, 0.9195, 0.0114], [0.0164, 0.0880, 0.8956]])
TO_P3 = np.array([[0.8225, 0.1775, 0], [0.0332, 0.9668, 0], [0.0171, 0.0724, 0.9105]])
TO_ADOBE = np.array([[0.7151, 0.2849, 0], [0, 1, 0], [0, 0.0412, 0.9588]])
TO_ROMM = np.array([[0.5293, 0.3301, 0.1406], [0.0984, 0.8735, 0.0281], [0.0169, 0.1177, 0.8654]])
# Red, green and blue in XYZ, as an ICC profile has them.
P3_COLORANTS = [(0.51512, 0.2412, -0.00105), (0.29198, 0.69225, 0.04189), (0.1571, 0.06657, 0.78407)]
BT2020_COLORANTS = [(0.67348, 0.27904, -0.00193), (0.16567, 0.67534, 0.02998), (0.12505, 0.04561, 0.79684)]


def light(pixels):
    signal = pixels / 255
    return np.where(signal < 0.04045, signal / 12.92, ((signal + 0.055) / 1.055) ** 2.4)


def as_srgb(light):
    return np.where(light < 0.0031308, 12.92 * light, 1.055 * light ** (1 / 2.4) - 0.055)


def as_pq(luminance):
    root = (luminance / 10_000) ** 0.1593017578125
    return ((0.8359375 + 18.8515625 * root) / (1 + 18.6875 * root)) ** 78.84375


def as_hlg(scene):
    logarithm = 0.17883277 * np.log(np.maximum(12 * scene - 0.28466892, 1e-9)) + 0.55991073
    return np.where(scene < 1 / 12, np.sqrt(3 * scene), logarithm)


def in_pq(pixels, white=203):
    return as_pq(white * light(pixels) @ TO_BT2020.T)


def in_hlg(pixels):
    shown = 0.203 * light(pixels) @ TO_BT2020.T
    luminance = shown @ [0.2627, 0.6780, 0.0593] + 1e-9
    return as_hlg(shown * luminance[..., None] ** (-1 / 6))


def in_p3(pixels):
    return as_srgb(light(pixels) @ TO_P3.T)


def in_adobe(pixels):
    return (light(pixels) @ TO_ADOBE.T) ** (1 / 2.2)


def whole(signal, bits=8):
    return np.rint(signal.clip(0, 1) * (2**bits - 1)).astype(np.uint8 if bits == 8 else np.uint16)


def difference(pixels, wanted):
    """The mean, in levels, less what a lossy coding does to fine detail."""
    assert pixels.shape == wanted.shape
    return np.abs(cv2.blur(pixels, (9, 9)).astype(int) - cv2.blur(wanted, (9, 9))).mean()


def refusal(data, *limits):
    with pytest.raises(Rejected) as raised:
        decode(data, 1024, *limits)
    assert "\n" not in raised.value.message
    return raised.value


def heic(image, **options):
    if isinstance(image, np.ndarray) and image.dtype == np.uint16:
        mode = {2: "I;16", 3: "RGB;16"}[image.ndim] if image.shape[-1] != 4 else "RGBA;16"
        heif = pillow_heif.from_bytes(mode, image.shape[1::-1], image.tobytes())
    else:
        heif = pillow_heif.from_pillow(Image.fromarray(image) if isinstance(image, np.ndarray) else image)
    heif.save(file := io.BytesIO(), quality=80, enc_params={"preset": "ultrafast"}, **options)
    return file.getvalue()


def coded_heic(signal, primaries, transfer, **options):
    codes = {"color_primaries": primaries, "transfer_characteristics": transfer, "matrix_coefficients": 9}
    return heic(whole(signal, 16), **codes | options)


def with_codes(heif, primaries, transfer):
    start = heif.index(b"nclx") + 4
    return heif[:start] + struct.pack(">HH", primaries, transfer) + heif[start + 4 :]


def coded_avif(signal, primaries, transfer, bits=10):
    options = [cv2.IMWRITE_AVIF_DEPTH, bits, cv2.IMWRITE_AVIF_QUALITY, 95, cv2.IMWRITE_AVIF_SPEED, 10]
    return with_codes(cv2.imencode(".avif", whole(signal, bits)[..., ::-1], options)[1].tobytes(), primaries, transfer)


def chunk(kind, content):
    return struct.pack(">I4s", len(content), kind) + content + struct.pack(">I", zlib.crc32(kind + content))


def png(pixels, **chunks):
    blue_first = pixels[..., [2, 1, 0, 3][: pixels.shape[2]]]
    data = cv2.imencode(".png", blue_first)[1].tobytes()
    return data[:33] + b"".join(chunk(kind.encode(), content) for kind, content in chunks.items()) + data[33:]


def tiff(*pages, **file_options):
    """Each page is its pixels, and tifffile's options."""
    with tifffile.TiffWriter(file := io.BytesIO(), **file_options) as writer:
        for pixels, options in pages:
            writer.write(pixels, **{"photometric": "rgb", "metadata": None} | options)
    return file.getvalue()


def profile(colorants=None, curve=None, grey=False, **more):
    """An sRGB profile with other primaries, another curve as a table, or more tags."""
    data = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    entries = struct.iter_unpack(">4sII", data[132 : 132 + 12 * int.from_bytes(data[128:132])])
    tags = {name.decode(): data[start : start + size] for name, start, size in entries}
    for name, xyz in zip("rgb", colorants or (), strict=False):
        tags[f"{name}XYZ"] = struct.pack(">4s4x3i", b"XYZ ", *(round(value * 65536) for value in xyz))
    if curve is not None:
        table = struct.pack(">4s4xI", b"curv", len(curve)) + whole(curve, 16).astype(">u2").tobytes()
        tags |= dict.fromkeys(["rTRC", "gTRC", "bTRC"], table)
    if grey:
        tags = {"wtpt": tags["wtpt"], "kTRC": tags["gTRC"]}
    tags |= more
    table, contents = len(tags).to_bytes(4), b""
    for name, content in tags.items():
        table += struct.pack(">4sII", name.encode(), 132 + 12 * len(tags) + len(contents), len(content))
        contents += content + bytes(-len(content) % 4)
    rest = data[4:16] + (b"GRAY" if grey else b"RGB ") + data[20:128] + table + contents
    return (4 + len(rest)).to_bytes(4) + rest


def dicom(pixels, kind="RGB", bits=8, syntax=None, frame=None, **elements):
    """With a `frame`, that is the compressed form of the pixels."""
    file = pydicom.Dataset()
    file.SOPClassUID = pydicom.uid.VLPhotographicImageStorage
    file.set_pixel_data(pixels, "RGB" if pixels.ndim > 2 else kind, bits)
    file.update({"PhotometricInterpretation": kind, **elements})
    if syntax == pydicom.uid.RLELossless:
        file.compress(syntax)
    elif syntax:
        file.file_meta.TransferSyntaxUID = syntax
    if frame:
        file.add_new("PixelData", "OB", pydicom.encaps.encapsulate([bytes(frame)]))
    file.save_as(data := io.BytesIO(), enforce_file_format=True)
    return data.getvalue()
