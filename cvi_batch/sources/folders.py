"""Walk a folder, on any file system. A part that cannot be listed is a problem, and never an absence."""

import os
import re
import stat
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import batched
from typing import Any
from unicodedata import normalize

from cvi_batch.errors import InputError
from cvi_batch.sources.entries import Entry, Held, PassedOver, Problem, Source
from cvi_batch.sources.items import File, Item, remote_file
from cvi_batch.sources.litter import SYSTEM, is_named_as_a_picture, litter
from cvi_batch.sources.tables import TABLES
from cvi_batch.storage import files
from cvi_batch.storage.systems import has_folders, is_remote, locate

AT_A_TIME = 1000  # files that are looked at, so that a folder of a million is never held whole
MANIFESTS = {f"manifest{suffix}": rank for rank, suffix in enumerate(TABLES)}
LOOKS_SPELT_OUT = re.compile(r"\\(?=x(5c|[89a-f][0-9a-f]))")


@dataclass(frozen=True, slots=True)
class Folder:
    url: str


type Found = File | Folder | None  # None is a pipe or a device


def file_at(url: str) -> File:
    """A file that is not there, or is a pipe, has no version."""
    found = _look_at(url)
    return found if isinstance(found, File) else File(url)


def file_spelt_like(url: str) -> File:
    """As `file_at`, whichever Unicode form each of its names is in. macOS keeps "ë" as two characters."""
    file = file_at(url)
    if file.exists or url.isascii():
        return file
    respelt = file_at(_respelt(url))
    return respelt if respelt.exists else file


def _respelt(url: str) -> str:
    if url.isascii():
        return url
    folder, _, name = url.rpartition("/")
    folder = _respelt(folder)
    spellings = dict.fromkeys(f"{folder}/{form}" for form in (name, normalize("NFC", name), normalize("NFD", name)))
    return next((spelling for spelling in spellings if _look_at(spelling) != File(spelling)), url)


def _look_at(url: str) -> Found:
    try:
        if is_remote(url):
            with files.network_errors():
                system, path = locate(url)
                details = system.info(path)
            return Folder(url) if details["type"] == "directory" else remote_file(url, details)
        status = os.stat(url)  # noqa: PTH116 - a million Path objects are slow to make
    except FileNotFoundError, NotADirectoryError, ValueError:
        return File(url)
    except OSError:  # it may well be there, and reading it will name the cause
        return File.unseen(url)
    if stat.S_ISREG(status.st_mode):
        return File(url, f"{status.st_size}-{status.st_mtime_ns}", status.st_size)
    return Folder(url) if stat.S_ISDIR(status.st_mode) else None


def walk(source: Source) -> Iterator[Entry]:
    """Each file, named by its path inside the folder, in a fixed order in which a manifest leads its photos.

    fsspec's own walk passes over a folder that cannot be listed, and follows no link.
    """
    seen = set(source.exclude)
    pending = [("", source.url)]  # each folder's path inside the source, and its URL
    while pending:
        prefix, folder = pending.pop()
        try:
            contents = (_remote_contents if is_remote(folder) else _local_contents)(folder, seen, source)
        except OSError as error:
            yield from _unlisted(prefix, folder, error)
            continue
        inner = []
        for name, found in contents:
            path = prefix + spelt_out(name)
            if isinstance(found, Folder):
                inner.append((f"{path}/", found.url))
            else:
                yield Held(1)
                yield _entry(path, found) if found else PassedOver("pipe or device")
        pending += reversed(inner)


def _entry(path: str, file: File) -> Entry:
    kind = litter(path)
    return PassedOver(kind, path, file) if kind else Item(path, file)


def manifest_first(name: str) -> tuple[int, str]:
    """A key to sort by."""
    return MANIFESTS.get(name.lower(), len(MANIFESTS)), name


def spelt_out(name: str) -> str:
    r"""A byte that is not UTF-8 becomes `\xe9`. A name that has those four characters is then spelt another way."""
    return files.shown(LOOKS_SPELT_OUT.sub(r"\\x5c", name) if "\\" in name else name)


def _unlisted(prefix: str, folder: str, error: OSError) -> Iterator[Entry]:
    message = f"The folder {files.shown(folder)} cannot be listed: {error.strerror or error}."
    if litter(prefix) == SYSTEM:  # such as lost+found, which only root can enter
        yield from (Held(1), PassedOver(SYSTEM))
    elif not prefix and isinstance(error, PermissionError):
        raise InputError(message) from error
    else:
        yield Problem(message)


def _local_contents(folder: str, seen: set[str], source: Source) -> Iterator[tuple[str, Found]]:
    """Links are followed, but no folder is read twice."""

    def names_unless_seen() -> list[str]:
        real = os.path.realpath(folder)
        if real in seen:
            return []
        seen.add(real)
        return sorted(os.listdir(folder), key=manifest_first)  # noqa: PTH208

    def looked_at(names: list[str]) -> Iterator[tuple[str, Found]]:
        for some in batched(names, AT_A_TIME, strict=False):
            urls = [f"{folder}/{name}" for name in some]
            yield from zip(some, source.patience.map(_look_at, urls, if_stalled=File.unseen), strict=True)

    return looked_at(source.patience.wait_for(names_unless_seen))


def _remote_contents(folder: str, seen: set[str], source: Source) -> Iterator[tuple[str, Found]]:
    if folder in seen:
        return iter(())
    contents = source.patience.wait_for(partial(_listed, folder))
    # An object store can hold a.zip beside a.zip/1.jpg, which is also what the archive's own 1.jpg is called.
    taken = {name for name, found in contents if isinstance(found, File) and is_named_as_a_picture(name)}
    contents = [
        (f"{name}#2" if isinstance(found, Folder) and name in taken else name, found) for name, found in contents
    ]
    return iter(sorted(contents, key=lambda pair: manifest_first(pair[0])))


@files.network_errors()
def _listed(folder: str) -> list[tuple[str, Found]]:
    system, path = locate(folder)
    inside = f"{path.strip('/')}/".lstrip("/")
    contents: list[tuple[str, Found]] = []
    for details in _with_odd_keys(system, path, system.ls(path, detail=True)):
        if details["name"] == path:  # some systems list the folder itself
            continue
        name = details["name"].lstrip("/").removeprefix(inside)
        url = files.join(folder, name.rstrip("/"))
        if details["type"] == "directory":
            contents += [(name.rstrip("/"), Folder(url))] if name.strip("/") else []
        elif details["type"] == "link":
            contents.append((name, _linked(url)))
        elif details.get("size") or name.rpartition("/")[2]:  # otherwise it is an object store's mark for a folder
            contents.append((name, remote_file(files.join(folder, name), details)))
    return contents


def _with_odd_keys(system: Any, path: str, listed: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """A key such as `p1//2.jpg` lies in a folder with no name, which fsspec cannot be asked to list."""
    nameless = f"{path.rstrip('/')}/"
    if has_folders(system) or not any(one["name"] == nameless and one["type"] == "directory" for one in listed):
        return listed
    return [*listed, *system.find(path, prefix="/", detail=True).values()]


def _linked(url: str) -> Found:
    """A remote link to a folder could lead in a circle, and nothing would show it. It gets a row that says so."""
    found = _look_at(url)
    return File.unseen(url) if isinstance(found, Folder) else found
