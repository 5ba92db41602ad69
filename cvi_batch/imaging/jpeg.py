"""Decode JPEG strictly. Pillow and OpenCV paint over a damaged stream without a word.

A JPEG is a header of segments, then one scan of compressed pixels. A progressive one has several scans: the first
hold each block's mean, and the later ones add detail.
"""

import re
from collections.abc import Iterator

import numpy as np
import simplejpeg

from cvi_batch.clinical import Reason
from cvi_batch.errors import Rejected

MARKER = re.compile(rb"\xff[\xc0-\xcf\xda-\xfe]")
START_OF_SCAN, END_OF_IMAGE = b"\xff\xda", b"\xff\xd9"
FIRST_METADATA, ADOBE = b"\xff\xe0", b"\xff\xee"  # Adobe's segment says how the colours are coded
MEAN, LAST_DETAIL = 0, 63  # the first and last of a block's coefficients
HOLE = bytes(256)  # compressed pixels never hold so many zeros in a row, but a half-written file does
# What the decoder says.
STRAY = re.compile(r"(\d+) extraneous bytes before marker 0xd9")
DAMAGE = re.compile(r"corrupt|premature|inconsistent progression", re.IGNORECASE)


def is_jpeg(data: bytes) -> bool:
    return data.startswith(b"\xff\xd8\xff")


def damaged(detail: str) -> Rejected:
    return Rejected(Reason.DAMAGED, f"The file is damaged or cut short ({detail}). Send it again.")


def decode_jpeg(data: bytes, least: tuple[int, int], space: str) -> np.ndarray | None:
    """Pixels at no less than (width, height) `least`, or None for a rare layout that only Pillow reads."""
    header, first_scan = _header(data)
    # To the decoder, zeros in a scan of detail are valid data. No encoder writes them, even for a flat area.
    if any(HOLE in scan.rstrip(b"\0") for scan in _scans_of_detail(data, first_scan)):
        raise damaged("part of it is blank")

    stream = header + data[first_scan:]
    options = {"colorspace": space, "min_width": least[0], "min_height": least[1]}
    try:
        return simplejpeg.decode_jpeg(stream, strict=True, **options)
    except ValueError as error:
        stray = STRAY.search(str(error))
        if stray and _ends_in_padding(data[first_scan : data.find(END_OF_IMAGE, first_scan)], int(stray[1])):
            return simplejpeg.decode_jpeg(stream, strict=False, **options)
        if DAMAGE.search(str(error)):
            raise damaged(str(error)) from error
        return None


def _header(data: bytes) -> tuple[bytes, int]:
    """The segments that decoding needs, and where the first scan starts.

    A strict decoder stops at its first complaint, so harmless ones about metadata must not arise.
    """
    segments = [data[:2]]
    end = 2
    while marker := MARKER.search(data, end):
        if marker[0] == START_OF_SCAN:
            return b"".join(segments), marker.start()
        end = _end_of_segment(data, marker.start())
        if marker[0] < FIRST_METADATA or marker[0] == ADOBE:
            segments.append(data[marker.start() : end])
    raise damaged("it holds no picture data")


def _end_of_segment(data: bytes, start: int) -> int:
    """A segment is a marker of two bytes, then its length in two more."""
    return start + 2 + int.from_bytes(data[start + 2 : start + 4])


def _scans_of_detail(data: bytes, start: int) -> Iterator[bytes]:
    """The later scans of a progressive file, going on from the scan at `start`."""
    while True:
        end_of_header = _end_of_segment(data, start)
        coefficients = tuple(data[end_of_header - 3 : end_of_header - 1])  # the first and last that the scan holds
        if coefficients == (MEAN, LAST_DETAIL):  # the file is not progressive
            return
        next_scan = data.find(START_OF_SCAN, start + 2)
        end_of_image = data.find(END_OF_IMAGE, start)
        is_last = not start < next_scan < end_of_image
        if MEAN not in coefficients[:1]:
            yield data[start : end_of_image if is_last else next_scan]
        if is_last:
            return
        start = next_scan


def _ends_in_padding(scan: bytes, stray: int) -> bool:
    """Whether the `stray` bytes that were left over after the last block are filler.

    Damage leaves bytes over too, when it makes the decoder finish early. Those are picture data, which
    takes nearly every value, and a zeroed hole shows as a run of zeros before them.
    """
    follows_a_hole = bytes(64) in scan[: -stray - 16]
    is_filler = stray <= 64 or len(set(scan[-stray:])) <= 40
    return is_filler and not follows_a_hole
