"""The worklist -> what a page shows of it: blocks of entries, and one leg with all its visits."""

import json
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import date
from typing import NamedTuple

from cvi_batch.clinical import FOR_WHAT_IT_SHOWS, Urgency
from cvi_batch.errors import Damaged
from cvi_batch.patients import folded
from cvi_batch.review.worklist import RANKS, Worklist
from cvi_batch.storage.parquet import read_tables
from cvi_batch.storage.results import Row, with_keys

# Within an urgency, legs that got worse come first. Then the newest do, so that no old entry can push a new one out.
ORDER = "NOT is_open, rank, NOT is_worse, arrival DESC, p_severe DESC, day DESC, leg"
MOST_PHOTOS = 300  # on one leg's page: its open visits first, then its latest


class Photo(NamedTuple):
    """A sighting's text."""

    key: int
    content: int
    site: str
    patient: str
    side: str
    image: str
    site_as_typed: str
    patient_as_typed: str
    part: str
    status: str
    reason: str | None
    message: str | None
    label: str | None
    urgency: str | None

    @property
    def was_decoded(self) -> bool:
        return self.label is not None or self.reason in FOR_WHAT_IT_SHOWS


class Remark(NamedTuple):
    """A decision, as it is read."""

    content: int
    time: str
    done: bool | None
    label: str | None
    note: str | None
    by: str | None


@dataclass(frozen=True)
class Entry:
    """A leg, by its deciding visit."""

    leg: int
    who: Photo
    photo: Photo
    before: Photo | None  # of the graded visit before that one
    urgency: Urgency | None
    day: date
    latest_day: date
    arrival: int
    is_open: bool
    is_worse: bool
    is_raised: bool
    is_mixed_up: bool
    retake: Photo | None  # of its latest visit, if that has no usable photo
    visits: int
    photos: int
    remarks: list[Remark]


@dataclass(frozen=True)
class Block:
    """Each has its own limit."""

    urgency: Urgency | None
    is_worse: bool
    total: int
    entries: list[Entry]


@dataclass
class Visit:
    day: date
    urgency: Urgency | None
    change: str | None
    is_open: bool
    first_seen: date
    is_dated: bool
    photos: list[Photo] = field(default_factory=list)  # the deciding one first


def entries(worklist: Worklist, legs_query: str, *values: object, order: str = ORDER) -> list[Entry]:
    """Of the rows of `legs` that a query gives."""
    rows = worklist.rows(
        f"""WITH chosen AS ({legs_query}), own AS (FROM visits WHERE leg IN (SELECT leg FROM chosen))
        SELECT chosen.*, named_at, leg IN (SELECT leg FROM mix_ups) AS is_mixed_up,
            (SELECT count(*) FROM own WHERE own.leg = chosen.leg) AS visits,
            (SELECT sum(photos)::INTEGER FROM own WHERE own.leg = chosen.leg) AS photos,
            (SELECT previous FROM own WHERE own.leg = chosen.leg AND own.day = chosen.day) AS before
        FROM chosen JOIN names USING (leg) ORDER BY {order}""",
        *values,
    )
    photos = photos_at(worklist, (row[name] for row in rows for name in ("named_at", "place", "before", "retake")))
    remarks = _remarks(worklist, [row["leg"] for row in rows])
    copied = ("leg", "day", "latest_day", "is_open", "is_worse", "is_raised", "is_mixed_up", "visits", "photos")
    return [
        Entry(
            who=photos[row["named_at"]],
            photo=photos[row["place"]],
            before=photos.get(row["before"]),
            urgency=RANKS[row["rank"]],
            arrival=row["arrival"] or 0,
            retake=photos.get(row["retake"]),
            remarks=remarks[row["leg"]],
            **{name: row[name] for name in copied},
        )
        for row in rows
    ]


def blocks(worklist: Worklist, condition: str, most: int, most_new: int, new_after: int, skip: int = 0) -> list[Block]:
    """Of the open legs that meet a condition. Each shows its `most` first, and any new ones up to `most_new`."""
    chosen = f"FROM legs WHERE is_open AND {condition}"
    shown = entries(
        worklist,
        f"""{chosen} QUALIFY row_number() OVER (PARTITION BY rank, is_worse ORDER BY {ORDER}) - $1
            BETWEEN 1 AND CASE WHEN arrival > $2 THEN $3 ELSE $4 END""",
        *(skip, new_after, most_new, most),
    )
    totals = worklist.rows(f"SELECT rank, is_worse, count(*) AS total {chosen} GROUP BY ALL ORDER BY 1, 2 DESC")
    found = [Block(RANKS[row["rank"]], row["is_worse"], row["total"], []) for row in totals]
    for block in found:
        block.entries.extend(e for e in shown if (e.urgency, e.is_worse) == (block.urgency, block.is_worse))
    return found


