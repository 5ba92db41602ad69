"""Files by URL. A local file's URL is its absolute path."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from filelock import FileLock, Timeout

from cvi_batch.errors import InputError, Unavailable

PathLike = str | os.PathLike[str]


def url_of(path: PathLike) -> str:
    return str(Path(path).expanduser().resolve())


def read(url: str) -> bytes:
    return Path(url).read_bytes()


def exists(url: str) -> bool:
    return Path(url).exists()


def names_in(folder: str) -> list[str]:
    return sorted(entry.name for entry in Path(folder).iterdir()) if Path(folder).is_dir() else []


def make_folder(url: str) -> None:
    try:
        Path(url).mkdir(0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"Cannot write to the folder {url}: {error.strerror}.") from error


@contextmanager
def publish(url: str) -> Iterator[IO[bytes]]:
    """A file that appears whole or not at all, and that only its owner can read."""
    path = Path(url)
    make_folder(str(path.parent))
    handle, draft = tempfile.mkstemp(prefix=".draft-", dir=path.parent)
    try:
        with os.fdopen(handle, "wb") as file:
            yield file
            file.flush()
            os.fsync(handle)
        Path(draft).replace(path)
    finally:
        with suppress(FileNotFoundError):
            Path(draft).unlink()


def write(url: str, data: bytes | str) -> None:
    with publish(url) as file:
        file.write(data.encode() if isinstance(data, str) else data)


@contextmanager
def locked(folder: str) -> Iterator[None]:
    """Hold a folder against other runs. The system lets go when the process dies."""
    make_folder(folder)
    try:
        held = FileLock(f"{folder}/.lock", mode=0o600).acquire(blocking=False)
    except Timeout:
        raise Unavailable(f"Another run is writing to {folder}.") from None
    with held:
        yield


def remove(url: str) -> None:
    Path(url).unlink(missing_ok=True)
