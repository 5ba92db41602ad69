"""The one way from a file's bytes to upright 8-bit sRGB pixels."""

import io
import struct
from collections.abc import Callable
from functools import lru_cache

import cv2
import numpy as np
from PIL import ExifTags, Image, ImageCms, JpegImagePlugin, UnidentifiedImageError

from cvi_batch.errors import Rejected
from cvi_batch.imaging import containers
from cvi_batch.imaging.jpeg import damaged, decode_jpeg
from cvi_batch.imaging.photo import Photo
from cvi_batch.imaging.thumbnail import reduced
from cvi_batch.limits import Limits

FORMATS = ("PNG", "BMP", "WEBP", "AVIF", "TIFF", "GIF")
TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
DISPLAY_P3 = 12  # as a HEIC names its primaries when it has no profile
P3_TO_SRGB = np.array([[1.2249, -0.2249, 0], [-0.0421, 1.0421, 0], [-0.0196, -0.0786, 1.0982]])


def decode(data: bytes, side: int, most_pixels: float = Limits.pixels) -> Photo:
    """The first picture in a file, with neither side over `side`. Raises `Rejected` if it is not whole."""
    if not data:
        raise Rejected("empty", "The file is empty. Send it again.")
    try:
        image, info = _reader(data)(data, side, most_pixels)
        if max(image.size) > side:
            pixels = reduced(np.asarray(image), side)
            image = Image.frombytes(image.mode, pixels.shape[1::-1], pixels.tobytes())
    except UnidentifiedImageError:
        raise Rejected("not_an_image", "The file is not a photo in a known format.") from None
    except Image.DecompressionBombError as error:
        raise Rejected("too_large", str(error)) from error
    except (OSError, ValueError, SyntaxError, EOFError, RuntimeError, struct.error) as error:
        raise damaged(str(error).strip()) from error
    orientation = info["orientation"] if info.get("orientation") in TURNS else 1
    if orientation in TURNS and not info.get("turned"):
        image = image.transpose(TURNS[orientation])
    return _srgb(image, info, orientation)


def _reader(data: bytes) -> Callable[[bytes, int, float], tuple[Image.Image, dict]]:
    if data.startswith(b"\xff\xd8\xff"):
        return _jpeg
    if data[128:132] == b"DICM":
        return _dicom
    return _heic if containers.is_heic(data) else _pillow


def _check_size(size: tuple[int, int], most_pixels: float) -> None:
    if size[0] * size[1] > most_pixels:
        raise Rejected("too_large", f"The photo is {size[0]} x {size[1]} px. The limit is {most_pixels:,.0f} pixels.")


def _about(image: Image.Image) -> dict:
    try:
        orientation = image.getexif().get(ExifTags.Base.Orientation)
    except (SyntaxError, ValueError, struct.error):  # viewers show a photo with unreadable tags as it is stored
        orientation = None
    return {"orientation": orientation, "icc_profile": image.info.get("icc_profile")}