def open_counts(worklist: Worklist, after_run: int = -1) -> dict[Urgency | None, int]:
    """How many open legs have each urgency, of those with a photo from after a run."""
    rows = worklist.rows("SELECT rank, count(*) AS n FROM legs WHERE is_open AND arrival > ? GROUP BY rank", after_run)
    found = {RANKS[row["rank"]]: row["n"] for row in rows}
    return dict.fromkeys(Urgency, 0) | found


def of_patient(worklist: Worklist, typed: str) -> list[Entry]:
    """Every leg with just that id, open or not, at any site."""
    query = "FROM legs WHERE leg IN (SELECT leg FROM names WHERE id = short_hash(?))"
    return entries(worklist, query, folded(typed))


def of_leg(worklist: Worklist, leg: int) -> Entry | None:
    return next(iter(entries(worklist, "FROM legs WHERE leg = ?", leg)), None)


def last_done(worklist: Worklist, most: int, skip: int) -> list[Entry]:
    """The latest first."""
    query = """FROM legs JOIN (SELECT leg, max(number) AS number FROM remarks WHERE done GROUP BY leg) USING (leg)
        WHERE NOT is_open ORDER BY number DESC, leg LIMIT ? OFFSET ?"""
    return entries(worklist, query, most, skip, order="number DESC, leg")


def sharing_a_photo(worklist: Worklist, leg: int) -> list[Entry]:
    """A few of the other patients' legs that have one of this leg's photos."""
    query = """FROM legs WHERE leg IN (
        SELECT leg FROM mix_ups WHERE content IN (SELECT content FROM mix_ups WHERE leg = $1)
            AND person != (SELECT person FROM names WHERE leg = $1)
    ) ORDER BY leg LIMIT 10"""
    return entries(worklist, query, leg)


def visits_of(worklist: Worklist, leg: int) -> list[Visit]:
    """The latest first."""
    rows = worklist.rows(
        """SELECT day, visits.rank, change, is_open, first_seen, taken IS NOT NULL AS is_dated, photos.place
        FROM (FROM visits WHERE leg = $1) AS visits JOIN (FROM photos WHERE leg = $1) AS photos USING (day)
        WHERE stands OR photos.place = visits.place
        QUALIFY row_number() OVER (ORDER BY NOT is_open, nth DESC, photos.place != visits.place) <= $2
        ORDER BY nth DESC, photo_order(photos.is_graded, photos.rank, severity, photos.p_severe, photos.place)""",
        *(leg, MOST_PHOTOS),
    )
    photos = photos_at(worklist, (row["place"] for row in rows))
    visits: dict[date, Visit] = {}
    for row in rows:
        visit = Visit(row["day"], RANKS[row["rank"]], row["change"], row["is_open"], row["first_seen"], row["is_dated"])
        visits.setdefault(visit.day, visit).photos.append(photos[row["place"]])
    return list(visits.values())


def sightings_of(worklist: Worklist, leg: int, content: int) -> list[Photo]:
    """Each file that has held a photo, the newest first."""
    query = "SELECT place FROM seen WHERE leg = ? AND content = ? ORDER BY is_read DESC, last_run DESC, place DESC"
    return list(photos_at(worklist, (row["place"] for row in worklist.rows(query, leg, content))).values())


def whole_rows(worklist: Worklist, photos: Iterable[Photo]) -> dict[Photo, Row]:
    """From their parts, each with its manifest's `columns`. One whose part has since been lost is empty."""
    by_part: dict[str, list[Photo]] = defaultdict(list)
    for photo in photos:
        by_part[photo.part].append(photo)
    found: dict[Photo, Row] = {}
    for part, wanted in by_part.items():
        rows: dict[int, Row] = {}
        with suppress(FileNotFoundError, Damaged):
            for table in with_keys(read_tables(worklist.results.part_url(part)), {photo.key for photo in wanted}):
                rows |= {row["key"]: row | {"columns": json.loads(row["inputs"] or "{}")} for row in table.to_pylist()}
        found |= {photo: rows.get(photo.key, {"columns": {}}) for photo in wanted}
    return found


def photos_at(worklist: Worklist, places: Iterable[int | None]) -> dict[int, Photo]:
    wanted = list(dict.fromkeys(place for place in places if place is not None))
    return {place: Photo(**row) for place, row in zip(wanted, worklist.texts(wanted).to_pylist(), strict=True)}


def _remarks(worklist: Worklist, legs: list[int]) -> dict[int, list[Remark]]:
    """By leg, the oldest first."""
    found = defaultdict(list)
    for row in worklist.rows("FROM remarks WHERE leg IN (SELECT unnest(?::BIGINT[])) ORDER BY number", legs):
        found[row["leg"]].append(Remark._make(row[name] for name in Remark._fields))
    return found
