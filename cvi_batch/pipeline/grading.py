"""A worker's share of `score`: a batch of photos -> one Parquet part."""

import json
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from cvi_batch.cluster.fanout import Batch
from cvi_batch.imaging.photo import Photo
from cvi_batch.imaging.thumbnail import reduced, thumbnail
from cvi_batch.methods.base import Prediction
from cvi_batch.pipeline.photos import Reader
from cvi_batch.report.overlay import overlay
from cvi_batch.report.worklist import leg_of, urgency
from cvi_batch.storage.forgotten import Forgotten
from cvi_batch.storage.items import Item, digest
from cvi_batch.storage.model import Model
from cvi_batch.storage.pictures import Pictures
from cvi_batch.storage.results import Results, schema_for

Row = dict[str, Any]


def graded(model: Model, photo: Photo, pictures: Row) -> Row:
    """The photo's grade. Its thumbnail goes into `pictures` first, so that a rejected photo has one too."""
    small = reduced(photo.pixels)
    pictures["photo"] = thumbnail(small)
    description = model.method.describe(photo)
    prediction = model.predict(description)
    if prediction.concepts is not None:
        pictures["overlay"] = thumbnail(overlay(small, description.boxes[0], prediction.concepts[0]))
    return row_of(model, prediction)


def row_of(model: Model, prediction: Prediction) -> Row:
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
        outcome = self.reader.attempt(item, lambda photo: graded(self.model, photo, pictures))
        row = asdict(outcome.fault) if outcome.fault else outcome.value or {}
        leg = leg_of(dict(item.columns))
        return row | {
            "source": self.source,
            "image": item.image,
            "sha256": outcome.sha256 or None,
            "model_id": self.model.model_id,
            "run_id": self.run_id,
            "key": key,
            "stamp": item.stamp(self.source),
            "rules": self.rules,
            "leg": digest(*leg) if leg else key,
            "urgency": urgency(row),
            "inputs": json.dumps(dict(item.columns)) if item.columns else None,
        }, pictures
