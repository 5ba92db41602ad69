"""Walk a folder, and tell the files that should get a row from the litter around them."""

import os
import stat
from collections.abc import Iterator

from cvi_batch.errors import InputError
from cvi_batch.sources.items import File, Listing, remote_file
from cvi_batch.storage import files

SYSTEM_NAMES = {"__macosx", ".ds_store", "thumbs.db", "desktop.ini", "@eadir", ".git", ".gitkeep", ".thumbnails"}
NOTES = (".txt", ".md", ".log", ".csv", ".tsv", ".xlsx", ".json", ".jsonl", ".parquet", ".toml", ".xml", ".xmp", ".aae")


def litter(name: str) -> str | None:
    """The kind of a file that nobody meant as a photo. All else gets a row, if only to be rejected."""
    parts = name.lower().split("/")
    if parts[-1].startswith("._") or not SYSTEM_NAMES.isdisjoint(parts):
        return "system file"
    return "note or table" if parts[-1].endswith(NOTES) else None


def file_at(url: str) -> File:
    """A file that is not there, or is a pipe, has no version."""
    try:
        if files.is_remote(url):
            system, path = files.remote(url)
            return remote_file(url, system.info(path))
        status = os.stat(url)  # noqa: PTH116 - a million Path objects are slow to make
    except (FileNotFoundError, PermissionError, NotADirectoryError, ValueError):
        return File(url)
    return _local_file(url, status) if stat.S_ISREG(status.st_mode) else File(url)


def _local_file(url: str, status: os.stat_result) -> File:
    return File(url, f"{status.st_size}-{status.st_mtime_ns}", status.st_size)


def walk(root: str, listing: Listing) -> Iterator[tuple[str, File]]:
    """Each file's path inside `root`, in a fixed order."""
    return _walk_remote(root, listing) if files.is_remote(root) else _walk_local(root, listing)


def _walk_remote(root: str, listing: Listing) -> Iterator[tuple[str, File]]:
    system, top = files.remote(root)
    system.invalidate_cache()
    ours = tuple(f"{url}/" for url in listing.exclude)
    for folder, _, found in system.walk(top, detail=True, on_error="raise"):
        for name, details in sorted(found.items()):
            inside = f"{folder.removeprefix(top)}/{name}".lstrip("/")
            if name and not (url := files.join(root, inside)).startswith(ours):
                yield inside, remote_file(url, details)


def _walk_local(root: str, listing: Listing) -> Iterator[tuple[str, File]]:
    """Links are followed, but no folder is read twice."""
    seen, pending = set(listing.exclude), [("", root)]
    while pending:
        prefix, folder = pending.pop()
        if (real := os.path.realpath(folder)) in seen:
            continue
        seen.add(real)
        try:
            names = sorted(os.listdir(folder))  # noqa: PTH208
        except OSError as error:
            problem = f"The folder {files.shown(folder)} cannot be listed: {error.strerror}."
            if folder == root:
                raise InputError(problem) from error
            if not litter(prefix):
                listing.problems.append(problem)
            continue
        inner = []
        for name in names:
            url, inside = f"{folder}/{name}", prefix + files.shown(name)
            try:
                status = os.stat(url)  # noqa: PTH116
            except OSError:
                yield inside, File(url)
                continue
            if stat.S_ISDIR(status.st_mode):
                inner.append((f"{inside}/", url))
            elif stat.S_ISREG(status.st_mode):
                yield inside, _local_file(url, status)
            else:
                listing.passed_over["pipe or device"] += 1
        pending += reversed(inner)
