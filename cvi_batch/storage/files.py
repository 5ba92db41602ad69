"""Files by URL, through fsspec. A local file's URL is its absolute path.

Only URLs travel to workers, never file systems, so each process finds its own credentials.
"""

import os
import re
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import IO, Any, Literal

from fsspec.core import url_to_fs
from fsspec.implementations.local import LocalFileSystem

from cvi_batch.errors import InputError, Unavailable

PathLike = str | os.PathLike[str]
DRAFT = ".draft-"
NETWORK_LIBRARIES = ("botocore", "aiobotocore", "aiohttp")


def is_remote(url: str) -> bool:
    return "://" in url and not url.startswith("/")


def url_of(path: PathLike) -> str:
    """One spelling for each place: absolute, and with no slash at its end."""
    url = os.fspath(path).removeprefix("file://")
    if not url:
        raise InputError("A path is empty. Is a variable unset?")
    return re.sub(r"(?<=[^/:])/+$", "", url) if is_remote(url) else str(Path(url).expanduser().resolve())


def urls_of(paths: PathLike | Iterable[PathLike]) -> list[str]:
    """Of one path or several."""
    several = [paths] if isinstance(paths, str | os.PathLike) else paths
    return [url_of(path) for path in several]


def page_url(out: PathLike, name: str) -> str:
    """`out` itself if it names a page, else a page inside that folder."""
    url = url_of(out)
    return url if url.lower().endswith((".html", ".htm")) else f"{url}/{name}"


def join(url: str, name: str) -> str:
    """In a chained URL such as zip://photos::s3://bucket/a.zip, the path is in the first link."""
    first, chain, rest = url.partition("::") if is_remote(url) else (url, "", "")
    return f"{first}{'' if first.endswith('/') else '/'}{name}{chain}{rest}"


def shown(url: str) -> str:
    """The URL with no password or signature in it, and with any bytes that are not UTF-8 spelt out."""
    if is_remote(url):
        url = re.sub(r"://[^/@]*@", "://", url)
        url = re.sub(r"(https?://[^?]*)\?.*", r"\1", url)
    return url if url.isascii() else os.fsencode(url).decode(errors="backslashreplace")


def options(url: str) -> dict[str, Any]:
    """s3fs would otherwise answer from listings that other processes have made stale."""
    return {"use_listings_cache": False} if url.startswith("s3") else {}


def locate(url: str) -> tuple[Any, str]:
    """The file system and the path on it."""
    if not is_remote(url):  # fsspec would take a "::" in a file's name for a chain
        return LocalFileSystem(), url
    try:
        system, path = url_to_fs(url, **options(url))
    except (ImportError, ValueError) as error:
        advice = " Install the s3 extra." if url.startswith("s3") else ""
        raise InputError(f"{shown(url)} cannot be opened: {error}.{advice}") from error
    return system, path


@contextmanager
def network_errors() -> Iterator[None]:
    """An outage as an `OSError`, whichever client library met it."""
    try:
        yield
    except Exception as error:
        if type(error).__module__.startswith(NETWORK_LIBRARIES):
            raise ConnectionError(shown(str(error))) from error
        raise


@contextmanager
def storage_errors() -> Iterator[None]:
    """Around a whole command: a full disk or an outage is no bug, and a later run will finish the work."""
    try:
        with network_errors():
            yield
    except (PermissionError, FileNotFoundError, NotADirectoryError, IsADirectoryError) as error:
        raise InputError(f"A file or folder cannot be used: {error}") from error
    except OSError as error:
        raise Unavailable(f"Storage failed: {error}. What was published is whole. Run again later.") from error


def open_file(url: str) -> IO[bytes]:
    """A seekable file that fetches what is read from it and no more."""
    system, path = locate(url)
    return system.open(path, "rb", **({"cache_type": "none"} if url.startswith("s3") else {}))


def read(url: str) -> bytes:
    system, path = locate(url)
    return system.cat_file(path)  # `cat` would take IMG[1].jpg for a pattern


def kind(url: str) -> Literal["file", "directory"] | None:
    """None if nothing is there. An outage is an error, not an absence."""
    system, path = locate(url)
    try:
        return "directory" if system.info(path)["type"] == "directory" else "file"
    except (FileNotFoundError, NotADirectoryError):
        return None


def exists(url: str) -> bool:
    return kind(url) is not None


def names_in(folder: str) -> list[str]:
    """In order. A folder that is not there has none."""
    system, path = locate(folder)
    try:
        listed = [entry.rstrip("/") for entry in system.ls(path, detail=False)]
    except FileNotFoundError:
        return []
    return sorted(entry.rpartition("/")[2] for entry in listed if entry != path)  # S3 can list the folder itself


def make_folder(url: str) -> None:
    """One that only its owner can enter. An object store needs none."""
    if not is_remote(url):
        if Path(url).is_file():
            raise InputError(f"{shown(url)} is a file, where a folder is needed.")
        Path(url).mkdir(0o700, parents=True, exist_ok=True)


def publish(url: str) -> AbstractContextManager[IO[bytes]]:
    """A file that appears whole or not at all, and that only its owner can read."""
    return _put_whole(url) if is_remote(url) else _renamed_when_whole(Path(url))


@contextmanager
def _put_whole(url: str) -> Iterator[IO[bytes]]:
    system, path = locate(url)
    with tempfile.SpooledTemporaryFile(8 * 2**20) as spool:
        yield spool
        spool.seek(0)
        system.pipe_file(path, spool.read())


@contextmanager
def _renamed_when_whole(path: Path) -> Iterator[IO[bytes]]:
    """fsspec's transactions would not do: they draft in another folder, and never sync."""
    make_folder(str(path.parent))
    handle, draft = tempfile.mkstemp(prefix=DRAFT, dir=path.parent)
    try:
        with os.fdopen(handle, "wb") as file:
            yield file
            file.flush()
            os.fsync(handle)
        Path(draft).replace(path)
    finally:
        Path(draft).unlink(missing_ok=True)


def write(url: str, data: bytes | str) -> None:
    with publish(url) as file:
        file.write(data.encode() if isinstance(data, str) else data)


def remove(url: str) -> None:
    system, path = locate(url)
    with suppress(FileNotFoundError):
        system.rm_file(path)


def is_draft(name: str) -> bool:
    """Whether it is a half-written file, of ours or of Zarr's."""
    return name.startswith(DRAFT) or name.endswith(".partial")


def remove_drafts(folder: str) -> None:
    """Those that a killed run left behind."""
    for name in filter(is_draft, names_in(folder)):
        remove(f"{folder}/{name}")
