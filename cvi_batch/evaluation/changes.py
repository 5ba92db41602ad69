"""Which photos two models grade differently, with what was lost first."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import pyarrow as pa

from cvi_batch.clinical import SEVERITIES
from cvi_batch.evaluation.moves import ALARM, HEADINGS, TIERS, Change, Heading, Move, Verdict, heading_of, turnover
from cvi_batch.evaluation.pairs import Side, paired, sides_of
from cvi_batch.redaction import logger
from cvi_batch.report.pages import render
from cvi_batch.storage import files
from cvi_batch.storage.parquet import GROUP_ROWS
from cvi_batch.storage.results import TEXT, Row
from cvi_batch.storage.spreadsheet import write_csv

ALWAYS_COUNTED = (Change.DOWNGRADED, Change.NO_LONGER_GRADED, Change.UPGRADED, Change.NEWLY_GRADED)
IN_PAIRS = ("label", "status", "urgency", "reason")  # changes.csv has each from before and from after
MOST_LOST, MOST_OTHERS = 100, 30  # photos in one list of the page. Each takes about 10 kB

type Places = dict[Move, list[int]]  # of the paired rows

log = logger(__name__)


class Entry(NamedTuple):
    before: Row
    after: Row
    thumbnail: str | None


class Listing(NamedTuple):
    heading: Heading
    total: int
    entries: list[Entry]  # the first of them


def changed_grades(folders: Sequence[str], out: str) -> dict[str, Any]:
    """Between two folders of scores, or between the last two models in the history of one."""
    all_before, all_after = sides_of(folders)
    before, after = paired(all_before, all_after)
    places: Places = {}
    for place, move in enumerate(map(Move, _verdicts(before), _verdicts(after), strict=True)):
        places.setdefault(move, []).append(place)
    moves = Counter({move: len(own) for move, own in places.items()})
    changed = {move: own for move, own in places.items() if move.change}

    turnovers = {tier.name: turnover(tier, moves) for tier in TIERS}
    counts = {change: sum(moves[move] for move in changed if move.change == change) for change in Change}
    models_before, models_after = all_before.models(), all_after.models()
    comparison = {
        "format_version": 1,
        "before": "model " + ", ".join(models_before),
        "after": "model " + ", ".join(models_after),
        "models_before": models_before,
        "models_after": models_after,
        "photos": moves.total(),
        "only_before": len(all_before.rows) - moves.total(),
        "only_after": len(all_after.rows) - moves.total(),
        "changes": {change.value: count for change, count in counts.items() if count or change in ALWAYS_COUNTED},
        "tiers": {name: one.figures for name, one in turnovers.items()},
    }
    page = render(
        "compare_scores",
        comparison=comparison,
        turnovers=turnovers,
        now_mild=sum(n for (old, new), n in moves.items() if (old.label, new.label) == ("moderate", "mild")),
        has_several_sources=after.has_several_sources,
        listings=_listings(changed, before, after),
        alarms_not_compared=sum(map(ALARM.has, _verdicts(all_before))) - turnovers[ALARM.name].before,
    )
    table = _table(changed, before, after)
    write_csv(f"{out}/changes.csv", table.schema, [table])
    files.write(f"{out}/report.html", page)
    files.write(f"{out}/comparison.json", json.dumps(comparison, indent=2))
    for one in turnovers.values():
        if one.lost and one.tier is not ALARM:
            log.info("No longer %s: %d of %d %s.", one.tier.state, one.lost.total(), one.before, one.tier.photos)
    log.info("Of %d photos, %d changed. See %s/report.html.", moves.total(), len(table), files.shown(out))
    return comparison


def _verdicts(side: Side) -> Iterator[Verdict]:
    for some in side.rows.select(Verdict._fields).to_batches(GROUP_ROWS):
        yield from map(Verdict, *some.to_pydict().values(), strict=True)


def _table(changed: Places, before: Side, after: Side) -> pa.Table:
    """By the kind of change, then the largest, then the most severe, then the name."""
    rows: list[tuple[tuple[int, int, int], int, Change]] = []
    for kind, change in enumerate(Change):
        for move in (move for move in changed if move.change == change):
            worst = max((SEVERITIES.index(one.label) for one in move if one.label in SEVERITIES), default=-1)
            rank = kind, -abs(move.steps), -worst
            rows += ((rank, place, change) for place in changed[move])
    rows.sort()
    order = pa.array([place for _, place, _ in rows], pa.int64())
    changes = pa.array([change for _, _, change in rows], TEXT)
    old, new = (side.rows.select(["source", "image", *IN_PAIRS]).take(order) for side in (before, after))
    columns = {"source": new["source"], "image": new["image"], "change": changes}
    for name in IN_PAIRS:
        columns |= {f"{name}_before": old[name], f"{name}_after": new[name]}
    return pa.table(columns)


def _listings(changed: Places, before: Side, after: Side) -> list[Listing]:
    """In each, the photos that moved farthest on the worklist come first."""
    under: dict[Heading, list[int]] = {heading: [] for heading in HEADINGS}
    for move in sorted(changed, key=lambda move: -abs(move.after.rank - move.before.rank)):
        under[heading_of(move)] += changed[move]
    shown = {heading: places[: MOST_LOST if heading.is_loss else MOST_OTHERS] for heading, places in under.items()}
    entries = _entries([place for places in shown.values() for place in places], before, after)
    return [
        Listing(heading, len(under[heading]), [entries[place] for place in places])
        for heading, places in shown.items()
        if places
    ]


def _entries(places: list[int], before: Side, after: Side) -> dict[int, Entry]:
    """A photo that the later model could not decode has its picture only from before."""
    old, new = (side.rows.take(pa.array(places, pa.int64())).to_pylist() for side in (before, after))
    thumbnails = dict(zip(places, after.thumbnails(new), strict=True))
    lacking = {place: row for place, row in zip(places, old, strict=True) if not thumbnails[place]}
    thumbnails |= zip(lacking, before.thumbnails(list(lacking.values())), strict=True)
    return {place: Entry(was, now, thumbnails[place]) for place, was, now in zip(places, old, new, strict=True)}
