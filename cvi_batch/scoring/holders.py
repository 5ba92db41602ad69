"""The two kinds of folder that hold photos, as `forget` sees them."""

import json
from collections.abc import Collection, Iterator
from contextlib import closing
from dataclasses import dataclass
from typing import Protocol

from cvi_batch.clinical import NOT_PICTURES
from cvi_batch.errors import InputError
from cvi_batch.patients import Patient, patient_of
from cvi_batch.redaction import as_one_line, logger
from cvi_batch.review.lists import publish_lists
from cvi_batch.review.opening import catch_up, upgrade
from cvi_batch.review.worklist import Worklist
from cvi_batch.scoring.erasing import erase
from cvi_batch.scoring.publish import write_scores
from cvi_batch.storage import files
from cvi_batch.storage.hashes import photo_key
from cvi_batch.storage.parquet import read_tables
from cvi_batch.storage.pictures import Pictures
from cvi_batch.storage.results import LEAST_SCHEMA, Results, Row
from cvi_batch.storage.source_names import name_among, name_in_scores
from cvi_batch.storage.store import EXTRAS, is_store
from cvi_batch.storage.store_writer import StoreWriter
from cvi_batch.storage.upkeep import recover

GONE = "There was a problem with a photo that has since been forgotten."
FAILED = "The run failed. Its error is in its log."
TRACED = ["source", "image", "inputs", "sha256", "reason", "key", "stamp", "run_id"]

log = logger(__name__)


@dataclass(frozen=True, slots=True)
class Trace:
    """What one row holds of a photo."""

    source: str
    image: str
    patient: Patient | None
    sha256: str  # empty if the file was never read
    reason: str
    key: int
    run_id: str = ""
    stamp: int | None = None

    @property
    def picture(self) -> str | None:
        """The hash of its bytes, if those alone tell whose they are."""
        return self.sha256 if self.sha256 and self.reason not in NOT_PICTURES else None


class Holder(Protocol):
    url: str
    home: str  # the folder with its lock and its tombstones

    def recover(self) -> None:
        """Finish or clear away whatever a killed command has left."""

    def name_of(self, source: str) -> str:
        """What its rows call the source at this URL."""

    def traces(self) -> Iterator[Trace]: ...

    def purge(self, traces: Collection[Trace]) -> None: ...


def holder_at(url: str) -> Holder:
    if is_store(url):
        return FeatureStore(url)
    if Results(url).exists():
        return ScoresFolder(url)
    raise InputError(f"{files.shown(url)} is neither a folder of scores nor a feature store.")


class ScoresFolder:
    def __init__(self, url: str) -> None:
        self.url = self.home = url
        self.results = Results(url)

    def recover(self) -> None:
        problems = recover(self.results, every_part=True)
        problems += self.results.gather(LEAST_SCHEMA) + upgrade(self.results)
        for problem in problems:
            log.warning("%s", problem)

    def name_of(self, source: str) -> str:
        return name_in_scores(source, self.results) or files.shown(source)

    def traces(self) -> Iterator[Trace]:
        """From the history too: an older row may name a patient that the current one does not."""
        for url in self.results.every_file():
            for table in read_tables(url, TRACED):
                yield from map(_trace_of, table.to_pylist())

    def purge(self, traces: Collection[Trace]) -> None:
        self._scrub_last_run(traces)
        erase(self.results, {(trace.key, trace.run_id) for trace in traces})
        catch_up(self.results)
        with closing(Worklist(self.results)) as worklist:
            write_scores(worklist)
            publish_lists(worklist)
            Pictures(self.url).keep_only(worklist.distinct("part"))

    def _scrub_last_run(self, traces: Collection[Trace]) -> None:
        run = self.results.last_run()
        named = {as_one_line(trace.image) for trace in traces}

        def scrubbed(text: str) -> str:
            return GONE if any(image in text for image in named) else text

        for name in {"problems", "warnings"} & run.keys():
            run[name] = list(map(scrubbed, run[name]))
        if run.get("error"):  # it may quote any row of a manifest, even one that was never scored
            run |= {"error": FAILED, "problems": [FAILED]}
        if run:
            self.results.note_run(run)


def _trace_of(row: Row) -> Trace:
    patient = patient_of(json.loads(row["inputs"])) if row["inputs"] else None
    sha256, reason = row["sha256"] or "", row["reason"] or ""
    return Trace(row["source"], row["image"], patient, sha256, reason, row["key"], row["run_id"], row["stamp"])


class FeatureStore:
    def __init__(self, url: str) -> None:
        self.url = url
        self.home = f"{url}/{EXTRAS}"
        self.store = StoreWriter(url)

    def recover(self) -> None:
        self.store.remove_drafts()

    def name_of(self, source: str) -> str:
        return name_among(source, {self.store.source}) or files.shown(source)

    def traces(self) -> Iterator[Trace]:
        source, photos = self.store.source, self.store.photos
        columns = (photos[name].values for name in ("image", "sha256", "reason"))
        for patient, image, sha256, reason in zip(self.store.patients, *columns, strict=True):
            yield Trace(source, image, patient, sha256, reason, photo_key(source, image))

    def purge(self, traces: Collection[Trace]) -> None:
        images = {trace.image for trace in traces}
        self.store.erase([place for place, image in enumerate(self.store.photos.image.values) if image in images])
        if images:
            log.warning("Models and evaluations made from this store still reflect those photos. Make them again.")
