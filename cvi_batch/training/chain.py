"""The workers' share of `extract`: a bag of photos -> a chunk of the store for each partition."""

import json
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from cvi_batch.clinical import UNMARKED, Status
from cvi_batch.cluster.bags import Bag, Element
from cvi_batch.errors import Rejected
from cvi_batch.imaging.photo import Annotation, Photo
from cvi_batch.imaging.thumbnail import thumbnail
from cvi_batch.methods.abilities import MakesViews, view_count
from cvi_batch.methods.base import Method
from cvi_batch.sources.items import Item
from cvi_batch.sources.reading import Reading, Upload, content_hash, decode, read
from cvi_batch.storage.forgotten import Forgotten
from cvi_batch.storage.store_writer import StoreWriter
from cvi_batch.storage.variables import StoreRow
from cvi_batch.training.raters import merged_patches, merged_pixels, pair_counts


def extract_photos(photos: Bag) -> Bag:
    return photos.map(read).map(decode).map(describe).map_partitions(write_chunk)


@dataclass(frozen=True, kw_only=True)
class Extracting(Reading):
    source: str
    store: str = field(repr=False)
    forgotten: Forgotten


class Described(NamedTuple):
    element: Element[Item, Extracting]
    rows: list[StoreRow]  # the photo's, then one for each view. A view that is not made stays `rejected`


def describe(upload: Upload[Extracting]) -> Described:
    item, run = upload.item, upload.run
    patient = dict(item.columns).get("patient", "")  # as it was typed
    row = StoreRow(item.image, item.store_stamp(), item.label, patient, inputs=item.inputs or "{}")
    views = row.blank_views(view_count(run.method))
    if run.forgotten.has_content(upload.sha256, item.image, item.key(run.source)):
        return Described(upload.element, StoreRow.forgotten(row.stamp, len(views)))

    row.sha256 = upload.sha256
    if upload.photo:
        with upload.working(pictures=1 + len(views)):
            _fill_photo_and_views(row, views, upload.photo, item, run.method)
    if upload.fault:
        row.status = upload.fault.status
        row.reason, row.message = upload.fault.reason, upload.fault.message
        views = row.blank_views(len(views))
    return Described(upload.element, [row, *views])


def _fill_photo_and_views(row: StoreRow, views: list[StoreRow], photo: Photo, item: Item, method: Method) -> None:
    raters = [rater.read(photo) for rater in item.raters] if method.concepts else []
    row.content = content_hash(photo)
    row.thumbnail = thumbnail(photo.pixels)
    _fill(row, photo, raters, method)
    if views and item.label and isinstance(method, MakesViews):
        seed = int(row.content[:8], 16)  # so that a photo's views do not depend on its name or its place
        scenes = method.make_views(photo, merged_pixels(raters, photo.size), item.label, seed)
        for view, scene in zip(views, scenes, strict=True):
            view.label = scene.label
            with suppress(Rejected):
                _fill(view, scene.photo, [scene.annotation], method)


def _fill(row: StoreRow, photo: Photo, raters: list[Annotation], method: Method) -> None:
    description = row.description = method.describe(photo)
    row.status = Status.DESCRIBED
    row.marks = np.full(description.padding.shape, UNMARKED, np.uint8)
    if not raters:
        return
    for place, (scale, kept) in enumerate(zip(method.layout.scales, description.kept, strict=True)):
        boxes = description.boxes[place, kept]
        votes = np.array([rater.marks(scale, boxes) for rater in raters])
        row.marks[place, kept] = merged_patches(votes, boxes)
        if place == 0 and len(raters) > 1:
            row.agreement = json.dumps(pair_counts(votes, len(method.concepts)).tolist())
    row.annotated = "yes" if row.marks.any() else ""


def write_chunk(partition: Iterable[Described]) -> list[None]:
    photos = list(partition)
    first = photos[0].element
    if not first.trial:
        StoreWriter(first.shared.store).write(first.batch, [row for photo in photos for row in photo.rows])
    return []
