"""Colour spaces that a file gives by numbers or by name, in place of an ICC profile."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from cvi_batch.imaging.colour import curves
from cvi_batch.imaging.colour.curves import Curve
from cvi_batch.imaging.refusals import unsupported

# Chromaticities, as x and y. Primaries are those of white, red, green and blue, in the order that PNG has them.
type Primaries = Sequence[float]
D65, D50, ILLUMINANT_C = (0.3127, 0.3290), (0.3457, 0.3585), (0.310, 0.316)
BT709 = (*D65, 0.640, 0.330, 0.300, 0.600, 0.150, 0.060)  # which are sRGB's
BT2020 = (*D65, 0.708, 0.292, 0.170, 0.797, 0.131, 0.046)
SMPTE170 = (*D65, 0.630, 0.340, 0.310, 0.595, 0.155, 0.070)
P3_COLOURS = (0.680, 0.320, 0.265, 0.690, 0.150, 0.060)

# The code points of ITU-T H.273, which HEIC, AVIF, PNG and ICC profiles share. 2 is "unspecified".
PRIMARIES: dict[int, Primaries] = {
    1: BT709,
    2: BT709,
    4: (*ILLUMINANT_C, 0.670, 0.330, 0.210, 0.710, 0.140, 0.080),  # NTSC of 1953
    5: (*D65, 0.640, 0.330, 0.290, 0.600, 0.150, 0.060),  # PAL
    6: SMPTE170,
    7: SMPTE170,
    8: (*ILLUMINANT_C, 0.681, 0.319, 0.243, 0.692, 0.145, 0.049),  # film
    9: BT2020,
    10: (1 / 3, 1 / 3, 1, 0, 0, 1, 0, 0),  # XYZ
    11: (0.314, 0.351, *P3_COLOURS),  # cinema
    12: (*D65, *P3_COLOURS),  # Display P3
    22: (*D65, 0.630, 0.340, 0.295, 0.605, 0.155, 0.077),  # EBU 3213
}
CURVES: dict[int, Curve] = {
    **dict.fromkeys((1, 6, 11, 12, 14, 15), curves.bt709),  # 11 and 12 differ only below black
    **dict.fromkeys((2, 13), curves.srgb),
    4: curves.power(2.2),
    5: curves.power(2.8),
    7: curves.smpte240,
    8: curves.linear,
    9: curves.logarithmic(2),
    10: curves.logarithmic(2.5),
    16: curves.pq,
    17: curves.cinema,
    18: curves.hlg,
}
BRADFORD = np.array([[0.8951, 0.2664, -0.1614], [-0.7502, 1.7135, 0.0367], [0.0389, -0.0685, 1.0296]])  # XYZ to cones


@dataclass(frozen=True)
class Space:
    primaries: Primaries
    curve: Curve
    is_narrow: bool = False  # black is 16 and white 235, as in video
    white: float = 1  # the light of a white sheet, if the file says that it is not the curve's own

    @property
    def is_hdr(self) -> bool:
        return self.curve in (curves.pq, curves.hlg)

    def matrix(self) -> np.ndarray:
        """From linear light in this space to linear sRGB, with white kept white."""
        source, target = BRADFORD @ _to_xyz(self.primaries), BRADFORD @ _to_xyz(BT709)
        adaptation = np.diag(target.sum(1) / source.sum(1))
        return np.linalg.solve(target, adaptation @ source)


ADOBE_RGB = Space((*D65, 0.640, 0.330, 0.210, 0.710, 0.150, 0.060), curves.power(563 / 256))
DISPLAY_P3 = Space(PRIMARIES[12], curves.srgb)
ROMM_RGB = Space((*D50, 0.7347, 0.2653, 0.1596, 0.8404, 0.0366, 0.0001), curves.romm)


def from_code_points(primaries: int, transfer: int, is_narrow: bool = False) -> Space | None:
    if primaries not in PRIMARIES or transfer not in CURVES:
        raise unsupported(f"its colours are of an unknown kind, with primaries {primaries} and curve {transfer}")
    space = Space(PRIMARIES[primaries], CURVES[transfer], is_narrow)
    return None if space == Space(BT709, curves.srgb) else space


def from_measures(primaries: Primaries | None, gamma: float | np.ndarray | None) -> Space | None:
    """Either may be left out, and is then sRGB's."""
    primaries = primaries or BT709
    if not _could_be_real(primaries) or (gamma is not None and not np.all((gamma > 0.1) & (gamma < 10))):
        raise unsupported("the description of its colours makes no sense")
    # Where a format has no word for sRGB, programs write its primaries and a gamma of 2.2.
    if np.allclose(primaries, BT709, atol=0.005) and (gamma is None or np.allclose(gamma, 2.2, atol=0.03)):
        return None
    return Space(primaries, curves.srgb if gamma is None else curves.power(gamma))


def from_colorants(xyz: np.ndarray, white: tuple[float, float]) -> Primaries:
    """`xyz` has a row for each of red, green and blue."""
    chromaticities = xyz[:, :2] / np.maximum(xyz.sum(1, keepdims=True), 1e-9)
    return (*white, *chromaticities.ravel().tolist())


def _could_be_real(primaries: Primaries) -> bool:
    """Whether white is a mixture of three different colours."""
    try:
        return primaries[1] > 0 and bool((_to_xyz(primaries).sum(0) > 0).all())
    except ValueError:
        return False


def _to_xyz(primaries: Primaries) -> np.ndarray:
    x, y = np.reshape(primaries, (4, 2)).T
    xyz = np.array([x, y, 1 - x - y])
    white, colours = xyz[:, 0] / y[0], xyz[:, 1:]
    return colours * np.linalg.solve(colours, white)
