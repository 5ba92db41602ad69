"""The CVI data set's own layout: imagedata/<band>/ beside imagePatch-labels<size>/<band>/."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from hashlib import sha256
from pathlib import PurePosixPath

import numpy as np

from cvi_batch.clinical import SEVERITY_OF
from cvi_batch.errors import Rejected
from cvi_batch.imaging.canvas import HEIGHT, WIDTH
from cvi_batch.imaging.grid import Grid
from cvi_batch.imaging.photo import Annotation, Photo
from cvi_batch.sources.folders import file_at
from cvi_batch.sources.items import File, Item, Listing

PHOTO = re.compile(r"(.*)/imagedata/([1-5])/([^/]+)")
EXTRA = re.compile(r"/imagedata/datasets(\.rar$|/)")
SIZES = (15, 25, 50)


@dataclass(frozen=True, slots=True)
class PatchLists:
    """For each grid size, a file of the patch numbers that show one concept."""

    concept: int
    lists: tuple[tuple[int, File], ...]

    def read(self, photo: Photo) -> Annotation:
        maps = {size: np.zeros((HEIGHT, WIDTH), np.uint8) for size in SIZES}
        for size, file in self.lists:
            grid = Grid(WIDTH, HEIGHT, size)
            words = re.findall(r"[^\s,;]+", file.read().decode("utf-8-sig", "replace"))
            for word in words:
                if not (word.isdecimal() and 1 <= int(word) <= len(grid)):
                    raise Rejected(
                        "bad_labels", f"Its {size} px label file lists '{word}', not a patch from 1 to {len(grid)}."
                    )
            listed = np.isin(np.arange(1, len(grid) + 1), [int(word) for word in words])
            maps[size] = grid.paint(listed.astype(np.uint8) * self.concept)
        return Annotation(maps)


def _path(item: Item, listing: Listing) -> str:
    return f"{listing.url}/{item.image}"


def labelled(items: list[Item], listing: Listing) -> list[Item]:
    """The items with their severities and patch labels, or nothing if the source is not in this layout."""
    places = [PHOTO.fullmatch(_path(item, listing)) for item in items]

    def label(item: Item, root: str, band: str, name: str) -> Item:
        lists = []
        for size in SIZES:
            path = f"{root}/imagePatch-labels{size}/{band}/{PurePosixPath(name).stem}.txt"
            # With imagedata itself as the source, the labels lie outside it.
            inside = path.removeprefix(f"{listing.url}/")
            if (file := listing.notes.get(inside, File("")) if inside != path else file_at(path)).version:
                lists.append((size, file))
        marks = (PatchLists(int(band), tuple(lists)),) if lists else ()
        return replace(item, label=SEVERITY_OF[int(band) - 1], marks=marks)

    pairs = zip(items, places, strict=True)
    return [label(item, *place.groups()) if place else item for item, place in pairs] if any(places) else []


def without_copies(items: Iterator[Item], listing: Listing) -> Iterator[Item]:
    """Pass over the download's `datasets` extras, where they only repeat a photo of the band folders."""
    originals, extras = [], []
    for item in items:
        if "imagedata" in (path := _path(item, listing)):
            if EXTRA.search(path):
                extras.append(item)
                continue
            if PHOTO.fullmatch(path):
                originals.append(item.file)
        yield item
    known = {_hash(file) for file in originals if extras and file.size <= listing.limits.file_bytes} - {None}
    sizes = {file.size for file in originals}
    for item in extras:
        if known and (item.image.endswith(".rar") or (item.file.size in sizes and _hash(item.file) in known)):
            listing.passed_over["copy in the CVI download"] += 1
        else:
            yield item


def _hash(file: File) -> bytes | None:
    try:
        return sha256(file.read()).digest()
    except (OSError, Rejected):  # the photo's own row will say so
        return None
