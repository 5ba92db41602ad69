"""The two kinds of folder that hold photos, as `forget` sees them."""

import json
import logging
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Protocol

import pyarrow as pa

from cvi_batch.clinical import GRADED, Status
from cvi_batch.errors import InputError
from cvi_batch.scoring.publish import publish
from cvi_batch.storage import files
from cvi_batch.storage.hashes import photo_key
from cvi_batch.storage.parquet import read_tables
from cvi_batch.storage.results import BOOKKEEPING, Results, Row
from cvi_batch.storage.store import EXTRAS, is_store
from cvi_batch.storage.store_writer import StoreWriter

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Trace:
    """What one row holds of a photo."""

    source: str
    image: str
    patient: str
    sha256: str  # empty if the file was never read
    is_picture: bool  # whether its bytes proved to be a usable photo. Many people's files can be equally empty
    key: int
    stamp: int | None = None


class Holder(Protocol):
    home: str  # the folder with its lock and its tombstones

    def traces(self) -> Iterator[Trace]: ...

    def purge(self, keys: set[int]) -> None: ...


def holder_at(url: str) -> Holder:
    if is_store(url):
        return FeatureStore(url)
    if Results(url).exists():
        return ScoresFolder(url)
    raise InputError(f"{files.shown(url)} is neither a folder of scores nor a feature store.")


class ScoresFolder:
    def __init__(self, url: str) -> None:
        self.home = url
        self.results = Results(url)

    def traces(self) -> Iterator[Trace]:
        """From the history too: an older row may name a patient that the current one does not."""
        self.results.recover()
        self.results.gather(pa.schema({name: BOOKKEEPING[name] for name in ("key", "inputs")}))
        for url in self.results.every_file():
            for table in read_tables(url, ["source", "image", "inputs", "sha256", "status", "key", "stamp"]):
                yield from map(_trace_of, table.to_pylist())

    def purge(self, keys: set[int]) -> None:
        self.results.purge(keys)
        publish(self.results, self.results.last_run())


def _trace_of(row: Row) -> Trace:
    patient = json.loads(row["inputs"] or "{}").get("patient", "")
    is_picture = row["status"] in GRADED
    return Trace(row["source"], row["image"], patient, row["sha256"] or "", is_picture, row["key"], row["stamp"])


class FeatureStore:
    def __init__(self, url: str) -> None:
        self.home = f"{url}/{EXTRAS}"
        self.store = StoreWriter(url)

    def traces(self) -> Iterator[Trace]:
        source, photos = self.store.source, self.store.photos
        columns = (photos[name].values for name in ("image", "patient", "sha256", "status"))
        for image, patient, sha256, status in zip(*columns, strict=True):
            yield Trace(source, image, patient, sha256, status == Status.DESCRIBED, photo_key(source, image))

    def purge(self, keys: set[int]) -> None:
        self.store.erase([place for place, trace in enumerate(self.traces()) if trace.key in keys])
        if keys:
            log.warning("Models and evaluations made from this store still reflect those photos. Make them again.")
