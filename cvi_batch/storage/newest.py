"""Which of a photo's rows is its current one: the newest, except that a failure to read it never replaces a result."""

import json
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cvi_batch.clinical import Status
from cvi_batch.patients import patient_of, side_of, taken_in
from cvi_batch.redaction import without_secrets

OF_THE_LISTING = ("inputs", "taken_on")  # known without reading the photo, so they are always the newest row's


def failed_keys(rows: pa.Table) -> pa.Array:
    return pc.unique(rows.filter(pc.field("status") == Status.FAILED)["key"])


def current_rows(history: pa.Table) -> pa.Table:
    """One for each key. `history` has the oldest first."""
    keys = history["key"].to_numpy()
    _, first_from_the_end = np.unique(keys[::-1], return_index=True)
    newest = np.sort(len(keys) - 1 - first_from_the_end)
    standing = _standing(history, np.flatnonzero(np.isin(keys, failed_keys(history))))
    if not standing:
        return history.take(newest)
    rows = history.take([standing.get(key, place) for key, place in zip(keys[newest].tolist(), newest, strict=True)])
    for name in OF_THE_LISTING:
        rows = rows.set_column(rows.column_names.index(name), name, history[name].take(newest))
    return rows


def _standing(history: pa.Table, places: np.ndarray) -> dict[int, int]:
    """Among the rows at these places, that of each key's row that stands."""
    standing: dict[int, dict[str, Any]] = {}
    rows = history.select(["key", "status", "sha256", "inputs"]).take(places).to_pylist()
    for place, row in zip(places.tolist(), rows, strict=True):
        earlier = standing.get(row["key"])
        if earlier and row["status"] == Status.FAILED != earlier["status"] and _may_be_one_photo(earlier, row):
            earlier["inputs"] = row["inputs"]
        else:
            standing[row["key"]] = row | {"place": place}
    return {key: row["place"] for key, row in standing.items()}


def _may_be_one_photo(earlier: dict[str, Any], later: dict[str, Any]) -> bool:
    """A name can be used again. The grade of one photo must never pass for that of another, or of another patient's."""
    return all(not (old and new) or old == new for old, new in zip(_signs(earlier), _signs(later), strict=True))


def _signs(row: dict[str, Any]) -> tuple[object, ...]:
    columns = json.loads(row["inputs"] or "{}")
    patient = patient_of(columns)
    who = (patient.site, patient.id) if patient else (None, None)
    return row["sha256"], without_secrets(columns.get("path", "")), *who, side_of(columns), taken_in(columns)
