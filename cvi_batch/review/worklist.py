"""A folder's legs and visits, in a database in memory. The rules are in `rules/`, and every output goes by them.

The database holds only numbers. Text stays in Arrow, and is fetched by a sighting's `place` when it is to be shown.
"""

import shutil
import tempfile
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from importlib.resources import files as resources
from itertools import chain
from typing import Any

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cvi_batch.clinical import NOT_PICTURES, SEVERITIES, Urgency
from cvi_batch.errors import Unavailable
from cvi_batch.review.decisions import Decisions
from cvi_batch.review.ledger import SCHEMA, Ledger
from cvi_batch.sources.folders import file_at
from cvi_batch.storage.parquet import one_ahead
from cvi_batch.storage.results import Results, Row, run_number

RANKS: tuple[Urgency | None, ...] = (*Urgency, None)  # a model whose classes are no severities gives no urgency
# What is kept of a sighting beside the database. Most of it repeats, and so takes two bytes a row.
REPEATED = ["site", "side", "site_as_typed", "part", "status", "reason", "message", "label", "urgency"]
TEXTS = ["key", "content", "patient", "patient_as_typed", "image", *REPEATED]
SETTINGS: dict[str, Any] = {
    "memory_limit": "300MB",  # past which it works on disk
    "allocator_flush_threshold": "8MB",  # so that what is freed goes back to the system
    "allocator_bulk_deallocation_flush_threshold": "8MB",
    "threads": 2,  # each needs memory of its own
    "preserve_insertion_order": False,
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "python_enable_replacements": False,
}


def _listed(words: Any) -> str:
    return str([str(word) for word in words])


MACROS = f"""
CREATE MACRO short_hash(words) AS (md5_number_lower(words) >> 1)::BIGINT;
CREATE MACRO person_of(site, patient) AS short_hash(concat_ws(chr(10), site, patient));
CREATE MACRO rank_of(urgency) AS (list_position({_listed(Urgency)}, urgency) - 1)::TINYINT;
-- Each order is one number, which is far quicker to compare than its parts. Sightings: the best, and then the newest.
CREATE MACRO sighting_order(merit, run, place) AS (merit::BIGINT << 60) + (run::BIGINT << 32) + place;
-- Photos: the graded, and then the most urgent and the most severe.
CREATE MACRO photo_order(is_graded, rank, severity, p_severe, place) AS
    ((NOT is_graded)::BIGINT << 60) + (rank::BIGINT << 56) + ((2 - severity)::BIGINT << 52)
    + ((1e5 * (1 - coalesce(p_severe, 0)))::BIGINT << 32) + place;
"""
SIGHTINGS = f"""
SELECT
    place, key, content, site, patient, side, taken, first_run, first_seen, last_run, ulcer_run, stands,
    hash(image) AS name,
    (patient != '')::TINYINT * 4 + (site != '')::TINYINT * 2 + (side != '')::TINYINT AS detail,
    status != 'failed' AS is_read,
    status != 'failed' AND NOT list_contains({_listed(NOT_PICTURES)}, coalesce(reason, '')) AS is_picture,
    label IS NOT NULL AS is_graded,
    coalesce(rank_of(urgency), {RANKS.index(None)})::TINYINT AS rank,
    coalesce(list_position({_listed(SEVERITIES)}, label) - 1, -1)::TINYINT AS severity,
    (hash(label) >> 32)::UINTEGER AS label,
    p_severe::FLOAT AS p_severe
FROM some_rows
"""


def _packed(column: pa.ChunkedArray) -> pa.ChunkedArray:
    return column.dictionary_encode().cast(pa.dictionary(pa.uint16(), pa.string()))


@cache
def rule(name: str) -> str:
    return (resources("cvi_batch.review") / "rules" / f"{name}.sql").read_text(encoding="utf-8")


