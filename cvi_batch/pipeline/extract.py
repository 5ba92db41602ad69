"""Photos -> patch features in a store."""

import json
import logging
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from cvi_batch.cluster.connect import Scheduler, check_scheduler, connect
from cvi_batch.cluster.fanout import Batch, batches_of, fan_out
from cvi_batch.errors import InputError, Rejected
from cvi_batch.imaging.photo import Annotation, Photo
from cvi_batch.imaging.thumbnail import thumbnail
from cvi_batch.methods import DEFAULT_METHOD, make_method
from cvi_batch.methods.base import Description, Method
from cvi_batch.pipeline.encoders import borrowed_encoder, fitted_encoder
from cvi_batch.pipeline.photos import Attempt, blame, content_hash, runtime
from cvi_batch.pipeline.progress import tracked
from cvi_batch.storage import files
from cvi_batch.storage.items import Item, digest
from cvi_batch.storage.sources import list_labelled
from cvi_batch.storage.store import DESCRIBED, EXTRAS, Row, Store

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Extraction:
    store: str
    images: int
    processed: int  # read in this run
    by_status: dict[str, int]
    by_reason: dict[str, int]
    passed_over: dict[str, int]
    problems: list[str]

    @property
    def complete(self) -> bool:
        return not self.problems and "failed" not in self.by_status


def extract(
    source: files.PathLike,
    store: files.PathLike,
    *,
    method: str = DEFAULT_METHOD,
    settings: Mapping[str, Any] | None = None,
    backbone: files.PathLike | None = None,
    scheduler: Scheduler = "local",
    workers: int | None = None,
) -> Extraction:
    """Describe every photo of a source, and keep the features and labels in a store.

    Run again, it does only what is unfinished, damaged, new or changed.
    """
    check_scheduler(scheduler, workers)
    chosen, url = make_method(method, settings).using(runtime=runtime(backbone)), files.url_of(store)
    listing = list_labelled(source, exclude=[url])
    items = list(listing.items)
    if not items:
        raise InputError(" ".join([f"There are no photos in {listing.source}.", *listing.problems]))
    Store.check_writable(url, chosen, listing.source)
    chosen.check_ready()
    borrowed = borrowed_encoder(chosen)
    files.make_folder(url)
    with files.locked(f"{url}/{EXTRAS}"):
        target = Store.for_writing(url, chosen, listing.source)
        finished, rows_each = target.finished_chunks(), 1 + chosen.view_count
        per_chunk = target.chunk // rows_each
        places = {
            image: chunk * per_chunk + offset
            for chunk, rows in finished.items()
            for offset, (image, _) in enumerate(rows)
        }
        batches = [
            batch
            for batch in batches_of(_arranged(items, places), per_chunk)
            if finished.get(batch.number) != [(item.image, _stamp(item)) for item in batch.items]
        ]
        with connect(scheduler, workers, len(batches)) as client:
            if chosen.encoder_source and not target.encoder():
                target.keep_encoder(*(borrowed or fitted_encoder(client, chosen, items)))
            chosen = chosen.using(encoder=target.encoder())
            target.begin(chosen, len(items) * rows_each, [batch.number for batch in batches])
            processed = sum(
                tracked(fan_out(client, WriteChunk(url, chosen), batches, blame), batches, "Extracting")
            )
        target.finish()
    status, reason = (Counter(filter(None, target.table[name][::rows_each])) for name in ("status", "reason"))
    summary = Extraction(
        url, len(items), processed, dict(status), dict(reason), dict(listing.passed_over), listing.problems
    )
    for problem in listing.problems:
        log.warning(problem)
    log.info(
        "%s holds %d photos: %s.", url, len(items), ", ".join(f"{n} {name}" for name, n in status.items())
    )
    return summary


def _stamp(item: Item) -> str:
    return f"{digest(item.stamp(''), item.label, item.marks):016x}"


def _arranged(items: Sequence[Item], places: Mapping[str, int]) -> list[Item]:
    """Photos keep their rows where they can, so that one new photo does not make every chunk stale."""
    staying = {places[item.image]: item for item in items if places.get(item.image, len(items)) < len(items)}
    moving = (item for item in items if places.get(item.image, len(items)) >= len(items))
    return [staying.get(row) or next(moving) for row in range(len(items))]


@dataclass(frozen=True)
class WriteChunk:
    store: str
    method: Method

    def __call__(self, batch: Batch[Item]) -> int:
        rows = [row for item in batch.items for row in self._rows(item)]
        if not batch.trial:
            Store(self.store, "r+").write(batch.number, rows)
        return len(batch.items)

    def _rows(self, item: Item) -> list[Row]:
        """The photo's row, then one for each view. A view that is not made stays `rejected`."""
        row = Row(item.image, _stamp(item), item.label, item.patient, inputs=json.dumps(dict(item.columns)))
        views = [
            Row(f"{item.image}#view{n + 1}", "", item.label, item.patient, item.image, status="rejected")
            for n in range(self.method.view_count)
        ]
        attempt = Attempt(item)
        with attempt.guarded():
            photo = attempt.load(self.method.side)
            annotation = item.marks.read() if item.marks and self.method.concepts else None
            row.content, row.thumbnail = content_hash(photo), thumbnail(photo.pixels)
            self._describe(row, photo, annotation)
            if views and item.label:
                made = self.method.make_views(photo, annotation, int(row.content[:8], 16))
                for view, (scene, marks) in zip(views, made, strict=True):
                    with suppress(Rejected):
                        self._describe(view, scene, marks)
        row.sha256 = attempt.sha256
        if fault := attempt.fault:
            row.status, row.reason, row.message = fault.status, fault.reason, fault.message
        return [row, *views]

    def _describe(self, row: Row, photo: Photo, annotation: Annotation | None) -> None:
        row.description, row.status = self.method.describe(photo), DESCRIBED
        if annotation:
            row.concept = self._concepts(row.description, annotation)
            row.annotated = "yes" if row.concept.any() else ""

    def _concepts(self, description: Description, annotation: Annotation) -> np.ndarray:
        concepts = np.zeros(description.padding.shape, np.uint8)
        for place, (scale, kept) in enumerate(zip(self.method.layout.scales, description.kept, strict=True)):
            concepts[place, kept] = annotation.concepts(scale, description.boxes[place, kept])
        return concepts
