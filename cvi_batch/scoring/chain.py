"""The workers' share of `score`: a bag of photos -> a Parquet part for each partition."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import date
from typing import NamedTuple

from cvi_batch.clinical import Status
from cvi_batch.cluster.bags import Bag, Element
from cvi_batch.imaging.thumbnail import reduced, thumbnail
from cvi_batch.report.overlay import overlay, packed_findings
from cvi_batch.sources.grading import Graded, Grading, grade
from cvi_batch.sources.items import Item
from cvi_batch.sources.reading import decode, read
from cvi_batch.storage.forgotten import Forgotten
from cvi_batch.storage.pictures import Pictures
from cvi_batch.storage.results import Results, Row, schema_for


def score_photos(photos: Bag) -> Bag:
    """Its results are a `Written` for each partition."""
    return photos.map(read).map(decode).map(grade).map(tabulate).map_partitions(write_part)


@dataclass(frozen=True, kw_only=True)
class Scoring(Grading):
    source: str
    out: str = field(repr=False)
    run_id: str
    day: date
    rules: int
    forgotten: Forgotten


class Tabulated(NamedTuple):
    """All that is kept of a photo while the rest of its partition is graded."""

    element: Element[Item, Scoring]
    row: Row
    pictures: Row
    is_forgotten: bool  # by its bytes, which were not known until it was read


class Written(NamedTuple):
    """What the driver is told of a batch."""

    batch: int
    forgotten: list[int]  # the keys of photos that turned out to be so
    failures: dict[int, str]  # by key, what kept each file that is there from being graded


def tabulate(graded: Graded[Scoring]) -> Tabulated:
    item, run = graded.upload.item, graded.upload.run
    key = item.key(run.source)
    pictures = {"key": key, "run_id": run.run_id} | _pictures(graded)
    row = graded.row() | {
        "source": run.source,
        "run_id": run.run_id,
        "key": key,
        "stamp": item.stamp(run.source),
        "rules": run.rules,
        "inputs": item.inputs,
        "taken_on": item.taken,
        "read_on": run.day,
    }
    is_forgotten = run.forgotten.has_content(graded.upload.sha256, item.image, key)
    return Tabulated(graded.upload.element, row, pictures, is_forgotten)


def _pictures(graded: Graded[Scoring]) -> Row:
    """A photo that was decoded has a thumbnail, even if it was then rejected."""
    upload, description, prediction = graded.upload, graded.description, graded.prediction
    pictures: Row = {}
    if upload.photo:
        with upload.working():
            small = reduced(upload.photo.pixels)
            pictures["photo"] = thumbnail(small)
            if description and prediction and prediction.counted is not None:
                findings = description.boxes[0], prediction.counted[0]
                pictures |= {"overlay": thumbnail(overlay(small, *findings)), "findings": packed_findings(*findings)}
    return pictures


def write_part(partition: Iterable[Tabulated]) -> list[Written]:
    photos = list(partition)
    first = photos[0].element
    run = first.shared
    kept = [photo for photo in photos if not photo.is_forgotten]
    if not first.trial:
        name = f"{run.run_id}.{first.batch:07d}.parquet"
        Pictures(run.out).write(name, [photo.pictures for photo in kept])
        Results(run.out).write_part(name, [photo.row for photo in kept], schema_for(run.model))
    forgotten = [photo.row["key"] for photo in photos if photo.is_forgotten]
    failed = [photo.row for photo in kept if photo.row["status"] == Status.FAILED and photo.element.item.file.exists]
    return [Written(first.batch, forgotten, {row["key"]: row["message"] for row in failed})]
