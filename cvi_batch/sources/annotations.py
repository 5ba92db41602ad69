"""One rater's patch labels on one photo, as an indexed PNG or as drawn regions."""

import io
from dataclasses import dataclass
from typing import Literal

import cv2
import numpy as np
from PIL import Image, ImageOps

from cvi_batch.clinical import CONCEPTS
from cvi_batch.errors import Rejected
from cvi_batch.imaging.decode import TURNS
from cvi_batch.imaging.photo import Annotation, Photo, resize_marks
from cvi_batch.sources.items import File
from cvi_batch.sources.runs import from_coco_runs, from_label_studio_runs

VOID = 255  # the usual index for "do not use"


def fitted_to(photo: Photo, painted: np.ndarray, what: str) -> np.ndarray:
    """A map in the upright photo's frame.

    Tools show a photo upright, and their maps are taken to be so. One with the sideways shape in which a
    phone stored the photo was made on the stored pixels, and is turned as they were.
    """

    def fits(height: int, width: int) -> bool:
        return abs(np.log(width / height * photo.size[1] / photo.size[0])) < 0.02

    if not fits(*painted.shape):
        if not (photo.orientation >= 5 and fits(*painted.shape[::-1])):
            shape = f"{painted.shape[1]} x {painted.shape[0]}"
            raise Rejected("bad_labels", f"{what} is {shape} px, which is not the photo's shape.")
        painted = np.asarray(Image.fromarray(painted).transpose(TURNS[photo.orientation]))
    return resize_marks(painted, photo.size)


@dataclass(frozen=True, slots=True)
class PaintedMask:
    file: File

    def read(self, photo: Photo) -> Annotation:
        data = self.file.read()
        try:
            image = ImageOps.exif_transpose(Image.open(io.BytesIO(data), formats=["PNG"]))
            painted = np.atleast_3d(np.asarray(image))[..., :3]
        except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
            raise Rejected("bad_labels", f"The mask {self.file.url} is not a whole PNG.") from error
        used = set(np.unique(painted).tolist()) - {0}
        coloured = image.mode.startswith("RGB") and np.ptp(painted, axis=2).any()
        if coloured or image.mode == "1" or used == {VOID} or max(used - {VOID}, default=0) > len(CONCEPTS):
            raise Rejected("bad_labels", f"The mask {self.file.url} must hold concept numbers, from 0 to 5.")
        indices = np.where(painted[..., 0] == VOID, 0, painted[..., 0]).astype(np.uint8)
        return Annotation({0: fitted_to(photo, indices, f"The mask {self.file.url}")})


@dataclass(frozen=True, slots=True)
class Region:
    concept: int
    kind: Literal["polygon", "coco runs", "label studio runs"]
    data: tuple[float, ...] | str  # a polygon's x and y, in turn, as shares of the picture's sides


@dataclass(frozen=True, slots=True)
class Regions:
    size: tuple[int, int]  # of the picture as the tool saw it
    regions: tuple[Region, ...]

    def read(self, photo: Photo) -> Annotation:
        zoom = min(1, 2 * max(photo.size) / max(self.size))
        width, height = (max(round(side * zoom), 1) for side in self.size)
        painted = np.zeros((height, width), np.uint8)
        for region in sorted(self.regions, key=lambda region: region.concept):  # the worse finding lies on top
            if region.kind == "polygon":
                corners = np.reshape(region.data, (-1, 2)) * (width, height) - 0.5
                cv2.fillPoly(painted, [np.rint(corners * 16).astype(np.int32)], region.concept, shift=4)
                continue
            try:
                inside = (from_coco_runs if region.kind == "coco runs" else from_label_studio_runs)(
                    region.data, self.size
                )
            except ValueError as error:
                raise Rejected("bad_labels", f"A brushed region does not fit its picture: {error}.") from error
            painted[resize_marks(inside.astype(np.uint8), (width, height)) > 0] = region.concept
        return Annotation({0: fitted_to(photo, painted, "The annotated picture")})
