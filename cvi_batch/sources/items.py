"""What a listing says about one photo. It holds no pixels, so it can travel in a task graph."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Protocol, Self

from cvi_batch.clinical import Reason, Status
from cvi_batch.imaging.photo import Annotation, Photo
from cvi_batch.storage import files
from cvi_batch.storage.hashes import Named, digest, photo_key

# File systems each have their own names for what shows a change.
SIGNS_OF_CHANGE = ("size", "ETag", "etag", "md5Hash", "CRC", "mtime", "LastModified", "last_modified", "created")


@dataclass(frozen=True, slots=True)
class File:
    url: str
    version: str = ""  # changes when the content does; empty if the file could not be looked at
    size: int = 0

    @property
    def exists(self) -> bool:
        return bool(self.version)

    def read(self) -> bytes:
        return files.read(self.url)

    def identity(self) -> Named:
        return Named("File", {"url": self.url, "version": self.version, "size": self.size})


def remote_file(url: str, details: Mapping[str, Any]) -> File:
    """From what fsspec says of it."""
    signs = [str(details[name]) for name in SIGNS_OF_CHANGE if details.get(name) is not None]
    return File(url, "-".join(signs[:2]) or "unknown", details.get("size") or 0)


class Rater(Protocol):
    """One rater's patch labels on one photo, not yet read."""

    def read(self, photo: Photo) -> Annotation: ...

    def identity(self) -> Named:
        """Changes when the labels do."""


@dataclass(frozen=True, slots=True)
class Fault:
    """Why a photo has no grade or no features."""

    reason: Reason
    message: str

    @classmethod
    def usual(cls, reason: Reason) -> Self:
        return cls(reason, reason.message)

    @property
    def status(self) -> Status:
        return self.reason.status


@dataclass(frozen=True, slots=True)
class Item:
    image: str  # its name within its source
    file: File
    label: str = ""
    patient: str = ""
    mask: File | None = None
    raters: tuple[Rater, ...] = ()
    columns: tuple[tuple[str, str], ...] = ()  # a manifest's row
    fault: Fault | None = None  # already known, so the photo is not read

    def key(self, source: str) -> int:
        return photo_key(source, self.image)

    def stamp(self, source: str) -> int:
        """Changes when the photo's row of scores could."""
        return digest(source, self.image, self.file.version, self.mask.version if self.mask else None, self.columns)

    def store_stamp(self) -> str:
        """Changes when its rows in a store could."""
        return f"{digest(self.stamp(''), self.label, tuple(rater.identity() for rater in self.raters)):016x}"
