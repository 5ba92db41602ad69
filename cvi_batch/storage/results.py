"""A folder of scores.

`parts/` is the record: a Parquet file for each batch, which only `forget` and a migration ever change. The snapshot,
`current.parquet`, holds the newest row of each photo and the name of the last part that it took in, so that a night's
work does not grow with the number of old parts. It and `scores.csv` can always be made again from the parts.
"""

import json
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cvi_batch.clinical import GRADED, Status
from cvi_batch.storage import files, parquet
from cvi_batch.storage.model import Model
from cvi_batch.storage.parquet import FORMAT_VERSION, GROUP_ROWS, Damaged, read_header, read_tables, write_tables

FOLD_ROWS = 200_000  # of new parts, that are held in memory before they are taken into the snapshot
RUN_TIME = "%Y%m%dT%H%M%SZ"  # as a run's id ends
TEXT, NUMBER, HASH = pa.string(), pa.float64(), pa.int64()
# What later runs and the report go by. The CSV leaves these out.
BOOKKEEPING = {
    "key": HASH,
    "stamp": HASH,
    "rules": HASH,  # of the limits and the version, under which a rejection stands
    "leg": HASH,
    "inputs": TEXT,  # the manifest's row, as JSON
}
Row = dict[str, Any]


def grade_columns(model: Model) -> dict[str, pa.DataType]:
    columns = dict.fromkeys(("status", "reason", "message", "label"), TEXT)
    columns |= {f"p_{name}": NUMBER for name in model.targets.names}
    return columns | {name: TEXT if kind is str else NUMBER for name, kind in model.method.columns.items()}


def schema_for(model: Model) -> pa.Schema:
    first = dict.fromkeys(("source", "image"), TEXT)
    last = dict.fromkeys(("sha256", "model_id", "run_id", "urgency"), TEXT)
    return pa.schema(first | grade_columns(model) | last | BOOKKEEPING)


class SnapshotHeader(NamedTuple):
    schema: pa.Schema
    last_part: str
    inputs: list[str]  # the names of all manifest columns so far


class Results:
    def __init__(self, url: str) -> None:
        self.url = url
        self.snapshot = f"{url}/current.parquet"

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
        with suppress(FileNotFoundError, ValueError):
            return json.loads(files.read(f"{self.url}/run.json"))
        return {}

    def new_run_id(self) -> str:
        """Runs are numbered, so that which row is newest does not depend on anyone's clock."""
        last_part = max([self.header().last_part or "0", *self.parts()])
        last_number = int(last_part.split("-")[0])
        return f"{last_number + 1:06d}-{datetime.now(UTC):{RUN_TIME}}"

    def write_part(self, name: str, rows: Sequence[Mapping[str, Any]], schema: pa.Schema) -> None:
        write_tables(self.part_url(name), schema, [pa.Table.from_pylist(rows, schema)])

    def current(self, columns: Sequence[str] | None = None) -> Iterator[pa.Table]:
        """The newest row of every photo, as of the last `gather`."""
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

    def recover(self) -> None:
        """Clear up after a killed run, and drop a damaged snapshot so that `gather` makes it again."""
        for folder in ("", "/parts", "/pictures", "/archives"):
            files.remove_drafts(self.url + folder)
        try:
            for _ in self.current():  # reading it checks its checksums
                pass
        except Damaged:
            files.remove(self.snapshot)
        self._migrate()

    def _migrate(self) -> None:
        """Bring old parts up to date, or pandas could not read them together with new ones.

        The snapshot goes last, so a run that is killed on the way starts this again.
        """
        if files.exists(self.snapshot) and self.format_version() == FORMAT_VERSION:
            return
        for url in self.every_file():
            with suppress(Damaged):  # it stays as it is, and is reported when it is needed
                if read_header(url).version != FORMAT_VERSION:
                    parquet.rewrite(url, lambda rows: rows)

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
                self._set_aside(name)
                continue
            tables += part
            rows += sum(map(len, part))
            if rows >= FOLD_ROWS:
                self._fold(schema, tables, name, retired=())
                tables, rows = [], 0
        if tables or self._holds_any(retired) or not files.exists(self.snapshot):
            self._fold(schema, tables, name, retired)
        return problems

    def _set_aside(self, part: str) -> None:
        files.write(f"{self.url}/{part}.damaged", files.read(self.part_url(part)))
        files.remove(self.part_url(part))

    def _holds_any(self, keys: Collection[int]) -> bool:
        return bool(keys) and any(np.isin(table["key"], list(keys)).any() for table in self.current(["key"]))

    def _fold(self, schema: pa.Schema, tables: list[pa.Table], last_part: str, retired: Collection[int]) -> None:
        """Write the snapshot again, with the rows of these tables in place of older ones."""
        old = self.header()
        new = _last_of_each_key(parquet.joined([schema.empty_table(), *tables]))
        inputs = dict.fromkeys(old.inputs)
        for manifest_row in new["inputs"].drop_null().to_pylist():
            inputs |= dict.fromkeys(json.loads(manifest_row))
        gone = pa.array(np.append(new["key"].to_numpy(), np.array(list(retired), np.int64)))
        kept = (table.filter(pc.invert(pc.is_in(table["key"], gone))) for table in self.current())
        write_tables(
            self.snapshot,
            pa.unify_schemas([new.schema, old.schema]),
            _repacked(kept, new),
            last_part=last_part or old.last_part,
            inputs=list(inputs),
        )

    def purge(self, keys: Collection[int]) -> None:
        """Rewrite every part, and the snapshot, without these photos' rows."""
        unwanted = pc.field("key").isin(pa.array(list(keys), HASH))
        for url in self.every_file():
            if any(len(table.filter(unwanted)) for table in read_tables(url, ["key"])):
                parquet.rewrite(url, lambda table: table.filter(~unwanted))
        for name in files.names_in(self.url):
            if name.endswith(".damaged"):  # it cannot be searched, so it cannot be kept
                files.remove(f"{self.url}/{name}")


def _last_of_each_key(rows: pa.Table) -> pa.Table:
    _, first_from_the_end = np.unique(rows["key"].to_numpy()[::-1], return_index=True)
    return rows.take(np.sort(len(rows) - 1 - first_from_the_end))


def _repacked(old: Iterable[pa.Table], new: pa.Table) -> Iterator[pa.Table]:
    """Small tables joined up, or every night would leave one more small row group."""
    empty = new.slice(0, 0)
    held = empty
    for table in old:
        if len(held) + len(table) > GROUP_ROWS:
            yield held
            held = empty
        held = parquet.joined([held, table])
    yield parquet.joined([held, new])
