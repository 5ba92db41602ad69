"""HDR that a HEIC or AVIF declares only in the header of its video stream, which neither decoder reports.

Both codings write a set flag and then three code points of a byte each, at a bit that depends on dozens of earlier
fields. Those 25 bits are looked for, in a header of a few hundred, in place of parsing the fields.
"""

import re
from itertools import product

from cvi_batch.imaging.colour.spaces import Space, from_code_points

# What comes before each header's length: an array of one HEVC sequence parameter set, or an AV1 sequence header.
BEFORE_HEADER = re.compile(rb"hvcC.{23,200}?[\x21\x61\xa1]\0\x01\0|\x12\0\x0a", re.DOTALL)
PRIMARIES, HDR_CURVES, MATRICES = (9, 12, 1), (16, 18), (9, 1, 6)


def hdr_in_stream(data: bytes) -> Space | None:
    found = BEFORE_HEADER.search(data)
    if not found:
        return None
    start = found.end() + 1
    header = data[start : start + data[found.end()]].replace(b"\0\0\x03", b"\0\0")  # HEVC escapes runs of zeros
    bits = "".join(f"{byte:08b}" for byte in header)
    for primaries, curve, matrix in product(PRIMARIES, HDR_CURVES, MATRICES):
        if f"1{primaries:08b}{curve:08b}{matrix:08b}" in bits:
            return from_code_points(primaries, curve)
    return None
