"""List the photos in a zip or tar."""

import re
import tarfile
import zipfile
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import partial
from typing import Any

from cvi_batch.clinical import Reason
from cvi_batch.limits import Limits
from cvi_batch.sources.entries import Entry, Held, PassedOver, Problem, Source, WholeArchive
from cvi_batch.sources.items import Fault, File, Item
from cvi_batch.sources.litter import litter
from cvi_batch.sources.members import BROKEN, Member, TarStream, open_tar, open_zip
from cvi_batch.storage import files
from cvi_batch.waiting import still_going

TARS = (".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tbz2", ".tar.xz", ".txz", ".tar.zst", ".tzst")
UTF8_NAME, ENCRYPTED = 0x800, 0x1  # flags of a zip's member
MOST_AT_ONCE = 2**20  # bytes of a tar. Only a forged header is larger
# A tar of nothing but headers is slow to list long before it is large. Past so many, each counts for so many bytes.
FREE_HEADERS, BYTES_OF_A_HEADER = 20_000, 800
# Of the members before the place where a tar passed its limit, as many are kept as its packed bytes could hold photos.
FEWEST_KEPT, BYTES_OF_A_PHOTO = 10, 20_000


class _Expands(Exception):
    def __init__(self, packed_bytes_read: int = 0) -> None:
        self.members_to_keep = max(packed_bytes_read // BYTES_OF_A_PHOTO, FEWEST_KEPT)


def is_tar(name: str) -> bool:
    return name.lower().endswith(TARS)


def is_archive(name: str) -> bool:
    return name.lower().endswith((".zip", *TARS))


def members(archive: Item, prefix: str, source: Source) -> list[Entry]:
    """The archive's files, each named `prefix` and its path. If it cannot be listed to its end, it gets a row too."""
    found, fault = _list(archive, source)
    entries: list[Entry] = [Held(len(found))]
    names = UniqueNames()
    for member in found:
        path = re.sub(r"^(\.?/)+", "", files.shown(member.image).replace("\\", "/"))
        if kind := litter(path):
            entries.append(PassedOver(kind, prefix + path, member.file))
        else:
            own_fault = Fault.usual(Reason.NESTED_ARCHIVE) if is_archive(path) else member.fault
            entries.append(replace(member, image=prefix + names.take(path), fault=own_fault))
    if fault and fault.reason is Reason.BAD_ARCHIVE:
        entries.append(Problem(f"{archive.image}: {fault.message}"))
    return [*entries, replace(archive, fault=fault) if fault else WholeArchive(archive)]


class UniqueNames:
    """An archive can hold one name twice. The second is then `name#2`."""

    def __init__(self) -> None:
        self.uses: Counter[str] = Counter()

    def take(self, name: str) -> str:
        unique = name
        while unique in self.uses:
            self.uses[name] += 1
            unique = f"{name}#{self.uses[name]}"
        self.uses[unique] = 1
        return unique


def _list(archive: Item, source: Source) -> tuple[list[Item], Fault | None]:
    """The members that can be trusted, and what kept any others from being listed."""
    found: list[Item] = []
    try:
        source.patience.wait_for(partial(_list_into, found, archive, source.limits))
    except _Expands as refusal:
        message = f"It expands to over {source.limits.expansion:g} times its size."
        return found[: refusal.members_to_keep], Fault(Reason.TOO_LARGE, message)
    except (*BROKEN, tarfile.TarError, OSError, ValueError, NotImplementedError) as error:
        trusted = [] if "CRC" in str(error) else list(found)  # with a wrong checksum, any could be the damaged one
        return trusted, Fault(Reason.BAD_ARCHIVE, f"The archive is damaged, cut short or unreadable ({error!a}).")
    return found, None


@files.network_errors()
def _list_into(found: list[Item], archive: Item, limits: Limits) -> None:
    """One by one, so that those before a fault are kept."""
    with ExitStack() as stack:
        if is_tar(archive.image):
            stream = open_tar(archive.file.url, stack)
            for member in _tar(archive.file, _Bounded(stream, limits)):
                found.append(member)
            return
        listed = _zip(archive.file, open_zip(archive.file.url, stack))
    room = max(limits.expansion * archive.file.size, limits.file_bytes)
    # A member that is past the limit by itself is never read.
    if sum(member.file.size for member in listed if member.file.size <= limits.file_bytes) > room:
        raise _Expands
    found += listed


def _zip(file: File, archive: zipfile.ZipFile) -> list[Item]:
    items = []
    for number, info in enumerate(archive.infolist()):
        name = info.filename
        if not info.flag_bits & UTF8_NAME:  # macOS and Linux write UTF-8 without saying so
            with suppress(UnicodeError):
                name = name.encode("cp437").decode()
        if not name.endswith(("/", "\\")):
            member = Member(file.url, f"{info.file_size}-{info.CRC}", info.file_size, file.version, number, zipped=True)
            fault = Fault.usual(Reason.ENCRYPTED) if info.flag_bits & ENCRYPTED else None
            items.append(Item(name, member, fault=fault))
    return items


class _Bounded:
    """A tar's bytes, which cannot be asked for in one huge piece.

    They stop as soon as they have expanded too far from the packed bytes read so far, so a refusal never takes long.
    """

    def __init__(self, tar: TarStream, limits: Limits) -> None:
        self.tar = tar
        self.limits = limits
        self.reads = 0
        self.last = b""  # what was read last
        self.tell = tar.unpacked.tell

    def seek(self, place: int) -> int:
        for _ in self.tar.steps_to(place):
            self._check()
        return self.tell()

    def read(self, count: int) -> bytes:
        if count > MOST_AT_ONCE:
            raise _Expands(self.tar.packed.tell())
        self.reads += 1
        self._check()
        self.last = self.tar.unpacked.read(count)
        return self.last

    def _check(self) -> None:
        still_going()
        room = self.limits.expansion * self.tar.packed.tell()
        has_too_many_headers = self.reads > max(room / BYTES_OF_A_HEADER, FREE_HEADERS)
        if has_too_many_headers or self.tell() > max(room, self.limits.file_bytes):
            raise _Expands(self.tar.packed.tell())


def _tar(file: File, stream: Any) -> Iterator[Item]:
    """A tar has no checksums, so its members are taken to have changed whenever it has."""
    archive: Any = tarfile.TarFile(fileobj=stream)
    regular: dict[str, Member] = {}
    while info := archive.next():
        archive.members.clear()  # tarfile would keep every header
        if info.isreg() and not info.issparse():
            regular[info.name] = Member(file.url, file.version, info.size, file.version, info.offset_data)
            yield Item(info.name, regular[info.name])
        elif info.islnk() and info.linkname in regular:
            yield Item(info.name, regular[info.linkname])
        elif not info.isdir():
            yield Item(info.name, file, fault=Fault.usual(Reason.LINK))
    if stream.last != bytes(tarfile.BLOCKSIZE):  # tarfile takes a cut or a garbled header for the end
        raise EOFError("it has no end marker")
    while rest := stream.read(MOST_AT_ONCE):  # a compressed stream's checksum is at its very end
        if rest.strip(b"\0"):
            raise EOFError("there is more after its end marker")
