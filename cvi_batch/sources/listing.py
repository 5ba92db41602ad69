"""List a source's photos, on the driver."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import chain

from cvi_batch.errors import InputError
from cvi_batch.patients import site_heading
from cvi_batch.redaction import logger
from cvi_batch.sources import archives, cvi_layout
from cvi_batch.sources.annotations import PaintedMask
from cvi_batch.sources.class_folders import by_class_folder
from cvi_batch.sources.enclosed import Enclosed, composed
from cvi_batch.sources.entries import Entry, Held, Listing, PassedOver, Problem, Source, Tar, through_tars
from cvi_batch.sources.folders import MANIFESTS, file_at, manifest_first, walk
from cvi_batch.sources.items import File, Item
from cvi_batch.sources.labels import LabelColumns, canonical
from cvi_batch.sources.litter import NOTE, is_hidden
from cvi_batch.sources.manifest import find_from, read_manifest
from cvi_batch.sources.named_by_path import named_by_path
from cvi_batch.sources.patterns import Pattern
from cvi_batch.sources.tables import TABLES
from cvi_batch.storage import files

UNLISTED = PassedOver("not in the manifest")

log = logger(__name__)


def entries_of(source: Source, labels: LabelColumns | None = None) -> Iterator[Entry]:
    """Of a folder, an archive, a manifest or one photo. `labels` are given for training.

    A source that cannot be used is an error at once. The listing itself is done as the entries are asked for.
    """
    entries = _entries_of(source, labels)
    if source.pattern:
        entries = named_by_path(entries, Pattern(source.pattern), source)
    return _at_site(source.site, entries) if source.site else entries


def _entries_of(source: Source, labels: LabelColumns | None) -> Iterator[Entry]:
    if source.url in source.exclude:
        raise InputError(f"{source.name} cannot be both the source and the output.")
    kind = source.patience.wait_for(partial(files.kind, source.url))
    if not kind:
        raise InputError(f"The source {source.name} does not exist.")
    if kind == "directory":
        enclosed = Enclosed(source, labels, partial(find_from, source.url, source))
        return cvi_layout.without_copies(enclosed.applied_to(_in_folder(source, labels)), source)
    item = one_photo(source.url)
    if item.image.lower().endswith(TABLES):
        return read_manifest(source, item.file, labels)
    if archives.is_archive(item.image):
        return chain([Held(1)], cvi_layout.without_copies(_in_archive(item, "", source, labels), source))
    return iter([Held(1), item])


def has_patients_without_site(source: Source) -> bool:
    """By its first patient. A source that cannot be listed has none, and scoring it will say why."""
    with suppress(InputError, OSError):
        for entry in entries_of(source):
            for inner in through_tars([entry]):
                if isinstance(inner, Item) and inner.patient:
                    return not inner.patient.site
            if isinstance(entry, Tar):  # one stands for them all, since each has to be read through
                break
    return False


def one_photo(path: files.PathLike) -> Item:
    url = files.url_of(path)
    item = Item(files.split(url)[1], file_at(url))
    if not item.file.exists:
        raise InputError(f"There is no file at {files.shown(url)}.")
    return item


def _in_folder(source: Source, labels: LabelColumns | None) -> Iterator[Entry]:
    is_empty = True
    for entry in walk(source):
        is_empty = is_empty and not (isinstance(entry, Item) or (isinstance(entry, PassedOver) and entry.kind == NOTE))
        if isinstance(entry, Item) and archives.is_archive(entry.image):
            yield from _in_archive(entry, f"{entry.image}/", source, labels)
        else:
            yield entry
    if is_empty and source.had_photos:
        advice = "If you empty it on purpose, keep a README.txt in it."
        yield Problem(f"{source.name} had photos, and is now empty. Is it mounted? {advice}")


def _in_archive(archive: Item, prefix: str, source: Source, labels: LabelColumns | None) -> Iterator[Entry]:
    def entries() -> Iterator[Entry]:
        members = archives.members(archive, prefix, source)
        by_path = {composed(entry.image): entry.file for entry in members if isinstance(entry, Item)}
        enclosed = Enclosed(source, labels, lambda path: by_path.get(path) or File(path), in_archive=True)
        yield from enclosed.applied_to(iter(sorted(members, key=_manifests_before_photos)))

    if archives.is_tar(archive.image):
        yield Tar(archive, cvi_layout.without_copies(entries(), source))
    else:
        yield from entries()


def _manifests_before_photos(entry: Entry) -> int:
    return manifest_first(entry.path.rpartition("/")[2])[0] if isinstance(entry, PassedOver) else len(MANIFESTS)


def _at_site(site: str, entries: Iterator[Entry]) -> Iterator[Entry]:
    def placed(item: Item) -> Item:
        """Unless its row names a site of its own."""
        columns = dict(item.columns)
        heading = site_heading(tuple(columns)) or "site"
        return replace(item, columns=tuple((columns | {heading: columns.get(heading) or site}).items()))

    for entry in entries:
        if isinstance(entry, Tar):
            yield Tar(placed(entry.archive), _at_site(site, entry.entries))
        else:
            yield placed(entry) if isinstance(entry, Item) else entry


def list_labelled(source: Source, labels: LabelColumns) -> tuple[Source, Listing]:
    """The photos with their labels: a manifest's, the CVI layout's, or their class folders'.

    If the source is a folder with a manifest at its top, that becomes the source.
    """
    if manifest := _manifest_within(source):
        listing = Listing.of(entries_of(manifest, labels))
        listing.extend(_unlisted(source, listing.items))
        source = manifest
    else:
        listing = _by_enclosed_manifests_or_folders(Listing.of(entries_of(source, labels)), source, labels)
    classes = canonical(item.label for item in listing.items)
    return source, replace(listing, items=[replace(item, label=classes[item.label]) for item in listing.items])


def _manifest_within(source: Source) -> Source | None:
    if files.kind(source.url) != "directory":
        return None
    name = min(files.names_in(source.url), key=manifest_first, default="")
    if name.lower() not in MANIFESTS:
        return None
    log.info("Taking the photos and labels from %s/%s.", source.name, name)
    return replace(source, url=files.join(source.url, name))


def _unlisted(folder: Source, items: list[Item]) -> Iterator[Entry]:
    """The photos beside a manifest that it does not name. Whose they are is not known, so they could leak."""
    masks = [rater.file for item in items for rater in item.raters if isinstance(rater, PaintedMask)]
    named = {file.url for file in chain(masks, *((item.file, item.mask) for item in items)) if file}
    for entry in walk(folder):
        if isinstance(entry, Item) and entry.file.url not in named:
            yield from (Held(1), UNLISTED)


def _by_enclosed_manifests_or_folders(listing: Listing, source: Source, labels: LabelColumns) -> Listing:
    if labels.names and listing.items and not any(item.is_listed for item in listing.items):
        raise InputError("Labels in columns need a manifest as the source.")
    if labels.names or any(item.label for item in listing.items) or source.name.lower().endswith(TABLES):
        return listing.passing_over(lambda item: not item.is_listed, UNLISTED)
    listing = listing.passing_over(lambda item: is_hidden(item.image), PassedOver("hidden"))
    return replace(listing, items=cvi_layout.labelled(listing, source) or by_class_folder(listing.items))
