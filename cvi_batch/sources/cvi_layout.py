"""The CVI data set's own layout: imagedata/<band>/ beside imagePatch-labels<size>/<band>/."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from hashlib import sha256
from pathlib import PurePosixPath

import numpy as np

from cvi_batch.clinical import Concept, Reason
from cvi_batch.errors import Rejected
from cvi_batch.imaging.canvas import HEIGHT, WIDTH
from cvi_batch.imaging.grid import Grid
from cvi_batch.imaging.photo import Annotation, Photo
from cvi_batch.sources.entries import Entry, Listing, PassedOver, Source
from cvi_batch.sources.folders import file_at
from cvi_batch.sources.items import File, Item
from cvi_batch.storage.hashes import Named

PHOTO = re.compile(r"(?P<root>.*)/imagedata/(?P<band>[1-5])/(?P<name>[^/]+)")
EXTRA = re.compile(r"/imagedata/datasets(\.rar$|/)")
SIZES = (15, 25, 50)


@dataclass(frozen=True, slots=True)
class PatchLists:
    """For each grid size, a file of the patch numbers that have one mark."""

    mark: int
    lists: tuple[tuple[int, File], ...]

    def identity(self) -> Named:
        lists = tuple((size, file.identity()) for size, file in self.lists)
        return Named("PatchLists", {"concept": self.mark, "lists": lists})

    def read(self, photo: Photo) -> Annotation:
        maps = {size: np.zeros((HEIGHT, WIDTH), np.uint8) for size in SIZES}
        for size, file in self.lists:
            grid = Grid(WIDTH, HEIGHT, size)
            marks = np.zeros(len(grid), np.uint8)
            for word in re.findall(r"[^\s,;]+", file.read().decode("utf-8-sig", "replace")):
                if not (word.isdecimal() and 1 <= int(word) <= len(grid)):
                    message = f"Its {size} px label file lists '{word}', not a patch from 1 to {len(grid)}."
                    raise Rejected(Reason.BAD_LABELS, message)
                marks[int(word) - 1] = self.mark
            maps[size] = grid.paint(marks)
        return Annotation(maps)


def labelled(listing: Listing, source: Source) -> list[Item]:
    """The items with their severities and patch labels, or nothing if the source is not in this layout."""
    places = [PHOTO.fullmatch(f"{source.url}/{item.image}") for item in listing.items]
    if not any(places):
        return []
    notes = {f"{source.url}/{entry.path}": entry.file for entry in listing.passed_over}

    def label_file(url: str) -> File | None:
        # With imagedata itself as the source, the labels lie outside it, and were not listed.
        return notes.get(url) if url.startswith(f"{source.url}/") else file_at(url)

    def with_labels(item: Item, root: str, band: str, name: str) -> Item:
        lists = []
        for size in SIZES:
            file = label_file(f"{root}/imagePatch-labels{size}/{band}/{PurePosixPath(name).stem}.txt")
            if file and file.exists:
                lists.append((size, file))
        raters = (PatchLists(int(band), tuple(lists)),) if lists else ()
        return replace(item, label=Concept.of_mark(int(band)).severity, raters=raters)

    pairs = zip(listing.items, places, strict=True)
    return [with_labels(item, **place.groupdict()) if place else item for item, place in pairs]


def without_copies(entries: Iterator[Entry], source: Source) -> Iterator[Entry]:
    """Pass over the download's `datasets` extras, where they only repeat a photo of the band folders."""
    originals, extras = [], []
    for entry in entries:
        if isinstance(entry, Item) and "imagedata" in (path := f"{source.url}/{entry.image}"):
            if EXTRA.search(path):
                extras.append(entry)
                continue
            if PHOTO.fullmatch(path):
                originals.append(entry.file)
        yield entry
    if not extras:
        return
    known = {_hash(file) for file in originals if file.size <= source.limits.file_bytes} - {None}
    sizes = {file.size for file in originals}
    for item in extras:
        is_copy = item.image.endswith(".rar") or (item.file.size in sizes and _hash(item.file) in known)
        yield PassedOver("copy in the CVI download") if known and is_copy else item


def _hash(file: File) -> bytes | None:
    try:
        return sha256(file.read()).digest()
    except OSError, Rejected:  # the photo's own row will say so
        return None
