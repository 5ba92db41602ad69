"""A worker's share of `extract`: a batch of photos -> one chunk of the store."""

import json
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from cvi_batch.cluster.fanout import Batch
from cvi_batch.errors import Rejected
from cvi_batch.imaging.photo import Annotation, Photo, majority
from cvi_batch.imaging.thumbnail import thumbnail
from cvi_batch.sources.items import Item, digest
from cvi_batch.sources.reading import Reader, content_hash
from cvi_batch.storage.forgotten import Forgotten
from cvi_batch.storage.store import DESCRIBED, Row
from cvi_batch.storage.store_writer import StoreWriter
from cvi_batch.training.raters import merge, pair_counts


def stamp_of(item: Item) -> str:
    return f"{digest(item.stamp(''), item.label, item.marks):016x}"


@dataclass(frozen=True)
class WriteChunk:
    store: str
    source: str
    reader: Reader
    forgotten: Forgotten

    def __call__(self, batch: Batch[Item]) -> int:
        rows = [row for rows in self.reader.each(self._rows, batch.items) for row in rows]
        if not batch.trial:
            StoreWriter(self.store).write(batch.number, rows)
        return len(batch.items)

    def _rows(self, item: Item) -> list[Row]:
        """The photo's row, then one for each view. A view that is not made stays `rejected`."""
        method = self.reader.method
        row = Row(item.image, stamp_of(item), item.label, item.patient, inputs=json.dumps(dict(item.columns)))
        views = [
            Row(f"{item.image}#view{n + 1}", "", item.label, item.patient, item.image, status="rejected")
            for n in range(method.view_count)
        ]

        def work(photo: Photo) -> None:
            raters = [marks.read(photo) for marks in item.marks] if method.concepts else []
            row.content, row.thumbnail = content_hash(photo), thumbnail(photo.pixels)
            self._describe(row, photo, raters)
            if views and item.label:
                made = method.make_views(photo, majority(raters, photo.size), item.label, int(row.content[:8], 16))
                for view, scene in zip(views, made, strict=True):
                    view.label = scene.label
                    with suppress(Rejected):
                        self._describe(view, scene.photo, [scene.annotation])

        outcome = self.reader.attempt(item, work, 1 + len(views))
        if self.forgotten.holds(item.key(self.source), outcome.sha256):
            return Row.forgotten(row.stamp, len(views))
        row.sha256 = outcome.sha256
        if fault := outcome.fault:
            row.status, row.reason, row.message = fault.status, fault.reason, fault.message
            for view in views:
                view.status = "rejected"
        return [row, *views]

    def _describe(self, row: Row, photo: Photo, raters: list[Annotation]) -> None:
        method = self.reader.method
        description = row.description = method.describe(photo)
        row.status, row.concept = DESCRIBED, np.zeros(description.padding.shape, np.uint8)
        for place, (scale, kept) in (
            enumerate(zip(method.layout.scales, description.kept, strict=True)) if raters else ()
        ):
            boxes = description.boxes[place, kept]
            votes = np.array([rater.concepts(scale, boxes) for rater in raters])
            row.concept[place, kept] = merge(votes, boxes, len(method.concepts))
            if place == 0 and len(raters) > 1:
                row.agreement = json.dumps(pair_counts(votes, len(method.concepts)).tolist())
        row.annotated = "yes" if row.concept.any() else ""
