"""The first frame of a DICOM file, as a viewer would show it. An icon is never taken for it."""

import io
from typing import Any

import numpy as np

from cvi_batch.clinical import Reason
from cvi_batch.errors import Rejected
from cvi_batch.imaging.colour import spaces
from cvi_batch.imaging.colour.convert import Declared, in_bytes
from cvi_batch.imaging.colour.icc import from_profile
from cvi_batch.imaging.colour.spaces import Space
from cvi_batch.imaging.formats.budget import Budget
from cvi_batch.imaging.formats.deflate import inflated_length
from cvi_batch.imaging.formats.pixels import in_bands
from cvi_batch.imaging.formats.stored import Stored
from cvi_batch.imaging.refusals import damaged, unsupported

SPACES = {"SRGB": None, "ADOBERGB": spaces.ADOBE_RGB, "ROMMRGB": spaces.ROMM_RGB, "DISPLAYP3": spaces.DISPLAY_P3}
GREY = ("MONOCHROME1", "MONOCHROME2")
PALETTE = "PALETTE COLOR"
COLOUR = ("RGB", "YBR_FULL", "YBR_FULL_422", "YBR_ICT", "YBR_RCT")


def read_dicom(data: bytes, budget: Budget) -> Stored:
    try:
        return _read(data, budget)
    except ModuleNotFoundError as error:
        advice = "Install cvi-batch with its dicom extra to read it."
        raise ModuleNotFoundError(f"This DICOM file needs {error.name}. {advice}") from None
    except Rejected, MemoryError:
        raise
    except Exception as error:  # pydicom meets a garbled element with any kind of error
        raise damaged(str(error)) from error


def _read(data: bytes, budget: Budget) -> Stored:
    import pydicom

    from cvi_batch.imaging.formats.dicom_frames import first_frame

    budget = _less_the_elements(data, budget)
    file = pydicom.dcmread(io.BytesIO(data))
    if "FloatPixelData" in file or "DoubleFloatPixelData" in file:
        raise unsupported("it is a DICOM map of measurements")
    if "PixelData" not in file:
        if "Rows" in file or len(file) == 0:
            raise damaged("it ends before its picture does")
        raise Rejected(Reason.NOT_AN_IMAGE, "The DICOM file holds no picture, or is cut short before it.")
    kind = file.PhotometricInterpretation
    if kind not in (*GREY, PALETTE, *COLOUR):
        raise unsupported("it is a DICOM file whose colours are coded in a rare way")

    declared = _declared(file)
    frame, is_ycbcr = first_frame(file, budget)
    top = 2**file.BitsStored - 1
    if kind in GREY:
        return Stored(_windowed(frame, file), declared)
    if kind == PALETTE:
        return Stored(in_bands(lambda band: _looked_up(band, file), frame), declared)
    if isinstance(declared, Space) and frame.dtype == np.uint16 and not is_ycbcr:
        return Stored(frame, declared, top=top)
    if top != 255 or frame.dtype != np.uint8:
        frame = in_bands(lambda band: in_bytes(band / top, 1), frame)
    if is_ycbcr:
        frame = in_bands(lambda band: pydicom.pixels.convert_color_space(band, "YBR_FULL", "RGB"), frame)
    return Stored(frame, declared)


def _less_the_elements(data: bytes, budget: Budget) -> Budget:
    """What is left once pydicom has its copy of every frame. It inflates a deflated file whole, and copies that."""
    from pydicom import filereader, uid

    stream = io.BytesIO(data)
    filereader.read_preamble(stream, force=False)
    meta = filereader.read_dataset(stream, False, True, stop_when=lambda tag, *_: tag.group != 2)
    held = len(data)
    if meta.get("TransferSyntaxUID") == uid.DeflatedExplicitVRLittleEndian:
        rest = memoryview(data)[stream.tell() :]
        held += 2 * inflated_length([rest], enough=budget.most_bytes / 2, has_header=False)
    return budget.holding(held)


def _declared(file: Any) -> Declared:
    if file.get("ICCProfile"):
        return from_profile(file.ICCProfile)
    name = (file.get("ColorSpace") or "SRGB").upper()
    if name not in SPACES:
        raise unsupported("it names an unknown colour space")
    return SPACES[name]


def _looked_up(indices: np.ndarray, file: Any) -> np.ndarray:
    from pydicom.pixels import apply_color_lut

    colours = apply_color_lut(indices, file)[..., :3]
    return in_bytes(colours, np.iinfo(colours.dtype).max)


def _windowed(frame: np.ndarray, file: Any) -> np.ndarray:
    from pydicom.pixels import apply_modality_lut, apply_voi_lut

    grey = in_bands(lambda band: apply_voi_lut(apply_modality_lut(band, file), file).astype(np.float32), frame)
    grey -= grey.min()
    grey /= max(grey.max(), 1e-6)
    is_negative = file.PhotometricInterpretation == "MONOCHROME1"
    return in_bands(lambda band: in_bytes(1 - band if is_negative else band, 1), grey)
