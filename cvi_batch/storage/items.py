"""What a listing says about one photo. It holds no pixels, so it can travel in a task graph."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from hashlib import blake2b
from typing import Protocol

from cvi_batch.imaging.photo import Annotation
from cvi_batch.storage import files


def digest(*parts: object) -> int:
    """A 63-bit hash that is the same in every process."""
    return int.from_bytes(blake2b(ascii(parts).encode(), digest_size=8).digest()) >> 1


@dataclass(frozen=True, slots=True)
class File:
    url: str
    version: str  # changes when the content does

    def read(self) -> bytes:
        return files.read(self.url)


class Marks(Protocol):
    """Patch labels, not yet read. Its `repr` changes when they do."""

    def read(self) -> Annotation: ...


@dataclass(frozen=True, slots=True)
class Fault:
    status: str
    reason: str
    message: str


@dataclass(frozen=True, slots=True)
class Item:
    image: str
    file: File
    label: str = ""
    patient: str = ""
    mask: File | None = None
    marks: Marks | None = None
    columns: tuple[tuple[str, str], ...] = ()  # a manifest's row
    fault: Fault | None = None  # already known, so the photo is not read

    def stamp(self, source: str) -> int:
        """Changes when the photo's row of scores could."""
        return digest(source, self.image, self.file.version, self.mask and self.mask.version, self.columns)


@dataclass
class Listing:
    """A source's photos. The tallies are complete once `items` has been run through."""

    source: str
    items: Iterable[Item] = ()
    passed_over: Counter[str] = field(default_factory=Counter)  # files that are no photos, by kind
    problems: list[str] = field(default_factory=list)  # parts of the source that could not be listed