def _jpeg(data: bytes, side: int, most_pixels: float) -> tuple[Image.Image, dict]:
    # `Image.open` would refuse a 200 MP phone photo, which at an eighth of its size is no burden.
    image = JpegImagePlugin.JpegImageFile(io.BytesIO(data))
    _check_size(image.size, most_pixels)
    # Decoding at a half, quarter or eighth is far quicker, and worth coming out a little small.
    factor = max(f for f in (1, 2, 4, 8) if f == 1 or max(image.size) >= 0.7 * side * f)
    pixels = decode_jpeg(
        data, (-(-image.width // factor), -(-image.height // factor)), "CMYK" if image.mode == "CMYK" else "RGB"
    )
    if pixels is not None and image.mode != "CMYK":
        return Image.fromarray(pixels if image.mode == "RGB" else pixels[..., 0]), _about(image)
    image.draft(None, (image.width // factor or 1, image.height // factor or 1))
    image.load()
    return image, _about(image)


def _heic(data: bytes, side: int, most_pixels: float) -> tuple[Image.Image, dict]:
    import pillow_heif

    file = pillow_heif.open_heif(io.BytesIO(data))
    _check_size(file.size, most_pixels)
    containers.check_boxes(data, [file.info.get(name) or b"" for name in ("exif", "xmp")])
    tags = Image.Exif()
    tags.load(file.info.get("exif") or b"")
    # The decoder applies the container's own turn, of which the EXIF tag is only a copy.
    about = {
        "orientation": tags.get(ExifTags.Base.Orientation),
        "turned": True,
        "icc_profile": file.info.get("icc_profile"),
    }
    return Image.fromarray(reduced(np.asarray(file), side)), about | file.info.get("nclx_profile", {})


def _dicom(data: bytes, side: int, most_pixels: float) -> tuple[Image.Image, dict]:
    from cvi_batch.imaging.dicom import read_dicom

    pixels, profile = read_dicom(data, lambda size: _check_size(size, most_pixels / 4))
    return Image.fromarray(pixels), {"icc_profile": profile}


def _pillow(data: bytes, side: int, most_pixels: float) -> tuple[Image.Image, dict]:
    image = Image.open(io.BytesIO(data), formats=FORMATS)
    _check_size(image.size, most_pixels / 4)
    if image.format == "PNG":  # loading alone does not look at the checksums
        Image.open(io.BytesIO(data)).verify()
    elif image.format == "AVIF":
        containers.check_boxes(data, [image.info.get(name) or b"" for name in ("exif", "xmp")])
    elif image.format == "WEBP":
        containers.check_webp(data)
    image.load()
    if image.mode.startswith(("I", "F")):
        return Image.fromarray(_eight_bits(np.asarray(image))), _about(image)
    mode = "RGBA" if image.has_transparency_data else image.mode if image.mode in ("L", "CMYK") else "RGB"
    return image if mode == image.mode else image.convert(mode), _about(image)


def _eight_bits(grey: np.ndarray) -> np.ndarray:
    """Scanners and X-ray plates keep 10 or 12 bits in 16; as a full 16 they would be black."""
    grey = np.nan_to_num(grey.astype(np.float32))
    white = next((top for top in (1, 255, 1023, 4095, 65535) if grey.max() <= top), grey.max())
    return np.rint(np.clip(grey / white, 0, 1) * 255).astype(np.uint8)


def _srgb(image: Image.Image, info: dict, orientation: int) -> Photo:
    alpha = np.asarray(image.getchannel("A")) if image.mode in ("RGBA", "LA") else None
    if alpha is not None:
        image = image.convert("RGB")
    transform = _to_srgb(profile, image.mode) if (profile := info.get("icc_profile")) else None
    pixels = np.array(transform.apply(image) if transform else image if image.mode == "RGB" else image.convert("RGB"))
    if not transform and info.get("color_primaries") == DISPLAY_P3:
        linear = cv2.transform((pixels / np.float32(255)) ** 2.2, P3_TO_SRGB)
        pixels = np.rint(255 * linear.clip(0, 1) ** (1 / 2.2)).astype(np.uint8)
    if alpha is None or alpha.min() == 255:
        return Photo(pixels, orientation=orientation)
    on_black = (pixels * (alpha[..., None] / np.float32(255)) + 0.5).astype(np.uint8)
    # Rounded corners and soft edges are not a cut-out.
    return Photo(on_black, alpha > 127 if (alpha <= 127).mean() > 0.05 else None, orientation=orientation)


@lru_cache(16)
def _to_srgb(profile: bytes, mode: str) -> ImageCms.ImageCmsTransform | None:
    try:
        return ImageCms.buildTransform(io.BytesIO(profile), ImageCms.createProfile("sRGB"), mode, "RGB")
    except ImageCms.PyCMSError:  # viewers, too, ignore a profile that is broken or does not fit the pixels
        return None
