"""List the photos in a zip or tar."""

import re
import tarfile
import zipfile
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from dataclasses import replace
from typing import IO, Any

from cvi_batch.sources.folders import litter
from cvi_batch.sources.items import Fault, File, Item, Listing
from cvi_batch.sources.members import BROKEN, Member, open_tar, open_zip
from cvi_batch.storage import files

TARS = (".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tbz2", ".tar.xz", ".txz")
UTF8_NAME, ENCRYPTED = 0x800, 0x1
NESTED = Fault("rejected", "nested_archive", "An archive inside an archive is not opened. Send it by itself.")
LOCKED = Fault("rejected", "encrypted", "The file needs a password. Send it without one.")
LINK = Fault("rejected", "link", "The archive holds only a link to this file, not its content.")


class _Expands(Exception):
    pass


def is_archive(name: str) -> bool:
    return name.lower().endswith((".zip", *TARS))


def members(archive: Item, prefix: str, listing: Listing) -> Iterator[Item]:
    """The archive's photos. If it cannot be listed to its end, it gets a row of its own as well."""
    zipped, found, fault = archive.image.lower().endswith(".zip"), [], None
    room = max(listing.limits.expansion * archive.file.size, listing.limits.file_bytes)
    try:
        with ExitStack() as stack, files.network_errors():
            if zipped:
                found = _zip(archive.file, open_zip(archive.file.url, stack))
                if sum(item.file.size for item in found if item.file.size <= listing.limits.file_bytes) > room:
                    found = []
                    raise _Expands
            else:
                for item in _tar(archive.file, _Bounded(open_tar(archive.file.url, stack), room)):
                    found.append(item)
    except _Expands:
        fault = Fault("rejected", "too_large", f"It expands to over {listing.limits.expansion:g} times its size.")
    except (*BROKEN, tarfile.TarError, OSError, ValueError, NotImplementedError) as error:
        if "CRC" in str(error):  # any member could be the damaged one
            found = []
        fault = Fault("failed", "bad_archive", f"The archive is damaged, cut short or unreadable ({error!a}).")
        listing.problems.append(f"{archive.image}: {fault.message}")
    taken: Counter[str] = Counter()
    for item in found:
        name = image = re.sub(r"^(\.?/)+", "", files.shown(item.image).replace("\\", "/"))
        if kind := litter(name):
            listing.pass_over(kind, prefix + name, item.file)
            continue
        while image in taken:
            taken[name] += 1
            image = f"{name}#{taken[name]}"
        taken[image] = 1
        yield replace(item, image=prefix + image, fault=NESTED if is_archive(name) else item.fault)
    if fault:
        yield replace(archive, fault=fault)
    else:
        listing.whole.append(archive.key(listing.source))


def _zip(file: File, archive: zipfile.ZipFile) -> list[Item]:
    items = []
    for number, info in enumerate(archive.infolist()):
        name = info.filename
        if not info.flag_bits & UTF8_NAME:  # macOS and Linux write UTF-8 without saying so
            with suppress(UnicodeError):
                name = name.encode("cp437").decode()
        if not name.endswith(("/", "\\")):
            member = Member(file.url, f"{info.file_size}-{info.CRC}", info.file_size, file.version, number, True)
            items.append(Item(name, member, fault=LOCKED if info.flag_bits & ENCRYPTED else None))
    return items


class _Bounded:
    """A tar's bytes, which stop at `room` and cannot be asked for in one huge piece."""

    def __init__(self, file: IO[bytes], room: float) -> None:
        self.file, self.room, self.last = file, room, b""
        self.tell = file.tell

    def seek(self, place: int) -> int:
        if place > self.room:
            raise _Expands
        return self.file.seek(place)

    def read(self, count: int) -> bytes:
        if count > 2**20 or self.file.tell() > self.room:
            raise _Expands
        self.last = self.file.read(count)
        return self.last


def _tar(file: File, stream: Any) -> Iterator[Item]:
    """A tar has no checksums, so its members are taken to have changed whenever it has."""
    archive: Any = tarfile.TarFile(fileobj=stream)
    regular: dict[str, Member] = {}
    while info := archive.next():
        archive.members.clear()
        if info.isreg() and not info.issparse():
            regular[info.name] = Member(file.url, file.version, info.size, file.version, info.offset_data)
            yield Item(info.name, regular[info.name])
        elif info.islnk() and info.linkname in regular:
            yield Item(info.name, regular[info.linkname])
        elif not info.isdir():
            yield Item(info.name, file, fault=LINK)
    if stream.last != bytes(tarfile.BLOCKSIZE):  # tarfile takes a cut or a garbled header for the end
        raise EOFError("it has no end marker")
    while rest := stream.read(2**20):  # a compressed stream's checksum is at its very end
        if rest.strip(b"\0"):
            raise EOFError("there is more after its end marker")
