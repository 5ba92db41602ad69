"""A source, the things that listing it comes upon, and the listing that they add up to.

Whatever reads a folder, an archive or a table says how much it `Held`, before anything is sorted or filtered. Each of
those must end as one `Item`, `PassedOver` or `WholeArchive`, and every run checks that they add up.
"""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

from cvi_batch.dates import Order
from cvi_batch.limits import Limits
from cvi_batch.redaction import as_one_line
from cvi_batch.sources.items import File, Item
from cvi_batch.storage import files
from cvi_batch.waiting import Patience


@dataclass(frozen=True)
class Source:
    url: str = field(repr=False)
    limits: Limits = field(default_factory=Limits)
    exclude: Collection[str] = ()  # our own outputs, where they lie inside it
    site: str = ""  # of its patients
    known_as: str | None = None  # the name under which the output has its photos already
    pattern: str = ""  # of its photos' paths
    dates: Order | None = None  # if its user has said

    @property
    def name(self) -> str:
        """As outputs call it."""
        return self.known_as or files.shown(self.url)

    @property
    def had_photos(self) -> bool:
        return bool(self.known_as)

    @cached_property
    def patience(self) -> Patience:
        return Patience(self.limits.silence)


@dataclass(frozen=True, slots=True)
class Held:
    """So many more files, members or rows were there."""

    count: int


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
class Notice:
    """Something that a person should know, though every photo has its row."""

    message: str


@dataclass(frozen=True)
class WholeArchive:
    """This archive has been listed to its end."""

    archive: Item


@dataclass(frozen=True)
class Tar:
    """Listing a tar means reading all of it. That waits until its `entries` are asked for, and can be done without."""

    archive: Item
    entries: Iterator[Entry]


type Entry = Held | Item | PassedOver | Problem | Notice | WholeArchive | Tar


@dataclass
class Listing:
    held: int = 0
    items: list[Item] = field(default_factory=list)
    passed_over: list[PassedOver] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    notices: list[str] = field(default_factory=list)
    whole_archives: list[Item] = field(default_factory=list)

    @classmethod
    def of(cls, entries: Iterable[Entry]) -> Self:
        listing = cls()
        listing.extend(entries)
        return listing

    def extend(self, entries: Iterable[Entry]) -> None:
        for entry in through_tars(entries):
            self.add(entry)

    def add(self, entry: Entry) -> None:
        match entry:
            case Held(count):
                self.held += count
            case Item():
                self.items.append(entry)
            case PassedOver():
                self.passed_over.append(entry)
            case Problem(message):
                self.problems.append(as_one_line(message))
            case Notice(message):
                self.notices.append(as_one_line(message))
            case WholeArchive(archive):
                self.whole_archives.append(archive)

    def passing_over(self, unwanted: Callable[[Item], bool], counted_as: PassedOver) -> Self:
        kept = [item for item in self.items if not unwanted(item)]
        return replace(self, items=kept, passed_over=self.passed_over + [counted_as] * (len(self.items) - len(kept)))

    def passed_over_by_kind(self) -> Counter[str]:
        return Counter(entry.kind for entry in self.passed_over)

    @property
    def files(self) -> int:
        """That the source holds, with the members of an archive in place of it."""
        return self.held - len(self.whole_archives)

    def unaccounted(self, rows: int, passed_over: Counter[str]) -> list[str]:
        """The problem, unless the output's rows and the counted exceptions are all that the source holds."""
        if rows + passed_over.total() == self.files:
            return []
        return [
            f"The source holds {self.files} files, but {rows} have a row and {passed_over.total()} were passed over. "
            "The next run will try the rest again."
        ]


def in_words(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{count} {name}" for name, count in counts.items()) or "nothing"


def through_tars(entries: Iterable[Entry]) -> Iterator[Entry]:
    for entry in entries:
        if isinstance(entry, Tar):
            yield from entry.entries
        else:
            yield entry
