"""The current rows -> what people read: `scores.csv`, `report.html` and the counts in `run.json`."""

import json
from collections import Counter
from datetime import UTC, datetime, timedelta
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cvi_batch.report.pages import render
from cvi_batch.review.worklist import URGENCIES, worklist
from cvi_batch.storage import files
from cvi_batch.storage.pictures import Pictures
from cvi_batch.storage.results import BOOKKEEPING, RUN_TIME, TEXT, Results
from cvi_batch.storage.spreadsheet import write_csv

# A second run, or a second source, must not push the first one's photos off the page unread.
NIGHT, WEEK = timedelta(hours=20), timedelta(days=7)
COUNTED = ("status", "reason", "label")


def publish(results: Results, run: dict[str, Any]) -> None:
    """`run` is what `run.json` is to hold. The report covers tonight, and any run that died before it could report."""
    _write_scores(results)
    now = datetime.now(UTC)
    last_report = results.last_run().get("finished")
    night = min(f"{now - NIGHT:{RUN_TIME}}", f"{datetime.fromisoformat(last_report):{RUN_TIME}}") if last_report else ""
    listed = worklist(results.current, night, week=f"{now - WEEK:{RUN_TIME}}")
    pictures = Pictures(results.url).keep_only({entry.row["key"]: entry.row["run_id"] for entry in listed.entries})
    page = render("night", run=run, worklist=listed, pictures=pictures, URGENCIES=URGENCIES)
    files.write(f"{results.url}/report.html", page)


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


def _write_scores(results: Results) -> None:
    """The current rows, with each manifest column beside them."""
    header = results.header()
    own = [column for column in header.schema if column.name not in BOOKKEEPING]
    carried = _carried_names(header.inputs, taken={column.name for column in own})
    schema = pa.schema([*own, *(pa.field(name, TEXT) for name in carried)])

    def widened(table: pa.Table) -> pa.Table:
        manifest_rows = [json.loads(row or "{}") for row in table["inputs"].to_pylist()] if carried else []
        extra = [pa.array([row.get(name) for row in manifest_rows], TEXT) for name in header.inputs]
        return pa.table([*(table[column.name] for column in own), *extra], schema=schema)

    write_csv(f"{results.url}/scores.csv", schema, map(widened, results.current()))


def _carried_names(inputs: list[str], taken: set[str]) -> list[str]:
    """A manifest's column keeps its name, unless we have one of that name. `label` then becomes `input_label`."""
    names: list[str] = []
    for name in inputs:
        if name in taken:
            while name in taken or name in inputs or name in names:
                name = f"input_{name}"
        names.append(name)
    return names
