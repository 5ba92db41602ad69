"""The parts of a JPEG: a header of segments, then scans of compressed pixels.

Most have one scan. In a progressive file the first scans hold each block's mean, and the later ones add detail.
"""

import re
import struct
from collections.abc import Iterator
from dataclasses import dataclass

from cvi_batch.imaging.refusals import damaged

MARKER = re.compile(rb"\xff[\xc0-\xcf\xd9-\xfe]")  # but not a restart, which is part of a scan
START_OF_SCAN, END_OF_IMAGE = 0xDA, 0xD9
BASELINE, EXTENDED, PROGRESSIVE = 0xC0, 0xC1, 0xC2
FRAMES = {*range(0xC0, 0xD0), 0xF7} - {0xC4, 0xC8, 0xCC}  # a marker for each coding. The three between are not frames
MOST_SEGMENTS = 10_000  # a real file has tens, or hundreds with a depth map in its XMP


@dataclass(frozen=True)
class Segment:
    marker: int
    start: int
    content: bytes  # after the marker and the length

    @property
    def end(self) -> int:
        return self.start + 4 + len(self.content)


@dataclass(frozen=True)
class Scan:
    components: bytes  # their ids
    coefficients: range  # of each block's 64. The first is its mean
    bits_to_come: int  # that later scans add to those coefficients

    @classmethod
    def of(cls, segment: Segment) -> Scan:
        first, last, bits = segment.content[-3:]
        return cls(segment.content[1:-3:2], range(first, last + 1), bits % 16)


@dataclass(frozen=True)
class Header:
    segments: list[Segment]
    first_scan: Segment
    coding: int  # the frame's marker
    bits: int
    size: tuple[int, int]
    sampling: dict[int, int]  # by each component's id, its blocks in one repeating group

    @property
    def has_one_scan(self) -> bool:
        return self.coding != PROGRESSIVE and len(Scan.of(self.first_scan).components) == len(self.sampling)

    def contents(self, marker: int, name: bytes) -> list[bytes]:
        """Of the segments that start with this name, without it."""
        named = (segment for segment in self.segments if segment.marker == marker and segment.content.startswith(name))
        return [segment.content.removeprefix(name) for segment in named]


def segments(data: bytes, start: int) -> Iterator[Segment]:
    """Up to and including the end of the image. Scans' pixels and stray bytes lie between them."""
    for _ in range(MOST_SEGMENTS):
        found = MARKER.search(data, start)
        if not found:
            raise damaged("it ends early")
        marker = found[0][1]
        if marker == END_OF_IMAGE:
            yield Segment(marker, found.start(), b"")
            return
        length = int.from_bytes(data[found.end() : found.end() + 2])
        segment = Segment(marker, found.start(), data[found.end() + 2 : found.end() + length])
        yield segment
        start = segment.end
    raise damaged("it has too many segments")


def read_header(data: bytes, start: int = 0) -> Header:
    before: list[Segment] = []
    for segment in segments(data, start):
        if segment.marker == START_OF_SCAN:
            break
        before.append(segment)
    frame = next((segment for segment in before if segment.marker in FRAMES), None)
    if frame is None or segment.marker != START_OF_SCAN:
        raise damaged("it holds no picture data")
    bits, height, width = struct.unpack_from(">BHH", frame.content)
    components = struct.iter_unpack("BBx", frame.content[6:])
    sampling = {name: (blocks // 16) * (blocks % 16) for name, blocks in components}
    return Header(before, segment, frame.marker, bits, (width, height), sampling)
