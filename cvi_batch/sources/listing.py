"""List a source's photos, on the driver."""

import logging
from collections.abc import Iterator
from dataclasses import replace

from cvi_batch.errors import InputError
from cvi_batch.sources import archives, cvi_layout
from cvi_batch.sources.folders import file_at, litter, walk
from cvi_batch.sources.items import Item, Listing
from cvi_batch.sources.labels import LabelColumns, canonical, severity
from cvi_batch.sources.manifest import read_manifest
from cvi_batch.sources.tables import TABLES
from cvi_batch.storage import files

log = logging.getLogger(__name__)


def list_photos(listing: Listing, columns: LabelColumns | None = None) -> Listing:
    """Fill in the listing of a folder, an archive, a manifest or one photo. `columns` are given for training."""
    url, name = listing.url, listing.source.rpartition("/")[2]
    if url in listing.exclude:
        raise InputError(f"{listing.source} cannot be both the source and the output.")
    if not (kind := files.kind(url)):
        raise InputError(f"The source {listing.source} does not exist.")
    if kind == "directory":
        listing.items = cvi_layout.without_copies(_folder(listing), listing)
    elif name.lower().endswith(TABLES):
        listing.items = read_manifest(url, columns is not None, columns or LabelColumns())
    elif archives.is_archive(name):
        listing.items = cvi_layout.without_copies(_archive(Item(name, file_at(url)), "", listing), listing)
    else:
        listing.items = [Item(name, file_at(url))]
    return listing


def list_labelled(listing: Listing, columns: LabelColumns) -> Listing:
    """The photos with their labels: a manifest's, the CVI layout's, or their class folders'."""
    if files.kind(listing.url) == "directory":
        for url in (files.join(listing.url, f"manifest{suffix}") for suffix in TABLES):
            if files.exists(url):
                # Going by folders would lose its patients, and put one person on both sides of a split.
                log.info("Taking the photos and labels from %s.", files.shown(url))
                return list_labelled(replace(listing, url=url), columns)
    items = list(list_photos(listing, columns).items)
    if items and not items[0].columns:
        if columns.names:
            raise InputError("Labels in columns need a manifest as the source.")
        items = cvi_layout.labelled(items, listing) or _by_class_folder(items)
    classes = canonical(item.label for item in items)
    listing.items = [replace(item, label=classes[item.label]) for item in items]
    return listing


def _folder(listing: Listing) -> Iterator[Item]:
    for name, file in walk(listing.url, listing):
        if kind := litter(name):
            listing.pass_over(kind, name, file)
        elif archives.is_archive(name):
            yield from _archive(Item(name, file), f"{name}/", listing)
        else:
            yield Item(name, file)


def _archive(archive: Item, prefix: str, listing: Listing) -> Iterator[Item]:
    members = archives.members(archive, prefix, listing)
    yield from (listing.through_tar(archive, members) if archive.image.lower().endswith(archives.TARS) else members)


def _by_class_folder(items: list[Item]) -> list[Item]:
    """The class is a folder named for a severity, or else the first in which the photos differ."""
    splits = ("train", "val", "valid", "test")
    paths = [
        [name for name in item.image.split("/")[:-1] if name.lower() not in splits and not archives.is_archive(name)]
        for item in items
    ]
    while all(len(path) > 1 and path[0] == paths[0][0] and not severity(path[0]) for path in paths) and paths:
        paths = [path[1:] for path in paths]
    labels = (next(filter(severity, path), path[0] if path else "") for path in paths)
    return [replace(item, label=label) for item, label in zip(items, labels, strict=True)]
