"""What has come since a run: bytes that their patient had not sent before. No clock has a say in it."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from cvi_batch.clinical import Urgency
from cvi_batch.review.worklist import RANKS, Worklist

NEW = """
SELECT DISTINCT ON (coalesce(person, leg), content) leg, place, rank, first_seen
FROM (FROM photos WHERE first_run > $1 AND first_run <= $2 AND stands) AS fresh
ANTI JOIN (SELECT person, content FROM photos WHERE first_run <= $1 AND is_read) USING (person, content)
ORDER BY place
"""
RAISED_TO_ULCER = "FROM photos WHERE first_run <= $1 AND ulcer_run > $1 AND rank = rank_of('ulcer')"


class News(NamedTuple):
    by_urgency: dict[str, int]
    raised_to_ulcer: int  # older photos, by a new model
    mixed_up: int  # photos that another patient has too


def new_photos(worklist: Worklist, since: int, until: int) -> pa.Table:
    """Those of the runs after `since`, up to `until`."""
    return worklist.table(NEW, since, until)


def news(worklist: Worklist, since: int) -> News:
    tallies = worklist.rows(f"SELECT rank, count(*) AS n FROM ({NEW}) GROUP BY rank", since, worklist.last_run)
    by_urgency = dict.fromkeys(map(str, Urgency), 0) | {str(RANKS[row["rank"]] or "none"): row["n"] for row in tallies}
    (raised,) = worklist.rows(f"SELECT count(*) AS n {RAISED_TO_ULCER}", since)
    (mixed_up,) = worklist.rows("SELECT count(DISTINCT content) AS n FROM mix_ups WHERE first_run > ?", since)
    return News(by_urgency, raised["n"], mixed_up["n"])


def with_new_ulcers(worklist: Worklist, since: int) -> list[str]:
    """Each leg, as its patient's id and its side."""
    legs = worklist.table(
        """SELECT named_at FROM names
        WHERE leg IN (SELECT leg FROM photos WHERE ulcer_run > ? AND rank = rank_of('ulcer')) ORDER BY named_at""",
        since,
    )
    named = worklist.texts(legs["named_at"]).to_pylist()
    return [f"{row['patient_as_typed'] or row['image']} {row['side']}".strip() for row in named]


def first_seen(worklist: Worklist, keys: pa.Array, runs: pa.Array) -> pa.Array:
    """For each row of scores, by its key and its run's number, the day on which its photo first came."""
    rows = pa.table({"key": keys, "last_run": runs, "position": np.arange(len(keys))})
    query = """WITH found AS (SELECT position, leg, content FROM seen JOIN some_rows USING (key, last_run)),
        dated AS (SELECT position, first_seen FROM photos JOIN found USING (leg, content))
        SELECT first_seen FROM some_rows LEFT JOIN dated USING (position) ORDER BY position"""
    return worklist.table(query, some_rows=rows)["first_seen"]
