"""What a person asks for -> a decision on record. The pages and `decide` both come through here."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, timedelta

import pyarrow as pa
import pyarrow.compute as pc

from cvi_batch.clinical import SEVERITIES, Urgency, are_severities
from cvi_batch.dates import timestamp, today
from cvi_batch.errors import InputError, Unavailable
from cvi_batch.patients import folded
from cvi_batch.review.decisions import SCHEMA, UPGRADE
from cvi_batch.review.worklist import Worklist, rule
from cvi_batch.sources.labels import severity
from cvi_batch.storage.results import DAY, HASH, TEXT

LONGEST = {"note": 4000, "by": 100}  # characters
KEPT_OPEN = timedelta(days=7)  # of a format-1 folder's last nights
UPGRADE_NOTE = "Closed by the upgrade: it was over a week old. Nobody has marked it as read."


@dataclass(frozen=True)
class Asked:
    leg: int
    done: bool | None = None  # false reopens
    label: str | None = None
    note: str | None = None
    by: str | None = None
    day: date | None = None  # only that visit
    content: int | None = None  # the photo that its grade and note are of. By default, the deciding one
    until: date | None = None  # no later visit
    as_of: int | None = None  # nothing from a later run

    def __post_init__(self) -> None:
        for name, most in LONGEST.items():
            if len(getattr(self, name) or "") > most:
                raise InputError(f"'{name}' has over {most:,} characters.")

    @property
    def is_empty(self) -> bool:
        return self.done is None and not self.label and not self.note


ASKED = pa.schema(
    {"leg": HASH, "done": pa.bool_(), "label": TEXT, "note": TEXT, "by": TEXT}
    | {"day": DAY, "content": HASH, "until": DAY, "as_of": pa.int64()}
)


def grades_of(worklist: Worklist) -> list[str]:
    """Those that a person can give: the model's own classes, where they are no severities."""
    own = worklist.distinct("label")
    return [*SEVERITIES, Urgency.ULCER] if are_severities(own) else sorted(own | {*SEVERITIES, Urgency.ULCER})


def grade_named(text: str, grades: list[str]) -> str:
    if re.fullmatch("c ?6r?", folded(text)):  # CEAP's open ulcer
        return Urgency.ULCER
    if grade := next((grade for grade in grades if folded(grade) == folded(text)), None) or severity(text):
        return grade
    raise InputError(f"the label '{text}' is none of {', '.join(grades)}, or C0 to C6")


def record(worklist: Worklist, asked: Sequence[Asked]) -> None:
    """All of them or none, in their order. They are on disk when this returns."""
    with worklist.decisions.lock() as check_still_held:
        if worklist.ledger.edition() != worklist.edition:  # they might be of a patient who has been forgotten
            raise Unavailable("The list is being made again, and nothing was recorded. Try again in a minute.")
        worklist.take_in_decisions()
        first = max(worklist.last_decision, UPGRADE) + 1
        table = pa.Table.from_pylist([vars(one) for one in asked], ASKED)
        table = table.append_column("number", pa.array(range(first, first + len(asked)), pa.int64()))
        with worklist.connection(asked=table) as db:
            db.execute("INSERT INTO stale SELECT leg FROM asked")
            covered = db.sql(rule("covered")).to_arrow_table()
        words = table.take(pc.if_else(covered["is_anchor"], pc.subtract(covered["number"], first), None))
        check_still_held()
        worklist.decisions.add(_rows(worklist, covered, words), first + len(asked) - 1)
        worklist.take_in_decisions()


def close_old_visits(worklist: Worklist, last_day: date) -> None:
    """Format 1 listed a photo for a week, and knew no decisions. What it had let go of is closed.

    Another model regrades them all, so it opens only those that it raises to severe or to an ulcer.
    """
    covered = worklist.table(
        """SELECT ?::BIGINT AS number, place, true AS done, greatest(severity, 1) AS severity,
            rank = rank_of('ulcer') AS ulcer, place = max(place) OVER (PARTITION BY leg) AS is_anchor
        FROM photos WHERE first_run < (  -- by number, since a run of the last week may have had a wrong clock
            SELECT coalesce(min(first_run) FILTER (first_seen >= ?), max(first_run) + 1) FROM photos
        )""",
        UPGRADE,
        min(last_day, today()) - KEPT_OPEN,
    )
    words = pa.table({"label": pa.nulls(1, TEXT), "note": [UPGRADE_NOTE], "by": ["upgrade"]})
    with worklist.decisions.lock():
        worklist.decisions.add(_rows(worklist, covered, words.take(pc.if_else(covered["is_anchor"], 0, None))), UPGRADE)


def _rows(worklist: Worklist, covered: pa.Table, words: pa.Table) -> pa.Table:
    """`words` has a row for each row of `covered`, which is empty unless that is an anchor."""
    sightings = worklist.texts(covered["place"], ["key", "content", "site", "patient"])
    columns = {name: table[name] for table in (words, sightings, covered) for name in table.column_names}
    columns["time"] = pc.if_else(covered["is_anchor"], timestamp(), None)
    return pa.table({name: columns[name] for name in SCHEMA.names}).cast(SCHEMA)
