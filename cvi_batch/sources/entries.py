"""A source, the things that listing it comes upon, and the listing that they add up to."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Self

from cvi_batch.limits import Limits
from cvi_batch.sources.items import File, Item
from cvi_batch.storage import files


@dataclass(frozen=True)
class Source:
    url: str
    limits: Limits = field(default_factory=Limits)
    exclude: Collection[str] = ()  # our own outputs, where they lie inside it

    @property
    def name(self) -> str:
        """As outputs call it."""
        return files.shown(self.url)


@dataclass(frozen=True, slots=True)
class PassedOver:
    """A file that gets no row, and is only counted."""

    kind: str
    path: str = ""
    file: File | None = None


@dataclass(frozen=True)
class Problem:
    """A part of the source that could not be listed."""

    message: str


@dataclass(frozen=True)
class WholeArchive:
    """This archive has been listed to its end."""

    archive: Item


@dataclass(frozen=True)
class Tar:
    """Listing a tar means reading all of it. That waits until its `entries` are asked for, and can be done without."""

    archive: Item
    entries: Iterator["Entry"]


Entry = Item | PassedOver | Problem | WholeArchive | Tar


@dataclass(frozen=True)
class Listing:
    items: list[Item]
    passed_over: list[PassedOver]
    problems: list[str]
    whole_archives: list[Item]

    @classmethod
    def of(cls, entries: Iterable[Entry]) -> Self:
        listing = cls([], [], [], [])
        for entry in _through_tars(entries):
            match entry:
                case Item():
                    listing.items.append(entry)
                case PassedOver():
                    listing.passed_over.append(entry)
                case Problem(message):
                    listing.problems.append(message)
                case WholeArchive(archive):
                    listing.whole_archives.append(archive)
        return listing

    def passed_over_by_kind(self) -> Counter[str]:
        return Counter(entry.kind for entry in self.passed_over)


def _through_tars(entries: Iterable[Entry]) -> Iterator[Entry]:
    for entry in entries:
        if isinstance(entry, Tar):
            yield from entry.entries
        else:
            yield entry
