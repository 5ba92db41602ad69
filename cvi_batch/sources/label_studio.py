"""Label Studio's JSON export.

A task holds pictures and their annotations, and an annotation holds results. One drawn shape may be several results,
which share its id: one for the drawing tool, and one for each control that says something of it.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Annotated, Any

import numpy as np
from pydantic import BeforeValidator, ConfigDict, Field, TypeAdapter

from cvi_batch.sources.annotations import Region, Regions, same_shape
from cvi_batch.sources.items import Rater
from cvi_batch.sources.label_names import LabelNames
from cvi_batch.sources.matching import plain_path, shown_path
from cvi_batch.sources.shapes import (
    UNIT_CIRCLE,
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

PICTURE = re.compile(r"\.(jpe?g|jfif|png|webp|avif|hei[cf]|tiff?|gif|bmp|dcm)$", re.IGNORECASE)
ANSWERS = {"choices", "taxonomy", "text", "rating", "number", "datetime"}  # what the controls that draw nothing hold
type Choice = str | list[str]  # a nested one is the path to it


class Outline(Record):
    """Places are in per cent of the picture's sides."""

    x: float | None = None
    y: float | None = None
    width: float | None = None
    height: float | None = None
    radius_x: float | None = Field(None, alias="radiusX")
    radius_y: float | None = Field(None, alias="radiusY")
    rotation: float | None = 0
    points: tuple[tuple[float, float], ...] | None = Field(None, fail_fast=True)
    rle: tuple[Annotated[int, Field(ge=0, le=255)], ...] | None = Field(None, fail_fast=True)


class Value(Outline):
    model_config = ConfigDict(extra="allow")

    choices: Many[Choice] = Field(default_factory=list)
    taxonomy: Many[Choice] = Field(default_factory=list)

    @property
    def outline(self) -> Outline | None:
        if self.model_fields_set.isdisjoint(Outline.model_fields):
            return None
        return Outline.model_construct(**{name: getattr(self, name) for name in Outline.model_fields})

    @property
    def labels(self) -> list[str]:
        """Each tool has its own key: polygonlabels, brushlabels and so on."""
        lists = (names for key, names in (self.model_extra or {}).items() if key.endswith("labels") and names)
        return [str(name) for names in lists for name in (names if isinstance(names, list) else [names])]


class Result(Record):
    """Its `image_rotation` only turned the annotator's view. Shapes are saved as on the unturned picture."""

    id: str | None = None
    type: str = "shape"
    to_name: str = ""
    item_index: int | None = None
    original_width: int | None = None
    original_height: int | None = None
    value: Value | None = None  # a relation has none


def _user(user: Any) -> Any:
    return user.get("id", user.get("email")) if isinstance(user, dict) else user


class Annotation(Record):
    id: int | str | None = None
    completed_by: Annotated[str | None, BeforeValidator(_user)] = None
    was_cancelled: bool | None = False
    created_at: datetime | None = None
    updated_at: datetime | None = None
    result: Many[Result] | None

    @property
    def saved(self) -> tuple[float, float]:
        """Its time, and then its number."""
        time = self.updated_at or self.created_at
        seconds = time.replace(tzinfo=time.tzinfo or UTC).timestamp() if time else 0
        return seconds, self.id if isinstance(self.id, int) else 0


class Task(Record):
    id: str | None = None
    created_at: datetime | None = None
    data: dict[str, Any]
    annotations: Many[Annotation]
    drafts: list[Any] | None = None
    predictions: list[Any] | None = None


@dataclass
class Shape:
    """One drawn shape, with what all its results say."""

    result: Result  # one that gives the picture's size, if any does
    outline: Outline | None
    labels: list[str] = field(default_factory=list)
    choices: list[Choice] = field(default_factory=list)


def is_json_min(content: list[Any]) -> bool:
    """That format says neither which picture a shape is on, nor which shape a choice belongs to."""
    return any(isinstance(task, dict) and "annotator" in task and "annotations" not in task for task in content)


def read_label_studio(content: Any, url: str, names: LabelNames, unused: Counter[str]) -> Iterator[Submission]:
    """One for each submitted annotation. What else the tasks hold is counted in `unused`."""
    for place, task in enumerate(TypeAdapter(Many[Task]).validate_python(content)):
        unused["drafts"] += len(task.drafts or ())
        unused["predictions"] += len(task.predictions or ())
        pictures = _pictures(task)
        # Two servers number their tasks alike, so only its time shows that a task is in another export too.
        which_task = task.created_at or url, task.id or place, str(pictures)
        for number, annotation in enumerate(task.annotations, 1):
            if annotation.was_cancelled:
                unused["skipped annotations"] += 1
                continue
            annotator = annotation.completed_by or f"unnamed {number}"
            submission = Submission((which_task, annotator), annotation.saved, annotator)
            try:
                submission.drawn = _raters(annotation, pictures, names, submission.problems, unused)
            except Unusable as cause:
                submission.problems.append(f"task {task.id or place + 1}: a shape {cause}")
            yield submission


