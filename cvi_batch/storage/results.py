"""A folder of scores.

`parts/` is the record: a Parquet file for each batch, which only `forget` and a migration ever change.
`current.parquet` holds the newest row of each photo and the name of the last part that it took in, so that a night's
work does not grow with the number of old parts. It and `scores.csv` can always be made again from the parts.
"""

import io
import json
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from cvi_batch.errors import InputError
from cvi_batch.storage import files
from cvi_batch.storage.migrations import migrated_rows, migrated_schema
from cvi_batch.storage.model import Model
from cvi_batch.storage.spreadsheet import write_csv

FORMAT_VERSION = 2
BATCH_ROWS, FOLD_ROWS = 32_768, 200_000
RUN_TIME = "%Y%m%dT%H%M%SZ"
TEXT, HASH = pa.string(), pa.int64()
# What later runs and the report go by. The CSV leaves these out.
BOOKKEEPING = {"key": HASH, "stamp": HASH, "rules": HASH, "leg": HASH, "inputs": TEXT}


class Damaged(InputError):
    pass


def grade_columns(model: Model) -> dict[str, pa.DataType]:
    columns = dict.fromkeys(("status", "reason", "message", "label"), TEXT)
    columns |= {f"p_{name}": pa.float64() for name in model.targets.names}
    return columns | {name: TEXT if kind is str else pa.float64() for name, kind in model.method.columns.items()}


def schema_for(model: Model) -> pa.Schema:
    provenance = dict.fromkeys(("sha256", "model_id", "run_id"), TEXT)
    return pa.schema(
        {"source": TEXT, "image": TEXT} | grade_columns(model) | provenance | {"urgency": TEXT} | BOOKKEEPING
    )


def write_tables(url: str, schema: pa.Schema, tables: Iterable[pa.Table], **about: Any) -> None:
    schema = schema.with_metadata({"format_version": str(FORMAT_VERSION), "about": json.dumps(about)})
    with (
        files.publish(url) as file,
        pq.ParquetWriter(file, schema, compression="zstd", write_page_checksum=True) as writer,
    ):
        for table in tables:
            writer.write_table(pa.concat_tables([schema.empty_table(), table], promote_options="default"), BATCH_ROWS)


@contextmanager
def open_table(url: str) -> Iterator[pq.ParquetFile]:
    with io.BytesIO(files.read(url)) if files.is_remote(url) else pa.memory_map(url) as file:
        try:
            table = pq.ParquetFile(file, page_checksum_verification=True, pre_buffer=False)
        except (pa.ArrowException, OSError) as error:
            raise Damaged(f"{files.shown(url)} is damaged: {error}") from error
        if (version := _version(table)) not in range(1, FORMAT_VERSION + 1):
            raise InputError(
                f"{files.shown(url)} has results format '{version}'. This release reads 1 to {FORMAT_VERSION}."
            )
        yield table


def _version(table: pq.ParquetFile) -> int | str:
    stated = (table.metadata.metadata or {}).get(b"format_version", b"").decode()
    return int(stated) if stated.isdecimal() else stated


def _header(url: str) -> tuple[pa.Schema, dict[str, Any]]:
    with open_table(url) as table:
        return migrated_schema(table.schema_arrow), json.loads(table.metadata.metadata[b"about"])


def _rewrite(url: str, change: Callable[[pa.Table], pa.Table]) -> None:
    schema, about = _header(url)
    write_tables(url, schema, map(change, read_tables(url)), **about)


def read_tables(url: str, columns: Sequence[str] | None = None) -> Iterator[pa.Table]:
    with open_table(url) as table:
        outdated = _version(table) == 1 and (columns is None or "urgency" in columns)
        for group in range(table.num_row_groups):
            try:
                rows = table.read_row_group(group, None if outdated else columns, use_threads=False)
            except (pa.ArrowException, OSError) as error:
                raise Damaged(f"{files.shown(url)} is damaged: {error}") from error
            yield migrated_rows(rows).select(columns or rows.column_names) if outdated else rows


