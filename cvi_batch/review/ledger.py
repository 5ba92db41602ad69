"""The history that the worklist goes by: a sighting for each picture that each file has ever held.

The snapshot has only a file's newest row, so a replaced photo would leave no trace in it. Like the snapshot, the ledger
takes in each part once, and can always be made again from them.
"""

import json
from collections.abc import Iterable, Iterator
from datetime import date
from secrets import token_hex
from typing import NamedTuple, Self

import pyarrow as pa
import pyarrow.compute as pc

from cvi_batch.clinical import GRADED, NOT_PICTURES, Status, Urgency
from cvi_batch.errors import Damaged
from cvi_batch.patients import Patient, patient_heading, patient_of, side_of, site_heading
from cvi_batch.storage import files
from cvi_batch.storage.hashes import digest
from cvi_batch.storage.parquet import one_ahead, read_header, read_tables, write_tables
from cvi_batch.storage.results import DAY, HASH, NUMBER, TEXT, Results, Row, repacked, run_day, run_number

FOLD_ROWS = 100_000  # of new parts, that are held in memory at once
RUN = pa.int32()


class Who(NamedTuple):
    """What a row's columns say of its photo."""

    site: str
    patient: str
    side: str
    taken: date | None
    site_as_typed: str
    patient_as_typed: str

    @classmethod
    def of(cls, row: Row) -> Self:
        columns = json.loads(row["inputs"] or "{}")
        headings = tuple(columns)
        patient = patient_of(columns) or Patient("", "")
        typed = (columns.get(heading(headings), "").strip() for heading in (site_heading, patient_heading))
        return cls(*patient, side_of(columns), row["taken_on"], *typed)

    def is_other_than(self, other: Self) -> bool:
        """To leave out a patient or a site contradicts nobody."""
        pairs = (self.patient, other.patient), (self.site, other.site)
        return any(one and two and one != two for one, two in pairs)

    def filled_from(self, earlier: Self) -> Self:
        left_out = {name: old for name, old in earlier._asdict().items() if not getattr(self, name)}
        return self._replace(**left_out)


class Arrival(NamedTuple):
    first_run: int
    first_seen: date


class Grade(NamedTuple):
    part: str  # which has the whole row. Its pictures are in a file of the same name
    last_run: int
    status: str
    reason: str | None
    message: str | None
    label: str | None
    urgency: str | None
    p_severe: float | None


class Sighting(NamedTuple):
    key: int
    content: int
    image: str
    who: Who
    arrival: Arrival
    grade: Grade
    ulcer_run: int | None  # the first that took it for an ulcer

    @classmethod
    def of(cls, row: Row, part: str) -> Self:
        run = run_number(part)
        grade = Grade(part, run, *map(row.get, Grade._fields[2:]))  # type: ignore[arg-type]
        arrival = Arrival(run, row["read_on"] or run_day(row["run_id"]))
        ulcer_run = run if row["urgency"] == Urgency.ULCER else None
        return cls(row["key"], content_of(row), row["image"], Who.of(row), arrival, grade, ulcer_run)

    def seen_again(self, later: Self) -> Self:
        is_failure = later.grade.status == Status.FAILED != self.grade.status
        again = later._replace(grade=self.grade) if is_failure else later
        if later.who.is_other_than(self.who):  # the manifest was corrected, so the photo is new to this patient
            return again
        arrival = self.arrival
        if self.grade.status == Status.FAILED != later.grade.status:  # its grade has yet to be reported
            arrival = arrival._replace(first_run=later.arrival.first_run)
        who = later.who.filled_from(self.who)
        return again._replace(who=who, arrival=arrival, ulcer_run=self.ulcer_run or later.ulcer_run)

    def flat(self) -> tuple[object, ...]:
        return self.key, self.content, self.image, *self.who, *self.arrival, *self.grade, self.ulcer_run

    @classmethod
    def from_flat(cls, row: Row) -> Self:
        who = Who._make(row[name] for name in Who._fields)
        grade = Grade._make(row[name] for name in Grade._fields)
        arrival = Arrival(row["first_run"], row["first_seen"])
        return cls(row["key"], row["content"], row["image"], who, arrival, grade, row["ulcer_run"])


