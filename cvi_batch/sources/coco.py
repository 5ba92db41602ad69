"""COCO's JSON, as CVAT exports it."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from cvi_batch.sources.annotations import Region, Regions
from cvi_batch.sources.label_names import LabelNames
from cvi_batch.sources.matching import shown_path
from cvi_batch.sources.shapes import (
    UNIT_SQUARE,
    Many,
    Record,
    Size,
    Submission,
    Unusable,
    checked_size,
    polygon,
    turned,
)


class Category(Record):
    id: str
    name: str


class Picture(Record):
    id: str
    file_name: str
    width: int | None = None
    height: int | None = None


class Runs(Record):
    counts: Many[int | float] | str
    size: tuple[int, int] | None = None  # the height comes first


class Attributes(Record):
    rotation: float = 0


class Shape(Record):
    image_id: str
    category_id: str
    segmentation: Many[Many[float]] | Runs | None = None
    bbox: Many[float] | None = None
    keypoints: Many[float] | None = None
    attributes: Attributes = Attributes()


class Export(Record):
    images: Many[Picture]
    categories: Many[Category]
    annotations: Many[Shape]


def read_coco(content: Any, url: str, names: LabelNames, problems: list[str]) -> Iterator[Submission]:
    """One for each picture that has shapes."""
    export = Export.model_validate(content)
    categories = _by_id(export.categories, "category", problems)
    pictures = _by_id(export.images, "image", problems)
    shapes_on: dict[str, list[tuple[int, Shape]]] = defaultdict(list)
    for shape in export.annotations:
        if shape.image_id not in pictures:
            problems.append(f"a shape is on image {shape.image_id}, and there is no such image")
        elif shape.category_id not in categories:
            problems.append(f"a shape is of category {shape.category_id}, and there is no such category")
        else:
            shapes_on[shape.image_id].append((names.mark(categories[shape.category_id].name, problems), shape))
    for image_id, shapes in shapes_on.items():
        picture = pictures[image_id]
        try:
            yield Submission(subject=(url, image_id), drawn={picture.file_name: _rater(picture, shapes)})
        except Unusable as cause:
            problems.append(f"a shape on '{shown_path(picture.file_name)}' {cause}")


def _by_id[Numbered: (Category, Picture)](
    records: Sequence[Numbered], kind: str, problems: list[str]
) -> dict[str, Numbered]:
    by_id: dict[str, Numbered] = {}
    for record in records:
        first = by_id.setdefault(record.id, record)
        if first != record:
            problems.append(f"the {kind} id {record.id} is given to both '{_name(first)}' and '{_name(record)}'")
    return by_id


def _name(record: Category | Picture) -> str:
    return record.name if isinstance(record, Category) else shown_path(record.file_name)


def _rater(picture: Picture, shapes: list[tuple[int, Shape]]) -> Regions:
    size = checked_size(picture.width, picture.height)
    regions = tuple(region for mark, shape in shapes if mark for region in _regions(mark, shape, size))
    # Label Studio's COCO gives the size of the stored pixels, beside coordinates on the upright photo. Runs have a size
    # of their own, and so are the only shapes that can show that they were drawn sideways.
    return Regions(size, regions, may_be_sideways=all(region.kind == "coco runs" for region in regions))


def _regions(mark: int, shape: Shape, size: Size) -> list[Region]:
    outline = shape.segmentation
    if isinstance(outline, Runs):
        if outline.size and outline.size[::-1] != size:
            raise Unusable(f"is a mask of {outline.size[1]} x {outline.size[0]} px, which is not its picture's size")
        return [Region(mark, "coco runs", outline.counts if isinstance(outline.counts, str) else tuple(outline.counts))]
    if outline and any(outline):
        return [polygon(mark, corners, size) for corners in outline if corners]
    if any(shape.keypoints or ()):
        raise Unusable("is made of key points, which cover no skin")
    if len(shape.bbox or ()) != 4:
        raise Unusable("has neither an outline nor a box")
    corner, sides = np.array(shape.bbox).reshape(2, 2)
    box = turned((UNIT_SQUARE - 0.5) * sides, shape.attributes.rotation)  # CVAT turns a box about its middle
    return [polygon(mark, corner + sides / 2 + box, size)]
