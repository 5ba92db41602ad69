"""The same photos' rows under two models: from two folders of scores, or from the history of one."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cvi_batch.errors import InputError
from cvi_batch.storage import files
from cvi_batch.storage.forgotten import Forgotten
from cvi_batch.storage.model_names import model_names
from cvi_batch.storage.newest import current_rows
from cvi_batch.storage.parquet import joined, read_tables
from cvi_batch.storage.pictures import Pictures
from cvi_batch.storage.results import HASH, TEXT, Results, Row

TEXTS = ("source", "image", "sha256", "model_id", "run_id", "status", "reason", "message", "label", "urgency", "band")
NEEDED = pa.schema(dict.fromkeys(TEXTS, TEXT) | {"key": HASH, "stamp": HASH})


@dataclass(frozen=True)
class Side:
    """The rows from before, or from after."""

    results: Results
    rows: pa.Table

    @property
    def has_several_sources(self) -> bool:
        return len(pc.unique(self.rows["source"])) > 1

    def take(self, places: pa.ChunkedArray) -> Self:
        return replace(self, rows=self.rows.take(places))

    def models(self) -> dict[str, str | None]:
        """Each one's name, by its id. None if the folder does not have it."""
        names = model_names(self.results.url)
        return {model_id: names.get(model_id) for model_id in pc.unique(self.rows["model_id"]).to_pylist()}

    def thumbnails(self, rows: Sequence[Row]) -> list[str | None]:
        """Of some of its rows."""
        parts = self.results.parts_with({(row["key"], row["run_id"]) for row in rows})
        kept = Pictures(self.results.url).of((part, key) for (key, _), part in parts.items())
        places = ((parts.get((row["key"], row["run_id"]), ""), row["key"]) for row in rows)
        return [kept.get(place, {}).get("photo") for place in places]


def sides_of(folders: Sequence[str]) -> tuple[Side, Side]:
    if len(folders) > 2:
        raise InputError("Compare two folders of scores, or the last two models within one.")
    first, last = Results(folders[0]), Results(folders[-1])
    before, after = (_current(first), _current(last)) if len(folders) == 2 else _last_two_models(first)
    return Side(first, _not_forgotten(before, first)), Side(last, _not_forgotten(after, last))


def paired(before: Side, after: Side) -> tuple[Side, Side]:
    """The photos in both, row for row, in the order of their names.

    They are matched by name and bytes. One archive that was scored from two places is still the same photos.
    """
    keys = ["image", "sha256"]
    if before.has_several_sources or after.has_several_sources:
        keys.append("source")

    def places(side: Side, name: str) -> pa.Table:
        # A file that was never read has no hash, and a join would match it with nothing.
        return pa.table({key: side.rows[key].fill_null("") for key in keys} | {name: np.arange(len(side.rows))})

    both = places(before, "before").join(places(after, "after"), keys, join_type="inner")
    both = both.sort_by([(key, "ascending") for key in keys])
    return before.take(both["before"]), after.take(both["after"])


def _current(results: Results) -> pa.Table:
    if files.exists(results.snapshot):
        return _needed(results.current())
    return _current_among(list(_latest_first(results)))


def _last_two_models(results: Results) -> tuple[pa.Table, pa.Table]:
    """Each one's current row of each photo, the earlier model's first."""
    by_model: dict[str, list[pa.Table]] = {}  # the latest model first, and each one's latest rows first
    for table in _latest_first(results):
        model_id = table["model_id"][0].as_py()
        if model_id in by_model or len(by_model) < 2:
            by_model.setdefault(model_id, []).append(table)
    if len(by_model) < 2:
        raise InputError(
            f"{files.shown(results.url)} holds one model's scores. Name a second folder to compare it with."
        )
    after, before = map(_current_among, by_model.values())
    return before, after


def _latest_first(results: Results) -> Iterator[pa.Table]:
    for part in reversed(results.parts()):
        yield from reversed([table for table in read_tables(results.part_url(part)) if len(table)])


def _current_among(latest_first: list[pa.Table]) -> pa.Table:
    return _needed([current_rows(joined(latest_first[::-1]))] if latest_first else [])


def _needed(tables: Iterable[pa.Table]) -> pa.Table:
    """As one table of those columns, and the probabilities. A column that the model does not give is empty."""
    narrowed = [NEEDED.empty_table()]
    for table in tables:
        names = [name for name in table.column_names if name in NEEDED.names or name.startswith("p_")]
        narrowed.append(table.select(names))
    return joined(narrowed)


def _not_forgotten(rows: pa.Table, results: Results) -> pa.Table:
    """`forget` leaves its tombstones first. If it was then cut short, the rows and their pictures are still there."""
    tombstones = pa.array(Forgotten.at(results.url).tombstones, HASH)
    return rows.filter(pc.invert(pc.is_in(rows["stamp"], tombstones)))
