"""List a source's photos, on the driver."""

import logging
from collections.abc import Iterator
from dataclasses import replace

from cvi_batch.errors import InputError
from cvi_batch.sources import archives, cvi_layout
from cvi_batch.sources.entries import Entry, Listing, Source, Tar
from cvi_batch.sources.folders import file_at, walk
from cvi_batch.sources.items import Item
from cvi_batch.sources.labels import LabelColumns, canonical, severity
from cvi_batch.sources.manifest import read_manifest
from cvi_batch.sources.tables import TABLES
from cvi_batch.storage import files

SPLIT_FOLDERS = ("train", "val", "valid", "test")

log = logging.getLogger(__name__)


def entries_of(source: Source, labels: LabelColumns | None = None) -> Iterator[Entry]:
    """Of a folder, an archive, a manifest or one photo. `labels` are given for training.

    A source that cannot be used is an error at once. The listing itself is done as the entries are asked for.
    """
    if source.url in source.exclude:
        raise InputError(f"{source.name} cannot be both the source and the output.")
    kind = files.kind(source.url)
    if not kind:
        raise InputError(f"The source {source.name} does not exist.")
    if kind == "directory":
        return cvi_layout.without_copies(_in_folder(source), source)
    if source.name.lower().endswith(TABLES):
        return read_manifest(source.url, labels)
    item = _one_file(source.url)
    if archives.is_archive(item.image):
        return cvi_layout.without_copies(_in_archive(item, "", source), source)
    return iter([item])


def one_photo(path: files.PathLike) -> Item:
    item = _one_file(files.url_of(path))
    if not item.file.exists:
        raise InputError(f"There is no photo at {files.shown(item.file.url)}.")
    return item


def _one_file(url: str) -> Item:
    return Item(files.shown(url).rpartition("/")[2], file_at(url))


def _in_folder(source: Source) -> Iterator[Entry]:
    for entry in walk(source):
        if isinstance(entry, Item) and archives.is_archive(entry.image):
            yield from _in_archive(entry, f"{entry.image}/", source)
        else:
            yield entry


def _in_archive(archive: Item, prefix: str, source: Source) -> Iterator[Entry]:
    members = archives.members(archive, prefix, source.limits)
    if archives.is_tar(archive.image):
        yield Tar(archive, cvi_layout.without_copies(members, source))
    else:
        yield from members


def list_labelled(source: Source, labels: LabelColumns) -> tuple[Source, Listing]:
    """The photos with their labels: a manifest's, the CVI layout's, or their class folders'.

    If the source is a folder that holds a manifest, that becomes the source.
    """
    source = _manifest_within(source) or source
    listing = Listing.of(entries_of(source, labels))
    items = listing.items
    is_from_manifest = all(item.columns for item in items)
    if not is_from_manifest:
        if labels.names:
            raise InputError("Labels in columns need a manifest as the source.")
        items = cvi_layout.labelled(listing, source) or _by_class_folder(items)
    classes = canonical(item.label for item in items)
    return source, replace(listing, items=[replace(item, label=classes[item.label]) for item in items])


def _manifest_within(source: Source) -> Source | None:
    """Going by folders would lose its patients, and put one person on both sides of a split."""
    if files.kind(source.url) == "directory":
        for suffix in TABLES:
            url = files.join(source.url, f"manifest{suffix}")
            if files.exists(url):
                log.info("Taking the photos and labels from %s.", files.shown(url))
                return replace(source, url=url)
    return None


def _by_class_folder(items: list[Item]) -> list[Item]:
    """The class is a folder named for a severity, or else the first in which the photos differ."""
    paths = [_folders_of(item) for item in items]
    while _start_in_one_folder(paths):
        paths = [folders[1:] for folders in paths]
    labelled = []
    for item, folders in zip(items, paths, strict=True):
        candidates = [folder for folder in folders if severity(folder)] or folders
        labelled.append(replace(item, label=candidates[0] if candidates else ""))
    return labelled


def _folders_of(item: Item) -> list[str]:
    """Those that could name a class."""
    *folders, _ = item.image.split("/")
    return [name for name in folders if name.lower() not in SPLIT_FOLDERS and not archives.is_archive(name)]


def _start_in_one_folder(paths: list[list[str]]) -> bool:
    """Whether all lie in folders within one, which is no severity."""
    if not all(len(folders) > 1 for folders in paths):
        return False
    outermost = {folders[0] for folders in paths}
    return len(outermost) == 1 and not severity(outermost.pop())