_NOT_TEXT = {"key": HASH, "content": HASH, "taken": DAY, "first_seen": DAY, "p_severe": NUMBER}
_NOT_TEXT |= dict.fromkeys(("first_run", "last_run", "ulcer_run"), RUN)
_COLUMNS = ("key", "content", "image", *Who._fields, *Arrival._fields, *Grade._fields, "ulcer_run")
FLAT = pa.schema({name: _NOT_TEXT.get(name, TEXT) for name in _COLUMNS})
SCHEMA = FLAT.append(pa.field("stands", pa.bool_()))  # false once a file with no grade has been replaced


def content_of(row: Row) -> int:
    """Stands for a row's bytes. Many people's files are equally empty, so those go by their names too."""
    if row["sha256"] and row["reason"] not in NOT_PICTURES:
        return int(row["sha256"][:16], 16) >> 1
    return digest(row["sha256"], row["image"])


class Ledger:
    def __init__(self, results: Results) -> None:
        self.results = results
        self.url = f"{results.worklist_folder}/sightings.parquet"

    def exists(self) -> bool:
        return files.exists(self.url)

    def tables(self, columns: list[str] | None = None) -> Iterator[pa.Table]:
        return read_tables(self.url, columns) if self.exists() else iter(())

    def edition(self) -> str:
        """Changes when it is made again from the parts, as after `forget`. Empty until that is finished."""
        try:
            return read_header(self.url).about["edition"]
        except FileNotFoundError:
            return ""

    def discard(self) -> None:
        files.remove(self.url)

    def catch_up(self) -> None:
        """Take in the parts that the snapshot has. Raises `Damaged` if one of them is."""
        try:
            self._take_in(after=read_header(self.url).about["last_part"] if self.exists() else "")
        except Damaged:  # the ledger itself may be
            self.discard()
            self._take_in(after="")

    def _take_in(self, after: str) -> None:
        last_taken, newest = after, self.results.header().last_part
        sightings: list[Sighting] = []
        for part in (name for name in self.results.parts() if after < name <= newest):
            if len(sightings) >= FOLD_ROWS:
                self._fold(sightings, last_taken, self.edition())
                sightings = []
            for table in read_tables(self.results.part_url(part)):
                sightings += [Sighting.of(row, part) for row in table.to_pylist()]
            last_taken = part
        self._fold(sightings, last_taken, self.edition() or token_hex(8))

    def _fold(self, new: list[Sighting], last_part: str, edition: str) -> None:
        tables = _with_standing(repacked(self._merged(new), FLAT.empty_table()), self.results)
        write_tables(self.url, SCHEMA, one_ahead(tables), last_part=last_part, edition=edition)

    def _merged(self, new: list[Sighting]) -> Iterator[pa.Table]:
        """The sightings of other files as they are, and then those of these."""
        keys = pa.array({sighting.key for sighting in new}, HASH)
        old: list[Sighting] = []
        for table in self.tables(FLAT.names):
            is_touched = pc.is_in(table["key"], keys)
            old += map(Sighting.from_flat, table.filter(is_touched).to_pylist())
            yield table.filter(pc.invert(is_touched))
        merged: dict[tuple[int, int], Sighting] = {}
        for sighting in old + new:
            earlier = merged.get((sighting.key, sighting.content))
            merged[sighting.key, sighting.content] = earlier.seen_again(sighting) if earlier else sighting
        yield _table_of(merged.values())


def _table_of(sightings: Iterable[Sighting]) -> pa.Table:
    columns = list(zip(*map(Sighting.flat, sightings), strict=True))
    return pa.table(columns, schema=FLAT) if columns else FLAT.empty_table()


def _with_standing(tables: Iterable[pa.Table], results: Results) -> Iterator[pa.Table]:
    """A grade always stands. A rejection or a failure does for as long as it is its file's current row."""
    is_ungraded = ~pc.field("status").isin(GRADED)
    current = set()
    for table in results.current(["key", "run_id", "status"]):
        current |= {(row["key"], run_number(row["run_id"])) for row in table.filter(is_ungraded).to_pylist()}
    for table in tables:
        stands = table["label"].is_valid().to_numpy().copy()
        ungraded = table.select(["key", "last_run"]).filter(~stands).to_pylist()
        stands[~stands] = [(row["key"], row["last_run"]) in current for row in ungraded]
        yield table.append_column("stands", pa.array(stands))
