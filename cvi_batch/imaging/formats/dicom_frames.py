"""Decompress a DICOM frame. This module is also a pydicom plugin, which lends it the decoders of imagecodecs.

pydicom's own plugin for 12-bit JPEG is under the GPL, and the others would take three more packages.
"""

import struct
import zlib
from contextlib import suppress
from typing import Any

import numpy as np
from pydicom import encaps, uid
from pydicom.pixels import get_decoder
from pydicom.pixels.decoders.base import Decoder

from cvi_batch.imaging.formats import jpeg, jpeg_layout
from cvi_batch.imaging.formats.budget import Budget
from cvi_batch.imaging.refusals import damaged, unsupported

CODECS = {
    **dict.fromkeys(uid.JPEGTransferSyntaxes, "jpeg8"),  # which reads 12-bit and lossless files too
    **dict.fromkeys(uid.JPEGLSTransferSyntaxes, "jpegls"),
    **dict.fromkeys([uid.JPEG2000Lossless, uid.JPEG2000], "jpeg2k"),
    **dict.fromkeys([uid.HTJ2KLossless, uid.HTJ2KLosslessRPCL, uid.HTJ2K], "jpeg2k"),
}
START_OF_JPEG_2000 = b"\xff\x4f\xff\x51"
END_OF_IMAGE = b"\xff\xd9"  # of all those codings


def first_frame(file: Any, budget: Budget) -> tuple[np.ndarray, bool]:
    """Grey, palette indices or colours, and whether those are YCbCr."""
    syntax = file.file_meta.TransferSyntaxUID
    if syntax not in (*uid.UncompressedTransferSyntaxes, uid.RLELossless, *CODECS):
        raise unsupported("it is a DICOM video, or is compressed in a rare way")
    budget.admit((file.Columns, file.Rows), _cost(file), file_copies=int(syntax.is_compressed))
    if syntax in CODECS:
        _check(next(encaps.generate_frames(file.PixelData, number_of_frames=file.get("NumberOfFrames") or 1)), file)
    frame, facts = _decompressed(file)
    return frame, facts["photometric_interpretation"] in ("YBR_FULL", "YBR_FULL_422")


def _decompressed(file: Any) -> tuple[np.ndarray, dict[str, Any]]:
    def by(decoder: Any) -> tuple[np.ndarray, dict[str, Any]]:
        return decoder.as_array(file, index=0, as_rgb=False)  # it would convert YCbCr whole, in floats

    syntax = file.file_meta.TransferSyntaxUID
    if syntax not in CODECS or _is_ordinary_jpeg(file):
        return by(get_decoder(syntax))
    if syntax in (uid.JPEG2000Lossless, uid.JPEG2000):
        with suppress(RuntimeError):  # Pillow reads most, but not colour of over 8 bits
            return by(get_decoder(syntax))
    decoder = Decoder(syntax)
    decoder.add_plugin("imagecodecs", (__name__, "decode_frame"))
    return by(decoder)


def _is_ordinary_jpeg(file: Any) -> bool:
    is_lossy = file.file_meta.TransferSyntaxUID in (uid.JPEGBaseline8Bit, uid.JPEGExtended12Bit)
    return is_lossy and file.BitsStored <= 8


def _cost(file: Any) -> float:
    """The bytes for each pixel."""
    syntax = file.file_meta.TransferSyntaxUID
    frame = file.SamplesPerPixel * file.BitsAllocated / 8
    wavelets = 4 * file.SamplesPerPixel if CODECS.get(syntax) == "jpeg2k" else 0
    showing = 6
    return (3 * frame if syntax.is_compressed else frame) + wavelets + showing


def _check(frame: bytes, file: Any) -> None:
    """The decoders paint over a frame that is cut short, and take its own word for its size."""
    if END_OF_IMAGE not in frame.rstrip(b"\0")[-8:]:
        raise damaged("its picture ends early")
    if _coded_size(frame, file) != (file.Columns, file.Rows):
        raise damaged("its picture is not of the size that it states")
    if _is_ordinary_jpeg(file):
        jpeg.decode_strictly(frame, jpeg_layout.read_header(frame), factor=8)
    elif CODECS[file.file_meta.TransferSyntaxUID] == "jpeg8" and _wants_more(frame):
        raise damaged("its picture ends early")


def _wants_more(frame: bytes) -> bool:
    """No strict decoder reads 12-bit or lossless JPEG. But only a cut one changes when it is given more bytes."""
    longer = frame[: frame.rindex(END_OF_IMAGE)] + bytes(range(1, 200)) + END_OF_IMAGE
    first, second = (zlib.crc32(_jpeg_samples(stream).data) for stream in (frame, longer))
    return first != second


def _jpeg_samples(frame: bytes) -> np.ndarray:
    """Colours are called RGB on both sides, so that YCbCr is left as it is."""
    import imagecodecs

    space = "RGB" if len(jpeg_layout.read_header(frame).sampling) == 3 else None
    return imagecodecs.jpeg8_decode(frame, colorspace=space, outcolorspace=space)


def _coded_size(frame: bytes, file: Any) -> tuple[int, int]:
    if CODECS[file.file_meta.TransferSyntaxUID] != "jpeg2k":
        return jpeg_layout.read_header(frame).size
    right, bottom, left, top = struct.unpack_from(">8x4I", frame, frame.index(START_OF_JPEG_2000))
    return right - left, bottom - top


def is_available(syntax: str) -> bool:
    """pydicom asks this of a plugin. Raising names the missing package, where False would be taken for damage."""
    import imagecodecs  # noqa: F401

    return True


def decode_frame(frame: bytes, runner: Any) -> bytes:
    """The samples as they are coded. pydicom sees to their signs."""
    import imagecodecs

    codec = CODECS[runner.transfer_syntax]
    samples = _jpeg_samples(frame) if codec == "jpeg8" else getattr(imagecodecs, f"{codec}_decode")(frame)
    if samples.ndim == 3 and samples.shape[2] != runner.samples_per_pixel:
        samples = np.moveaxis(samples, 0, 2)
    runner.set_option("planar_configuration", 0)
    runner.set_option("bits_allocated", 8 * samples.itemsize)
    if runner.photometric_interpretation in ("YBR_ICT", "YBR_RCT"):  # JPEG 2000 undoes these itself
        runner.set_option("photometric_interpretation", "RGB")
    return samples.tobytes()