def _pictures(task: Task) -> dict[str, list[str]]:
    """The task's data that could be pictures, each as a list."""
    lists = {key: value if isinstance(value, list) else [value] for key, value in task.data.items()}
    texts = {key: values for key, values in lists.items() if values and all(isinstance(one, str) for one in values)}
    return {key: urls for key, urls in texts.items() if key == "image" or PICTURE.search(plain_path(urls[0]))} or texts


def _picture_under(result: Result, pictures: dict[str, list[str]]) -> str:
    """`to_name` is the name of an Image tag. The export does not say which of the data that tag showed."""
    if result.to_name in pictures:
        urls = pictures[result.to_name]
    elif len(pictures) == 1:
        (urls,) = pictures.values()
    else:
        raise Unusable(f"is on '{result.to_name}', which is none of the task's pictures ({', '.join(pictures)})")
    if result.item_index is None and len(urls) > 1:
        raise Unusable(f"does not say which of {len(urls)} pictures it is on")
    index = result.item_index or 0
    if not 0 <= index < len(urls):
        raise Unusable(f"has the item_index {index}, in a list of {len(urls)}")
    return urls[index]


def _raters(
    annotation: Annotation, pictures: dict[str, list[str]], names: LabelNames, problems: list[str], unused: Counter[str]
) -> dict[str, Rater]:
    """The regions on each picture, by its URL."""
    regions: dict[str, list[Region]] = defaultdict(list)
    sizes: dict[str, Size] = {}
    for shape in _shapes(annotation.result or [], unused):
        url = _picture_under(shape.result, pictures)
        try:
            if mark := _mark(shape, names, problems, unused):
                size = checked_size(shape.result.original_width, shape.result.original_height)
                if not same_shape(size, sizes.get(url, size)):
                    raise Unusable("gives the picture other proportions than the shape before it")
                regions[url].append(_region(mark, shape, size))
                sizes[url] = size
        except Unusable as cause:
            problems.append(f"a shape on '{shown_path(url)}' {cause}")
    return {url: Regions(size, tuple(regions[url])) for url, size in sizes.items()}


def _shapes(results: list[Result], unused: Counter[str]) -> Iterator[Shape]:
    together: dict[Any, list[tuple[Result, Value]]] = defaultdict(list)
    for place, result in enumerate(results):
        if result.value:
            together[result.id or place, result.to_name, result.item_index].append((result, result.value))
    for group in together.values():
        if all(value.model_fields_set <= ANSWERS for _, value in group):
            unused["answers about a whole photo"] += 1
        else:
            yield from _shapes_with_one_id(group)


def _shapes_with_one_id(group: list[tuple[Result, Value]]) -> list[Shape]:
    """There is one, unless a script has used the id again. A result with no outline belongs to the first."""
    shapes: dict[Outline | None, Shape] = {}
    outlines = [value.outline for _, value in group]
    first_outline = next(filter(None, outlines), None)
    for (result, value), own_outline in zip(group, outlines, strict=True):
        outline = own_outline or first_outline
        shape = shapes.setdefault(outline, Shape(result, outline))
        if result.original_width:
            shape.result = result
        shape.labels += value.labels
        shape.choices += value.choices + value.taxonomy
    return list(shapes.values())


def _mark(shape: Shape, names: LabelNames, problems: list[str], unused: Counter[str]) -> int:
    """The worst finding in its labels, or else in its choices. Other choices are remarks, such as "certain" or "3"."""
    if not shape.labels and not shape.choices:
        raise Unusable("has no label")
    choices = [_choice_name(choice, names) for choice in shape.choices]
    labelled = names.worst(shape.labels, problems)
    findings = {choice for choice in choices if names.knows(choice) and not (labelled and choice.isdigit())}
    remarks = [choice for choice in choices if choice not in findings]
    chosen = names.worst(findings, problems)
    if labelled and chosen and labelled != chosen:
        raise Unusable(f"is labelled '{', '.join(shape.labels)}', but its choice is '{', '.join(sorted(findings))}'")
    if not labelled and not chosen:
        return names.worst(remarks, problems)  # one of these must be its finding
    unused.update(f"choices of '{remark:.100}'" for remark in remarks)
    return labelled or chosen


def _choice_name(choice: Choice, names: LabelNames) -> str:
    """A nested choice is known by its whole path, or else by its last step."""
    if isinstance(choice, str):
        return choice
    whole = "/".join(choice)
    return choice[-1] if choice and names.knows(choice[-1]) and not names.knows(whole) else whole


def _region(mark: int, shape: Shape, size: Size) -> Region:
    """A box turns about its first corner, and an ellipse about its middle."""
    outline = shape.outline or Outline.model_construct()
    per_cent = np.array(size) / 100
    if outline.rle is not None:
        return Region(mark, "label studio runs", outline.rle)
    if outline.points is not None:
        return polygon(mark, np.reshape(outline.points, (-1, 2)) * per_cent, size)
    place = outline.x, outline.y
    radii = outline.radius_x, outline.radius_y
    sides = outline.width, outline.height
    if None in place or (None in radii and None in sides):
        raise Unusable(f"is of the type '{shape.result.type}', and not a rectangle, polygon, ellipse or brush")
    corners = UNIT_SQUARE * np.array(sides) if None in radii else UNIT_CIRCLE * np.array(radii)
    return polygon(mark, np.array(place) * per_cent + turned(corners * per_cent, outline.rotation or 0), size)
