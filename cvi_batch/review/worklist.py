"""The night's rows -> a list to read from the top, in memory that does not grow with the night."""

import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any
from unicodedata import normalize

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cvi_batch.clinical import Urgency

# The page's groups, in order. A row's rank is the place of its urgency here.
HEADINGS = {
    Urgency.ULCER: "Suspected ulcer",
    Urgency.SEVERE: "Severe",
    Urgency.REVIEW: "Review",
    Urgency.RETAKE: "Retake",
    Urgency.MODERATE: "Moderate",
    Urgency.MILD: "Mild",
    None: "Graded",
}
URGENCIES = tuple(HEADINGS.values())
LAST_URGENT = list(HEADINGS).index(Urgency.RETAKE)
# An entry is about 15 kB with its pictures, and 1 kB without.
MOST_ENTRIES, MOST_EARLIER, MOST_OTHER_PHOTOS = 500, 100, 10
SIDES = {"l": "left", "lt": "left", "r": "right", "rt": "right"}
Row = dict[str, Any]


def leg_of(columns: Mapping[str, str]) -> tuple[str, str] | None:
    patient, side = (normalize("NFKC", columns.get(name, "")).casefold() for name in ("patient", "side"))
    return (patient, SIDES.get(side.strip("."), side.strip("."))) if patient and side else None


@dataclass(frozen=True)
class Worklist:
    entries: list[Row]  # tonight's, then urgent ones from earlier in the week
    legs: list[int]  # how many entries tonight has of each urgency, shown or not
    photos: int
    earlier_legs: int


def worklist(tables: Callable[[Sequence[str] | None], Iterable[pa.Table]], night: str, week: str) -> Worklist:
    """Rows from runs that began at `night` or later are tonight's. A leg's worst photo decides for it."""
    ranks = []
    for table in tables(None):
        began = pc.utf8_slice_codeunits(table["run_id"], -len(week))
        earlier = np.asarray(pc.less(began, night))
        rank = pc.index_in(table["urgency"], pa.array(list(HEADINGS), pa.string())).to_numpy()
        recent = ~earlier | (np.asarray(pc.greater_equal(began, week)) & (rank <= LAST_URGENT))
        severe = table["p_severe"].fill_null(1).to_numpy() if "p_severe" in table.column_names else np.zeros(len(table))
        columns = (table["key"].to_numpy(), table["leg"].to_numpy(), earlier, rank, 1 - severe)
        ranks.append([column[recent] for column in columns])
    key, leg, earlier, urgent, mildness = (
        map(np.concatenate, zip(*ranks, strict=True)) if ranks else np.zeros((5, 0), int)
    )
    order = np.lexsort((key, mildness, urgent))
    worst = {}
    for name, rows in (("tonight", order[earlier[order] == 0]), ("earlier", order[earlier[order] == 1])):
        worst[name] = rows[np.sort(np.unique(leg[rows], return_index=True)[1])]
    chosen = np.concatenate([worst["tonight"][:MOST_ENTRIES], worst["earlier"][:MOST_EARLIER]])
    order = order[np.isin(leg[order], leg[chosen])]
    others = {row: order[(leg[order] == leg[row]) & (earlier[order] == earlier[row])][1:] for row in chosen}
    wanted = key[np.concatenate([chosen, *(rows[:MOST_OTHER_PHOTOS] for rows in others.values())])]
    rows_by_key = {
        row["key"]: row for table in tables(None) for row in table.filter(np.isin(table["key"], wanted)).to_pylist()
    }
    entries = [
        rows_by_key[key[row]]
        | {
            "rank": int(urgent[row]),
            "earlier": bool(earlier[row]),
            "inputs": json.loads(rows_by_key[key[row]]["inputs"] or "{}"),
            "others": [rows_by_key[key[other]] for other in others[row][:MOST_OTHER_PHOTOS]],
            "other_count": len(others[row]),
        }
        for row in chosen
    ]
    counts = np.bincount(urgent[worst["tonight"]], minlength=len(URGENCIES)).tolist()
    return Worklist(entries, counts, int((earlier == 0).sum()), len(worst["earlier"]))
