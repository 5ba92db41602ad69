"""The current rows -> what people read: `scores.csv`, `report.html` and the counts in `run.json`."""

import json
from collections import Counter
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import Any

import numpy as np
import pyarrow.compute as pc

from cvi_batch.report.pages import render
from cvi_batch.review.worklist import worklist
from cvi_batch.storage import files
from cvi_batch.storage.pictures import Pictures
from cvi_batch.storage.results import RUN_TIME, Results

# A second run, or a second source, must not push the first one's photos off the page unread.
NIGHT, WEEK = timedelta(hours=20), timedelta(days=7)


def counts(results: Results, keys: np.ndarray | None = None) -> dict[str, dict[str, int]]:
    """The rows with these keys, or all rows, by status, reason and label. Each adds up to the same."""
    tallies: dict[str, Counter[str]] = {name: Counter() for name in ("status", "reason", "label")}
    ordered = None if keys is None else np.append(np.sort(keys), np.iinfo(np.int64).max)
    for table in results.current(["key", *tallies]):
        if ordered is not None:
            table = table.filter(ordered[np.searchsorted(ordered, table["key"])] == table["key"].to_numpy())
        for name, tally in tallies.items():
            tally.update(
                {pair["values"] or "none": pair["counts"] for pair in pc.value_counts(table[name]).to_pylist()}
            )
    return {f"by_{name}": dict(sorted(tally.items())) for name, tally in tallies.items()}


def last_run(results: Results) -> dict[str, Any]:
    with suppress(FileNotFoundError, ValueError):
        return json.loads(files.read(f"{results.url}/run.json"))
    return {}


def publish(results: Results, run: dict[str, Any]) -> None:
    """The report covers tonight and any run that died before it could report."""
    results.write_scores()
    now = datetime.now(UTC)
    night, week = (f"{now - span:{RUN_TIME}}" for span in (NIGHT, WEEK))
    listed = worklist(
        results.current, min(night, last_run(results).get("finished", "").replace("-", "").replace(":", "")), week
    )
    pictures = Pictures(results.url).keep_only({entry["key"]: entry["run_id"] for entry in listed.entries})
    files.write(f"{results.url}/report.html", render("night", run=run, worklist=listed, pictures=pictures))
