"""The worklist -> the files that need no server: `legs.csv`, `retakes.csv`, `decisions.csv` and `report.html`."""

import pyarrow as pa
import pyarrow.compute as pc

from cvi_batch.report.pages import render
from cvi_batch.review.alerts import standing
from cvi_batch.review.decisions import UPGRADE
from cvi_batch.review.entries import ORDER, blocks, open_counts
from cvi_batch.review.journal import Journal
from cvi_batch.review.worklist import RANKS, Worklist
from cvi_batch.storage import files
from cvi_batch.storage.locks import in_turn
from cvi_batch.storage.pictures import Pictures
from cvi_batch.storage.results import TEXT, Row
from cvi_batch.storage.spreadsheet import write_csv

# Of each block of the report. An entry is about 15 kB with its pictures, and 1 kB without.
MOST_OLD, MOST_NEW, MOST_PICTURES = 50, 500, 600
DECISION = "CASE done WHEN true THEN 'done' WHEN false THEN 'reopened' ELSE if(label IS NULL, 'noted', 'graded') END"


def publish_lists(worklist: Worklist, journal: Journal | None = None, run: Row | None = None) -> bool:
    """Whoever writes last has the latest decisions. False if the worklist is outdated, and so wrote nothing."""
    results = worklist.results
    with in_turn(results.worklist_folder):
        with worklist.decisions.lock():
            worklist.take_in_decisions()
        if worklist.is_outdated:
            return False
        for name, make in (("legs", _legs), ("retakes", _retakes), ("decisions", _decisions)):
            table = make(worklist)
            write_csv(f"{results.url}/{name}.csv", table.schema, [table])
        page = _report(worklist, journal or Journal.at(results), run or results.last_run())
        files.write(f"{results.url}/report.html", page)
    return True


def _who(worklist: Worklist, rows: pa.Table) -> dict[str, pa.Array]:
    named = worklist.texts(rows["named_at"], ["site_as_typed", "patient_as_typed", "side"])
    return dict(zip(("site", "patient", "side"), named.columns, strict=True))


def _legs(worklist: Worklist) -> pa.Table:
    legs = worklist.table(
        f"""WITH decided AS (
            SELECT leg, arg_max({DECISION}, number) AS decision, arg_max(label, number) AS decided_label,
                arg_max(note, number) AS decided_note, arg_max(coalesce("by", ''), number) AS decided_by,
                arg_max(time, number) AS decided_at
            FROM remarks GROUP BY leg
        )
        SELECT *, leg IN (SELECT leg FROM mix_ups) AS is_mixed_up
        FROM legs JOIN names USING (leg) LEFT JOIN decided USING (leg) ORDER BY {ORDER}"""
    )
    columns = _who(worklist, legs) | {
        "taken": legs["latest_day"],
        "label": worklist.texts(legs["latest"], ["label"])["label"],
        "previous_label": worklist.texts(legs["previous"], ["label"])["label"],
        "change": legs["change"],
        "open": legs["is_open"],
        "urgency": pc.take(pa.array(RANKS, TEXT), legs["rank"]),
        "worst_image": worklist.texts(legs["place"], ["image"])["image"],
        "shared_photo": legs["is_mixed_up"],
    }
    return pa.table(columns | {name: legs[name] for name in legs.column_names if name.startswith("deci")})


def _retakes(worklist: Worklist) -> pa.Table:
    legs = worklist.table(f"FROM legs JOIN names USING (leg) WHERE retake IS NOT NULL ORDER BY {ORDER}")
    photos = worklist.texts(legs["retake"], ["image", "reason", "message"])
    return pa.table(_who(worklist, legs) | {name: photos[name] for name in photos.column_names})


def _decisions(worklist: Worklist) -> pa.Table:
    rows = worklist.table(
        f"""WITH own AS (SELECT *, {DECISION} AS decision FROM remarks WHERE number != {UPGRADE})
        SELECT own.*, place, day, named_at FROM own JOIN names USING (leg)
        JOIN (SELECT leg, content, place, day FROM photos) USING (leg, content) ORDER BY number"""
    )
    photos = worklist.texts(rows["place"], ["image", "label"])
    columns = {"number": rows["number"], "time": rows["time"]} | _who(worklist, rows)
    columns |= {"taken": rows["day"], "image": photos["image"], "model_label": photos["label"]}
    return pa.table(columns | {name: rows[name] for name in ("decision", "label", "note", "by")})


def _report(worklist: Worklist, journal: Journal, run: Row) -> str:
    new_after = journal.new_after()
    shown = blocks(worklist, "true", MOST_OLD, MOST_NEW, new_after)
    pictured = [entry.photo for block in shown for entry in block.entries][:MOST_PICTURES]
    return render(
        "worklist/report",
        blocks=shown,
        counts=open_counts(worklist),
        new_counts=open_counts(worklist, new_after),
        new_after=new_after,
        pictures=Pictures(worklist.results.url).of([(photo.part, photo.key) for photo in pictured]),
        standing=standing(journal, run, worklist.problems),
    )
