"""The first frame of a DICOM file, as a viewer would show it."""

import io
from collections.abc import Callable
from typing import Any

import numpy as np

from cvi_batch.clinical import Reason
from cvi_batch.errors import Rejected
from cvi_batch.imaging.jpeg import damaged, decode_jpeg


def is_dicom(data: bytes) -> bool:
    return data[128:132] == b"DICM"


def read_dicom(data: bytes, check_size: Callable[[tuple[int, int]], None]) -> tuple[np.ndarray, bytes | None]:
    """8-bit grey or RGB pixels, and any colour profile."""
    try:
        import pydicom
    except ModuleNotFoundError:
        raise ModuleNotFoundError("This is a DICOM file. Install cvi-batch with its dicom extra to read it.") from None

    try:
        return _first_frame(pydicom.dcmread(io.BytesIO(data)), check_size)
    except (Rejected, MemoryError):
        raise
    except Exception as error:  # pydicom meets a garbled element with any kind of error
        raise damaged(str(error).strip()) from error


def _first_frame(file: Any, check_size: Callable[[tuple[int, int]], None]) -> tuple[np.ndarray, bytes | None]:
    import pydicom

    if "PixelData" not in file:
        raise Rejected(Reason.NOT_AN_IMAGE, "The DICOM file holds no picture, or is cut short before it.")
    check_size((file.Columns, file.Rows))
    if file.file_meta.TransferSyntaxUID == pydicom.uid.JPEGBaseline8Bit:
        # pydicom's decoders hide damage, so ours looks first.
        frames = pydicom.encaps.generate_frames(file.PixelData, number_of_frames=file.get("NumberOfFrames", 1))
        decode_jpeg(next(frames), (1, 1), "RGB")
    return np.rint(255 * _shown(file)).astype(np.uint8), file.get("ICCProfile")


def _shown(file: Any) -> np.ndarray:
    """The first frame, from 0 to 1."""
    from pydicom import pixels

    frame = pixels.pixel_array(file, index=0)
    kind = file.PhotometricInterpretation
    if kind.startswith("MONOCHROME"):
        grey = pixels.apply_voi_lut(pixels.apply_modality_lut(frame, file), file).astype(np.float32)
        grey = (grey - grey.min()) / max(np.ptp(grey), 1e-6)
        return 1 - grey if kind == "MONOCHROME1" else grey
    if kind == "PALETTE COLOR":
        colours = pixels.apply_color_lut(frame, file)
        return colours / np.iinfo(colours.dtype).max
    return frame / (2**file.BitsStored - 1)
