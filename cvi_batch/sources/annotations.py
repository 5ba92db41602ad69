"""One rater's patch labels on one photo, as an indexed PNG or as drawn regions."""

import io
from dataclasses import dataclass
from typing import Literal

import cv2
import numpy as np
from PIL import Image, ImageOps, PngImagePlugin

from cvi_batch.clinical import UNMARKED, Concept, Reason
from cvi_batch.errors import Rejected
from cvi_batch.imaging.decode import TURNS
from cvi_batch.imaging.photo import Annotation, Photo, resize_marks, size_of
from cvi_batch.limits import Limits
from cvi_batch.sources.items import File
from cvi_batch.sources.runs import from_coco_runs, from_label_studio_runs
from cvi_batch.storage.hashes import Named

VOID = 255  # the usual index for "do not use"
SIDEWAYS = (5, 6, 7, 8)  # the EXIF orientations that swap a picture's sides
FRACTION_BITS = 4  # of a polygon's corners, which OpenCV takes as integers
MOST_PIXELS = Limits.pixels  # of a mask, or of the picture under a shape
FINEST = 4096  # px. A mask is read no larger


def fitted_to(photo: Photo, painted: np.ndarray, what: str) -> np.ndarray:
    """A map in the upright photo's frame. `what` names it in a rejection.

    Tools show a photo upright, and their maps are taken to be so. One with the sideways shape in which a
    phone stored the photo was made on the stored pixels, and is turned as they were.
    """
    width, height = size_of(painted)
    if _is_sideways((width, height), photo):
        painted = np.asarray(Image.fromarray(painted).transpose(TURNS[photo.orientation]))
    elif not same_shape((width, height), photo.size):
        raise Rejected(Reason.BAD_LABELS, f"{what} is {width} x {height} px, which is not the photo's shape.")
    return resize_marks(painted, photo.size)


def same_shape(first: tuple[int, int], second: tuple[int, int]) -> bool:
    return _misfit(first, second) < 0.02


def _misfit(first: tuple[int, int], second: tuple[int, int]) -> float:
    return abs(np.log(first[0] / first[1] * second[1] / second[0]))


def _is_sideways(size: tuple[int, int], photo: Photo) -> bool:
    """A nearly square map fits both ways, and goes the way that fits better by more than a rounded pixel."""
    width, height = size
    if photo.orientation not in SIDEWAYS or not same_shape((height, width), photo.size):
        return False
    rounding = 2 / min(*size, *photo.size)
    is_better = _misfit((height, width), photo.size) + rounding < _misfit(size, photo.size)
    return is_better or not same_shape(size, photo.size)


@dataclass(frozen=True, slots=True)
class PaintedMask:
    file: File

    def identity(self) -> Named:
        return Named("PaintedMask", {"file": self.file.identity()})

    def read(self, photo: Photo) -> Annotation:
        name = f"The mask {self.file.url}"
        if self.file.size > Limits.file_bytes:
            message = f"{name} has {self.file.size:,} bytes. The limit is {Limits.file_bytes:,.0f}."
            raise Rejected(Reason.BAD_LABELS, message)
        data = self.file.read()
        try:
            image = _opened(data, name)
            channels = np.atleast_3d(np.asarray(image))[..., :3]
        except (OSError, ValueError, SyntaxError) as error:
            raise Rejected(Reason.BAD_LABELS, f"{name} is not a whole PNG.") from error
        if not _holds_marks(channels, image.mode):
            raise Rejected(Reason.BAD_LABELS, f"{name} must hold concept numbers, from 0 to 5.")
        marks = np.where(channels[..., 0] == VOID, UNMARKED, channels[..., 0]).astype(np.uint8)
        return Annotation.painted(fitted_to(photo, marks, name))


def _opened(data: bytes, name: str) -> Image.Image:
    """Upright, and no larger than is of use. `Image.open` would refuse the mask of a 200 MP photo."""
    image = PngImagePlugin.PngImageFile(io.BytesIO(data))
    limit = MOST_PIXELS if image.mode in ("L", "P") else MOST_PIXELS / 4  # the others take up to four bytes a pixel
    if image.width * image.height > limit:
        message = f"{name} is {image.width} x {image.height} px. The limit is {limit:,.0f} pixels."
        raise Rejected(Reason.BAD_LABELS, message)
    image.thumbnail((FINEST, FINEST), Image.Resampling.NEAREST, reducing_gap=None)
    return ImageOps.exif_transpose(image)


def _holds_marks(channels: np.ndarray, mode: str) -> bool:
    used = set(np.unique(channels).tolist()) - {UNMARKED}
    is_coloured = mode.startswith("RGB") and np.ptp(channels, axis=2).any()
    is_black_and_white = mode == "1" or used == {VOID}
    return not is_coloured and not is_black_and_white and max(used - {VOID}, default=0) <= Concept.ULCER.mark


@dataclass(frozen=True, slots=True)
class Region:
    mark: int
    kind: Literal["polygon", "coco runs", "label studio runs"]
    data: tuple[float, ...] | str  # a polygon's x and y, in turn, as shares of the picture's sides. Or the runs

    def identity(self) -> Named:
        return Named("Region", {"concept": self.mark, "kind": self.kind, "data": self.data})

    def paint(self, marks: np.ndarray, drawn_size: tuple[int, int]) -> None:
        """Onto `marks`, which may be smaller than the picture that it was drawn on."""
        if self.kind == "polygon":
            corners = np.reshape(self.data, (-1, 2)) * size_of(marks) - 0.5
            cv2.fillPoly(marks, [np.rint(corners * 2**FRACTION_BITS).astype(np.int32)], self.mark, shift=FRACTION_BITS)
            return
        from_runs = from_coco_runs if self.kind == "coco runs" else from_label_studio_runs
        try:
            inside = from_runs(self.data, drawn_size)
        except ValueError as error:
            raise Rejected(Reason.BAD_LABELS, f"A brushed region does not fit its picture: {error}.") from error
        marks[resize_marks(inside.view(np.uint8), size_of(marks)) > 0] = self.mark


@dataclass(frozen=True, slots=True)
class Regions:
    size: tuple[int, int]  # of the picture as the tool saw it
    regions: tuple[Region, ...]
    may_be_sideways: bool = True  # whether a sideways `size` shows that they were drawn on the stored pixels

    def identity(self) -> Named:
        return Named("Regions", {"size": self.size, "regions": tuple(region.identity() for region in self.regions)})

    def read(self, photo: Photo) -> Annotation:
        if not self.may_be_sideways and _is_sideways(self.size, photo):
            message = (
                "The photo is stored sideways, and the COCO export gives that size, so its shapes could lie either "
                "way. From Label Studio, export as JSON. Otherwise give the upright size and coordinates."
            )
            raise Rejected(Reason.BAD_LABELS, message)
        zoom = min(1, 2 * max(photo.size) / max(self.size))  # finer than twice the photo would be wasted
        width, height = (max(round(side * zoom), 1) for side in self.size)
        marks = np.zeros((height, width), np.uint8)
        for region in sorted(self.regions, key=lambda region: region.mark):  # the worse finding lies on top
            region.paint(marks, self.size)
        return Annotation.painted(fitted_to(photo, marks, "The annotated picture"))
