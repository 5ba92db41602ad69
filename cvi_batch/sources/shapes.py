"""The shapes in COCO's and Label Studio's JSON, as regions. A label that names no concept is added to `problems`."""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any
from urllib.parse import unquote

import numpy as np

from cvi_batch.clinical import UNMARKED, Concept
from cvi_batch.sources.annotations import Region, Regions

Json = dict[str, Any]
Size = tuple[int, int]
# What a label's name may contain.
WORDS = {
    Concept.NORMAL: r"\bnormal|healthy",
    Concept.RETICULAR: "reticular|telangiect|spider",
    Concept.VARICOSE: "varic",
    Concept.PIGMENTATION: "pigment|edema",
    Concept.ULCER: "ulcer",
}
NOT_FINDINGS = ("background", "leg", "unlabelled", "unlabeled")


def _mark_named(name: str, problems: list[str]) -> int:
    name = name.strip().casefold().replace("_", " ")
    if name in NOT_FINDINGS:
        return UNMARKED
    marks = [concept.mark for concept, words in WORDS.items() if re.search(words, name) or name == str(concept.mark)]
    is_negated = re.match(r"no[nt]?\b", name)
    if len(marks) != 1 or is_negated:
        problems.append(f"the label '{name}' is not normal, reticular, varicose, pigmentation or ulcer")
        return UNMARKED
    return marks[0]


def _polygon(mark: int, points: Any, size: Size) -> Region:
    shares = np.reshape(points, (-1, 2)) / size
    return Region(mark, "polygon", tuple(shares.ravel().tolist()))


def _turned(points: Any, degrees: float) -> np.ndarray:
    cosine, sine = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    return np.asarray(points) @ [[cosine, sine], [-sine, cosine]]


UNIT_SQUARE = np.array([[0, 0], [1, 0], [1, 1], [0, 1]])
UNIT_CIRCLE = np.array([_turned([1, 0], degrees) for degrees in range(0, 360, 10)])


def read_coco(export: Json, problems: list[str]) -> Iterator[tuple[str, Regions]]:
    categories = {category["id"]: category["name"] for category in export["categories"]}
    images = {image["id"]: image for image in export["images"]}
    shapes_of: dict[Any, list[Json]] = defaultdict(list)
    for shape in export["annotations"]:
        shapes_of[shape["image_id"]].append(shape)
    for image_id, shapes in shapes_of.items():
        image = images[image_id]
        size = image["width"], image["height"]
        regions = []
        for shape in shapes:
            if mark := _mark_named(categories[shape["category_id"]], problems):
                regions += _coco_regions(mark, shape, size)
        yield image["file_name"], Regions(size, tuple(regions))


def _coco_regions(mark: int, shape: Json, size: Size) -> list[Region]:
    outline = shape.get("segmentation")
    if isinstance(outline, dict):
        counts = outline["counts"]
        return [Region(mark, "coco runs", counts if isinstance(counts, str) else tuple(counts))]
    if outline:
        return [_polygon(mark, polygon, size) for polygon in outline]
    corner, sides = np.reshape(shape["bbox"], (2, 2))
    box = _turned((UNIT_SQUARE - 0.5) * sides, shape.get("attributes", {}).get("rotation", 0))  # CVAT turns its middle
    return [_polygon(mark, corner + sides / 2 + box, size)]


def read_label_studio(tasks: list[Json], problems: list[str]) -> Iterator[tuple[str, Regions]]:
    """Once for each annotator of each task."""
    for task in tasks:
        url = task["data"].get("image") or next(iter(task["data"].values()))
        name = unquote(url).replace("?d=", "/").split("?")[0]  # a local file is served as /data/local-files/?d=PATH
        for annotation in task["annotations"]:
            if not annotation.get("was_cancelled") and (regions := _annotators_regions(annotation, problems)):
                yield name, regions


def _annotators_regions(annotation: Json, problems: list[str]) -> Regions | None:
    regions = []
    for result in annotation["result"]:
        value = result.get("value", {})
        # Each tool has its own key: polygonlabels, brushlabels and so on.
        labels: list[str] = next((names for key, names in value.items() if key.endswith("labels")), [])
        if mark := max((_mark_named(label, problems) for label in labels), default=UNMARKED):
            size = result["original_width"], result["original_height"]
            regions.append(_label_studio_region(mark, value, size))
    return Regions(size, tuple(regions)) if regions else None


def _label_studio_region(mark: int, value: Json, size: Size) -> Region:
    """Places are in per cent of the sides. A box turns about its first corner, an ellipse about its middle."""
    if "rle" in value:
        return Region(mark, "label studio runs", tuple(value["rle"]))
    per_cent = np.array(size) / 100
    if "points" in value:
        return _polygon(mark, value["points"] * per_cent, size)
    if "radiusX" in value:
        shape = UNIT_CIRCLE * (value["radiusX"], value["radiusY"])
    else:
        shape = UNIT_SQUARE * (value["width"], value["height"])
    pivot = (value["x"], value["y"]) * per_cent
    return _polygon(mark, pivot + _turned(shape * per_cent, value.get("rotation", 0)), size)
