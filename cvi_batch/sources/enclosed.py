"""A `manifest.csv` that lies in a folder or an archive says whose the photos around it are. It hides none of them."""

import os
import posixpath
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import accumulate
from typing import NamedTuple
from unicodedata import normalize

from cvi_batch.errors import InputError, Rejected
from cvi_batch.patients import patient_of
from cvi_batch.redaction import logger
from cvi_batch.sources.archives import is_archive
from cvi_batch.sources.columns import Record
from cvi_batch.sources.entries import Entry, Held, PassedOver, Problem, Source, Tar, WholeArchive, through_tars
from cvi_batch.sources.folders import MANIFESTS
from cvi_batch.sources.items import File, Item
from cvi_batch.sources.labels import LabelColumns
from cvi_batch.sources.litter import SYSTEM
from cvi_batch.sources.manifest import Find, Manifest, url_from
from cvi_batch.sources.tables import NoHeader
from cvi_batch.storage import files
from cvi_batch.storage.systems import is_remote

MOST_LINES = 4  # of a faulty manifest's problems, that go into the run's

log = logger(__name__)


class _Row(NamedTuple):
    manifest: Manifest
    cells: tuple[str, ...]  # far smaller than its record, of which there may be a million

    @property
    def record(self) -> Record:
        return dict(zip(filter(None, self.manifest.names), self.cells, strict=True))


@dataclass
class Enclosed:
    """The manifests of one folder, or of one archive."""

    source: Source
    labels: LabelColumns | None
    find: Find  # by a path within the source
    in_archive: bool = False
    waiting: dict[str, _Row] = field(default_factory=dict)  # the rows whose photos have not come yet, by their paths
    masks: set[str] = field(default_factory=set)
    archives: set[str] = field(default_factory=set)  # that rows name, or name photos in
    folders: set[str] = field(default_factory=set)  # that have had their manifest

    def applied_to(self, entries: Iterator[Entry]) -> Iterator[Entry]:
        """Each manifest has to come before its photos."""
        for entry in entries:
            match entry:
                case PassedOver(kind, path, File() as file) if self._is_manifest(path) and kind != SYSTEM:
                    yield replace(entry, file=None)
                    yield from self._take(path, file)
                case Tar(archive) if composed(archive.image) in self.archives:
                    yield from map(self._described, through_tars([entry]))
                case _:
                    yield self._described(entry) if self.folders else entry
        for path, row in self.waiting.items():  # late, archived, or somewhere else
            record = row.record
            yield from (Held(1), row.manifest.item(record, path, row.manifest.find(record["path"])))

    def _is_manifest(self, path: str) -> bool:
        folder, name = posixpath.split(path)
        return name.lower() in MANIFESTS and folder not in self.folders

    def _described(self, entry: Entry) -> Entry:
        """A row that names an archive speaks for all the photos in it."""
        if isinstance(entry, WholeArchive):
            self.waiting.pop(composed(entry.archive.image), None)
        if not isinstance(entry, Item):
            return entry
        path = composed(entry.image)
        if row := self.waiting.pop(path, None) or self.waiting.get(archive_of(path)):
            return replace(row.manifest.item(row.record, entry.image, entry.file), fault=entry.fault)
        return PassedOver("mask") if path in self.masks else entry

    def _take(self, path: str, file: File) -> Iterator[Entry]:
        """Only the source's own manifest can stop a night. Any other may have come with an upload."""
        folder = posixpath.dirname(path)
        try:
            manifest = self._read(path, file)
        except InputError as error:
            if isinstance(error, NoHeader) and not self.labels:
                log.warning("%s So it is taken for a note.", error)
            elif self.labels or self._is_the_sources_own(folder):
                raise
            else:
                yield Problem(f"{' '.join(error.args[:MOST_LINES])} Its photos are scored with no patient.")
            return
        self.folders.add(folder)
        yield from self._problems_with_dates(manifest, folder)
        for record in manifest.records():
            image = self._within(folder, record["path"])
            row = _Row(manifest, tuple(record.values()))
            first = self.waiting.setdefault(image, row)
            if first is not row and patient_of(first.record) != patient_of(record):
                yield Problem(f"{first.manifest.name} and {manifest.name} give {image} to different patients.")
            self.archives.add(archive_of(image))
            self.masks.update(self._within(folder, mask) for mask in manifest.masks_in(record))
        yield Held(manifest.comments)
        yield from [PassedOver("comment")] * manifest.comments

    def _problems_with_dates(self, manifest: Manifest, folder: str) -> Iterator[Problem]:
        yield from manifest.dates.problems()
        try:
            manifest.dates.check()
        except InputError as error:
            if self._is_the_sources_own(folder):
                raise
            manifest.taken = ""  # its photos keep their patients, and go by the day that they were first seen
            yield Problem(str(error))

    def _is_the_sources_own(self, folder: str) -> bool:
        return not folder and not self.in_archive

    def _read(self, path: str, file: File) -> Manifest:
        folder = posixpath.dirname(path)

        def find(named: str) -> File:
            return self.find(named if self._is_the_sources_own(folder) else self._within(folder, named))

        def image_of(record: Record) -> str:
            """It also raises for any path that is not allowed."""
            for mask in manifest.masks_in(record):
                self._within(folder, mask)
            return self._within(folder, record["path"])

        try:
            manifest = Manifest(file, f"{self.source.name}/{path}", find, self.labels, self.source.dates)
        except (Rejected, OSError) as error:
            raise InputError(f"{self.source.name}/{path} cannot be read: {error}.") from error
        manifest.check(image_of)
        return manifest

    def _within(self, folder: str, path: str) -> str:
        """A path of the manifest in this folder, as the listing of the source has it."""
        if self._is_the_sources_own(folder):
            return composed(self._from_the_top(path))
        relative = posixpath.normpath(path.replace("\\", "/"))
        if is_remote(path) or relative.startswith(("/", "../")):
            raise InputError(f"The manifest in {self.source.name}/{folder} names {path}, which is outside its folder.")
        return composed(posixpath.join(folder, relative))

    def _from_the_top(self, path: str) -> str:
        top, url = f"{self.source.url}/", url_from(self.source.url, path)
        if not url.startswith(top) and not is_remote(url):  # the source's own path has no links in it
            url = os.path.realpath(url)
        is_inside = url.startswith(top)
        return url.removeprefix(top) if is_inside else files.shown(path).replace("\\", "/").removeprefix("./")


def archive_of(path: str) -> str:
    """The start of a path that names an archive, if any does."""
    starts = accumulate(path.split("/"), lambda folder, name: f"{folder}/{name}")
    return next(filter(is_archive, starts), "")


def composed(path: str) -> str:
    return path if path.isascii() else normalize("NFC", path)
