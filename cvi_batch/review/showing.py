"""A photo as the pages show it. Each picture is encoded from pixels, so it has no metadata."""

import threading
from base64 import b64decode

from cvi_batch.imaging import thumbnail
from cvi_batch.report.overlay import overlay_from
from cvi_batch.review.entries import Photo, whole_rows
from cvi_batch.review.originals import original
from cvi_batch.review.worklist import Worklist
from cvi_batch.storage.pictures import Pictures
from cvi_batch.storage.results import Row

SIDES = {"small": thumbnail.SIDE, "medium": 768, "large": 2560, "overlay": 2560}

_decoding = threading.Semaphore(2)  # a large photo can take hundreds of MB


def kept_pictures(worklist: Worklist, sightings: list[Photo]) -> Row:
    """Those of the first sighting that has any."""
    pictures = Pictures(worklist.results.url)
    rows = (row for one in sightings for row in pictures.of([(one.part, one.key)]).values())
    return next((row for row in rows if row["photo"]), {})


def picture_of(worklist: Worklist, sightings: list[Photo], kind: str) -> bytes:
    """A JPEG: from the original where that gives more, or else the thumbnail. Empty if there is neither."""
    kept = kept_pictures(worklist, sightings)
    small = b64decode(kept.get("overlay" if kind == "overlay" else "photo") or "")
    if (kind == "small" and small) or (kind == "overlay" and kept.get("findings") is None):
        return small
    decodable = [one for one in sightings if one.was_decoded]  # a file that stopped a worker would stop the server
    for row in whole_rows(worklist, decodable).values():
        with _decoding:
            pixels = original(row, SIDES[kind]) if "source" in row else None
            if pixels is not None:
                return thumbnail.as_jpeg(overlay_from(pixels, kept["findings"]) if kind == "overlay" else pixels, 92)
    return small
