"""The night's rows -> a list to read from the top. Whole rows are held only for the entries that are shown."""

import json
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from cvi_batch.clinical import Urgency
from cvi_batch.patients import site_heading
from cvi_batch.storage.results import Row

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
ENTRY = ["earlier", "leg"]  # photos that agree in these share an entry
CurrentRows = Callable[[], Iterable[pa.Table]]


@dataclass(frozen=True)
class Entry:
    row: Row  # of the leg's worst photo
    rank: int
    earlier: bool  # from before tonight
    others: list[Row]  # the first few of its other photos
    other_count: int

    @property
    def inputs(self) -> dict[str, Any]:
        return json.loads(self.row["inputs"] or "{}")

    @property
    def site(self) -> str:
        return self.inputs.get(site_heading(tuple(self.inputs)), "")


@dataclass(frozen=True)
class Worklist:
    entries: list[Entry]  # tonight's, then urgent ones from earlier in the week
    legs: list[int]  # how many entries tonight has of each urgency, shown or not
    photos: int
    earlier_legs: int


def worklist(current: CurrentRows, night: str, week: str) -> Worklist:
    """Rows from runs that began at `night` or later are tonight's. A leg's worst photo decides for it."""
    recent = [_recent(table, night, week) for table in current()]
    if not recent:
        return Worklist([], [0] * len(URGENCIES), photos=0, earlier_legs=0)
    photos = pd.concat(recent, ignore_index=True).sort_values(["rank", "mildness", "key"])
    worst = photos.drop_duplicates(ENTRY)
    tonight, earlier = worst[~worst.earlier], worst[worst.earlier]
    shown = pd.concat([tonight.head(MOST_ENTRIES), earlier.head(MOST_EARLIER)])

    keys_of_entry = photos.merge(shown[ENTRY]).groupby(ENTRY).key.agg(list).to_dict()
    rows = _rows(current, [key for keys in keys_of_entry.values() for key in keys[: 1 + MOST_OTHER_PHOTOS]])
    entries = []
    for leg in shown.itertuples():
        worst_key, *other_keys = keys_of_entry[leg.earlier, leg.leg]
        others = [rows[key] for key in other_keys[:MOST_OTHER_PHOTOS]]
        entries.append(Entry(rows[worst_key], leg.rank, leg.earlier, others, len(other_keys)))
    legs = np.bincount(tonight["rank"], minlength=len(URGENCIES)).tolist()
    return Worklist(entries, legs, photos=int((~photos.earlier).sum()), earlier_legs=len(earlier))


def _recent(table: pa.Table, night: str, week: str) -> pd.DataFrame:
    """What is needed to order tonight's photos, and the week's urgent ones."""
    began = pc.utf8_slice_codeunits(table["run_id"], -len(week))
    has_severities = "p_severe" in table.column_names
    photos = pd.DataFrame(
        {
            "key": table["key"].to_numpy(),
            "leg": table["leg"].to_numpy(),
            "earlier": np.asarray(pc.less(began, night)),
            "rank": pc.index_in(table["urgency"], pa.array(list(HEADINGS), pa.string())).to_numpy(),
            "mildness": 1 - table["p_severe"].fill_null(1).to_numpy() if has_severities else 0,
        }
    )
    is_this_week = np.asarray(pc.greater_equal(began, week))
    return photos[~photos.earlier | (is_this_week & (photos["rank"] <= LAST_URGENT))]


def _rows(current: CurrentRows, keys: list[int]) -> dict[int, Row]:
    wanted = (table.filter(np.isin(table["key"], keys)) for table in current())
    return {row["key"]: row for table in wanted for row in table.to_pylist()}
