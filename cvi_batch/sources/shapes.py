"""What the readers of annotation tools' exports share: what they give, and the geometry of shapes."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Annotated, Any

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from cvi_batch.sources.annotations import MOST_PIXELS, Region
from cvi_batch.sources.items import Rater

type Size = tuple[int, int]
type Many[T] = Annotated[list[T], Field(fail_fast=True)]  # a million wrong entries are one error
FARTHEST = 10  # that a corner may lie from its picture, in the picture's sides


class Record(BaseModel):
    """A part of an export. Ids are text, since tools write them both ways."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True)


@dataclass
class Submission:
    """What one annotator saved in one go. Of those that share a `subject`, only the latest counts."""

    subject: Hashable
    saved: tuple[float, ...] = ()  # greater is later
    annotator: str = ""  # if the export tells them apart
    drawn: dict[str, Rater] = field(default_factory=dict)  # by the photo's path, as the export has it
    problems: list[str] = field(default_factory=list)


class Unusable(Exception):
    """A shape that cannot be placed. The message goes on from "a shape on a.jpg"."""


def checked_size(width: int | None, height: int | None) -> Size:
    if not width or not height or min(width, height) < 0:
        raise Unusable("has no picture size")
    if width * height > MOST_PIXELS:
        raise Unusable(f"is on a picture of {width} x {height} px. The limit is {MOST_PIXELS:,.0f} pixels")
    return width, height


def polygon(mark: int, points: Any, size: Size) -> Region:
    """`points` are x and y in pixels, in pairs or in turn."""
    if np.size(points) < 6 or np.size(points) % 2:
        raise Unusable("is not an outline of three or more corners")
    shares = np.reshape(points, (-1, 2)) / size
    is_beside = (shares.max(0) < 0).any() or (shares.min(0) > 1).any()
    if is_beside or not (np.abs(shares) < FARTHEST).all():
        raise Unusable("lies outside the picture")
    return Region(mark, "polygon", tuple(shares.ravel().tolist()))


def turned(points: Any, degrees: float) -> np.ndarray:
    cosine, sine = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    return np.asarray(points) @ [[cosine, sine], [-sine, cosine]]


UNIT_SQUARE = np.array([[0, 0], [1, 0], [1, 1], [0, 1]])
UNIT_CIRCLE = np.array([turned([1, 0], degrees) for degrees in range(0, 360, 10)])
