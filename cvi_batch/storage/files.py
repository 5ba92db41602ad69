"""Files by URL, through fsspec. A local file's URL is its absolute path. Nothing here waits for ever.

Only URLs travel to workers, never file systems, so each process finds its own credentials.
"""

import json
import os
import re
import tempfile
import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import partial, wraps
from pathlib import Path
from typing import IO, Any, Literal

from cvi_batch.errors import Damaged, InputError, Unavailable
from cvi_batch.redaction import without_secrets
from cvi_batch.storage.owners import hand_over
from cvi_batch.storage.systems import has_folders, is_chain, is_remote, is_web, locate
from cvi_batch.waiting import within

type PathLike = str | os.PathLike[str]
DRAFT = ".draft-"
NETWORK_LIBRARIES = ("botocore", "aiobotocore", "aiohttp", "paramiko", "ftplib", "gcsfs", "azure", "smbprotocol")
LONGEST_WAIT = 600  # seconds, for one call. The largest file that we write is a few hundred MB


def _in_time[**P, T](function: Callable[P, T]) -> Callable[P, T]:
    @wraps(function)
    def limited(*arguments: P.args, **options: P.kwargs) -> T:
        with network_errors():
            return within(LONGEST_WAIT, partial(function, *arguments, **options))

    return limited


def url_of(path: PathLike) -> str:
    """One spelling for each place: absolute, with forward slashes, and with none at its end."""
    url = os.fspath(path).removeprefix("file://")
    if not url:
        raise InputError("A path is empty. Is a variable unset?")
    if is_remote(url):
        return url if is_web(url) and "?" in url else re.sub(r"(?<=[^/:])/+$", "", url)
    return within(LONGEST_WAIT, Path(url).expanduser().resolve).as_posix()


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
    first, chain, rest = url.partition("::") if is_chain(url) else (url, "", "")
    return f"{first}{'' if first.endswith('/') else '/'}{name}{chain}{rest}"


def split(url: str) -> tuple[str, str]:
    """The URL of a file's folder, and the file's name."""
    first, chain, rest = url.partition("::") if is_chain(url) else (url, "", "")
    folder, _, name = (first.partition("?")[0] if is_web(first) else first).rpartition("/")
    top = "/" if folder.endswith(":/") or not folder else ""
    return folder + top + chain + rest, shown(name)


def shown(url: str) -> str:
    """The URL with no password or signature in it, and with any bytes that are not UTF-8 spelt out."""
    if is_remote(url):
        url = without_secrets(url)
    return url if url.isascii() else os.fsencode(url).decode(errors="backslashreplace")


@contextmanager
def network_errors() -> Iterator[None]:
    """An outage as an `OSError`, whichever client library met it."""
    try:
        yield
    except Exception as error:
        if type(error).__module__.startswith(NETWORK_LIBRARIES):
            raise ConnectionError(str(error)) from error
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


@_in_time
def read(url: str) -> bytes:
    system, path = locate(url)
    return system.cat_file(path)  # `cat` would take IMG[1].jpg for a pattern


def read_json(url: str) -> dict[str, Any]:
    """One of our own files."""
    try:
        content = json.loads(read(url))
    except ValueError, RecursionError:
        content = None
    if not isinstance(content, dict):
        raise Damaged(f"{shown(url)} is damaged: it is not the JSON that was written.")
    return content


@_in_time
def kind(url: str) -> Literal["file", "directory"] | None:
    """None if nothing is there. An outage is an error, not an absence."""
    system, path = locate(url)
    try:
        return "directory" if system.info(path)["type"] == "directory" else "file"
    except FileNotFoundError, NotADirectoryError:
        return None


@_in_time
def size(url: str) -> int:
    """0 where a server does not say."""
    system, path = locate(url)
    return system.size(path) or 0


@_in_time
def modified(url: str) -> float | None:
    """In seconds since 1970. None where a server does not say."""
    system, path = locate(url)
    with suppress(NotImplementedError):
        return system.modified(path).timestamp()
    return None


def exists(url: str) -> bool:
    return kind(url) is not None


@_in_time
def names_in(folder: str) -> list[str]:
    """In order. A folder that is not there has none."""
    system, path = locate(folder)
    try:
        listed = [entry.rstrip("/") for entry in system.ls(path, detail=False)]
    except FileNotFoundError:
        return []
    return sorted(entry.rpartition("/")[2] for entry in listed if entry != path)  # S3 can list the folder itself


@_in_time
def make_folder(url: str) -> None:
    """One that only its owner can enter. An object store needs none."""
    if is_remote(url):
        system, path = locate(url)
        if has_folders(system) and not system.exists(path):
            system.makedirs(path, exist_ok=True)
            _make_private(system, path, 0o700)
    elif Path(url).is_file():
        raise InputError(f"{shown(url)} is a file, where a folder is needed.")
    elif not Path(url).is_dir():
        Path(url).mkdir(0o700, parents=True, exist_ok=True)
        hand_over(Path(url), Path(url))


def _make_private(system: Any, path: str, mode: int) -> None:
    if "sftp" in system.protocol:  # the only remote system with owners and modes
        system.ftp.chmod(path, mode)


def publish(url: str) -> AbstractContextManager[IO[bytes]]:
    """A file that appears whole or not at all, and that only its owner can read."""
    return _put_when_whole(url) if is_remote(url) else _renamed_when_whole(Path(url))


@contextmanager
def _put_when_whole(url: str) -> Iterator[IO[bytes]]:
    with tempfile.SpooledTemporaryFile(8 * 2**20) as spool:
        yield spool
        spool.seek(0)
        _put(url, spool.read())


@_in_time
def _put(url: str, data: bytes) -> None:
    system, path = locate(url)
    if not has_folders(system):  # an object appears whole
        system.pipe_file(path, data)
        return
    make_folder(split(url)[0])
    draft = f"{path.rpartition('/')[0]}/{DRAFT}{uuid.uuid4().hex}"
    system.pipe_file(draft, data)
    _make_private(system, draft, 0o600)
    system.mv(draft, path)


@_in_time
def create(url: str, data: bytes) -> None:
    """A remote file that must not be there yet. Otherwise, `FileExistsError`."""
    make_folder(split(url)[0])
    system, path = locate(url)
    if "sftp" not in system.protocol:
        system.pipe_file(path, data, mode="create")
        return
    try:
        with system.ftp.open(path, "wx") as file:  # fsspec would look first and write afterwards
            file.write(data)
    except OSError as error:  # SFTP has one code for most failures
        raise FileExistsError(path) if system.exists(path) else error from None


@contextmanager
def _renamed_when_whole(path: Path) -> Iterator[IO[bytes]]:
    """fsspec's transactions would not do: they draft in another folder, and never sync."""
    make_folder(str(path.parent))
    handle, draft = tempfile.mkstemp(prefix=DRAFT, dir=path.parent)
    try:
        with os.fdopen(handle, "wb") as file:
            hand_over(handle, path)
            yield file
            file.flush()
            os.fsync(handle)
        Path(draft).replace(path)
    finally:
        Path(draft).unlink(missing_ok=True)


def write(url: str, data: bytes | str) -> None:
    with publish(url) as file:
        file.write(data.encode() if isinstance(data, str) else data)


@_in_time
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
