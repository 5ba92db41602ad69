"""Patch labels from annotation tools: Label Studio's JSON, COCO (as CVAT exports it), or a folder of PNG masks."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any
from urllib.parse import unquote

import numpy as np

from cvi_batch.errors import InputError, problems_in
from cvi_batch.sources.annotations import PaintedMask, Region, Regions
from cvi_batch.sources.folders import litter, walk
from cvi_batch.sources.items import Item, Listing, Marks
from cvi_batch.storage import files

# What a label's name may contain, for concepts 1 to 5.
WORDS = (r"\bnormal|healthy", "reticular|telangiect|spider", "varic", "pigment|edema", "ulcer")
NOT_FINDINGS = ("background", "leg", "unlabelled", "unlabeled")


def with_annotations(items: Sequence[Item], exports: Sequence[files.PathLike]) -> list[Item]:
    """Each export, and each annotator within one, is a rater."""
    by_name: dict[str, list[tuple[int, list[str]]]] = defaultdict(list)
    for number, item in enumerate(items):
        for path in {item.image, dict(item.columns).get("path", item.image)}:
            by_name[_parts(path)[0]].append((number, _parts(path)))
    marked = list(items)
    for url in map(files.url_of, exports):
        problems: list[str] = []
        try:
            for name, marks in _read(url, problems):
                matches = _matches(_parts(name), by_name)
                if len(matches) == 1:
                    marked[matches[0]] = replace(marked[matches[0]], marks=(*marked[matches[0]].marks, marks))
                else:
                    problems.append(f"'{name}' matches {len(matches)} photos of the source")
        except (KeyError, TypeError, ValueError, AttributeError, IndexError) as error:
            raise InputError(f"{files.shown(url)} is not a Label Studio or COCO export: {error!r}.") from error
        if problems:
            raise problems_in(files.shown(url), list(dict.fromkeys(problems)))
    return marked


def _parts(path: str) -> list[str]:
    """The file's name without its suffix, then its folders from the inside out."""
    *folders, name = re.split(r"[/\\]", path.casefold())
    return [name.rpartition(".")[0] or name, *reversed(folders)]


def _matches(parts: list[str], by_name: dict[str, list[tuple[int, list[str]]]]) -> list[int]:
    """The photos of this name that share the most folders with it. Label Studio prefixes uploads with a hash."""
    candidates = by_name.get(parts[0]) or by_name.get(re.sub(r"^[0-9a-f]{8}-", "", parts[0]), [])
    depth = {
        (number, sum(np.cumprod([a == b for a, b in zip(parts[1:], own[1:], strict=False)])))
        for number, own in candidates
    }
    return sorted({number for number, shared in depth if shared == max(shared for _, shared in depth)})


def _read(url: str, problems: list[str]) -> Iterator[tuple[str, Marks]]:
    if not (kind := files.kind(url)):
        raise InputError(f"The annotations {files.shown(url)} do not exist.")
    if kind == "directory":
        return ((name, PaintedMask(file)) for name, file in walk(url, Listing(url)) if not litter(name))
    export = json.loads(files.read(url))
    return (_label_studio if isinstance(export, list) else _coco)(export, problems)


def _concept(name: str, problems: list[str]) -> int:
    name = name.strip().casefold().replace("_", " ")
    found = [k for k, words in enumerate(WORDS, 1) if re.search(words, name) or name == str(k)]
    if (len(found) != 1 or re.match(r"no[nt]?\b", name)) and name not in NOT_FINDINGS:
        problems.append(f"the label '{name}' is not normal, reticular, varicose, pigmentation or ulcer")
    return found[0] if found else 0


def _polygon(concept: int, points: Any, size: tuple[int, int]) -> Region:
    return Region(concept, "polygon", tuple((np.reshape(points, (-1, 2)) / size).ravel().tolist()))


def _turned(points: Any, degrees: float) -> np.ndarray:
    cosine, sine = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    return np.asarray(points) @ [[cosine, sine], [-sine, cosine]]


UNIT_SQUARE = np.array([[0, 0], [1, 0], [1, 1], [0, 1]])
UNIT_CIRCLE = np.array([_turned([1, 0], degrees) for degrees in range(0, 360, 10)])


def _coco(export: dict[str, Any], problems: list[str]) -> Iterator[tuple[str, Marks]]:
    names = {category["id"]: category["name"] for category in export["categories"]}
    images = {image["id"]: image for image in export["images"]}
    regions: dict[Any, list[Region]] = defaultdict(list)
    for shape in export["annotations"]:
        image, outline = images[shape["image_id"]], shape.get("segmentation")
        size, found = (image["width"], image["height"]), regions[image["id"]]
        if not (concept := _concept(names[shape["category_id"]], problems)):
            continue
        if isinstance(outline, dict):
            counts = outline["counts"]
            found.append(Region(concept, "coco runs", counts if isinstance(counts, str) else tuple(counts)))
        elif outline:
            found += [_polygon(concept, polygon, size) for polygon in outline]
        else:  # CVAT turns a box about its middle
            corner, sides = np.reshape(shape["bbox"], (2, 2))
            box = _turned((UNIT_SQUARE - 0.5) * sides, shape.get("attributes", {}).get("rotation", 0))
            found.append(_polygon(concept, corner + sides / 2 + box, size))
    for key, found in regions.items():
        yield images[key]["file_name"], Regions((images[key]["width"], images[key]["height"]), tuple(found))


def _label_studio(tasks: list[dict[str, Any]], problems: list[str]) -> Iterator[tuple[str, Marks]]:
    for task in tasks:
        name = unquote(task["data"].get("image") or next(iter(task["data"].values()))).replace("?d=", "/").split("?")[0]
        for annotation in (one for one in task["annotations"] if not one.get("was_cancelled")):
            regions, size = [], (0, 0)
            for result in annotation["result"]:
                value = result.get("value", {})
                labels: list[str] = next((names for key, names in value.items() if key.endswith("labels")), [])
                if concept := max((_concept(label, problems) for label in labels), default=0):
                    size = result["original_width"], result["original_height"]
                    regions.append(_label_studio_region(concept, value, size))
            if regions:
                yield name, Regions(size, tuple(regions))


def _label_studio_region(concept: int, value: dict[str, Any], size: tuple[int, int]) -> Region:
    """Places are in per cent of the sides. A box turns about its first corner, an ellipse about its middle."""
    if "rle" in value:
        return Region(concept, "label studio runs", tuple(value["rle"]))
    unit = np.array(size) / 100
    if "points" in value:
        return _polygon(concept, value["points"] * unit, size)
    shape = (
        UNIT_CIRCLE * (value["radiusX"], value["radiusY"])
        if "radiusX" in value
        else UNIT_SQUARE * (value["width"], value["height"])
    )
    return _polygon(concept, (value["x"], value["y"]) * unit + _turned(shape * unit, value.get("rotation", 0)), size)
