"""A worker's share of `score`: a batch of photos -> one Parquet part."""

import json
from collections.abc import Callable
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from cvi_batch.clinical import urgency
from cvi_batch.cluster.fanout import Batch
from cvi_batch.imaging.photo import Photo
from cvi_batch.imaging.thumbnail import reduced, thumbnail
from cvi_batch.methods.base import Description, Prediction
from cvi_batch.report.overlay import overlay
from cvi_batch.review.worklist import leg_of
from cvi_batch.sources.items import Item, digest
from cvi_batch.sources.reading import Reader
from cvi_batch.storage.forgotten import Forgotten
from cvi_batch.storage.model import Model
from cvi_batch.storage.pictures import Pictures
from cvi_batch.storage.results import Results, grade_columns, schema_for

Row = dict[str, Any]


def graded_row(
    item: Item,
    model: Model,
    reader: Reader,
    show_photo: Callable[[Photo], None],
    show_grade: Callable[[Description, Prediction], None],
) -> Row:
    """A photo's row, but for what names its run. This is the one way to a grade, for `score` and `explain` alike.

    The two functions make the caller's pictures. The first comes before grading, so a rejected photo has one too.
    """

    def work(photo: Photo) -> Row:
        show_photo(photo)
        description, prediction = model.grade(photo)
        show_grade(description, prediction)
        return _row_of(model, prediction)

    outcome = reader.attempt(item, work)
    row: Row = dict.fromkeys(grade_columns(model))
    row |= asdict(outcome.fault) if outcome.fault else outcome.value or {}
    return row | {
        "image": item.image,
        "sha256": outcome.sha256 or None,
        "model_id": model.model_id,
        "urgency": urgency(row["status"], row["reason"], row["label"], row.get("band")),
    }


def _row_of(model: Model, prediction: Prediction) -> Row:
    reason, message = prediction.review or (None, None)
    targets, p = model.targets, prediction.probabilities
    if not np.isfinite(p).all():
        raise ArithmeticError("the model gave no probabilities")
    row: Row = {"status": "review" if reason else "scored", "reason": reason, "message": message}
    row |= {f"p_{name}": float(value) for name, value in zip(targets.names, targets.reported(p), strict=True)}
    return row | prediction.findings | {"label": model.classes[targets.decide(p)]}


@dataclass(frozen=True)
class WritePart:
    out: str
    run_id: str
    source: str
    model: Model
    reader: Reader
    rules: int
    forgotten: Forgotten

    def __call__(self, batch: Batch[Item]) -> list[int]:
        """Returns the keys of any photos that turned out to be forgotten ones."""
        rows, pictures = zip(*self.reader.each(self._row, batch.items), strict=True)
        held = [row["key"] for row in rows if self.forgotten.holds(row["key"], row["sha256"])]
        if not batch.trial:
            name = f"{self.run_id}.{batch.number:07d}.parquet"
            Pictures(self.out).write(name, [picture for picture in pictures if picture["key"] not in held])
            Results(self.out).write_part(name, [row for row in rows if row["key"] not in held], schema_for(self.model))
        return held

    def _row(self, item: Item) -> tuple[Row, Row]:
        key = item.key(self.source)
        pictures = {"key": key, "run_id": self.run_id}
        small = np.empty(0)

        def show_photo(photo: Photo) -> None:
            nonlocal small
            small = reduced(photo.pixels)
            pictures["photo"] = thumbnail(small)

        def show_grade(description: Description, prediction: Prediction) -> None:
            if prediction.counted is not None:
                pictures["overlay"] = thumbnail(overlay(small, description.boxes[0], prediction.counted[0]))

        leg = leg_of(dict(item.columns))
        return graded_row(item, self.model, self.reader, show_photo, show_grade) | {
            "source": self.source,
            "run_id": self.run_id,
            "key": key,
            "stamp": item.stamp(self.source),
            "rules": self.rules,
            "leg": digest(*leg) if leg else key,
            "inputs": json.dumps(dict(item.columns)) if item.columns else None,
        }, pictures
