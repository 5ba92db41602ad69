"""A Parquet file as a table. It is measured before it is unpacked, since a few bytes can stand for millions of rows."""

import io
from collections.abc import Iterator
from contextlib import contextmanager

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from cvi_batch.sources.cells import MOST_BYTES, MOST_CELLS, BadTable, Rows, Table, cell_text, check_limit

BATCH_ROWS = 10_000
MEASURED_ROWS = 1_000_000  # at a time. Each batch copies its dictionary, so small ones are slow
MOST_ROWS = 20_000_000


def parquet_table(data: bytes) -> Table:
    with _damage():
        _check_size(data)

    def rows() -> Rows:
        with _damage():
            file = pq.ParquetFile(io.BytesIO(data))
            yield 0, file.schema_arrow.names
            batches = ([column.to_pylist() for column in batch.columns] for batch in file.iter_batches(BATCH_ROWS))
            records = (record for columns in batches for record in zip(*columns, strict=True))
            for number, record in enumerate(records, 1):
                yield number, [cell_text(value) for value in record]

    return rows


@contextmanager
def _damage() -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError, ValueError, KeyError, OverflowError) as error:
        raise BadTable(f"it is damaged, encrypted or cut short ({error})") from error


def _check_size(data: bytes) -> None:
    file = pq.ParquetFile(io.BytesIO(data), page_checksum_verification=True)
    about = file.metadata
    groups = [about.row_group(number) for number in range(about.num_row_groups)]
    check_limit(about.num_rows, MOST_ROWS, "rows")
    check_limit(about.num_rows * about.num_columns, MOST_CELLS, "cells")
    check_limit(sum(group.total_byte_size for group in groups), MOST_BYTES, "bytes once unpacked")

    # This keeps nothing, and raises on damage. `group.column` would end the process on some, so it comes second.
    rows = file.scan_contents()
    if rows != about.num_rows:
        raise ValueError(f"{rows:,} of its {about.num_rows:,} rows are there")
    chunks = [group.column(number) for group in groups for number in range(about.num_columns)]
    check_limit(sum(chunk.num_values for chunk in chunks), MOST_CELLS, "cells")  # a cell may hold a list
    _check_repeated_text(data, chunks)


def _check_repeated_text(data: bytes, chunks: list[pq.ColumnChunkMetaData]) -> None:
    """A text is stored once, in a dictionary, however many cells have it."""
    unmeasurable = {chunk.path_in_schema for chunk in chunks if any("DELTA" in name for name in chunk.encodings)}
    columns = {chunk.path_in_schema for chunk in chunks} - unmeasurable  # Arrow cannot read those as dictionaries
    unpacked = 0
    for batch in pq.ParquetFile(io.BytesIO(data), read_dictionary=columns).iter_batches(MEASURED_ROWS):
        unpacked += sum(map(_bytes_of_text, batch.columns))
        check_limit(unpacked, MOST_BYTES, "bytes once unpacked")


def _bytes_of_text(values: pa.Array) -> int:
    if pa.types.is_dictionary(values.type):
        lengths = pc.binary_length(values.dictionary).take(values.indices)
        return pc.sum(lengths).as_py() or 0
    if pa.types.is_struct(values.type):
        return sum(map(_bytes_of_text, values.flatten()))
    return _bytes_of_text(values.values) if pa.types.is_nested(values.type) else 0
