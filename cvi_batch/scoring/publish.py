"""The current rows -> `scores.csv`, a run's own CSV, and the counts in `run.json`."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json

from cvi_batch.errors import Damaged
from cvi_batch.review.journal import Night
from cvi_batch.review.news import first_seen, new_photos
from cvi_batch.review.worklist import Worklist
from cvi_batch.storage import parquet
from cvi_batch.storage.parquet import read_tables
from cvi_batch.storage.results import BOOKKEEPING, DAY, TEXT, Results, repacked, run_number, with_keys
from cvi_batch.storage.spreadsheet import write_csv

COUNTED = ("status", "reason", "label")


def write_scores(worklist: Worklist) -> None:
    _write_rows(worklist, "scores.csv", worklist.results.current())


def write_new_photos(worklist: Worklist, night: Night) -> None:
    """From the parts, since a photo of a killed run may since have been replaced."""
    results = worklist.results
    rows = repacked(_new_rows(worklist, night), results.header().schema.empty_table())
    _write_rows(worklist, f"runs/{night.run_id}.csv", rows)


def _new_rows(worklist: Worklist, night: Night) -> Iterator[pa.Table]:
    places = new_photos(worklist, night.since, run_number(night.run_id))["place"]
    by_part = worklist.texts(places, ["part", "key"]).group_by("part").aggregate([("key", "list")]).sort_by("part")
    for part, keys in zip(by_part["part"].to_pylist(), by_part["key_list"], strict=True):
        with suppress(FileNotFoundError, Damaged):  # `recover` says so
            yield from with_keys(read_tables(worklist.results.part_url(part)), keys.values)


def counts(results: Results, keys: np.ndarray | None = None) -> dict[str, dict[str, int]]:
    """The rows with these keys, or all rows, by status, reason and label. Each adds up to the same."""
    tallies: dict[str, Counter[str]] = {name: Counter() for name in COUNTED}
    in_order = None if keys is None else np.sort(keys)
    for table in results.current(["key", *COUNTED]):
        if in_order is not None:
            table = table.filter(_are_among(table["key"].to_numpy(), in_order))
        for name, tally in tallies.items():
            for pair in pc.value_counts(table[name]).to_pylist():
                tally[pair["values"] or "none"] += pair["counts"]
    return {f"by_{name}": dict(sorted(tally.items())) for name, tally in tallies.items()}


def _are_among(values: np.ndarray, in_order: np.ndarray) -> np.ndarray:
    """As `np.isin`, which would sort a million keys again for each table."""
    return np.searchsorted(in_order, values, "right") > np.searchsorted(in_order, values, "left")


def _write_rows(worklist: Worklist, name: str, tables: Iterable[pa.Table]) -> None:
    as_published = published_form(worklist.results, worklist)
    schema = as_published(pa.table({})).schema
    write_csv(f"{worklist.results.url}/{name}", schema, parquet.one_ahead(map(as_published, filter(len, tables))))


def published_form(results: Results, worklist: Worklist | None) -> Callable[[pa.Table], pa.Table]:
    """Gives rows without their bookkeeping, and with `first_seen` and each manifest column beside them."""
    header = results.header()
    own = [column for column in header.schema if column.name not in BOOKKEEPING]
    carried = _carried_names(header.inputs, taken={"first_seen", *(column.name for column in own)})
    schema = pa.schema([*own, pa.field("first_seen", DAY), *(pa.field(name, TEXT) for name in carried)])

    def widened(table: pa.Table) -> pa.Table:
        if not len(table):
            return schema.empty_table()
        table = parquet.joined([header.schema.empty_table(), table])
        days = table["read_on"]
        if worklist:
            runs = pc.list_element(pc.split_pattern(table["run_id"], "-", max_splits=1), 0).cast(pa.int32())
            days = pc.coalesce(first_seen(worklist, table["key"], runs), days)
        extra = _cells(table["inputs"], header.inputs) if carried else []
        return pa.table([*(table[column.name] for column in own), days, *extra], schema=schema)

    return widened


def _cells(inputs: pa.ChunkedArray, names: list[str]) -> list[pa.ChunkedArray]:
    """Rows of JSON -> a column for each name. Arrow parses them several times as fast as Python."""
    lines = "\n".join(inputs.fill_null("{}").to_pylist()).encode()
    in_one_go = pyarrow.json.ReadOptions(use_threads=False, block_size=len(lines) + 1)
    as_text = pyarrow.json.ParseOptions(pa.schema(dict.fromkeys(names, TEXT)), unexpected_field_behavior="ignore")
    return pyarrow.json.read_json(pa.py_buffer(lines), in_one_go, as_text).columns


def _carried_names(inputs: list[str], taken: set[str]) -> list[str]:
    """A manifest's column keeps its name, unless we have one of that name. `label` then becomes `input_label`."""
    names: list[str] = []
    for name in inputs:
        if name in taken:
            while name in taken or name in inputs or name in names:
                name = f"input_{name}"
        names.append(name)
    return names
