"""The Parquet files in a folder of scores: checksummed, versioned, and read as the current format has them."""

import io
import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from cvi_batch.errors import Damaged, InputError
from cvi_batch.storage import files
from cvi_batch.storage.migrations import CHANGED_SINCE_1, migrated_rows, migrated_schema
from cvi_batch.storage.systems import is_remote

FORMAT_VERSION = 2
GROUP_ROWS = 32_768  # that are read at a time


class Header(NamedTuple):
    version: int
    schema: pa.Schema
    about: dict[str, Any]  # whatever the writer noted


def write_tables(url: str, schema: pa.Schema, tables: Iterable[pa.Table], **about: Any) -> None:
    """A column that a table lacks is left empty."""
    schema = schema.with_metadata({"format_version": str(FORMAT_VERSION), "about": json.dumps(about)})
    with (
        files.publish(url) as file,
        pq.ParquetWriter(file, schema, compression="zstd", write_page_checksum=True) as writer,
    ):
        for table in tables:
            writer.write_table(joined([schema.empty_table(), table]), GROUP_ROWS)


def joined(tables: Sequence[pa.Table]) -> pa.Table:
    """With the columns of them all."""
    return pa.concat_tables(tables, promote_options="default")


def one_ahead(tables: Iterable[pa.Table]) -> Iterator[pa.Table]:
    """Each is made on a second core, while the one before is being used."""
    rest = iter(tables)
    with ThreadPoolExecutor(1) as helper:
        coming = helper.submit(next, rest, None)
        while (table := coming.result()) is not None:
            coming = helper.submit(next, rest, None)
            yield table


def read_header(url: str) -> Header:
    with _opened(url) as (file, version):
        with _damage_named(url):
            schema = migrated_schema(file.schema_arrow) if version == 1 else file.schema_arrow
        return Header(version, schema, json.loads(file.metadata.metadata[b"about"]))


def read_tables(url: str, columns: Sequence[str] | None = None) -> Iterator[pa.Table]:
    with _opened(url) as (file, version):
        needs_migrating = version == 1 and (columns is None or not CHANGED_SINCE_1.isdisjoint(columns))
        for group in range(file.num_row_groups):
            with _damage_named(url):
                rows = file.read_row_group(group, None if needs_migrating else columns, use_threads=False)
            if needs_migrating:
                rows = migrated_rows(rows)
            yield rows.select(columns) if columns else rows


def rewrite(url: str, change: Callable[[pa.Table], pa.Table]) -> None:
    header = read_header(url)
    write_tables(url, header.schema, map(change, read_tables(url)), **header.about)


def read_whole(url: str, columns: Sequence[str] | None = None) -> pa.Table:
    return joined([*read_tables(url, columns)] or [read_header(url).schema.empty_table()])


@contextmanager
def _opened(url: str) -> Iterator[tuple[pq.ParquetFile, int]]:
    with io.BytesIO(files.read(url)) if is_remote(url) else pa.memory_map(url) as source:
        with _damage_named(url):
            file = pq.ParquetFile(source, page_checksum_verification=True, pre_buffer=False)
            stated = int(file.metadata.metadata[b"format_version"])
            json.loads(file.metadata.metadata[b"about"])  # no checksum covers these two
        if not 1 <= stated <= FORMAT_VERSION:
            raise InputError(
                f"{files.shown(url)} has results format '{stated}'. This release reads 1 to {FORMAT_VERSION}."
            )
        yield file, stated


@contextmanager
def _damage_named(url: str) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError, ValueError, KeyError, TypeError) as error:
        raise Damaged(f"{files.shown(url)} is damaged: {error}") from error
