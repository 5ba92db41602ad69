"""List a source's photos, on the driver."""

import logging
from collections.abc import Collection, Iterator
from dataclasses import replace
from pathlib import Path

from cvi_batch.errors import InputError
from cvi_batch.storage import cvi_layout, files
from cvi_batch.storage.folders import file_at, litter, printable, walk
from cvi_batch.storage.items import Item, Listing
from cvi_batch.storage.labels import canonical, severity
from cvi_batch.storage.manifest import read_manifest

log = logging.getLogger(__name__)


def list_photos(source: files.PathLike, exclude: Collection[str] = ()) -> Listing:
    """Every photo in a folder or manifest, or one photo. `exclude` names our own outputs."""
    url = files.url_of(source)
    listing = Listing(printable(url))
    if not files.exists(url):
        raise InputError(f"The source {listing.source} does not exist.")
    if url in exclude:
        raise InputError(f"{listing.source} cannot be both the source and the output.")
    if Path(url).is_dir():
        listing.items = cvi_layout.without_copies(_folder(url, listing, exclude), listing)
    elif url.lower().endswith(".csv"):
        listing.items = read_manifest(url)
    else:
        listing.items = [Item(printable(Path(url).name), file_at(url))]
    return listing


def list_labelled(source: files.PathLike, exclude: Collection[str] = ()) -> Listing:
    """The photos with their labels: a manifest's, the CVI layout's, or their class folders'."""
    if files.exists(manifest := f"{files.url_of(source)}/manifest.csv"):
        # Going by folders would lose its patients, and put one person on both sides of a split.
        log.info("Taking the photos and labels from %s.", manifest)
        source = manifest
    listing = list_photos(source, exclude)
    items = list(listing.items)
    in_layout = [None if item.columns else cvi_layout.labelled(item) for item in items]
    if any(in_layout):
        items = [labelled or item for labelled, item in zip(in_layout, items, strict=True)]
    else:
        items = [item if item.columns else replace(item, label=_class_folder(item.image)) for item in items]
    classes = canonical(item.label for item in items)
    listing.items = [replace(item, label=classes[item.label]) for item in items]
    return listing


def _folder(url: str, listing: Listing, exclude: Collection[str]) -> Iterator[Item]:
    for name, file in walk(url, listing, exclude):
        if kind := litter(name):
            listing.passed_over[kind] += 1
        else:
            yield Item(name, file)


def _class_folder(image: str) -> str:
    """The first folder that names a class: `train/severe/x.jpg` is severe."""
    folders = [
        name for name in image.split("/")[:-1] if name.lower() not in ("train", "val", "valid", "test")
    ]
    return next(filter(severity, folders), folders[0] if folders else "")
