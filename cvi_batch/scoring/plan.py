"""Which of a source's photos tonight's run has to read."""

import io
from array import array
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from cvi_batch.sources.entries import Entry, Listing, PassedOver, Tar, WholeArchive
from cvi_batch.sources.items import Item
from cvi_batch.storage import files
from cvi_batch.storage.forgotten import Forgotten


class TarContents(NamedTuple):
    """Listing a tar means reading all of it, so the hashes of its photos are kept for later nights."""

    keys: list[int]
    stamps: list[int]


@dataclass(frozen=True)
class Plan:
    """Only the photos to read are kept whole. Of the rest, however many, only a key is."""

    listing: Listing  # its items are those to read
    found: np.ndarray  # the keys of all the source's photos
    tars: dict[str, TarContents]  # those that were listed tonight, by where to keep them

    def remember_tars(self) -> None:
        for url, contents in self.tars.items():
            with files.publish(url) as file:
                np.save(file, np.array(contents, np.int64))


def make_plan(entries: Iterable[Entry], source: str, done: set[int], forgotten: Forgotten, out: str) -> Plan:
    """`done` has the stamps of the photos that need not be read again."""
    kept: list[Entry] = []
    found = array("q")
    tars = {}

    def take(entry: Entry) -> None:
        if not isinstance(entry, Item):
            kept.append(entry)
            return
        key, stamp = entry.key(source), entry.stamp(source)
        if forgotten.has_listed(entry.patient, (key, stamp)):
            kept.append(PassedOver("forgotten"))
            return
        found.append(key)
        if stamp not in done:
            kept.append(entry)

    def take_tar(tar: Tar) -> None:
        url = f"{out}/archives/{tar.archive.stamp(source):016x}.npy"
        known = _recalled(url)
        if known and done.issuperset(known.stamps):
            found.extend(known.keys)
            return
        inside = list(tar.entries)
        for entry in inside:
            take(entry)
        if any(isinstance(entry, WholeArchive) for entry in inside):
            items = [entry for entry in inside if isinstance(entry, Item)]
            tars[url] = TarContents([item.key(source) for item in items], [item.stamp(source) for item in items])

    for entry in entries:
        if isinstance(entry, Tar):
            take_tar(entry)
        else:
            take(entry)
    return Plan(Listing.of(kept), np.array(found, np.int64), tars)


def _recalled(url: str) -> TarContents | None:
    try:
        return TarContents(*np.load(io.BytesIO(files.read(url))).tolist())
    except (FileNotFoundError, ValueError, EOFError):
        return None
