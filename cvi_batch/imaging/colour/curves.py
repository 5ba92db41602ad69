"""Transfer curves: from RGB signals, 0 to 1, to linear light in which a white sheet of paper is 1."""

from collections.abc import Callable

import numpy as np

type Curve = Callable[[np.ndarray], np.ndarray]

REFERENCE_WHITE = 203  # cd/m2: the white sheet in an HDR picture, by ITU-R BT.2408
BT2020_LUMINANCE = np.array([0.2627, 0.6780, 0.0593], np.float32)


def linear(signal: np.ndarray) -> np.ndarray:
    return signal


def power(gamma: float | np.ndarray) -> Curve:
    """One gamma, or one for each channel."""
    return lambda signal: signal**gamma


def power_with_toe(gamma: float, offset: float, toe: float, slope: float) -> Curve:
    """A power curve that is a straight line for signals below `toe`."""
    return lambda signal: np.where(signal < toe, signal / slope, ((signal + offset) / (1 + offset)) ** gamma)


def logarithmic(decades: float) -> Curve:
    return lambda signal: np.where(signal > 0, 10 ** (decades * (signal - 1)), 0)


def tabled(light: np.ndarray) -> Curve:
    """From the light at evenly spaced signals."""
    return lambda signal: np.interp(signal, np.linspace(0, 1, len(light)), light)


def pq(signal: np.ndarray) -> np.ndarray:
    """The perceptual quantiser, with the constants of ITU-R BT.2100."""
    m1, m2, c1, c2, c3 = 2610 / 16384, 2523 / 32, 3424 / 4096, 2413 / 128, 2392 / 128
    root = np.minimum(signal, 1) ** (1 / m2)
    luminance = 10_000 * (np.maximum(root - c1, 0) / (c2 - c3 * root)) ** (1 / m1)
    return luminance / REFERENCE_WHITE


def hlg_scene(signal: np.ndarray) -> np.ndarray:
    """The light that a hybrid log-gamma camera saw, from 0 to 1, with the constants of ITU-R BT.2100."""
    a, b, c = 0.17883277, 0.28466892, 0.55991073
    return np.where(signal <= 0.5, signal**2 / 3, (np.exp((signal - c) / a) + b) / 12)


def hlg(signal: np.ndarray) -> np.ndarray:
    """Hybrid log-gamma, as the reference display shows it."""
    peak, system_gamma = 1000, 1.2
    scene = hlg_scene(signal)
    gain = (scene @ BT2020_LUMINANCE)[..., None] ** (system_gamma - 1)
    return peak * gain * scene / REFERENCE_WHITE


def cinema(signal: np.ndarray) -> np.ndarray:
    """SMPTE ST 428-1, whose white is 48 cd/m2."""
    return signal**2.6 * 52.37 / 48


srgb = power_with_toe(2.4, offset=0.055, toe=0.04045, slope=12.92)
bt709 = power_with_toe(1 / 0.45, offset=0.099, toe=0.081, slope=4.5)
smpte240 = power_with_toe(1 / 0.45, offset=0.1115, toe=0.0913, slope=4)
romm = power_with_toe(1.8, offset=0, toe=1 / 32, slope=16)


def srgb_signal(light: np.ndarray) -> np.ndarray:
    """The inverse of `srgb`."""
    return np.where(light < 0.0031308, 12.92 * light, 1.055 * light ** (1 / 2.4) - 0.055)
