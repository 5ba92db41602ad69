"""Which of a source's photos tonight's run has to read."""

import io
from array import array
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

import numpy as np

from cvi_batch.sources.items import Item, Listing
from cvi_batch.storage import files
from cvi_batch.storage.forgotten import Forgotten


@dataclass
class Plan:
    """Only the photos to read are kept whole. Of the rest, however many, only a key is."""

    listing: Listing
    done: set[int]
    forgotten: Forgotten
    tars: str  # the folder that remembers what each tar holds
    todo: list[Item] = field(default_factory=list)
    found: "array[int]" = field(default_factory=lambda: array("q"))
    _listed: dict[str, np.ndarray] = field(default_factory=dict)

    def make(self) -> None:
        self.listing.through_tar = self._through_tar
        source = self.listing.source
        for item in self.listing.items:
            key, stamp = item.key(source), item.stamp(source)
            if self.forgotten.covers(item.patient, (key, stamp)):
                self.listing.passed_over["forgotten"] += 1
                continue
            self.found.append(key)
            if stamp not in self.done:
                self.todo.append(item)
        self.done = set()

    def _through_tar(self, archive: Item, members: Iterable[Item]) -> Iterator[Item]:
        """Listing a tar means reading all of it, so the hashes of its photos are kept for later nights."""
        source = self.listing.source
        url = f"{self.tars}/{archive.stamp(source):016x}.npy"
        try:
            keys, stamps = np.load(io.BytesIO(files.read(url))).tolist()
        except (FileNotFoundError, ValueError, EOFError):
            pass
        else:
            if self.done.issuperset(stamps):
                self.found.extend(keys)
                return
        listed = []
        for item in members:
            listed.append((item.key(source), item.stamp(source)))
            yield item
        if archive.key(source) in self.listing.whole:
            self._listed[url] = np.array(listed, np.int64).reshape(-1, 2).T

    def remember_tars(self) -> None:
        for url, hashes in self._listed.items():
            with files.publish(url) as file:
                np.save(file, hashes)
