"""Which of a source's photos tonight's run has to read."""

import json
from array import array
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from cvi_batch.clinical import Status
from cvi_batch.errors import Damaged, OutOfTime
from cvi_batch.sources.entries import Entry, Held, Listing, PassedOver, Problem, Tar, WholeArchive
from cvi_batch.sources.items import Item
from cvi_batch.storage import files
from cvi_batch.storage.forgotten import Forgotten
from cvi_batch.storage.results import Results
from cvi_batch.waiting import Deadline

FORGOTTEN = PassedOver("forgotten")


class TarContents(NamedTuple):
    """Listing a tar means reading all of it, so the hashes of its photos are kept for later nights."""

    keys: list[int]
    stamps: list[int]
    passed_over: dict[str, int]


@dataclass
class Plan:
    """Only the photos to read are kept whole. Of the rest, however many, only a key is."""

    source: str
    results: Results
    done: set[int]  # the stamps of the photos that need not be read again
    forgotten: Forgotten
    listing: Listing = field(default_factory=Listing)  # its items are those to read
    found: array = field(default_factory=lambda: array("q"))  # the keys of all the source's photos
    of_forgotten_patients: dict[int, Item] = field(default_factory=dict)  # by key
    tars: dict[str, TarContents] = field(default_factory=dict)  # those that were listed tonight, by where to keep them

    def take_all(self, entries: Iterable[Entry], deadline: Deadline) -> None:
        try:
            for entry in entries:
                self._take(entry)
                if not isinstance(entry, Held):  # which its files have yet to follow
                    deadline.check()
        except OutOfTime:
            self.listing.add(Problem("The run reached its time limit before the source was listed to its end."))

    def remember_tars(self) -> None:
        for url, contents in self.tars.items():
            files.write(url, json.dumps(contents._asdict()))

    def _take(self, entry: Entry) -> None:
        if isinstance(entry, Tar):
            self._take_tar(entry)
        elif isinstance(entry, Item):
            self._take_photo(entry)
        else:
            self.listing.add(entry)

    def _take_photo(self, item: Item) -> None:
        key, stamp = item.key(self.source), item.stamp(self.source)
        if self.forgotten.has_patient(dict(item.columns), self.source):
            self.of_forgotten_patients[key] = item
            self.listing.add(FORGOTTEN)
        elif self.forgotten.has_any([key, stamp]):
            self.listing.add(FORGOTTEN)
        else:
            self.found.append(key)
            is_archived = not item.file.exists and hash((key, item.inputs)) in self._settled
            if stamp not in self.done and not is_archived:
                self.listing.add(item)

    @cached_property
    def _settled(self) -> set[int]:
        """A hash of the key and the manifest's row of each photo that has a grade, or was rejected."""
        rows = (row for table in self.results.current(["key", "inputs", "status"]) for row in table.to_pylist())
        return {hash((row["key"], row["inputs"])) for row in rows if row["status"] != Status.FAILED}

    def _take_tar(self, tar: Tar) -> None:
        url = f"{self.results.url}/archives/{tar.archive.stamp(self.source):016x}.json"
        known = _recalled(url)
        if known and self.done.issuperset(known.stamps):
            self.found.extend(known.keys)
            litter = [PassedOver(kind) for kind in Counter(known.passed_over).elements()]
            self.listing.extend([Held(len(known.keys) + len(litter)), *litter, WholeArchive(tar.archive)])
            return
        entries = list(tar.entries)
        for entry in entries:
            self._take(entry)
        inside = Listing.of(entries)
        if inside.whole_archives and not inside.problems:
            keys = [item.key(self.source) for item in inside.items]
            stamps = [item.stamp(self.source) for item in inside.items]
            self.tars[url] = TarContents(keys, stamps, inside.passed_over_by_kind())


def _recalled(url: str) -> TarContents | None:
    try:
        return TarContents(**files.read_json(url))
    except FileNotFoundError, Damaged:
        return None
