"""Which photos two models grade differently, downgrades first."""

import json
from collections import Counter
from collections.abc import Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from cvi_batch.clinical import SEVERITIES
from cvi_batch.errors import InputError
from cvi_batch.redaction import logger
from cvi_batch.report.pages import render
from cvi_batch.storage import files
from cvi_batch.storage.parquet import read_tables
from cvi_batch.storage.results import Results, Row
from cvi_batch.storage.spreadsheet import write_csv

CHANGES = ("downgraded", "no longer graded", "upgraded", "newly graded", "relabelled")
COLUMNS = ["source", "image", "sha256", "status", "label", "model_id"]
CSV_COLUMNS = ("source", "image", "change", "label_before", "label_after", "status_before", "status_after")
MOST_SHOWN = 2000
NO_SEVERITY = -1

log = logger(__name__)


def changed_grades(folders: Sequence[str], out: str) -> dict[str, Any]:
    """Between two folders of scores, or between the last two models in the history of one."""
    if len(folders) > 2:
        raise InputError("Compare two folders of scores, or the last two models within one.")
    if len(folders) == 2:
        before, after = (pa.concat_tables(Results(folder).current(COLUMNS)) for folder in folders)
    else:
        before, after = _last_two_models(Results(folders[0]))
    both = _same_photos(before, after)
    differing = both.filter(pc.not_equal(both["label_before"].fill_null(""), both["label_after"].fill_null("")))
    rows = [{"source": row.get("source_after"), **row, "change": _change(row)} for row in differing.to_pylist()]
    rows.sort(key=_worst_first)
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
    schema = pa.schema(dict.fromkeys(CSV_COLUMNS, pa.string()))
    write_csv(f"{out}/changes.csv", schema, [pa.Table.from_pylist(rows, schema)])
    files.write(f"{out}/report.html", render("compare_scores", comparison=comparison, rows=rows[:MOST_SHOWN]))
    files.write(f"{out}/comparison.json", json.dumps(comparison, indent=2))
    log.info("Of %d photos, %d changed grade and %d were downgraded.", len(both), len(rows), counts["downgraded"])
    return comparison


def _same_photos(before: pa.Table, after: pa.Table) -> pa.Table:
    """By name and bytes. One archive that was scored from two places is still the same photos."""
    has_several_sources = any(len(pc.unique(side["source"])) > 1 for side in (before, after))
    keys = ["image", "sha256", "source"] if has_several_sources else ["image", "sha256"]
    before, after = _joinable(before), _joinable(after)
    return before.join(after, keys, join_type="inner", left_suffix="_before", right_suffix="_after")


def _joinable(rows: pa.Table) -> pa.Table:
    """A file that was never read has no hash, and a join would match it with nothing."""
    return rows.set_column(COLUMNS.index("sha256"), "sha256", rows["sha256"].fill_null(""))


def _severities(row: Row) -> tuple[int, int]:
    places = {name: place for place, name in enumerate(SEVERITIES)}
    return places.get(row["label_before"], NO_SEVERITY), places.get(row["label_after"], NO_SEVERITY)


def _change(row: Row) -> str:
    if not row["label_after"]:
        return "no longer graded"
    if not row["label_before"]:
        return "newly graded"
    before, after = _severities(row)
    if NO_SEVERITY in (before, after):
        return "relabelled"
    return "downgraded" if after < before else "upgraded"


def _worst_first(row: Row) -> tuple[int, int, int, str]:
    """By the kind of change, then the largest, then the most severe."""
    before, after = _severities(row)
    return CHANGES.index(row["change"]), -abs(after - before), -max(before, after), row["image"]


def _last_two_models(results: Results) -> tuple[pa.Table, pa.Table]:
    """Each one's newest row of each photo, the earlier model's first."""
    parts = [table for name in results.parts() for table in read_tables(results.part_url(name), COLUMNS) if len(table)]
    newest_first = list(dict.fromkeys(part["model_id"][0].as_py() for part in reversed(parts)))
    if len(newest_first) < 2:
        raise InputError(
            f"{files.shown(results.url)} holds one model's scores. Name a second folder to compare it with."
        )
    history = pa.concat_tables(parts)
    return _newest_rows(history, newest_first[1]), _newest_rows(history, newest_first[0])


def _newest_rows(history: pa.Table, model_id: str) -> pa.Table:
    photo, others = COLUMNS[:2], COLUMNS[2:]
    own_rows = history.filter(pc.field("model_id") == model_id)
    by_photo = own_rows.group_by(photo, use_threads=False)  # threads lose the order
    even_if_empty = pc.ScalarAggregateOptions(skip_nulls=False)
    return by_photo.aggregate([(name, "last", even_if_empty) for name in others]).rename_columns(COLUMNS)
