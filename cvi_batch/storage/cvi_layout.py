"""The CVI data set's own layout: imagedata/<band>/ beside imagePatch-labels<size>/<band>/."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from hashlib import sha256
from pathlib import PurePosixPath

import numpy as np

from cvi_batch.errors import Rejected
from cvi_batch.imaging.canvas import HEIGHT, WIDTH
from cvi_batch.imaging.grid import Grid
from cvi_batch.imaging.photo import Annotation
from cvi_batch.methods.cvi import SEVERITY_OF
from cvi_batch.storage.folders import file_at
from cvi_batch.storage.items import File, Item, Listing

PHOTO = re.compile(r"(.*)/imagedata/([1-5])/([^/]+)")
EXTRA = re.compile(r"/imagedata/datasets(\.rar$|/)")
SIZES = (15, 25, 50)


@dataclass(frozen=True, slots=True)
class PatchLists:
    """For each grid size, a file of the patch numbers that show one concept."""

    concept: int
    lists: tuple[tuple[int, File], ...]

    def read(self) -> Annotation:
        maps = {size: np.zeros((HEIGHT, WIDTH), np.uint8) for size in SIZES}
        for size, file in self.lists:
            grid = Grid(WIDTH, HEIGHT, size)
            words = re.findall(r"[^\s,;]+", file.read().decode("utf-8-sig", "replace"))
            for word in words:
                if not (word.isdecimal() and 1 <= int(word) <= len(grid)):
                    raise Rejected(
                        "bad_labels", f"{file.url} lists '{word}', not a patch from 1 to {len(grid)}."
                    )
            listed = np.isin(np.arange(1, len(grid) + 1), [int(word) for word in words])
            maps[size] = grid.paint(listed.astype(np.uint8) * self.concept)
        return Annotation(maps)


def labelled(item: Item) -> Item | None:
    """The item with its severity and patch labels, if it lies in this layout."""
    if not (found := PHOTO.fullmatch(item.file.url)):
        return None
    root, band, stem = found[1], int(found[2]), PurePosixPath(found[3]).stem
    lists = [(size, file_at(f"{root}/imagePatch-labels{size}/{band}/{stem}.txt")) for size in SIZES]
    present = tuple((size, file) for size, file in lists if file.version)
    return Item(
        item.image, item.file, SEVERITY_OF[band - 1], marks=PatchLists(band, present) if present else None
    )


def without_copies(items: Iterator[Item], listing: Listing) -> Iterator[Item]:
    """Pass over the download's `datasets` extras, where they only repeat a photo of the band folders."""
    originals: dict[str, list[File]] = defaultdict(list)
    extras = []
    for item in items:
        if EXTRA.search(item.file.url):
            extras.append(item)
            continue
        if found := PHOTO.fullmatch(item.file.url):
            originals[found[1]].append(item.file)
        yield item
    roots = {EXTRA.split(item.file.url)[0] for item in extras}
    known = {_hash(file) for root in roots for file in originals[root]} - {None}
    for item in extras:
        if known and (item.file.url.endswith(".rar") or _hash(item.file) in known):
            listing.passed_over["copy in the CVI download"] += 1
        else:
            yield item


def _hash(file: File) -> bytes | None:
    try:
        return sha256(file.read()).digest()
    except OSError:  # the photo's own row will say so
        return None
