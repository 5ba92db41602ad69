"""Walk a folder, and tell the files that should get a row from the litter around them."""

import os
import stat
from collections.abc import Iterator

from cvi_batch.errors import InputError
from cvi_batch.sources.entries import Entry, PassedOver, Problem, Source
from cvi_batch.sources.items import File, Item, remote_file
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
            system, path = files.locate(url)
            return remote_file(url, system.info(path))
        status = os.stat(url)  # noqa: PTH116 - a million Path objects are slow to make
    except (FileNotFoundError, PermissionError, NotADirectoryError, ValueError):
        return File(url)
    return _local_file(url, status) if stat.S_ISREG(status.st_mode) else File(url)


def _local_file(url: str, status: os.stat_result) -> File:
    return File(url, f"{status.st_size}-{status.st_mtime_ns}", status.st_size)


def walk(source: Source) -> Iterator[Entry]:
    """Each file of a folder, named by its path inside it, in a fixed order."""
    return _walk_remote(source) if files.is_remote(source.url) else _walk_local(source)


def _entry(path: str, file: File) -> Entry:
    kind = litter(path)
    return PassedOver(kind, path, file) if kind else Item(path, file)


def _walk_remote(source: Source) -> Iterator[Entry]:
    system, top = files.locate(source.url)
    system.invalidate_cache()
    our_own = tuple(f"{url}/" for url in source.exclude)
    for folder, _, found in system.walk(top, detail=True, on_error="raise"):
        for name, details in sorted(found.items()):
            path = f"{folder.removeprefix(top)}/{name}".lstrip("/")
            url = files.join(source.url, path)
            if name and not url.startswith(our_own):  # a file with no name is S3's mark for a folder
                yield _entry(path, remote_file(url, details))


def _walk_local(source: Source) -> Iterator[Entry]:
    """Links are followed, but no folder is read twice. fsspec's walk would not follow them."""
    seen = set(source.exclude)
    pending = [("", source.url)]  # each folder's path inside the source, and its URL
    while pending:
        prefix, folder = pending.pop()
        real = os.path.realpath(folder)
        if real in seen:
            continue
        seen.add(real)
        try:
            names = sorted(os.listdir(folder))  # noqa: PTH208
        except OSError as error:
            message = f"The folder {files.shown(folder)} cannot be listed: {error.strerror}."
            if folder == source.url:
                raise InputError(message) from error
            if not litter(prefix):
                yield Problem(message)
            continue
        inner = []
        for name in names:
            url = f"{folder}/{name}"
            path = prefix + files.shown(name)
            try:
                status = os.stat(url)  # noqa: PTH116
            except OSError:
                yield _entry(path, File(url))
                continue
            if stat.S_ISDIR(status.st_mode):
                inner.append((f"{path}/", url))
            elif stat.S_ISREG(status.st_mode):
                yield _entry(path, _local_file(url, status))
            else:
                yield PassedOver("pipe or device")
        pending += reversed(inner)
