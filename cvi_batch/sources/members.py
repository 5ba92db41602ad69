"""Read one member of an archive into memory. Nothing is ever unpacked under a member's name."""

import bz2
import gzip
import io
import lzma
import threading
import zipfile
import zlib
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from typing import IO, Any

from cvi_batch.errors import Rejected
from cvi_batch.sources.folders import file_at
from cvi_batch.sources.items import File
from cvi_batch.storage import files

DECOMPRESSORS: dict[bytes, Callable[..., Any]] = {b"\x1f\x8b": gzip.open, b"BZh": bz2.open, b"\xfd7zXZ": lzma.open}
BROKEN = (zipfile.BadZipFile, gzip.BadGzipFile, zlib.error, lzma.LZMAError, EOFError)

_kept = threading.local()


def open_zip(url: str, stack: ExitStack) -> zipfile.ZipFile:
    return stack.enter_context(zipfile.ZipFile(_buffered(url, stack, 2**14)))


def open_tar(url: str, stack: ExitStack) -> IO[bytes]:
    """The tar's own bytes, whatever it is compressed with."""
    file = _buffered(url, stack, 2**14)
    start = file.read(6)
    file.seek(0)
    for magic, decompress in DECOMPRESSORS.items():
        if start.startswith(magic):
            return stack.enter_context(decompress(_buffered(url, stack, 2**23)))
    return file


def _buffered(url: str, stack: ExitStack, size: int) -> IO[bytes]:
    """Each small read of a remote file would otherwise be a request."""
    file: Any = stack.enter_context(files.open_file(url))
    return io.BufferedReader(file, size) if files.is_remote(url) else file


def _opened(url: str, version: str, opener: Callable[[str, ExitStack], Any]) -> Any:
    """Each thread keeps its last archive open: a zip's index is slow to read, and a compressed tar has none."""
    if getattr(_kept, "archive", None) != (url, version):
        _close()
        if file_at(url).version != version:
            raise OSError("the archive has changed or gone since it was listed")
        _kept.stack = ExitStack()
        _kept.handle, _kept.archive = opener(url, _kept.stack), (url, version)
    return _kept.handle


def _close() -> None:
    _kept.archive = None
    getattr(_kept, "stack", ExitStack()).close()


@dataclass(frozen=True, slots=True)
class Member(File):
    archive_version: str = ""
    place: int = 0  # its number in a zip, since names may repeat; or its offset in a tar
    zipped: bool = False

    def read(self) -> bytes:
        try:
            handle = _opened(self.url, self.archive_version, open_zip if self.zipped else open_tar)
            if self.zipped:
                with handle.open(handle.filelist[self.place]) as member:
                    return member.read(self.size + 1)
            handle.seek(self.place)  # batches come in order, so a compressed tar is read once, forwards
            if len(data := handle.read(self.size)) < self.size:
                raise EOFError("it ends early")
            return data
        except NotImplementedError as error:
            raise Rejected("unsupported", f"The zip is packed in a way we cannot read: {error}.") from error
        except BaseException as error:
            _close()
            if isinstance(error, BROKEN) and file_at(self.url).version == self.archive_version:
                raise Rejected("damaged", f"The file is damaged inside its archive ({error}).") from error
            raise
