"""Read one member of an archive into memory. Nothing is ever unpacked under a member's name."""

import io
import threading
import zipfile
from collections.abc import Callable, Iterator
from compression import bz2, gzip, lzma, zlib, zstd
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import chain
from typing import IO, Any, NamedTuple

from cvi_batch.clinical import Reason
from cvi_batch.errors import Rejected
from cvi_batch.sources.folders import file_at
from cvi_batch.sources.items import File
from cvi_batch.storage import files
from cvi_batch.storage.hashes import Named, Part
from cvi_batch.storage.systems import is_remote
from cvi_batch.waiting import still_going

DECOMPRESSORS: dict[bytes, Callable[..., Any]] = {
    b"\x1f\x8b": gzip.open,
    b"BZh": bz2.open,
    b"\xfd7zXZ": lzma.open,
    b"\x28\xb5\x2f\xfd": zstd.open,
}
BROKEN = (zipfile.BadZipFile, gzip.BadGzipFile, zlib.error, lzma.LZMAError, zstd.ZstdError, EOFError)
SMALL_READ, LARGE_READ = 2**14, 2**23  # bytes: for jumping about in a remote archive, and for going through it


class _LastArchive(threading.local):
    """Each thread keeps its last archive open: a zip's index is slow to read, and a compressed tar has none."""

    def __init__(self) -> None:
        self.which: tuple[str, str] | None = None
        self.handle: Any = None
        self.stack = ExitStack()

    def open(self, url: str, version: str, opener: Callable[[str, ExitStack], Any]) -> Any:
        if self.which != (url, version):
            self.close()
            if file_at(url).version != version:
                raise OSError("the archive has changed or gone since it was listed")
            self.handle = opener(url, self.stack)
            self.which = url, version
        return self.handle

    def close(self) -> None:
        self.which = None
        self.stack.close()


_last_archive = _LastArchive()


def open_zip(url: str, stack: ExitStack) -> zipfile.ZipFile:
    return stack.enter_context(zipfile.ZipFile(_buffered(url, stack, SMALL_READ)))


class TarStream(NamedTuple):
    packed: IO[bytes]  # the file
    unpacked: IO[bytes]  # the tar's own bytes, whatever it is compressed with

    def steps_to(self, place: int) -> Iterator[None]:
        """Seek, and yield on the way. To go far in a compressed tar takes minutes, which is no stall."""
        is_compressed = self.packed is not self.unpacked
        start = self.unpacked.tell() if place >= self.unpacked.tell() else 0
        on_the_way = range(start + LARGE_READ, place, LARGE_READ) if is_compressed else ()
        for step in chain(on_the_way, [place]):
            has_ended = self.unpacked.seek(step) < step
            yield
            if has_ended:
                return


def open_tar(url: str, stack: ExitStack) -> TarStream:
    file = _buffered(url, stack, SMALL_READ)
    start = file.read(6)
    file.seek(0)
    for magic, decompress in DECOMPRESSORS.items():
        if start.startswith(magic):
            packed = _buffered(url, stack, LARGE_READ)
            return TarStream(packed, stack.enter_context(decompress(packed)))
    return TarStream(file, file)


def _buffered(url: str, stack: ExitStack, size: int) -> IO[bytes]:
    """Each small read of a remote file would otherwise be a request. SFTP's files cannot be given a buffer."""
    file: Any = stack.enter_context(files.open_file(url))
    needs_buffer = is_remote(url) and isinstance(file, io.IOBase)
    return io.BufferedReader(file, size) if needs_buffer else file


@dataclass(frozen=True, slots=True)
class Member(File):
    archive_version: str = ""
    place: int = 0  # its number in a zip, since names may repeat; or its offset in a tar
    zipped: bool = False

    def identity(self) -> Named:
        where: dict[str, Part] = {"archive_version": self.archive_version, "place": self.place, "zipped": self.zipped}
        return Named("Member", {**File.identity(self).values, **where})

    def read(self) -> bytes:
        try:
            return self._read_from_zip() if self.zipped else self._read_from_tar()
        except NotImplementedError as error:
            raise Rejected(Reason.UNSUPPORTED, f"The zip is packed in a way we cannot read: {error}.") from error
        except BaseException as error:
            _last_archive.close()  # it may be left anywhere
            is_broken = isinstance(error, BROKEN) or str(error) == "Invalid data stream"  # bz2 has no error of its own
            if is_broken and file_at(self.url).version == self.archive_version:
                raise Rejected(Reason.DAMAGED, f"The file is damaged inside its archive ({error}).") from error
            raise

    def _read_from_zip(self) -> bytes:
        archive = _last_archive.open(self.url, self.archive_version, open_zip)
        with archive.open(archive.filelist[self.place]) as member:
            return member.read(self.size + 1)  # asking for more makes it check its checksum

    def _read_from_tar(self) -> bytes:
        tar: TarStream = _last_archive.open(self.url, self.archive_version, open_tar)
        for _ in tar.steps_to(self.place):  # batches come in order, so a compressed tar is read once, forwards
            still_going()
        data = tar.unpacked.read(self.size)
        if len(data) < self.size:
            raise EOFError("it ends early")
        return data
