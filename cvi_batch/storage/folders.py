"""Walk a folder, and tell the files that should get a row from the litter around them."""

import os
import stat
from collections.abc import Collection, Iterator
from pathlib import Path, PurePosixPath

from cvi_batch.storage.items import File, Listing

SYSTEM_NAMES = {
    "__macosx",
    ".ds_store",
    "thumbs.db",
    "desktop.ini",
    "@eadir",
    ".git",
    ".gitkeep",
    ".thumbnails",
}
NOTE_SUFFIXES = {
    *(".txt", ".md", ".log", ".csv", ".tsv", ".xlsx", ".json", ".jsonl", ".parquet"),
    *(".toml", ".yaml", ".yml", ".xml", ".xmp", ".aae"),
}


def litter(name: str) -> str | None:
    """The kind of a file that nobody meant as a photo. All else gets a row, if only to be rejected."""
    path = PurePosixPath(name.lower())
    if path.name.startswith("._") or not SYSTEM_NAMES.isdisjoint(path.parts):
        return "system file"
    return "note or table" if path.suffix in NOTE_SUFFIXES else None


def printable(name: str) -> str:
    """A name with any bytes that are not UTF-8 spelt out, since tables cannot hold them."""
    return os.fsencode(name).decode(errors="backslashreplace")


def file_at(url: str) -> File:
    """A file that cannot be looked at has no version. Reading it will say why."""
    try:
        return _file(url, Path(url).stat())
    except OSError:
        return File(url, "")


def _file(url: str, status: os.stat_result) -> File:
    return File(url, f"{status.st_size}-{status.st_mtime_ns}")


def walk(root: str, listing: Listing, exclude: Collection[str] = ()) -> Iterator[tuple[str, File]]:
    """Each file's path inside `root`, in a fixed order. Links are followed, but no folder is read twice."""
    seen = set(exclude)
    pending = [("", root)]
    while pending:
        prefix, folder = pending.pop()
        if (real := os.path.realpath(folder)) in seen:
            continue
        seen.add(real)
        try:
            names = sorted(os.listdir(folder))  # noqa: PTH208 - a million Path objects are slow to make
        except OSError as error:
            listing.problems.append(f"The folder {printable(folder)} cannot be listed: {error.strerror}.")
            continue
        inner = []
        for name in names:
            url = f"{folder}/{name}"
            try:
                status = os.stat(url)  # noqa: PTH116
            except OSError:
                yield prefix + printable(name), File(url, "")
                continue
            if stat.S_ISDIR(status.st_mode):
                inner.append((f"{prefix}{printable(name)}/", url))
            elif stat.S_ISREG(status.st_mode):
                yield prefix + printable(name), _file(url, status)
            else:
                listing.passed_over["pipe or device"] += 1
        pending += reversed(inner)
