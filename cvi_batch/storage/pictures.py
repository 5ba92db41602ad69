"""Thumbnails and overlays, kept in a results folder for as long as its report shows them."""

from collections.abc import Mapping, Sequence
from contextlib import suppress

import numpy as np
import pyarrow as pa

from cvi_batch.errors import Damaged
from cvi_batch.storage import files
from cvi_batch.storage.parquet import read_tables, write_tables
from cvi_batch.storage.results import Row

SCHEMA = pa.schema({"key": pa.int64(), "run_id": pa.string(), "photo": pa.string(), "overlay": pa.string()})
SHOWN = "shown.parquet"


class Pictures:
    def __init__(self, results: str) -> None:
        self.folder = f"{results}/pictures"

    def write(self, name: str, rows: Sequence[Row]) -> None:
        write_tables(f"{self.folder}/{name}", SCHEMA, [pa.Table.from_pylist(rows, SCHEMA)])

    def keep_only(self, run_of_key: Mapping[int, str]) -> dict[int, Row]:
        """The pictures of these keys, from these runs. All others are deleted."""
        names = files.names_in(self.folder)
        keys = np.fromiter(run_of_key, np.int64)
        found: dict[int, Row] = {}
        for name in [name for name in names if name.endswith(".parquet")]:
            with suppress(Damaged):  # the entry is still listed, without its picture
                for table in read_tables(f"{self.folder}/{name}"):
                    rows = table.filter(np.isin(table["key"], keys)).to_pylist()
                    found |= {row["key"]: row for row in rows if row["run_id"] == run_of_key[row["key"]]}
        self.write(SHOWN, list(found.values()))
        for name in set(names) - {SHOWN}:
            files.remove(f"{self.folder}/{name}")
        return found
