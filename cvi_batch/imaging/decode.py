"""The one way from a file's bytes to upright 8-bit sRGB pixels."""

import io
import struct
import threading
from dataclasses import dataclass, replace
from math import ceil

import numpy as np
from PIL import ExifTags, Image, JpegImagePlugin, UnidentifiedImageError

from cvi_batch.clinical import Reason
from cvi_batch.errors import Rejected
from cvi_batch.imaging import containers
from cvi_batch.imaging.colour import to_srgb
from cvi_batch.imaging.dicom import is_dicom, read_dicom
from cvi_batch.imaging.jpeg import damaged, decode_jpeg, is_jpeg
from cvi_batch.imaging.photo import Photo, size_of
from cvi_batch.imaging.thumbnail import reduced
from cvi_batch.limits import Limits

PILLOW_FORMATS = ("PNG", "BMP", "WEBP", "AVIF", "TIFF", "GIF")
UPRIGHT = 1
# What makes a picture upright, for each other EXIF orientation.
TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
# What the decoders raise on a file that makes no sense.
GARBLED = (OSError, ValueError, SyntaxError, EOFError, RuntimeError, IndexError, struct.error)
CUT_OUT = 0.05  # the least share of a cut-out that is transparent. Rounded corners and soft edges come to less

_lifting_limit = threading.Lock()


@dataclass(frozen=True)
class Stored:
    """A picture as its file holds it, and what the file says about showing it."""

    image: Image.Image
    orientation: int | None = None
    is_turned: bool = False  # the decoder has made it upright already
    profile: bytes | None = None  # ICC
    primaries: int | None = None  # how a HEIC names its colours when it has no profile


def decode(data: bytes, side: int, most_pixels: float = Limits.pixels) -> Photo:
    """The first picture in a file, with neither side over `side`. Raises `Rejected` if it is not whole."""
    if not data:
        raise Rejected(Reason.EMPTY)
    try:
        stored = _open(data, side, most_pixels)
        image = _no_larger_than(stored.image, side)
    except UnidentifiedImageError:
        raise Rejected(Reason.NOT_AN_IMAGE) from None
    except Image.DecompressionBombError as error:
        raise Rejected(Reason.TOO_LARGE, str(error)) from error
    except GARBLED as error:
        raise damaged(str(error).strip()) from error

    orientation = stored.orientation if stored.orientation in TURNS else UPRIGHT
    if orientation != UPRIGHT and not stored.is_turned:
        image = image.transpose(TURNS[orientation])
    if image.mode not in ("RGBA", "LA"):
        return Photo(to_srgb(image, stored.profile, stored.primaries), orientation=orientation)
    opaque = Photo(to_srgb(image.convert("RGB"), stored.profile, stored.primaries), orientation=orientation)
    return _on_black(opaque, alpha=np.asarray(image.getchannel("A")))


def _open(data: bytes, side: int, most_pixels: float) -> Stored:
    if is_jpeg(data):
        return _jpeg(data, side, most_pixels)
    if containers.is_heic(data):
        return _heic(data, side, most_pixels)
    most_pixels /= 4  # the other formats take far more memory to decode
    if is_dicom(data):
        pixels, profile = read_dicom(data, lambda size: _check_size(size, most_pixels))
        return Stored(Image.fromarray(pixels), profile=profile)
    return _by_pillow(data, most_pixels)


def _check_size(size: tuple[int, int], most_pixels: float) -> None:
    width, height = size
    if width * height > most_pixels:
        raise Rejected(Reason.TOO_LARGE, f"The photo is {width} x {height} px. The limit is {most_pixels:,.0f} pixels.")


def _no_larger_than(image: Image.Image, side: int) -> Image.Image:
    if max(image.size) <= side:
        return image
    pixels = reduced(np.asarray(image), side)
    return Image.frombytes(image.mode, size_of(pixels), pixels.tobytes())


