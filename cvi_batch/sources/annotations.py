"""One rater's patch labels on one photo, as an indexed PNG or as drawn regions."""

import io
from dataclasses import dataclass
from typing import Literal

import cv2
import numpy as np
from PIL import Image, ImageOps

from cvi_batch.clinical import UNMARKED, Concept, Reason
from cvi_batch.errors import Rejected
from cvi_batch.imaging.decode import TURNS
from cvi_batch.imaging.photo import Annotation, Photo, resize_marks, size_of
from cvi_batch.sources.items import File
from cvi_batch.sources.runs import from_coco_runs, from_label_studio_runs
from cvi_batch.storage.hashes import Named

VOID = 255  # the usual index for "do not use"
SIDEWAYS = (5, 6, 7, 8)  # the EXIF orientations that swap a picture's sides
FRACTION_BITS = 4  # of a polygon's corners, which OpenCV takes as integers


def fitted_to(photo: Photo, painted: np.ndarray, what: str) -> np.ndarray:
    """A map in the upright photo's frame. `what` names it in a rejection.

    Tools show a photo upright, and their maps are taken to be so. One with the sideways shape in which a
    phone stored the photo was made on the stored pixels, and is turned as they were.
    """
    width, height = size_of(painted)
    if not _same_shape((width, height), photo.size):
        if not (photo.orientation in SIDEWAYS and _same_shape((height, width), photo.size)):
            raise Rejected(Reason.BAD_LABELS, f"{what} is {width} x {height} px, which is not the photo's shape.")
        painted = np.asarray(Image.fromarray(painted).transpose(TURNS[photo.orientation]))
    return resize_marks(painted, photo.size)


def _same_shape(first: tuple[int, int], second: tuple[int, int]) -> bool:
    return abs(np.log(first[0] / first[1] * second[1] / second[0])) < 0.02


@dataclass(frozen=True, slots=True)
class PaintedMask:
    file: File

    def identity(self) -> Named:
        return Named("PaintedMask", {"file": self.file.identity()})

    def read(self, photo: Photo) -> Annotation:
        name = f"The mask {self.file.url}"
        data = self.file.read()
        try:
            image = ImageOps.exif_transpose(Image.open(io.BytesIO(data), formats=["PNG"]))
            channels = np.atleast_3d(np.asarray(image))[..., :3]
        except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
            raise Rejected(Reason.BAD_LABELS, f"{name} is not a whole PNG.") from error
        if not _holds_marks(channels, image.mode):
            raise Rejected(Reason.BAD_LABELS, f"{name} must hold concept numbers, from 0 to 5.")
        marks = np.where(channels[..., 0] == VOID, UNMARKED, channels[..., 0]).astype(np.uint8)
        return Annotation.painted(fitted_to(photo, marks, name))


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
        marks[resize_marks(inside.astype(np.uint8), size_of(marks)) > 0] = self.mark


@dataclass(frozen=True, slots=True)
class Regions:
    size: tuple[int, int]  # of the picture as the tool saw it
    regions: tuple[Region, ...]

    def identity(self) -> Named:
        return Named("Regions", {"size": self.size, "regions": tuple(region.identity() for region in self.regions)})

    def read(self, photo: Photo) -> Annotation:
        zoom = min(1, 2 * max(photo.size) / max(self.size))  # finer than twice the photo would be wasted
        width, height = (max(round(side * zoom), 1) for side in self.size)
        marks = np.zeros((height, width), np.uint8)
        for region in sorted(self.regions, key=lambda region: region.mark):  # the worse finding lies on top
            region.paint(marks, self.size)
        return Annotation.painted(fitted_to(photo, marks, "The annotated picture"))
