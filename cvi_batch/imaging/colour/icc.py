"""ICC profiles. Little CMS applies them, except for HDR and linear ones.

It takes an HDR curve's peak for white, so such a photo comes out dark. And Pillow gives it only 8 bits, which are too
few for either kind.
"""

import io
import re
import struct
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from PIL import Image, ImageCms

from cvi_batch.errors import Rejected
from cvi_batch.imaging.colour import curves, spaces
from cvi_batch.imaging.colour.curves import Curve
from cvi_batch.imaging.colour.spaces import Space
from cvi_batch.imaging.refusals import unsupported

TAG_TABLE, TAG_ENTRY = 132, 12  # where the list of tags starts, and the bytes of each entry
MODES = {b"GRAY": "L", b"RGB ": "RGB", b"CMYK": "CMYK"}  # Pillow's name for the pixels that a profile describes
RAMP = np.linspace(0, 1, 64)
# The shapes by which a table is recognised, each scaled to end at 1.
SHAPES: dict[Curve, np.ndarray] = {
    curves.linear: RAMP,
    curves.pq: curves.pq(RAMP) / curves.pq(RAMP)[-1],
    curves.hlg: curves.hlg_scene(RAMP),
}
BT2100_NAME = re.compile(rb"2100.{0,12}?(PQ|HLG)")


@dataclass(frozen=True)
class Profile:
    data: bytes

    def apply(self, image: Image.Image) -> Image.Image:
        """From grey, RGB or CMYK to sRGB."""
        mode = MODES.get(self.data[16:20])
        if mode == "L" and image.mode == "RGB" and _is_grey(image):  # as a palette or transparency leaves it
            image = image.getchannel(0)
        if mode != image.mode:  # a program has converted the pixels, and left their old profile behind
            return image
        return _transform(self.data, mode).apply(image)


@lru_cache(16)
def from_profile(data: bytes | None) -> Profile | Space | None:
    """One that is garbage or cut short declares nothing, and viewers ignore it. Pillow gives None for some of those."""
    if data is None or data[36:40] != b"acsp" or len(data) < int.from_bytes(data[:4]):
        return None
    try:
        return _as_numbers(_tags(data)) or Profile(data)
    except (struct.error, ValueError) as error:
        raise _unreadable() from error


def _unreadable() -> Rejected:
    return unsupported("its colour profile cannot be applied")


def _is_grey(image: Image.Image) -> bool:
    pixels = np.asarray(image)
    return bool((pixels == pixels[..., :1]).all())


@lru_cache(16)
def _transform(profile: bytes, mode: str) -> ImageCms.ImageCmsTransform:
    try:
        return ImageCms.buildTransform(io.BytesIO(profile), ImageCms.createProfile("sRGB"), mode, "RGB")
    except ImageCms.PyCMSError as error:
        raise _unreadable() from error


def _tags(data: bytes) -> dict[bytes, memoryview]:
    count = min(int.from_bytes(data[TAG_TABLE - 4 : TAG_TABLE]), 100)  # Little CMS reads no more
    entries = struct.iter_unpack(">4sII", data[TAG_TABLE : TAG_TABLE + count * TAG_ENTRY])
    return {name: memoryview(data)[start : start + size] for name, start, size in entries}


def _as_numbers(tags: dict[bytes, memoryview]) -> Space | None:
    """The space of an HDR or linear profile. It may show by its code points, its curve or only its name."""
    if b"cicp" in tags:
        primaries, transfer, _, is_full = struct.unpack_from("4B", tags[b"cicp"], 8)
        if spaces.CURVES.get(transfer) in SHAPES:
            return spaces.from_code_points(primaries, transfer, is_narrow=not is_full)
    if curve := _known_curve(tags.get(b"gTRC") or tags.get(b"kTRC")):
        return Space(_primaries(tags), curve)
    name = bytes(tags.get(b"desc", b"")).replace(b"\0", b"")  # it may be in UTF-16
    if found := BT2100_NAME.search(name):
        return Space(spaces.BT2020, curves.pq if found[1] == b"PQ" else curves.hlg)
    return None


def _known_curve(tag: memoryview | None) -> Curve | None:
    if tag is None:
        return None
    kind, count = struct.unpack_from(">4s4xI", tag)
    if kind == b"para":
        is_gamma_of_one = struct.unpack_from(">i", tag, 12)[0] == 1 << 16
        return curves.linear if is_gamma_of_one else None
    table = np.frombuffer(tag, ">u2", count, offset=12)
    if count < 2:  # no curve, or one gamma
        return curves.linear if all(table == 1 << 8) else None
    light = curves.tabled(table / 65535)(RAMP)
    return next((curve for curve, shape in SHAPES.items() if np.allclose(light, shape, rtol=0.02, atol=0.002)), None)


def _primaries(tags: dict[bytes, memoryview]) -> spaces.Primaries:
    if b"kTRC" in tags:  # grey is grey with any
        return spaces.BT709
    colorants = [struct.unpack_from(">3i", tags.get(name, b""), 8) for name in (b"rXYZ", b"gXYZ", b"bXYZ")]
    return spaces.from_colorants(np.array(colorants), spaces.D50)
