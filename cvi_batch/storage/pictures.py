"""Each photo's thumbnail and findings, in a file with the name of its part. They outlast the original."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress

import pyarrow as pa

from cvi_batch.errors import Damaged
from cvi_batch.storage import files
from cvi_batch.storage.parquet import read_tables, rewrite, write_tables
from cvi_batch.storage.results import HASH, TEXT, Row, with_keys, without_rows

SCHEMA = pa.schema({"key": HASH, "run_id": TEXT, "photo": TEXT, "overlay": TEXT, "findings": pa.binary()})
OF_FORMAT_1 = "shown.parquet"  # which kept only the pictures that its last report showed


class Pictures:
    def __init__(self, results: str) -> None:
        self.folder = f"{results}/pictures"

    def write(self, part: str, rows: Sequence[Row]) -> None:
        write_tables(f"{self.folder}/{part}", SCHEMA, [pa.Table.from_pylist(rows, SCHEMA)])

    def of(self, photos: Iterable[tuple[str, int]]) -> dict[tuple[str, int], Row]:
        """By part and key. A photo whose picture is lost is still listed, without it."""
        keys_of_part = defaultdict(set)
        for part, key in photos:
            keys_of_part[part].add(key)
        found = {(part, row["key"]): row for part, keys in keys_of_part.items() for row in self._rows(part, keys)}
        missing = {(_run_id(part), key): part for part, keys in keys_of_part.items() for key in keys}
        missing = {(run_id, key): part for (run_id, key), part in missing.items() if (part, key) not in found}
        for row in self._rows(OF_FORMAT_1, {key for _, key in missing}):
            if its_part := missing.get((row["run_id"], row["key"])):
                found[its_part, row["key"]] = row
        return found

    def keep_only(self, parts: Collection[str]) -> None:
        """The others are of photos that have since been graded again, or of a batch that was cut short."""
        for name in set(files.names_in(self.folder)) - {*parts, OF_FORMAT_1}:
            files.remove(f"{self.folder}/{name}")

    def purge(self, rows: Collection[tuple[int, str]]) -> None:
        """Remove those with these keys and run ids."""
        run_ids = {run_id for _, run_id in rows}
        for name in files.names_in(self.folder):
            if name == OF_FORMAT_1 or _run_id(name) in run_ids:
                url = f"{self.folder}/{name}"
                try:
                    if any(len(without_rows(table, rows)) < len(table) for table in read_tables(url)):
                        rewrite(url, lambda table: without_rows(table, rows))
                except Damaged:  # it cannot be searched, so it cannot be kept
                    files.remove(url)

    def _rows(self, name: str, keys: Collection[int]) -> list[Row]:
        if keys:
            with suppress(FileNotFoundError, Damaged):
                tables = with_keys(read_tables(f"{self.folder}/{name}"), keys)
                return [row for table in tables for row in table.to_pylist()]
        return []


def _run_id(part: str) -> str:
    return part.partition(".")[0]
