"""A photo at full size, from where it was read. Only the very bytes that were graded are ever shown."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import partial
from hashlib import sha256
from typing import NamedTuple

import numpy as np

from cvi_batch.errors import Expected, Rejected
from cvi_batch.imaging.decode import decode
from cvi_batch.limits import Limits
from cvi_batch.sources.archives import is_archive, members
from cvi_batch.sources.enclosed import archive_of
from cvi_batch.sources.entries import Source
from cvi_batch.sources.folders import file_spelt_like
from cvi_batch.sources.items import File, Item
from cvi_batch.sources.manifest import url_from
from cvi_batch.sources.tables import TABLES
from cvi_batch.storage import files
from cvi_batch.storage.results import Row

LIMITS = Limits(seconds=15)  # someone is waiting, and the thumbnail is there to fall back on
type ListArchive = Callable[[Item, str, Source], Mapping[str, File]]


def original(row: Row, side: int) -> np.ndarray | None:
    """Its pixels, and nothing else of the file. None if it has gone or changed, or cannot be reached."""
    with suppress(OSError, ImportError, Expected, Rejected):
        if found := original_file(row, Source(row["source"], LIMITS), files_in):
            return decode(found.data, side).pixels
    return None


class Original(NamedTuple):
    file: File
    data: bytes


@files.network_errors()
def original_file(row: Row, source: Source, list_archive: ListArchive) -> Original | None:
    """None if it has gone or changed. An outage is an error."""
    for file in _places(source, row, list_archive):
        if file and file.exists and file.size <= source.limits.file_bytes:
            with suppress(Rejected):
                data = source.patience.wait_for(file.read)
                if sha256(data).hexdigest() == row["sha256"]:
                    return Original(file, data)
    return None


def files_in(archive: Item, prefix: str, source: Source) -> dict[str, File]:
    listed = members(archive, prefix, source) if archive.file.exists else []
    return {entry.image: entry.file for entry in listed if isinstance(entry, Item)}


def _places(source: Source, row: Row, list_archive: ListArchive) -> Iterator[File | None]:
    def look_at(url: str) -> File:
        return source.patience.wait_for(partial(file_spelt_like, url))

    image = row["image"]
    folder, name = files.split(source.url)
    if look_at(source.url).exists and not is_archive(name):  # a manifest, or the photo itself
        is_manifest = name.lower().endswith(TABLES)
        yield look_at(url_from(folder, row["columns"].get("path", image)) if is_manifest else source.url)
    elif look_at(source.url).exists:
        yield list_archive(Item(name, look_at(source.url)), "", source).get(image)
    else:
        yield look_at(files.join(source.url, image))
        if archive := archive_of(image):
            enclosing = Item(archive, look_at(files.join(source.url, archive)))
            yield list_archive(enclosing, f"{archive}/", source).get(image)
        if path := row["columns"].get("path"):  # a manifest that has gone, or one that names a photo outside its folder
            yield look_at(url_from(folder if name.lower().endswith(TABLES) else source.url, path))