class Results:
    def __init__(self, url: str) -> None:
        self.url, self.snapshot = url, f"{url}/current.parquet"

    def parts(self) -> list[str]:
        return [name for name in files.names_in(f"{self.url}/parts") if name.endswith(".parquet") and name[0].isdigit()]

    def exists(self) -> bool:
        return files.exists(self.snapshot) or bool(self.parts())

    def about(self) -> tuple[pa.Schema, dict[str, Any]]:
        if not files.exists(self.snapshot):
            return pa.schema([]), {"last_part": "", "inputs": []}
        return _header(self.snapshot)

    def format_version(self) -> int | str:
        """The snapshot's, or without one, that of the oldest part."""
        with open_table(self.snapshot if files.exists(self.snapshot) else self._part_urls()[0]) as table:
            return _version(table)

    def _part_urls(self) -> list[str]:
        return [f"{self.url}/parts/{name}" for name in self.parts()]

    def new_run_id(self) -> str:
        """Runs are numbered, so that which row is newest does not depend on anyone's clock."""
        last = max([self.about()[1]["last_part"] or "0", *self.parts()])
        return f"{int(last.split('-')[0]) + 1:06d}-{datetime.now(UTC):{RUN_TIME}}"

    def write_part(self, name: str, rows: Sequence[Mapping[str, Any]], schema: pa.Schema) -> None:
        write_tables(f"{self.url}/parts/{name}", schema, [pa.Table.from_pylist(rows, schema)])

    def current(self, columns: Sequence[str] | None = None) -> Iterator[pa.Table]:
        """The newest row of every photo, as of the last `gather`."""
        return read_tables(self.snapshot, columns) if files.exists(self.snapshot) else iter(())

    def _fresh(self) -> list[str]:
        last = self.about()[1]["last_part"]
        return [name for name in self.parts() if name > last]

    def done(self, model_id: str, rules: int) -> set[int]:
        """The stamps of the photos that need not be read again."""
        status, columns = pc.field("status"), ["stamp", "status", "model_id", "rules"]
        settled = (pc.field("model_id") == model_id) & (
            status.isin(["scored", "review"]) | (status == "rejected") & (pc.field("rules") == rules)
        )
        sources = [self.current(columns), *(read_tables(f"{self.url}/parts/{name}", columns) for name in self._fresh())]
        return {stamp for tables in sources for table in tables for stamp in table.filter(settled)["stamp"].to_pylist()}

    def recover(self) -> None:
        """Clear up after a killed run, and drop a damaged snapshot so that `gather` makes it again."""
        for folder in ("", "/parts", "/pictures", "/archives"):
            files.remove_drafts(self.url + folder)
        try:
            for _ in self.current():
                pass
        except Damaged:
            files.remove(self.snapshot)
        self._migrate()

    def _migrate(self) -> None:
        """Bring old parts up to date, or pandas could not read them together with new ones.

        The snapshot goes last, so a run that is killed on the way starts this again.
        """
        has_snapshot = files.exists(self.snapshot)
        if has_snapshot and self.format_version() == FORMAT_VERSION:
            return
        for url in self._part_urls() + [self.snapshot] * has_snapshot:
            with suppress(Damaged):  # it stays as it is, and is reported when it is needed
                with open_table(url) as table:
                    outdated = _version(table) != FORMAT_VERSION
                if outdated:
                    _rewrite(url, lambda rows: rows)

    def gather(self, schema: pa.Schema, retired: Collection[int] = ()) -> list[str]:
        """Take new parts into the snapshot, and the rows with `retired` keys out. Returns any problems."""
        problems, tables, rows, name = [], [], 0, ""
        for name in self._fresh():
            url = f"{self.url}/parts/{name}"
            try:
                tables += (part := list(read_tables(url)))
                rows += sum(map(len, part))
            except Damaged as error:
                problems.append(f"{error} It is now {name}.damaged, and its photos will be read again.")
                files.write(f"{self.url}/{name}.damaged", files.read(url))
                files.remove(url)
            if rows >= FOLD_ROWS:
                self._fold(schema, tables, name, ())
                tables, rows = [], 0
        retiring = bool(retired) and any(np.isin(table["key"], list(retired)).any() for table in self.current(["key"]))
        if tables or retiring or not files.exists(self.snapshot):
            self._fold(schema, tables, name, retired)
        return problems

    def _fold(self, schema: pa.Schema, tables: list[pa.Table], last_part: str, retired: Collection[int]) -> None:
        old_schema, about = self.about()
        new = pa.concat_tables([schema.empty_table(), *tables], promote_options="default")
        _, from_end = np.unique(new["key"].to_numpy()[::-1], return_index=True)
        new = new.take(np.sort(len(new) - 1 - from_end))
        inputs = (name for row in new["inputs"].drop_null().to_pylist() for name in json.loads(row))
        about = {
            "last_part": last_part or about["last_part"],
            "inputs": list(dict.fromkeys([*about["inputs"], *inputs])),
        }
        gone = pa.array(np.append(new["key"].to_numpy(), np.array(list(retired), np.int64)))
        kept = (old.filter(pc.invert(pc.is_in(old["key"], gone))) for old in self.current())
        write_tables(self.snapshot, pa.unify_schemas([new.schema, old_schema]), _repacked(kept, new), **about)

    def purge(self, unwanted: Callable[[pa.Table], np.ndarray]) -> None:
        """Rewrite every part, and the snapshot, without some rows."""
        for url in [*self._part_urls(), self.snapshot]:
            if any(unwanted(table).any() for table in read_tables(url)):
                _rewrite(url, lambda table: table.filter(~unwanted(table)))
        for name in files.names_in(self.url):
            if name.endswith(".damaged"):  # it cannot be searched, so it cannot be kept
                files.remove(f"{self.url}/{name}")

    def write_scores(self) -> None:
        """`scores.csv`: the current rows, with each manifest column beside them."""
        stored, about = self.about()
        own, inputs = [column for column in stored if column.name not in BOOKKEEPING], about["inputs"]
        taken, carried = {column.name for column in own}, []
        for name in inputs:
            column = name
            while column in taken or (column != name and column in inputs):
                column = f"input_{column}"
            taken.add(column)
            carried.append(pa.field(column, TEXT))
        schema = pa.schema([*own, *carried])

        def widened(table: pa.Table) -> pa.Table:
            rows = [json.loads(row or "{}") for row in table["inputs"].to_pylist()] if inputs else []
            extra = [pa.array([row.get(name) for row in rows], TEXT) for name in inputs]
            return pa.table([*(table[column.name] for column in own), *extra], schema=schema)

        write_csv(f"{self.url}/scores.csv", schema, map(widened, self.current()))


def _repacked(old: Iterable[pa.Table], new: pa.Table) -> Iterator[pa.Table]:
    """Small tables joined up, or every night would leave one more small row group."""
    held = new.slice(0, 0)
    for table in old:
        if len(held) + len(table) > BATCH_ROWS:
            yield held
            held = new.slice(0, 0)
        held = pa.concat_tables([held, table], promote_options="default")
    yield pa.concat_tables([held, new], promote_options="default")
