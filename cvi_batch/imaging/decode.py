"""The one way from a file's bytes to upright 8-bit sRGB pixels."""

import io
from functools import lru_cache

import numpy as np
from PIL import ExifTags, Image, ImageCms, UnidentifiedImageError

from cvi_batch.errors import Rejected
from cvi_batch.imaging.jpeg import damaged, decode_jpeg
from cvi_batch.imaging.photo import Photo, resize

FORMATS = ("JPEG", "PNG", "BMP", "WEBP", "TIFF", "GIF")
TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


def decode(data: bytes, side: int) -> Photo:
    """The photo, reduced so that neither side passes `side`. Raises `Rejected` if it is not whole."""
    if not data:
        raise Rejected("empty", "The file is empty. Send it again.")
    try:
        image = Image.open(io.BytesIO(data), formats=FORMATS)
        profile = image.info.get("icc_profile")
        pixels = _reduced(_load(image, data, side), side)
        turn = TURNS.get(image.getexif().get(ExifTags.Base.Orientation, 1))
    except UnidentifiedImageError:
        raise Rejected("not_an_image", "The file is not a photo in a known format.") from None
    except Image.DecompressionBombError as error:
        raise Rejected("too_large", str(error)) from error
    except (OSError, ValueError, SyntaxError, EOFError) as error:
        raise damaged(str(error)) from error
    return _srgb(pixels if turn is None else pixels.transpose(turn), profile)


def _load(image: Image.Image, data: bytes, side: int) -> Image.Image:
    """The first frame, in mode L, RGB, RGBA or CMYK."""
    if image.format in ("JPEG", "MPO"):
        # Decoding at a half, quarter or eighth is far quicker, and worth coming out a little small.
        factor = max(f for f in (1, 2, 4, 8) if f == 1 or max(image.size) >= 0.7 * side * f)
        least = -(-image.width // factor), -(-image.height // factor)
        pixels = decode_jpeg(data, least, "CMYK" if image.mode == "CMYK" else "RGB")
        if pixels is not None and image.mode != "CMYK":
            return Image.fromarray(pixels).convert(image.mode)
        image.draft(None, (image.width // factor, image.height // factor))
    if image.mode.startswith(("I", "F")):
        return Image.fromarray(_eight_bits(np.asarray(image)))
    if image.has_transparency_data:
        return image.convert("RGBA")
    image.load()
    return image if image.mode in ("L", "RGB", "CMYK") else image.convert("RGB")


def _eight_bits(grey: np.ndarray) -> np.ndarray:
    """Scanners and X-ray plates keep 10 or 12 bits in 16; as a full 16 they would be black."""
    white = next((top for top in (1, 255, 1023, 4095, 65535) if grey.max() <= top), grey.max())
    return np.rint(np.clip(np.nan_to_num(grey) / white, 0, 1) * 255).astype(np.uint8)


def _reduced(image: Image.Image, side: int) -> Image.Image:
    zoom = side / max(image.size)
    if zoom >= 1:
        return image
    size = max(round(image.width * zoom), 1), max(round(image.height * zoom), 1)
    return Image.frombytes(image.mode, size, resize(np.asarray(image), size).tobytes())


def _srgb(image: Image.Image, profile: bytes | None) -> Photo:
    alpha = np.asarray(image.getchannel("A")) if image.mode == "RGBA" else None
    if alpha is not None:
        image = image.convert("RGB")
    transform = _to_srgb(profile, image.mode) if profile else None
    pixels = np.array(transform.apply(image) if transform else image.convert("RGB"))
    if alpha is None or alpha.min() == 255:
        return Photo(pixels)
    on_black = (pixels * (alpha[..., None] / np.float32(255)) + 0.5).astype(np.uint8)
    # Rounded corners and soft edges are not a cut-out.
    return Photo(on_black, alpha > 127 if (alpha <= 127).mean() > 0.05 else None)


@lru_cache(16)
def _to_srgb(profile: bytes, mode: str) -> ImageCms.ImageCmsTransform | None:
    try:
        return ImageCms.buildTransform(io.BytesIO(profile), ImageCms.createProfile("sRGB"), mode, "RGB")
    except ImageCms.PyCMSError:  # viewers, too, ignore a profile that is broken or does not fit the pixels
        return None
