"""What a listing says about one photo. It holds no pixels, so it can travel in a task graph."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field
from hashlib import blake2b
from typing import Any, Protocol

from cvi_batch.imaging.photo import Annotation, Photo
from cvi_batch.limits import Limits
from cvi_batch.storage import files


def digest(*parts: object) -> int:
    """A 63-bit hash that is the same in every process."""
    return int.from_bytes(blake2b(ascii(parts).encode(), digest_size=8).digest()) >> 1


@dataclass(frozen=True, slots=True)
class File:
    url: str
    version: str = ""  # changes when the content does; empty if the file could not be looked at
    size: int = 0

    def read(self) -> bytes:
        return files.read(self.url)


def remote_file(url: str, details: Mapping[str, Any]) -> File:
    """File systems each have their own name for what shows a change."""
    signs = ("size", "ETag", "etag", "md5Hash", "CRC", "mtime", "LastModified", "last_modified", "created")
    known = [details[name] for name in signs if details.get(name) is not None]
    return File(url, "-".join(map(str, known[:2])) or "unknown", details.get("size") or 0)


class Marks(Protocol):
    """One rater's patch labels, not yet read. Its `repr` changes when they do."""

    def read(self, photo: Photo) -> Annotation: ...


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
    marks: tuple[Marks, ...] = ()
    columns: tuple[tuple[str, str], ...] = ()  # a manifest's row
    fault: Fault | None = None  # already known, so the photo is not read

    def key(self, source: str) -> int:
        return digest(source, self.image)

    def stamp(self, source: str) -> int:
        """Changes when the photo's row of scores could."""
        return digest(source, self.image, self.file.version, self.mask and self.mask.version, self.columns)


@dataclass
class Listing:
    """A source's photos. The tallies are complete once `items` has been run through."""

    url: str
    limits: Limits = field(default_factory=Limits)
    exclude: Collection[str] = ()  # our own outputs, where they lie inside the source
    items: Iterable[Item] = ()
    passed_over: Counter[str] = field(default_factory=Counter)  # files that get no row, by kind
    problems: list[str] = field(default_factory=list)  # parts of the source that could not be listed
    whole: list[int] = field(default_factory=list)  # keys of archives that were listed to their end
    # Lets a caller that already knows a tar's photos spare reading through it again.
    through_tar: Callable[[Item, Iterable[Item]], Iterable[Item]] = lambda _, members: members

    notes: dict[str, File] = field(default_factory=dict)  # the CVI layout's label files, by path

    def pass_over(self, kind: str, name: str, file: File) -> None:
        self.passed_over[kind] += 1
        if "imagePatch-labels" in name:
            self.notes[name] = file

    @property
    def source(self) -> str:
        return files.shown(self.url)
