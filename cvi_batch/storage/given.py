"""A photo as a Python program holds it -> the bytes of a file, so that it is decoded as every other photo is."""

import io
import os

import numpy as np
from PIL import Image

from cvi_batch.clinical import Reason
from cvi_batch.errors import InputError, Rejected
from cvi_batch.limits import Limits
from cvi_batch.storage import files

type Given = files.PathLike | bytes | bytearray | memoryview | Image.Image | np.ndarray
PNG_MODES = ("1", "L", "LA", "P", "RGB", "RGBA", "I;16")  # TIFF takes the others, such as CMYK


def name_of(photo: Given) -> str | None:
    return files.split(files.url_of(photo))[1] if isinstance(photo, str | os.PathLike) else None


def bytes_of(photo: Given) -> bytes:
    """Raises `Rejected` for a file that is too large, or an image that cannot be loaded."""
    match photo:
        case str() | os.PathLike():
            return _read(files.url_of(photo))
        case bytes() | bytearray() | memoryview():
            return bytes(photo)
        case Image.Image():
            return _saved(photo)
        case _ if hasattr(photo, "__array__"):  # also xarray's and PyTorch's
            return _saved(_as_image(np.asarray(photo)))
    raise InputError(f"A photo is a path, bytes, a PIL image or an array, and not {type(photo).__name__}.")


def _read(url: str) -> bytes:
    if files.kind(url) != "file":
        raise InputError(f"There is no file at {files.shown(url)}.")
    Limits().admit_file(files.size(url))
    return files.read(url)


def _saved(image: Image.Image) -> bytes:
    """Without loss, and with the tags that say which way is up and what its colours mean."""
    try:
        image.load()
    except OSError as error:
        raise Rejected(Reason.DAMAGED, f"The image cannot be loaded: {error}.") from error
    if image.mode not in (*PNG_MODES, "CMYK", "LAB"):
        image = image.convert("RGBA" if image.has_transparency_data else "RGB")
    file = io.BytesIO()
    tags = {"exif": image.getexif(), "icc_profile": image.info.get("icc_profile")}
    image.save(file, "PNG" if image.mode in PNG_MODES else "TIFF", compress_level=0, **tags)
    return file.getvalue()


def _as_image(array: np.ndarray) -> Image.Image:
    """By scikit-image's convention: unsigned integers fill their range, and floats go from 0 to 1."""
    from skimage.util import img_as_ubyte

    if array.ndim not in (2, 3) or array.shape[2:] not in ((), (1,), (3,), (4,)) or not array.size:
        raise InputError(f"An array's shape has to be (rows, columns, 3), for RGB. This one's is {array.shape}.")
    is_share = array.dtype.kind == "f" and 0 <= array.min() <= array.max() <= 1
    if not is_share and array.dtype not in (np.uint8, np.uint16):
        raise InputError(
            "An array has to hold uint8, uint16, or floats from 0 to 1. "
            f"This one has {array.dtype} from {array.min()} to {array.max()}."
        )
    return Image.fromarray(img_as_ubyte(array[..., 0] if array.shape[2:] == (1,) else array))
