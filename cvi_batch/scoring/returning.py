"""Notice when a forgotten patient sends new photos. They are read only to be hashed, and nothing else is kept."""

from collections.abc import Collection
from hashlib import sha256

from cvi_batch.errors import Rejected
from cvi_batch.sources.entries import Source
from cvi_batch.sources.items import Item
from cvi_batch.storage import files
from cvi_batch.storage.forgotten import Forgotten, content_tombstone
from cvi_batch.waiting import Deadline


def notice(
    items: Collection[Item], source: Source, forgotten: Forgotten, noticed: Collection[int], deadline: Deadline
) -> tuple[int, list[int]]:
    """How many are new, and what has now been noticed, so that each is announced once."""
    known, new = set(noticed), 0
    for item in items:
        stamp = item.stamp(source.name)
        if stamp in known or forgotten.has_any([stamp]) or not item.file.exists or not deadline.seconds_left:
            continue
        try:
            content = _hash_of(item, source)
        except OSError:  # the next run tries again
            continue
        tombstone = content_tombstone(content, None if content else item.image)
        new += tombstone not in known and not forgotten.has_content(content, item.image, item.key(source.name))
        known |= {stamp, tombstone}
    return new, sorted(known)


def _hash_of(item: Item, source: Source) -> str:
    """Empty for a file that no run would read."""
    if item.fault or item.file.size > source.limits.file_bytes:
        return ""
    try:
        return sha256(source.patience.wait_for(files.network_errors()(item.file.read))).hexdigest()
    except Rejected:
        return ""
