"""What people have decided. Decisions are numbered, and only ever added, each in a file that appears whole.

A decision has a row for each photo that it covers. So it holds whatever later becomes of paths, dates and columns, and
it never closes a photo that had not yet arrived. Its words are in one of those rows, the anchor.
"""

from collections.abc import Callable
from contextlib import AbstractContextManager, suppress

import pyarrow as pa

from cvi_batch.errors import Damaged
from cvi_batch.storage import files, parquet
from cvi_batch.storage.locks import CheckStillHeld, in_turn
from cvi_batch.storage.parquet import read_whole, write_tables
from cvi_batch.storage.results import HASH, TEXT

SCHEMA = pa.schema(
    {
        "number": pa.int64(),
        "key": HASH,
        "content": HASH,
        "site": TEXT,
        "patient": TEXT,
        "done": pa.bool_(),  # false reopens. Empty does neither
        "severity": pa.int8(),  # these two are the model's, at the time
        "ulcer": pa.bool_(),
        "is_anchor": pa.bool_(),
        "time": TEXT,
        "label": TEXT,
        "note": TEXT,
        "by": TEXT,
    }
)
UPGRADE = 0  # the number of the decision that closes a format-1 folder's old visits. It comes before any person's
LOOSE, PACKED = ".parquet", ".packed.parquet"
MOST_LOOSE = 100  # files, before a night packs them into one


class Decisions:
    """Each file is named for the highest number in it. The lock is not a run's, so a night holds nobody up."""

    def __init__(self, scores: str) -> None:
        self.folder = f"{scores}/decisions"

    def lock(self) -> AbstractContextManager[CheckStillHeld]:
        """Needed for everything but `last_number`."""
        return in_turn(self.folder)

    def last_number(self) -> int:
        """-1 if there is no file."""
        return max(map(_number, self._names()), default=-1)

    def has_upgrade(self) -> bool:
        return files.exists(self._url(UPGRADE, PACKED))

    def after(self, number: int) -> tuple[pa.Table, list[str]]:
        """Their rows, and any problems. A damaged file stays where it is, to be restored."""
        tables, problems = [SCHEMA.empty_table()], []
        for name in [name for name in self._names() if _number(name) > number]:
            try:
                tables.append(read_whole(f"{self.folder}/{name}"))
            except Damaged as error:
                problems.append(f"{error} Restore it from a backup. Until then, the visits that it closed are open.")
        return parquet.joined(tables), problems

    def add(self, rows: pa.Table, last_number: int) -> None:
        write_tables(self._url(last_number, PACKED if last_number == UPGRADE else LOOSE), SCHEMA, [rows])

    def pack(self) -> None:
        """If this is cut short, some rows are there twice, which changes nothing."""
        files.remove_drafts(self.folder)
        names = [name for name in self._names() if not name.endswith(PACKED)]
        if len(names) >= MOST_LOOSE:
            whole = {}
            for name in names:
                with suppress(Damaged):
                    whole[name] = read_whole(f"{self.folder}/{name}")
            if whole:
                write_tables(self._url(_number(max(whole)), PACKED), SCHEMA, [parquet.joined([*whole.values()])])
            for name in whole:
                files.remove(f"{self.folder}/{name}")

    def purge(self, is_gone: Callable[[int, int, str], bool]) -> None:
        """Remove rows, by their key, content and patient. An emptied file stays, so that no number is used again."""
        files.remove_drafts(self.folder)
        for url in (f"{self.folder}/{name}" for name in self._names()):
            rows = read_whole(url)  # one that is damaged cannot be searched, and stops `forget`
            columns = (rows[name].to_pylist() for name in ("key", "content", "patient"))
            stays = [not is_gone(*row) for row in zip(*columns, strict=True)]
            if not all(stays):
                write_tables(url, SCHEMA, [rows.filter(stays)])

    def _names(self) -> list[str]:
        return [name for name in files.names_in(self.folder) if name.endswith(LOOSE) and name[:9].isdecimal()]

    def _url(self, number: int, suffix: str) -> str:
        return f"{self.folder}/{number:09d}{suffix}"


def _number(name: str) -> int:
    return int(name[:9])