def _with_tags(image: Image.Image, tagged: Image.Image) -> Stored:
    try:
        orientation = tagged.getexif().get(ExifTags.Base.Orientation)
    except (SyntaxError, ValueError, struct.error):  # viewers show a photo with unreadable tags as it is stored
        orientation = None
    return Stored(image, orientation, profile=tagged.info.get("icc_profile"))


def _jpeg(data: bytes, side: int, most_pixels: float) -> Stored:
    file = _jpeg_header(data)
    _check_size(file.size, most_pixels)
    # Decoding at a half, quarter or eighth is far quicker, and worth coming out a little small.
    factor = max((factor for factor in (2, 4, 8) if max(file.size) >= 0.7 * side * factor), default=1)
    least = ceil(file.width / factor), ceil(file.height / factor)
    pixels = decode_jpeg(data, least, "CMYK" if file.mode == "CMYK" else "RGB")
    if pixels is not None and file.mode != "CMYK":
        return _with_tags(Image.fromarray(pixels if file.mode == "RGB" else pixels[..., 0]), file)
    # The strict decoder has found no damage. Pillow knows more about inks and rare layouts.
    file.draft(None, (file.width // factor or 1, file.height // factor or 1))
    file.load()
    return _with_tags(file, file)


def _jpeg_header(data: bytes) -> Image.Image:
    """Pillow would refuse a 200 MP phone photo, which at an eighth of its size is no burden.

    Its limit is a global that the user's program may rely on. So it is lifted only while the header is read.
    """
    with _lifting_limit:
        limit, Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS, None
        try:
            return JpegImagePlugin.JpegImageFile(io.BytesIO(data))
        finally:
            Image.MAX_IMAGE_PIXELS = limit


def _heic(data: bytes, side: int, most_pixels: float) -> Stored:
    import pillow_heif

    file = pillow_heif.open_heif(io.BytesIO(data))
    _check_size(file.size, most_pixels)
    containers.check_boxes(data, file.info)
    tags = Image.Exif()
    tags.load(file.info.get("exif") or b"")
    return Stored(
        Image.fromarray(reduced(np.asarray(file), side)),
        tags.get(ExifTags.Base.Orientation),
        is_turned=True,  # by the container's own turn, of which the EXIF tag is only a copy
        profile=file.info.get("icc_profile"),
        primaries=file.info.get("nclx_profile", {}).get("color_primaries"),
    )


def _by_pillow(data: bytes, most_pixels: float) -> Stored:
    file = Image.open(io.BytesIO(data), formats=PILLOW_FORMATS)
    _check_size(file.size, most_pixels)
    if file.format == "PNG":  # loading alone does not look at the checksums
        Image.open(io.BytesIO(data)).verify()
    elif file.format == "AVIF":
        containers.check_boxes(data, file.info)
    elif file.format == "WEBP":
        containers.check_webp(data)
    file.load()
    return _with_tags(_in_eight_bits(file), file)


def _in_eight_bits(image: Image.Image) -> Image.Image:
    """As grey, RGB, RGBA or CMYK."""
    if image.mode.startswith(("I", "F")):
        # Scanners and X-ray plates keep 10 or 12 bits in 16. Taken as a full 16, they would be black.
        grey = np.nan_to_num(np.asarray(image).astype(np.float32))
        white = next((top for top in (1, 255, 1023, 4095, 65535) if grey.max() <= top), grey.max())
        return Image.fromarray(np.rint(np.clip(grey / white, 0, 1) * 255).astype(np.uint8))
    if image.has_transparency_data:
        return image if image.mode == "RGBA" else image.convert("RGBA")
    return image if image.mode in ("L", "RGB", "CMYK") else image.convert("RGB")


def _on_black(photo: Photo, alpha: np.ndarray) -> Photo:
    """Whatever lies under the transparency is dropped. If the photo is a cut-out, the rest is its mask."""
    if alpha.min() == 255:
        return photo
    pixels = (photo.pixels * (alpha[..., None] / np.float32(255)) + 0.5).astype(np.uint8)
    opaque = alpha > 127
    return replace(photo, pixels=pixels, mask=opaque if (~opaque).mean() > CUT_OUT else None)
