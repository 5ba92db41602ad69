"""Picture formats that are known and not read. Their senders can be told what to do instead."""

import re

from cvi_batch.imaging.refusals import unsupported

# How each starts. Raw files that are plain TIFFs inside are recognised by that reader.
STARTS = {
    "a camera's raw file": (
        rb"II\*\0.{4}CR\x02|.{4}ftypcrx |II.{4}HEAPCCDR"  # Canon
        rb"|FUJIFILMCCD-RAW|IIR[OS]|MMOR|IIU\0|FOVb|\0MRM"  # Fujifilm, Olympus, Panasonic, Sigma and Minolta
        rb"|(II\*\0|MM\0\*).{4}(IIII.waR|MMMMRaw)"  # Phase One
    ),
    "a JPEG XL picture": rb"\xff\x0a|\0\0\0\x0cJXL ",
    "a JPEG 2000 picture": rb"\xff\x4f\xff\x51|\0\0\0\x0cjP  ",
    "a JPEG XR picture": rb"II\xbc",
    "a Photoshop document": rb"8BPS",
    "a GIMP document": rb"gimp xcf ",
    "an OpenEXR picture": rb"v/1\x01",
    "a Radiance picture": rb"#\?(RADIANCE|RGBE)",
    "a Netpbm picture": rb"P[1-6Ff]\s+(#|\d+\s+\d)|P7\nWIDTH",
    "a QOI picture": rb"qoif",
    "a BPG picture": rb"BPG\xfb",
}


def refuse_known_formats(data: bytes) -> None:
    for name, start in STARTS.items():
        if re.match(start, data[:64], re.DOTALL):
            raise unsupported(f"it is {name}")
