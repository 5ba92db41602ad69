"""Photos -> patch features in a store."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from cvi_batch.clinical import Reason, Status
from cvi_batch.cluster.connect import Scheduler
from cvi_batch.cluster.fan_out import fan_out
from cvi_batch.errors import InputError
from cvi_batch.limits import make_limits
from cvi_batch.methods import DEFAULT_METHOD, make_method
from cvi_batch.methods.abilities import encoder_plan, view_count
from cvi_batch.methods.base import Method
from cvi_batch.redaction import logger
from cvi_batch.review.graded import labelled_photos
from cvi_batch.sources.entries import Listing, PassedOver, Source, in_words
from cvi_batch.sources.exports import with_annotations
from cvi_batch.sources.items import Item
from cvi_batch.sources.labels import LabelColumns
from cvi_batch.sources.people import PeopleFolder
from cvi_batch.sources.reading import Reading
from cvi_batch.sources.workers import ready_to_run, workers_for
from cvi_batch.storage import files
from cvi_batch.storage.forgotten import Forgotten
from cvi_batch.storage.locks import locked
from cvi_batch.storage.migrations import implied_settings
from cvi_batch.storage.model import load_model, running_on
from cvi_batch.storage.store import EXTRAS, Store, is_store
from cvi_batch.storage.store_writer import StoreWriter, check_writable
from cvi_batch.training.chain import Extracting, extract_photos
from cvi_batch.training.chunks import stale_chunks
from cvi_batch.training.encoders import borrowed_encoder, fitted_encoder
from cvi_batch.training.raters import Agreement, overall_agreement
from cvi_batch.waiting import deadline_of

log = logger(__name__)


@dataclass(frozen=True)
class Extraction:
    store: str
    images: int
    processed: int  # read in this run
    by_status: dict[str, int]
    by_reason: dict[str, int]
    by_label: dict[str, int]
    raters: Agreement | None  # how far they agree, where several labelled the same patches
    passed_over: dict[str, int]
    problems: list[str]

    @property
    def complete(self) -> bool:
        return not self.problems and Status.FAILED not in self.by_status


@files.storage_errors()
def extract(
    source: files.PathLike,
    store: files.PathLike,
    *,
    method: str = DEFAULT_METHOD,
    settings: Mapping[str, Any] | None = None,
    base: files.PathLike | None = None,
    annotations: Sequence[files.PathLike] = (),
    label_names: Mapping[str, str] | None = None,
    site: str = "",
    people: files.PathLike | None = None,
    limits: Mapping[str, float] | None = None,
    backbone: files.PathLike | None = None,
    device: str = "cpu",
    scheduler: Scheduler = "local",
    workers: int | None = None,
) -> Extraction:
    """Describe every photo of a source, and keep the features and labels in a store.

    Run again, it does only what is unfinished, damaged, new or changed.

    Parameters
    ----------
    source
        A folder of class folders, an archive or a manifest, as a path or URL. Or a folder of scores, for the photos
        that people have graded.
    store
        The Zarr store to make or carry on with.
    method, settings
        A method's name, and any of its settings.
    base
        In place of those two, a finished model that is to be taught. The photos then get no training views.
    annotations
        Patch labels: exports of Label Studio or COCO, or folders of PNG masks.
    label_names
        More names that those may use, each with its concept, or with `ignore`.
    people
        A folder of outlined photos of healthy people, who lend their clothes, streets and skin to training scenes.
    site, limits, backbone, device, scheduler, workers
        As for `score`.

    Returns
    -------
    Counts of what the store now holds. It is `complete` unless a photo failed, or part of the source was not listed.

    Examples
    --------
    >>> cvi_batch.extract("drawn", "lrpm.zarr", method="lrpm", scheduler="sync").by_status
    {'described': 20}
    """
    url, chosen_limits = files.url_of(store), make_limits(limits)
    home = f"{url}/{EXTRAS}"
    with deadline_of(chosen_limits) as deadline:
        if base and (settings or method != DEFAULT_METHOD):
            raise InputError("With a base, photos are described as that model does. Give no method or settings.")
        chosen = _without_views(load_model(base).method) if base else _method_for(url, method, settings)
        chosen = running_on(chosen, backbone, device)
        lent = _people(people, chosen)
        chosen = chosen.equipped(people=lent)
        exports = files.urls_of(annotations)
        not_photos = [url, *exports, *([lent.url] if lent else [])]
        photos, listing = labelled_photos(
            Source(files.url_of(source), chosen_limits, not_photos, site.strip()),
            LabelColumns(chosen.labels, chosen.hierarchy),
        )
        listing.items = with_annotations(listing.items, exports, label_names)
        if not listing.items:
            raise InputError(f"There are no photos in {photos.name}.", *listing.problems)
        who = lent.digest()
        name = check_writable(url, chosen, photos.url, who)
        chosen = ready_to_run(chosen, scheduler, workers)
        borrowed = borrowed_encoder(chosen)
        log.info("Classes: %s.", in_words(_classes(listing.items)))
        if not any(item.patient for item in listing.items):
            log.info("No patients are known, so an evaluation cannot keep a person's photos together.")

        files.make_folder(url)
        with locked(home) as check_still_held:
            target = StoreWriter.for_writing(url, chosen, name, who)
            forgotten = Forgotten.at(home)
            listing = listing.passing_over(partial(_is_forgotten, forgotten, name), PassedOver("forgotten"))
            batches = stale_chunks(target, listing.items, chosen_limits)
            with workers_for(chosen, photos.url, home, len(batches), scheduler, workers, deadline) as runner:
                plan = encoder_plan(chosen)
                if plan and not target.has_encoder:
                    reading = Reading(method=chosen, limits=chosen_limits)
                    target.keep_encoder(*(borrowed or fitted_encoder(plan, runner, reading, listing.items)))
                run = Extracting(
                    method=target.with_encoder(chosen),
                    limits=chosen_limits,
                    source=name,
                    store=url,
                    forgotten=Forgotten(forgotten.requests),
                )
                target.begin(chosen, len(listing.items), [batch.number for batch in batches], chosen_limits)
                fan_out(runner, extract_photos, run, batches, "Extracting", run.blame)
            check_still_held()
            target.finish()
            summary = _summed_up(target, listing, processed=sum(len(batch.items) for batch in batches))
    _log(summary)
    return summary


def _classes(items: Sequence[Item]) -> dict[str, int]:
    return dict(sorted(Counter(item.label or "unlabelled" for item in items).items()))


def _is_forgotten(forgotten: Forgotten, source: str, item: Item) -> bool:
    return forgotten.has_patient(dict(item.columns), source) or forgotten.has_any([item.key(source)])


def _method_for(store: str, name: str, settings: Mapping[str, Any] | None) -> Method:
    """An older store goes on being filled as it was begun, although the defaults have changed since."""
    implied = implied_settings(Store(store).version, name) if is_store(store) else {}
    return make_method(name, implied, settings)


def _without_views(method: Method) -> Method:
    return method.model_copy(update={"views": 0}) if view_count(method) else method


def _people(folder: files.PathLike | None, method: Method) -> PeopleFolder:
    if not folder:
        return PeopleFolder()
    plan = encoder_plan(method)
    if not (view_count(method) or (plan and plan.composes_scenes)):
        raise InputError(f"People are for training scenes, and {method.name} composes none with these settings.")
    return PeopleFolder.at(files.url_of(folder))


def _summed_up(store: Store, listing: Listing, processed: int) -> Extraction:
    photos, passed_over = store.photos, listing.passed_over_by_kind()
    return Extraction(
        store.name,
        photos.sizes["image"],
        processed,
        by_status=dict(Counter(photos.status.values)),
        by_reason=dict(Counter(reason for reason in photos.reason.values if reason)),
        by_label=_classes(listing.items),
        raters=overall_agreement(photos.agreement.values),
        passed_over=dict(passed_over),
        problems=listing.problems + listing.unaccounted(len(set(photos.image.values)), passed_over),
    )


def _log(summary: Extraction) -> None:
    for problem in summary.problems:
        log.warning("%s", problem)
    if summary.passed_over:
        log.info("Passed over: %s.", in_words(summary.passed_over))
    log.info("%s holds %d photos: %s.", summary.store, summary.images, in_words(summary.by_status | summary.by_reason))
    if summary.by_reason.get(Reason.NO_LEG, 0) > summary.images / 2:
        log.warning("Most show no leg. For other kinds of image, use another method, or deep-semantic with legs=false.")
    if raters := summary.raters:
        log.info(
            "Raters agree on %.0f%% of %d pairs of patch labels.", 100 * (raters["agreement"] or 0), raters["pairs"]
        )