class Worklist:
    """Any number of threads may read it, while one changes it."""

    def __init__(self, results: Results, photos_only: bool = False) -> None:
        """With `photos_only` it has no visits, legs or decisions, and needs no lock, so any reader may open it."""
        self.results = results
        self.ledger = Ledger(results)
        self.decisions = Decisions(results.url)
        self.version = file_at(self.ledger.url).version
        self.edition = self.ledger.edition()
        if not self.edition:
            raise Unavailable("The list is being made again. Try again in a minute.")
        self.problems: list[str] = []
        self.last_decision = -1
        overflow = tempfile.mkdtemp(prefix="cvi-batch-")
        self._remove_overflow = weakref.finalize(self, shutil.rmtree, overflow, ignore_errors=True)
        self._db = duckdb.connect(config=SETTINGS | {"temp_directory": overflow})
        self._db.execute(MACROS)
        self._texts = self._load_sightings()
        self.last_run = max(map(run_number, self.distinct("part")), default=0)
        self._db.execute(rule("photos"))
        if not photos_only:
            with self.decisions.lock():
                rows = self._fresh_decisions()
            self._apply(rows)

    def close(self) -> None:
        self._db.close()
        self._remove_overflow()

    @property
    def is_outdated(self) -> bool:
        """Whether a run, or `forget`, has changed the ledger since."""
        return file_at(self.ledger.url).version != self.version

    def take_in_decisions(self) -> None:
        """Those that were added since. The caller holds the lock of `decisions`."""
        if self.decisions.last_number() > self.last_decision:
            self._apply(self._fresh_decisions())

    def table(self, query: str, *values: Any, **tables: pa.Table) -> pa.Table:
        with self.connection(**tables) as db:
            return db.sql(query, params=values).to_arrow_table()

    def rows(self, query: str, *values: Any) -> list[Row]:
        return self.table(query, *values).to_pylist()

    def texts(self, places: Any, columns: list[str] = TEXTS) -> pa.Table:
        """Of the sightings at these places. An empty place gives an empty row."""
        wanted = pa.chunked_array([pa.array(places, pa.int32())]) if isinstance(places, list) else places
        texts = self._texts.select(columns)
        plain = pa.schema(map(SCHEMA.field, columns))
        order = pc.sort_indices(wanted)
        in_order, pieces, start = wanted.take(order), [], 0
        for batch in texts.to_batches():  # `take` would first join them all, which doubles the memory
            end = start + len(batch)
            inside = in_order.filter(pc.and_(pc.greater_equal(in_order, start), pc.less(in_order, end)))
            if len(inside):
                pieces.append(pa.table(batch).take(pc.subtract(inside, start)).cast(plain))
            start = end
        pieces.append(plain.empty_table().take(pa.nulls(wanted.null_count, pa.int32())))
        return pa.concat_tables(pieces).take(pc.sort_indices(order))

    def distinct(self, column: str) -> set[str]:
        """The values of a column that is `REPEATED`."""
        return {value for chunk in self._texts[column].chunks for value in chunk.dictionary.to_pylist()}

    def places_of(self, column: str, values: list[str]) -> pa.Array:
        """Those of the sightings that have any of these."""
        return pc.indices_nonzero(pc.is_in(self._texts[column], pa.array(values, pa.string()))).cast(pa.int32())

    @contextmanager
    def connection(self, **tables: pa.Table) -> Iterator[duckdb.DuckDBPyConnection]:
        """In a transaction of its own, which is undone unless it is committed."""
        with self._db.cursor() as db:
            for name, table in tables.items():
                db.register(name, table)
            yield db.begin()

    def _load_sightings(self) -> pa.Table:
        texts: list[pa.Table] = []
        start = 0
        for rows in chain([SCHEMA.empty_table()], one_ahead(self.ledger.tables())):
            places = pa.array(np.arange(start, start + len(rows), dtype=np.int32))
            with self.connection(some_rows=rows.append_column("place", places)) as db:
                into = "INSERT INTO sightings" if texts else "CREATE TABLE sightings AS"
                db.execute(into + SIGHTINGS).commit()
            texts.append(pa.table({name: _packed(rows[name]) if name in REPEATED else rows[name] for name in TEXTS}))
            start += len(rows)
        return pa.concat_tables(texts)

    def _fresh_decisions(self) -> pa.Table:
        rows, problems = self.decisions.after(self.last_decision)
        self.problems += problems
        self.last_decision = self.decisions.last_number()
        return rows

    def _apply(self, decisions: pa.Table) -> None:
        with self.connection(fresh=decisions) as db:
            db.execute(rule("marks")).execute(rule("legs")).commit()
