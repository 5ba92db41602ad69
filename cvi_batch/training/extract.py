"""Photos -> patch features in a store."""

import json
import logging
import os
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from cvi_batch.cluster.connect import Scheduler, connect
from cvi_batch.cluster.fanout import Batch, batches_of, fan_out
from cvi_batch.cluster.progress import tracked
from cvi_batch.errors import InputError
from cvi_batch.limits import make_limits
from cvi_batch.methods import DEFAULT_METHOD, make_method
from cvi_batch.methods.base import Method
from cvi_batch.sources.exports import with_annotations
from cvi_batch.sources.items import Item, Listing
from cvi_batch.sources.labels import LabelColumns
from cvi_batch.sources.listing import list_labelled
from cvi_batch.sources.people import PeopleFolder
from cvi_batch.sources.reading import Reader, local_workers, runtime
from cvi_batch.storage import files
from cvi_batch.storage.forgotten import Forgotten
from cvi_batch.storage.locks import locked
from cvi_batch.storage.readiness import readiness
from cvi_batch.storage.store import EXTRAS, Store
from cvi_batch.storage.store_writer import StoreWriter
from cvi_batch.training.describing import WriteChunk, stamp_of
from cvi_batch.training.encoders import borrowed_encoder, fitted_encoder
from cvi_batch.training.raters import agreement

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Extraction:
    store: str
    images: int
    processed: int  # read in this run
    by_status: dict[str, int]
    by_reason: dict[str, int]
    raters: dict[str, float | None] | None  # how far they agree, where several labelled the same patches
    passed_over: dict[str, int]
    problems: list[str]

    @property
    def complete(self) -> bool:
        return not self.problems and "failed" not in self.by_status


@files.storage_errors()
def extract(
    source: files.PathLike,
    store: files.PathLike,
    *,
    method: str = DEFAULT_METHOD,
    settings: Mapping[str, Any] | None = None,
    annotations: Sequence[files.PathLike] = (),
    people: files.PathLike | None = None,
    limits: Mapping[str, float] | None = None,
    backbone: files.PathLike | None = None,
    device: str = "cpu",
    scheduler: Scheduler = "local",
    workers: int | None = None,
) -> Extraction:
    """Describe every photo of a source, and keep the features and labels in a store.

    Run again, it does only what is unfinished, damaged, new or changed. `people` is a folder of outlined
    photos of healthy people, who lend their clothes, streets and skin to the training scenes.
    """
    url = files.url_of(store)
    # An older store goes on being filled as it was begun, although the defaults have changed since.
    implied = Store(url).implied_settings(method) if files.exists(f"{url}/zarr.json") else {}
    chosen = make_method(method, implied, settings).using(runtime=runtime(backbone, device))
    lent = _people(people, chosen)
    who = lent.digest()
    annotations = [annotations] if isinstance(annotations, str | os.PathLike) else annotations
    listing = Listing(
        files.url_of(source), make_limits(limits), [url, *map(files.url_of, [*annotations, *filter(None, [people])])]
    )
    listing = list_labelled(listing, LabelColumns(chosen.labels, chosen.hierarchy))
    items, home = with_annotations(list(listing.items), annotations), f"{url}/{EXTRAS}"
    if not items:
        raise InputError(" ".join([f"There are no photos in {listing.source}.", *listing.problems]))
    StoreWriter.check_writable(url, chosen, listing.source, who)
    workers = local_workers(chosen, scheduler, workers)
    borrowed = borrowed_encoder(chosen)
    files.make_folder(url)
    with locked(home) as still_held:
        target, forgotten = StoreWriter.for_writing(url, chosen, listing.source, who), Forgotten.at(home)
        items = [item for item in items if not forgotten.covers(item.patient, [item.key(listing.source)])]
        batches = _stale(target, items, {"limits": repr(listing.limits)})
        with readiness(listing.url, home, chosen) as ready, connect(scheduler, workers, len(batches), ready) as runner:
            chosen = chosen.using(people=lent)
            if chosen.encoder_source and not target.encoder():
                target.keep_encoder(*(borrowed or fitted_encoder(runner, Reader(chosen, listing.limits), items)))
            reader = Reader(chosen.using(encoder=target.encoder()), listing.limits)
            target.begin(chosen, len(items), [batch.number for batch in batches], limits=repr(listing.limits))
            task = WriteChunk(url, listing.source, reader, forgotten)
            processed = sum(tracked(fan_out(runner, task, batches, reader.blame), batches, "Extracting"))
        still_held()
        target.finish()
        status, reason = (Counter(filter(None, target.photos(name))) for name in ("status", "reason"))
        raters = rater_agreement(target)
    for problem in listing.problems:
        log.warning("%s", problem)
    tally = ", ".join(f"{count} {name}" for name, count in (status + reason).items())
    log.info("%s holds %d photos: %s.", files.shown(url), len(items), tally)
    if reason["no_leg"] > len(items) / 2:
        log.warning("Most show no leg. For other kinds of image, use another method, or deep-semantic with legs=false.")
    if raters:
        log.info(
            "Raters agree on %.0f%% of %d pairs of patch labels.", 100 * (raters["agreement"] or 0), raters["pairs"]
        )
    return Extraction(
        url, len(items), processed, dict(status), dict(reason), raters, dict(listing.passed_over), listing.problems
    )


def _people(folder: files.PathLike | None, method: Method) -> PeopleFolder:
    if not folder:
        return PeopleFolder()
    if not method.composes_scenes:
        raise InputError(f"People are for training scenes, and {method.name} composes none with these settings.")
    return PeopleFolder.at(files.url_of(folder))


def rater_agreement(store: Store) -> dict[str, float | None] | None:
    table = np.sum([json.loads(text) for text in store.photos("agreement") if text], axis=0)
    return agreement(table) if table.any() else None


def _stale(store: StoreWriter, items: Sequence[Item], rules: Mapping[str, str]) -> list[Batch[Item]]:
    """The chunks to write. Photos keep their rows where they can, so one new photo does not move them all."""
    finished = store.finished_chunks(rejections_stand=rules.items() <= store.attributes.items())
    places = {
        image: chunk * store.photos_per_chunk + offset
        for chunk, rows in finished.items()
        for offset, (image, _) in enumerate(rows)
    }
    staying = {places[item.image]: item for item in items if places.get(item.image, len(items)) < len(items)}
    moving = (item for item in items if places.get(item.image, len(items)) >= len(items))
    arranged = [staying.get(row) or next(moving) for row in range(len(items))]
    return [
        batch
        for batch in batches_of(arranged, store.photos_per_chunk)
        if [stamp for _, stamp in finished.get(batch.number, ())] != [stamp_of(item) for item in batch.items]
    ]
