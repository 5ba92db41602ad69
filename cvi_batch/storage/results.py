"""A folder of scores.

`parts/` is the record: a Parquet file for each batch, which only `forget` and `upkeep.py` ever change. The snapshot,
`current.parquet`, holds the current row of each photo and the name of the last part that it took in, so that a night's
work does not grow with the number of old parts. It and `scores.csv` can always be made again from the parts.
"""

import json
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import date, datetime
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cvi_batch.clinical import GRADED, Status
from cvi_batch.dates import now
from cvi_batch.errors import Damaged
from cvi_batch.storage import files, parquet
from cvi_batch.storage.model import Model
from cvi_batch.storage.newest import current_rows, failed_keys
from cvi_batch.storage.parquet import GROUP_ROWS, read_header, read_tables, write_tables

FOLD_ROWS = 200_000  # of new parts, that are held in memory before they are taken into the snapshot
RUN_TIME = "%Y%m%dT%H%M%SZ"  # as a run's id ends
TEXT, NUMBER, HASH, DAY = pa.string(), pa.float64(), pa.int64(), pa.date32()
# What later runs and the report go by. The CSV leaves these out.
BOOKKEEPING = {
    "key": HASH,
    "stamp": HASH,
    "rules": HASH,  # of the limits and the version, under which a rejection stands
    "inputs": TEXT,  # the manifest's row, as JSON
    "taken_on": DAY,  # the day that it means
    "read_on": DAY,  # by the clinic's calendar. Format 1 has none
}
LEAST_SCHEMA = pa.schema(BOOKKEEPING | {"status": TEXT, "sha256": TEXT, "run_id": TEXT})  # parts add the rest
type Row = dict[str, Any]


def run_number(name: str) -> int:
    """Of a run's id, or of a file that is named for one. 0 is no run."""
    return int(name.partition("-")[0] or 0)


def run_day(run_id: str) -> date:
    """The day on which it began, in the machine's time zone."""
    return datetime.fromisoformat(run_id.partition("-")[2]).astimezone().date()


def schema_for(model: Model) -> pa.Schema:
    first = dict.fromkeys(("source", "image"), TEXT)
    last = dict.fromkeys(("sha256", "model_id", "run_id", "urgency"), TEXT)
    grade = {name: TEXT if kind is str else NUMBER for name, kind in model.columns.items()}
    return pa.schema(first | grade | last | BOOKKEEPING)


class SnapshotHeader(NamedTuple):
    schema: pa.Schema
    last_part: str
    inputs: list[str]  # the names of all manifest columns so far


