"""Decode JPEG strictly. Pillow and OpenCV paint over a damaged stream without a word."""

import re

import numpy as np
import simplejpeg

from cvi_batch.errors import Rejected

MARKER = re.compile(rb"\xff[\xc0-\xcf\xda-\xfe]")
STRAY = re.compile(r"(\d+) extraneous bytes before marker 0xd9")
DAMAGE = re.compile(r"corrupt|premature|inconsistent progression", re.IGNORECASE)
START_OF_SCAN, END_OF_IMAGE, ADOBE = 0xDA, b"\xff\xd9", 0xEE


def damaged(detail: str) -> Rejected:
    return Rejected("damaged", f"The file is damaged or cut short ({detail}). Send it again.")


def decode_jpeg(data: bytes, least: tuple[int, int], space: str) -> np.ndarray | None:
    """Pixels at no less than (width, height) `least`, or None for a rare layout that only Pillow reads."""
    header, start = _header(data)
    stream = header + data[start:]
    _check_detail_scans(data, start)
    options = {"colorspace": space, "min_width": least[0], "min_height": least[1]}
    try:
        return simplejpeg.decode_jpeg(stream, strict=True, **options)
    except ValueError as error:
        stray = STRAY.search(str(error))
        if stray and _only_padding(data[start : data.find(END_OF_IMAGE, start)], int(stray[1])):
            return simplejpeg.decode_jpeg(stream, strict=False, **options)
        if DAMAGE.search(str(error)):
            raise damaged(str(error)) from error
        return None


def _header(data: bytes) -> tuple[bytes, int]:
    """The segments that decoding needs, and where the first scan starts.

    A strict decoder stops at its first complaint, so harmless ones about metadata must not arise.
    """
    segments, place = [data[:2]], 2
    while found := MARKER.search(data, place):
        start, kind = found.start(), data[found.start() + 1]
        if kind == START_OF_SCAN:
            return b"".join(segments), start
        place = start + 2 + int.from_bytes(data[start + 2 : start + 4])
        if kind < 0xE0 or kind == ADOBE:
            segments.append(data[start:place])
    raise damaged("it holds no picture data")


def _check_detail_scans(data: bytes, place: int) -> None:
    """A progressive file's later scans can decode right through a hole. Flat areas cost them no zeros."""
    while data.startswith(b"\xff\xda", place) and (length := int.from_bytes(data[place + 2 : place + 4])):
        first_and_last = data[place + length - 1 : place + length + 1]
        end = data.find(b"\xff\xda", place + 2) if first_and_last != b"\x00\x3f" else place
        stop = data.find(END_OF_IMAGE, place) if end != place else place
        if first_and_last[:1] != b"\0" and bytes(256) in data[place : end if 0 < end < stop else stop].rstrip(b"\0"):
            raise damaged("part of it is blank")
        if not place < end < stop:
            return
        place = end


def _only_padding(scan: bytes, stray: int) -> bool:
    """Whether bytes left over after the last block are filler.

    Damage leaves bytes over too, when it makes the decoder finish early. Those are picture data, which
    takes nearly every value, and a zeroed hole shows as a run of zeros before them.
    """
    hole = bytes(64) in scan[: -stray - 16]
    return not hole and (stray <= 64 or len(set(scan[-stray:])) <= 40)
