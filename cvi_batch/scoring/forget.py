"""Remove a photo or a patient from results and stores, for good."""

import json
import logging
import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from cvi_batch.errors import InputError
from cvi_batch.scoring.publish import last_run, publish
from cvi_batch.sources.items import digest
from cvi_batch.storage import files
from cvi_batch.storage.forgotten import Forgotten, content_mark, patient_mark
from cvi_batch.storage.locks import locked
from cvi_batch.storage.results import Results, read_tables
from cvi_batch.storage.store import EXTRAS
from cvi_batch.storage.store_writer import StoreWriter

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Record:
    """One row of results or of a store."""

    source: str
    image: str
    patient: str
    sha256: str
    is_photo: bool
    key: int
    stamp: int | None = None


@files.storage_errors()
def forget(
    folders: files.PathLike | Sequence[files.PathLike],
    *,
    image: str | None = None,
    patient: str | None = None,
    source: files.PathLike | None = None,
    undo: bool = False,
) -> int:
    """Remove a photo, or all of a patient's, from results folders and stores. Returns how many were removed.

    Later runs pass over them, and over any new photo of that patient, until the same request is made with `undo`.
    """
    if bool(image) == bool(patient and patient.strip()):
        raise InputError("Name either an image or a patient.")
    urls = list(dict.fromkeys(map(files.url_of, [folders] if isinstance(folders, str | os.PathLike) else folders)))
    where = files.shown(files.url_of(source)) if source else None
    request = f"{patient_mark(patient) if patient else digest(where, image):016x}"
    targets = [_target(url) for url in urls]

    def named(record: Record) -> bool:
        if patient:
            return record.patient.strip().casefold() == patient.strip().casefold()
        return image in (record.image, f"'{record.image}") and where in (None, record.source)

    with ExitStack() as stack:
        for target in targets:
            stack.enter_context(locked(target.home))
        found = [[record for record in target.records() if named(record)] for target in targets]
        if not any(found) and not any(request in Forgotten.at(target.home).requests for target in targets):
            raise InputError(f"No such {'patient' if patient else 'image'} is in {', '.join(map(files.shown, urls))}.")
        for records in found:
            if image and len(sources := sorted({record.source for record in records})) > 1:
                raise InputError(f"That image is in several sources. Choose one with --source: {', '.join(sources)}.")
        for target, records in zip(targets, found, strict=True):
            requests = Forgotten.at(target.home).requests
            marks = {
                *requests.pop(request, []),
                *_marks(target, records),
                *([patient_mark(patient)] if patient else []),
            }
            # The marks go first: if the rest is cut short, nothing comes back, and the command can be run again.
            Forgotten(requests if undo else requests | {request: sorted(marks)}).save(target.home)
            if not undo:
                target.purge({record.key for record in records})
    removed = 0 if undo else sum(len({record.key for record in records}) for records in found)
    log.info(
        "Later runs will read them again."
        if undo
        else f"Removed {removed} photos. The uploads themselves are untouched."
    )
    return removed


def _marks(target: "_Scores | _Features", records: list[Record]) -> Iterator[int]:
    keys, hashes = ({record.key for record in records}, {record.sha256 for record in records if record.is_photo})
    if copies := {record.sha256 for record in target.records() if record.sha256 in hashes and record.key not in keys}:
        log.warning(
            "Other rows hold identical files, and stay. Look for these in sha256: %s", ", ".join(sorted(copies))
        )
    yield from (content_mark(sha256) for sha256 in hashes - copies)
    yield from (content_mark(record.sha256, record.key) for record in records if record.sha256)
    yield from (record.stamp for record in records if record.stamp)
    yield from keys - {record.key for record in records if record.sha256}  # never read, so known by name alone


def _target(url: str) -> "_Scores | _Features":
    if files.exists(f"{url}/zarr.json"):
        return _Features(url)
    if not Results(url).exists():
        raise InputError(f"{files.shown(url)} is neither a folder of scores nor a feature store.")
    return _Scores(url)


class _Scores:
    def __init__(self, url: str) -> None:
        self.home, self.results = url, Results(url)

    def records(self) -> Iterator[Record]:
        """From the history too: an older row may name a patient that the current one does not."""
        self.results.recover()
        self.results.gather(pa.schema({"key": pa.int64(), "inputs": pa.string()}))
        columns = ["source", "image", "inputs", "sha256", "status", "reason", "key", "stamp"]
        for url in [self.results.snapshot, *(f"{self.home}/parts/{name}" for name in self.results.parts())]:
            for row in (row for table in read_tables(url, columns) for row in table.to_pylist()):
                patient = json.loads(row["inputs"]).get("patient", "") if row["inputs"] else ""
                is_photo = row["status"] in ("scored", "review")
                yield Record(
                    row["source"], row["image"], patient, row["sha256"] or "", is_photo, row["key"], row["stamp"]
                )

    def purge(self, keys: set[int]) -> None:
        self.results.purge(lambda table: np.isin(table["key"], np.fromiter(keys, np.int64)))
        run: dict[str, Any] = last_run(self.results)
        publish(self.results, run)


class _Features:
    def __init__(self, url: str) -> None:
        self.home, self.store = f"{url}/{EXTRAS}", StoreWriter(url)

    def records(self) -> Iterator[Record]:
        source, table = self.store.attributes["source"], self.store.table
        for image, parent, patient, sha256, status in zip(
            *(table[name] for name in ("image", "parent", "patient", "sha256", "status")), strict=True
        ):
            if not parent:
                yield Record(source, image, patient, sha256, status == "described", digest(source, image))

    def purge(self, keys: set[int]) -> None:
        self.store.erase([row for row, record in enumerate(self.records()) if record.key in keys])
        if keys:
            log.warning("Models and evaluations made from this store still reflect those photos. Make them again.")