class Results:
    def __init__(self, url: str) -> None:
        self.url = url
        self.snapshot = f"{url}/current.parquet"
        self.worklist_folder = f"{url}/worklist"

    def exists(self) -> bool:
        return files.exists(self.snapshot) or bool(self.parts())

    def parts(self) -> list[str]:
        """Their names, oldest first."""
        return [name for name in files.names_in(f"{self.url}/parts") if name.endswith(".parquet") and name[0].isdigit()]

    def part_url(self, name: str) -> str:
        return f"{self.url}/parts/{name}"

    def every_file(self) -> list[str]:
        """The URL of each part, then of the snapshot if there is one."""
        parts = [self.part_url(name) for name in self.parts()]
        return [*parts, self.snapshot] if files.exists(self.snapshot) else parts

    def header(self) -> SnapshotHeader:
        if not files.exists(self.snapshot):
            return SnapshotHeader(pa.schema([]), last_part="", inputs=[])
        header = read_header(self.snapshot)
        return SnapshotHeader(header.schema, **header.about)

    def format_version(self) -> int:
        """The snapshot's, or without one, that of the oldest part."""
        return read_header(self.snapshot if files.exists(self.snapshot) else self.every_file()[0]).version

    def last_run(self) -> dict[str, Any]:
        """What `run.json` holds, if it is there and whole."""
        with suppress(FileNotFoundError, Damaged):
            return files.read_json(f"{self.url}/run.json")
        return {}

    def note_run(self, run: Mapping[str, Any]) -> None:
        files.write(f"{self.url}/run.json", json.dumps(run, indent=2))

    def new_run_id(self, after: int) -> str:
        """Runs are numbered, so that which row is newest does not depend on anyone's clock."""
        last_number = max(after, *map(run_number, [self.header().last_part, *self.parts()]))
        return f"{last_number + 1:06d}-{now():{RUN_TIME}}"

    def first_run_after(self, moment: float) -> int | None:
        """The number of the first of the runs that have written since. None if none has, or if all seem to have."""
        last_part_of = {run_number(name): name for name in self.parts()}
        first = None
        for run, part in reversed(last_part_of.items()):
            if (files.modified(self.part_url(part)) or 0) <= moment:
                return first
            first = run
        return None  # the folder has been copied, or a clock is wrong

    def sources(self) -> set[str]:
        """The names of those that have a current row."""
        with suppress(Damaged):
            return {name for table in self.current(["source"]) for name in pc.unique(table["source"]).to_pylist()}
        return set()

    def write_part(self, name: str, rows: Sequence[Mapping[str, Any]], schema: pa.Schema) -> None:
        write_tables(self.part_url(name), schema, [pa.Table.from_pylist(rows, schema)])

    def current(self, columns: Sequence[str] | None = None) -> Iterator[pa.Table]:
        """The current row of every photo, as of the last `gather`."""
        return read_tables(self.snapshot, columns) if files.exists(self.snapshot) else iter(())

    def _fresh_parts(self) -> list[str]:
        """Those that the snapshot has not taken in."""
        last_part = self.header().last_part
        return [name for name in self.parts() if name > last_part]

    def done(self, model_id: str, rules: int) -> set[int]:
        """The stamps of the photos that need not be read again."""
        is_graded = pc.field("status").isin(GRADED)
        stays_rejected = (pc.field("status") == Status.REJECTED) & (pc.field("rules") == rules)
        is_settled = (pc.field("model_id") == model_id) & (is_graded | stays_rejected)

        columns = ["stamp", "status", "model_id", "rules"]
        fresh = [read_tables(self.part_url(name), columns) for name in self._fresh_parts()]
        stamps: set[int] = set()
        for table in chain(self.current(columns), *fresh):
            stamps.update(table.filter(is_settled)["stamp"].to_pylist())
        return stamps

    def gather(self, schema: pa.Schema, retired: Collection[int] = ()) -> list[str]:
        """Take new parts into the snapshot, and the rows with `retired` keys out. Returns any problems."""
        problems = []
        tables: list[pa.Table] = []
        rows, name = 0, ""
        for name in self._fresh_parts():
            try:
                part = list(read_tables(self.part_url(name)))
            except Damaged as error:
                problems.append(f"{error} It is now {name}.damaged, and its photos will be read again.")
                self.set_aside(name)
                continue
            tables += part
            rows += sum(map(len, part))
            if rows >= FOLD_ROWS:
                self._fold(schema, tables, name, retired=())
                tables, rows = [], 0
        if tables or self._holds_any(retired) or not files.exists(self.snapshot):
            self._fold(schema, tables, name, retired)
        return problems

    def set_aside(self, part: str) -> None:
        files.write(f"{self.url}/{part}.damaged", files.read(self.part_url(part)))
        files.remove(self.part_url(part))

    def _holds_any(self, keys: Collection[int]) -> bool:
        return any(self.rows_of(keys, []))

    def _fold(self, schema: pa.Schema, tables: list[pa.Table], last_part: str, retired: Collection[int]) -> None:
        """Write the snapshot again, with the rows of these tables in place of older ones."""
        old = self.header()
        new = parquet.joined([schema.empty_table(), *tables])
        if contested := set(failed_keys(new).to_pylist()) - set(retired):
            new = parquet.joined([schema.empty_table(), *with_keys(self.current(), contested), new])
        new = current_rows(new)
        inputs = dict.fromkeys(old.inputs)
        for manifest_row in new["inputs"].drop_null().to_pylist():
            inputs |= dict.fromkeys(json.loads(manifest_row))
        gone = pa.array(np.append(new["key"].to_numpy(), np.array(list(retired), np.int64)))
        kept = (table.filter(pc.invert(pc.is_in(table["key"], gone))) for table in self.current())
        write_tables(
            self.snapshot,
            pa.unify_schemas([new.schema, old.schema]),
            parquet.one_ahead(repacked(kept, new)),
            last_part=last_part or old.last_part,
            inputs=list(inputs),
        )

    def rows_of(self, keys: Collection[int], columns: Sequence[str]) -> Iterator[Row]:
        """The current rows of these photos."""
        if keys:
            for table in with_keys(self.current(["key", *columns]), keys):
                yield from table.to_pylist()

    def parts_with(self, rows: Collection[tuple[int, str]]) -> dict[tuple[int, str], str]:
        """The name of the part that has each of the rows with these keys and run ids, unless it is damaged."""
        keys, run_ids = pa.array([key for key, _ in rows], HASH), {run_id for _, run_id in rows}
        found: dict[tuple[int, str], str] = {}
        for name in self.parts():
            run_id = name.partition(".")[0]
            if run_id in run_ids and len(found) < len(rows):
                with suppress(Damaged):
                    for table in with_keys(read_tables(self.part_url(name), ["key"]), keys):
                        found |= {(key, run_id): name for key in table["key"].to_pylist() if (key, run_id) in rows}
        return found

    def purge(self, rows: Collection[tuple[int, str]]) -> None:
        """Remove the rows with these keys and run ids, from every part and from the snapshot."""
        keys = {key for key, _ in rows}
        if keys:
            for url in map(self.part_url, self.parts()):
                if any(map(len, with_keys(read_tables(url, ["key"]), keys))):
                    parquet.rewrite(url, lambda table: without_rows(table, rows))
            self.look_again_at(keys)  # another patient's earlier photo may have had the same name
        for name in files.names_in(self.url):
            if name.endswith(".damaged"):  # it cannot be searched, so it cannot be kept
                files.remove(f"{self.url}/{name}")

    def look_again_at(self, keys: Collection[int]) -> None:
        """Write the snapshot again, with what the parts that it has taken in now say of these photos."""
        header = self.header()
        parts = [self.part_url(name) for name in self.parts() if keys and name <= header.last_part]
        history = [table for url in parts for table in with_keys(read_tables(url), keys) if len(table)]
        self._fold(header.schema, history, header.last_part, retired=keys)


def with_keys(tables: Iterable[pa.Table], keys: Collection[int]) -> Iterator[pa.Table]:
    wanted = keys if isinstance(keys, pa.Array) else pa.array(list(keys), HASH)
    return (table.filter(pc.is_in(table["key"], wanted)) for table in tables)


def without_rows(table: pa.Table, rows: Collection[tuple[int, str]]) -> pa.Table:
    """Without those that have these keys and run ids."""
    pairs = zip(table["key"].to_pylist(), table["run_id"].to_pylist(), strict=True)
    return table.filter(pa.array([pair not in rows for pair in pairs], pa.bool_()))


def repacked(old: Iterable[pa.Table], new: pa.Table) -> Iterator[pa.Table]:
    """Small tables joined up, or every night would leave one more small row group."""
    empty = new.slice(0, 0)
    held = empty
    for table in old:
        if len(held) + len(table) > GROUP_ROWS:
            yield held
            held = empty
        held = parquet.joined([held, table])
    yield parquet.joined([held, new])
