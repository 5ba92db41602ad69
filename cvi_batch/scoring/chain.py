"""The workers' share of `score`: a bag of photos -> a Parquet part for each partition."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from cvi_batch.clinical import leg_key
from cvi_batch.cluster.bags import Bag, Element
from cvi_batch.imaging.thumbnail import reduced, thumbnail
from cvi_batch.report.overlay import overlay
from cvi_batch.scoring.grading import Graded, Grading, grade
from cvi_batch.sources.items import Item
from cvi_batch.sources.reading import decode, read
from cvi_batch.storage.forgotten import Forgotten
from cvi_batch.storage.hashes import digest
from cvi_batch.storage.pictures import Pictures
from cvi_batch.storage.results import Results, Row, schema_for


def score_photos(photos: Bag) -> Bag:
    """Its results are the keys of any photos that turned out to be forgotten ones."""
    return photos.map(read).map(decode).map(grade).map(tabulate).map_partitions(write_part)


@dataclass(frozen=True, kw_only=True)
class Scoring(Grading):
    source: str
    out: str
    run_id: str
    rules: int
    forgotten: Forgotten


class Tabulated(NamedTuple):
    """All that is kept of a photo while the rest of its partition is graded."""

    element: Element[Item, Scoring]
    row: Row
    pictures: Row
    is_forgotten: bool  # by its bytes, which were not known until it was read


def tabulate(graded: Graded[Scoring]) -> Tabulated:
    item, run = graded.upload.item, graded.upload.run
    key = item.key(run.source)
    pictures = {"key": key, "run_id": run.run_id} | _pictures(graded)
    columns = dict(item.columns)
    leg = leg_key(columns.get("patient", ""), columns.get("side", ""))
    row = graded.row() | {
        "source": run.source,
        "run_id": run.run_id,
        "key": key,
        "stamp": item.stamp(run.source),
        "rules": run.rules,
        "leg": digest(*leg) if leg else key,
        "inputs": json.dumps(columns) if columns else None,
    }
    return Tabulated(graded.upload.element, row, pictures, run.forgotten.has_content(key, graded.upload.sha256))


def _pictures(graded: Graded[Scoring]) -> Row:
    """A photo that was decoded has a thumbnail, even if it was then rejected."""
    upload, description, prediction = graded.upload, graded.description, graded.prediction
    pictures = {}
    if upload.photo:
        with upload.working():
            small = reduced(upload.photo.pixels)
            pictures["photo"] = thumbnail(small)
            if description and prediction and prediction.counted is not None:
                pictures["overlay"] = thumbnail(overlay(small, description.boxes[0], prediction.counted[0]))
    return pictures


def write_part(partition: Iterable[Tabulated]) -> list[int]:
    photos = list(partition)
    first = photos[0].element
    run = first.shared
    kept = [photo for photo in photos if not photo.is_forgotten]
    if not first.trial:
        name = f"{run.run_id}.{first.batch:07d}.parquet"
        Pictures(run.out).write(name, [photo.pictures for photo in kept])
        Results(run.out).write_part(name, [photo.row for photo in kept], schema_for(run.model))
    return [photo.row["key"] for photo in photos if photo.is_forgotten]
