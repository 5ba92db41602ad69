"""The first frame of a DICOM file, as a viewer would show it."""

import io
from collections.abc import Callable

import numpy as np

from cvi_batch.errors import Rejected
from cvi_batch.imaging.jpeg import decode_jpeg


def read_dicom(data: bytes, check_size: Callable[[tuple[int, int]], None]) -> tuple[np.ndarray, bytes | None]:
    """8-bit grey or RGB pixels, and any colour profile."""
    try:
        import pydicom
        from pydicom import pixels
    except ModuleNotFoundError:
        raise ModuleNotFoundError("This is a DICOM file. Install cvi-batch with its dicom extra to read it.") from None

    file = pydicom.dcmread(io.BytesIO(data))
    if "PixelData" not in file:
        raise Rejected("not_an_image", "The DICOM file holds no picture, or is cut short before it.")
    check_size((file.Columns, file.Rows))
    if file.file_meta.TransferSyntaxUID == pydicom.uid.JPEGBaseline8Bit:  # pydicom's decoders hide damage
        decode_jpeg(
            next(pydicom.encaps.generate_frames(file.PixelData, number_of_frames=file.get("NumberOfFrames", 1))),
            (1, 1),
            "RGB",
        )
    frame, kind = pixels.pixel_array(file, index=0), file.PhotometricInterpretation
    if kind.startswith("MONOCHROME"):
        shown = pixels.apply_voi_lut(pixels.apply_modality_lut(frame, file), file).astype(np.float32)
        shown = (shown - shown.min()) / max(np.ptp(shown), 1e-6)
        shown = 1 - shown if kind == "MONOCHROME1" else shown
    elif kind == "PALETTE COLOR":
        shown = (colours := pixels.apply_color_lut(frame, file)) / np.iinfo(colours.dtype).max
    else:
        shown = frame / (2**file.BitsStored - 1)
    return np.rint(255 * shown).astype(np.uint8), file.get("ICCProfile")
