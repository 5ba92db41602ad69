"""A table of decisions -> the same record as the pages keep."""

from contextlib import closing
from dataclasses import replace
from itertools import zip_longest

from cvi_batch.dates import Order
from cvi_batch.errors import InputError, problems_in
from cvi_batch.patients import patient_heading, plain_heading, taken_in
from cvi_batch.redaction import logger
from cvi_batch.review.deciding import Asked, record
from cvi_batch.review.finding import Finder
from cvi_batch.review.lists import publish_lists
from cvi_batch.review.opening import open_worklist
from cvi_batch.review.worklist import Worklist
from cvi_batch.sources.cells import Rows
from cvi_batch.sources.columns import Record, clean
from cvi_batch.sources.date_columns import DateColumn
from cvi_batch.sources.listing import one_photo
from cvi_batch.sources.tables import read_table
from cvi_batch.storage import files

# Each column, then the other headings that stand for it when it is absent.
HEADINGS = {
    "image": ("image", "path", "file", "filename", "photo", "worstimage"),
    "done": ("done", "closed"),
    "label": ("label", "grade", "severity", "ceap"),
    "note": ("note", "notes", "comment", "comments"),
    "by": ("by", "decidedby", "reviewer", "reviewedby"),
    "source": ("source",),
}

log = logger(__name__)


@files.storage_errors()
def decide(folder: files.PathLike, table: files.PathLike, *, dates: str | None = None) -> int:
    """Record a table of decisions, and write the lists again. If any row is at fault, none is recorded.

    Parameters
    ----------
    folder
        A folder of scores. A run may be writing to it.
    table
        In any format that a manifest can have. It has `patient` and `side`, or `image`, and any of `done`, `label`,
        `note` and `by`. It closes no photo that was scored after it was saved, and with `taken`, no later visit.
    dates
        `day-first` or `month-first`, if the table's dates do not show which.

    Returns
    -------
    How many decisions were recorded.

    Examples
    --------
    >>> from pathlib import Path
    >>> run = cvi_batch.score("drawn/imagedata/5", "scores", model="model.safetensors", scheduler="sync")
    >>> _ = Path("decisions.csv").write_text("image,done,note\\ndrawn-0000.png,yes,Seen in clinic\\n")
    >>> cvi_batch.decide("scores", "decisions.csv")
    1
    """
    file = one_photo(table)
    records = _records(file.image, read_table(file.file, file.image, _is_header, "'patient' or 'image'")())
    days = DateColumn(file.image, Order.named(dates))
    for number, row in records.items():
        days.add(taken_in(row), f"row {number}")
    days.check()
    with closing(open_worklist(folder)) as worklist:
        finder = Finder(worklist, list(records.values()))
        asked, problems = [], []
        for number, row in records.items():
            try:
                asked += finder.asked_in(row, days.order)
            except InputError as error:
                problems.append(f"row {number}: {error}")
        if problems:
            raise problems_in(file.image, [*problems, "Nothing was recorded."])
        if asked:
            _record_as_of(files.modified(file.file.url), worklist, asked)
        is_published = publish_lists(worklist)
    while not is_published:  # a run has ended meanwhile
        with closing(open_worklist(folder)) as worklist:
            is_published = publish_lists(worklist)
    log.info("Recorded %d decisions, from %d rows.", len(asked), len(records))
    return len(asked)


def _record_as_of(saved: float | None, worklist: Worklist, asked: list[Asked]) -> None:
    """Nobody can have seen a photo that came after the table was saved, so it stays open."""
    unseen_run = saved and worklist.results.first_run_after(saved)
    if not unseen_run:
        record(worklist, asked)
        return
    record(worklist, [replace(one, as_of=unseen_run - 1) for one in asked])
    done = [one.leg for one in asked if one.done]
    if still_open := worklist.rows("SELECT leg FROM legs WHERE is_open AND leg IN (SELECT unnest(?::BIGINT[]))", done):
        log.warning("The table closes nothing that was scored after it was saved. Legs left open: %d.", len(still_open))


def _is_header(cells: list[str]) -> bool:
    """A title such as "Patient" may stand above it, so it names a decision too."""
    plain = set(map(plain_heading, cells))
    return len(plain - {""}) > 1 and bool(patient_heading(tuple(cells)) or plain & set(HEADINGS["image"]))


def _records(name: str, table: Rows) -> dict[int, Record]:
    """By their numbers."""
    rows = iter(table)
    names = [clean(heading) for heading in next(rows)[1]]
    plain = list(map(plain_heading, names))
    if twice := sorted({heading for heading in plain if heading and plain.count(heading) > 1}):
        raise InputError(f"{name} has several columns named '{twice[0]}'.")
    for column, spellings in HEADINGS.items():
        if present := [plain.index(spelling) for spelling in spellings if spelling in plain]:
            names[present[0]] = column
    if not {"done", "label", "note"} & set(names):
        raise InputError(f"{name} has no 'done', 'label' or 'note' column, so it decides nothing.")
    records = {}
    for number, cells in rows:
        if any(map(clean, cells[len(names) :])):
            raise InputError(f"{name}: row {number} has more cells than the header. Is a comma outside quotes?")
        if any(map(clean, cells)) and not (cells[0].startswith("#") and not any(cells[1:])):
            records[number] = dict(zip_longest(names, map(clean, cells[: len(names)]), fillvalue=""))
    return records
