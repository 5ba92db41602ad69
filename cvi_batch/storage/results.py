"""A folder of scores.

`parts/` is the record: a Parquet file per batch, never changed by a later run. `current.parquet` holds
the newest row of each photo and the names of the runs it has taken in, so that a night's work does not
grow with the number of old parts. It and `scores.csv` can always be made again from the parts.
"""

import io
import json
from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, datetime
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from cvi_batch.errors import InputError
from cvi_batch.storage import files
from cvi_batch.storage.model import Model
from cvi_batch.storage.spreadsheet import write_csv

FORMAT_VERSION = 1
BATCH_ROWS = 32_768
TEXT = pa.string()
# What tells a later run that a photo is done. The CSV leaves these out.
BOOKKEEPING = {"key": pa.int64(), "stamp": pa.int64(), "rules": TEXT, "inputs": TEXT}


def schema_for(model: Model) -> pa.Schema:
    columns = dict.fromkeys(("source", "image", "status", "reason", "message", "label"), TEXT)
    columns |= {f"p_{name}": pa.float64() for name in model.classes}
    columns |= {name: TEXT if kind is str else pa.float64() for name, kind in model.method.columns.items()}
    columns |= dict.fromkeys(("sha256", "model_id", "run_id"), TEXT) | BOOKKEEPING
    return pa.schema(columns, {"format_version": str(FORMAT_VERSION)})


class Results:
    def __init__(self, url: str) -> None:
        self.url = url

    def _parts(self) -> list[str]:
        return [name for name in files.names_in(f"{self.url}/parts") if name.endswith(".parquet")]

    def new_run_id(self) -> str:
        """Runs are numbered, so that the newest row does not depend on anyone's clock."""
        last = max((int(name.split("-")[0]) for name in [*self._parts(), *self._about()["runs"]]), default=0)
        return f"{last + 1:06d}-{datetime.now(UTC):%Y%m%dT%H%M%SZ}"

    def write_part(
        self, run_id: str, number: int, rows: Sequence[Mapping[str, Any]], schema: pa.Schema
    ) -> None:
        with files.publish(f"{self.url}/parts/{run_id}.{number:06d}.parquet") as file:
            pq.write_table(pa.Table.from_pylist(rows, schema), file, write_page_checksum=True)

    def _open(self, name: str) -> pq.ParquetFile:
        try:
            table = pq.ParquetFile(
                io.BytesIO(files.read(f"{self.url}/{name}")), page_checksum_verification=True
            )
        except pa.ArrowException as error:
            raise InputError(f"{self.url}/{name} is damaged: {error}") from error
        if (version := table.metadata.metadata.get(b"format_version", b"").decode()) != str(FORMAT_VERSION):
            raise InputError(
                f"{self.url} has results format {version}, and this release reads {FORMAT_VERSION}."
            )
        return table

    def _snapshot(self) -> pq.ParquetFile | None:
        return self._open("current.parquet") if files.exists(f"{self.url}/current.parquet") else None

    def _about(self) -> dict[str, list[str]]:
        snapshot = self._snapshot()
        return json.loads(snapshot.metadata.metadata[b"about"]) if snapshot else {"runs": [], "inputs": []}

    def current(self, columns: Sequence[str] | None = None) -> Iterator[pa.Table]:
        """The newest row of every photo, as of the last `gather`."""
        if snapshot := self._snapshot():
            for batch in snapshot.iter_batches(BATCH_ROWS, columns=columns):
                yield pa.Table.from_batches([batch])

    def done(self, model_id: str, rules: str) -> set[int]:
        """The stamps of the photos that need not be read again."""
        settled = (pc.field("model_id") == model_id) & (
            pc.field("status").isin(["scored", "review"])
            | (pc.field("status") == "rejected") & (pc.field("rules") == rules)
        )
        tables = self.current(["stamp", "status", "model_id", "rules"])
        return {stamp for table in tables for stamp in table.filter(settled)["stamp"].to_pylist()}

    def gather(self, schema: pa.Schema) -> None:
        """Take the parts of runs that `current.parquet` has not seen into it."""
        about, snapshot = self._about(), self._snapshot()
        fresh = [name for name in self._parts() if name.split(".")[0] not in about["runs"]]
        if snapshot and not fresh:
            return
        tables = [self._open(f"parts/{name}").read() for name in fresh]
        new = pa.concat_tables([schema.empty_table(), *tables], promote_options="default")
        _, from_end = np.unique(new["key"].to_numpy()[::-1], return_index=True)
        new = new.take(len(new) - 1 - from_end).sort_by([("source", "ascending"), ("image", "ascending")])
        inputs = (name for row in pc.unique(new["inputs"]).drop_null() for name in json.loads(row.as_py()))
        about = {
            "runs": sorted({*about["runs"], *(name.split(".")[0] for name in fresh)}),
            "inputs": list(dict.fromkeys([*about["inputs"], *inputs])),
        }
        schema = pa.unify_schemas([new.schema, *([snapshot.schema_arrow] if snapshot else [])])
        schema = schema.with_metadata({"format_version": str(FORMAT_VERSION), "about": json.dumps(about)})
        with (
            files.publish(f"{self.url}/current.parquet") as file,
            pq.ParquetWriter(file, schema, compression="zstd", write_page_checksum=True) as writer,
        ):
            for old in self.current():
                kept = old.filter(pc.invert(pc.is_in(old["key"], new["key"])))
                writer.write_table(pa.concat_tables([schema.empty_table(), kept], promote_options="default"))
            writer.write_table(
                pa.concat_tables([schema.empty_table(), new], promote_options="default"), BATCH_ROWS
            )

    def write_scores(self) -> None:
        """`scores.csv`: the current rows, with each manifest column beside them."""
        snapshot = self._snapshot()
        assert snapshot
        own = [column for column in snapshot.schema_arrow if column.name not in BOOKKEEPING]
        inputs = self._about()["inputs"]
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
