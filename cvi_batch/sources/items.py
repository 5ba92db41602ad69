"""What a listing says about one photo. It holds no pixels, so it can travel in a task graph."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import date
from typing import Any, Protocol, Self

from cvi_batch.clinical import Reason, Status
from cvi_batch.dates import read_date
from cvi_batch.imaging.photo import Annotation, Photo
from cvi_batch.patients import Patient, patient_of, taken_in
from cvi_batch.redaction import without_secrets
from cvi_batch.storage import files
from cvi_batch.storage.hashes import Named, digest, photo_key

# File systems each have their own names for what shows a change.
SIGNS_OF_CHANGE = ("size", "ETag", "etag", "md5Hash", "CRC")
TIMES = ("mtime", "LastModified", "last_modified", "created", "Last-Modified")


@dataclass(frozen=True, slots=True)
class File:
    url: str = field(repr=False)  # it may be signed, and Dask logs the arguments of a task that fails
    version: str = ""  # changes when the content does; empty if there is no such file
    size: int = 0

    @classmethod
    def unseen(cls, url: str) -> Self:
        """One that could not be looked at, and may well be there."""
        return cls(url, "unseen")

    @property
    def exists(self) -> bool:
        return bool(self.version)

    def read(self) -> bytes:
        return files.read(self.url)

    def identity(self) -> Named:
        return Named("File", {"url": without_secrets(self.url), "version": self.version, "size": self.size})


def remote_file(url: str, details: Mapping[str, Any]) -> File:
    """From what fsspec says of it."""
    signs = [str(details[name]) for name in SIGNS_OF_CHANGE + TIMES if details.get(name) is not None]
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

    def __post_init__(self) -> None:
        object.__setattr__(self, "message", without_secrets(self.message))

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
    mask: File | None = None
    raters: tuple[Rater, ...] = ()
    columns: tuple[tuple[str, str], ...] = ()  # a manifest's row
    fault: Fault | None = None  # already known, so the photo is not read
    taken: date | None = None  # the day that its columns mean

    @property
    def patient(self) -> Patient | None:
        return patient_of(dict(self.columns)) if self.columns else None

    @property
    def is_listed(self) -> bool:
        """Whether a manifest has a row for it."""
        return "path" in dict(self.columns)

    @property
    def inputs(self) -> str | None:
        """Its columns, as outputs hold them."""
        return json.dumps(dict(self.columns)) if self.columns else None

    def key(self, source: str) -> int:
        return photo_key(source, self.image)

    def stamp(self, source: str) -> int:
        """Changes when the photo's row of scores could."""
        parts = source, self.image, self.file.version, self.mask.version if self.mask else None, self.columns
        if self.taken and read_date(taken_in(dict(self.columns))).is_ambiguous:  # so its columns do not say it all
            return digest(*parts, str(self.taken))
        return digest(*parts)

    def store_stamp(self) -> str:
        """Changes when its rows in a store could."""
        return f"{digest(self.stamp(''), self.label, tuple(rater.identity() for rater in self.raters)):016x}"
