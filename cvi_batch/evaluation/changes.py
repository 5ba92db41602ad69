"""Which photos two models grade differently, downgrades first."""

import json
import logging
from collections import Counter
from collections.abc import Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from cvi_batch.clinical import SEVERITIES
from cvi_batch.errors import InputError
from cvi_batch.report.pages import render
from cvi_batch.storage import files
from cvi_batch.storage.results import Results, read_tables
from cvi_batch.storage.spreadsheet import write_csv

CHANGES = ("downgraded", "no longer graded", "upgraded", "newly graded", "relabelled")
COLUMNS = ["source", "image", "sha256", "status", "label", "model_id"]
MOST_SHOWN = 2000

log = logging.getLogger(__name__)


def changed_grades(folders: Sequence[str], out: str) -> dict[str, Any]:
    """Between two folders of scores, or between the last two models in the history of one."""
    if len(folders) > 2:
        raise InputError("Compare two folders of scores, or the last two models within one.")
    sides = (
        [pa.concat_tables(Results(folder).current(COLUMNS)) for folder in folders]
        if len(folders) == 2
        else _last_two(folders[0])
    )
    # One archive scored from two places is still the same photos.
    keys = ["image", "sha256"] + (["source"] if max(len(pc.unique(side["source"])) for side in sides) > 1 else [])
    before, after = (side.set_column(2, "sha256", side["sha256"].fill_null("")) for side in sides)
    both = before.join(after, keys, join_type="inner", left_suffix="_before", right_suffix="_after")
    differing = both.filter(pc.not_equal(both["label_before"].fill_null(""), both["label_after"].fill_null("")))
    ranked = sorted(map(_ranked, differing.to_pylist()), key=lambda pair: pair[0])
    rows = [row for _, row in ranked]
    counts = Counter(row["change"] for row in rows)
    comparison = {
        "format_version": 1,
        "before": "model " + ", ".join(pc.unique(before["model_id"]).to_pylist()),
        "after": "model " + ", ".join(pc.unique(after["model_id"]).to_pylist()),
        "photos": len(both),
        "only_before": len(before) - len(both),
        "only_after": len(after) - len(both),
        "changes": {name: counts[name] for name in CHANGES if counts[name] or name != "relabelled"},
    }
    schema = pa.schema(
        dict.fromkeys(
            ("source", "image", "change", "label_before", "label_after", "status_before", "status_after"), pa.string()
        )
    )
    write_csv(f"{out}/changes.csv", schema, [pa.Table.from_pylist(rows, schema)])
    files.write(f"{out}/report.html", render("compare_scores", comparison=comparison, rows=rows[:MOST_SHOWN]))
    files.write(f"{out}/comparison.json", json.dumps(comparison, indent=2))
    log.info("Of %d photos, %d changed grade and %d were downgraded.", len(both), len(rows), counts["downgraded"])
    return comparison


def _ranked(row: dict[str, Any]) -> tuple[tuple[Any, ...], dict[str, Any]]:
    before, after = (
        SEVERITIES.index(label) if label in SEVERITIES else -1 for label in (row["label_before"], row["label_after"])
    )
    if not (row["label_before"] and row["label_after"]):
        change = "no longer graded" if row["label_before"] else "newly graded"
    else:
        change = "relabelled" if -1 in (before, after) else "downgraded" if after < before else "upgraded"
    order = CHANGES.index(change), -abs(after - before), -max(before, after), row["image"]
    return order, {"source": row.get("source_after"), **row, "change": change}


def _last_two(folder: str) -> list[pa.Table]:
    parts = (f"{folder}/parts/{name}" for name in Results(folder).parts())
    tables = [table for url in parts for table in read_tables(url, COLUMNS)]
    models = list(dict.fromkeys(table["model_id"][0].as_py() for table in reversed(tables) if len(table)))[:2]
    if len(models) < 2:
        raise InputError(f"{files.shown(folder)} holds one model's scores. Name a second folder to compare it with.")
    history, last = pa.concat_tables(tables), pc.ScalarAggregateOptions(skip_nulls=False)
    sides = (
        history.filter(pc.field("model_id") == model).group_by(COLUMNS[:2], use_threads=False) for model in models[::-1]
    )
    return [side.aggregate([(name, "last", last) for name in COLUMNS[2:]]).rename_columns(COLUMNS) for side in sides]
