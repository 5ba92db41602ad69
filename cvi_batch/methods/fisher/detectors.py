"""Interest points: the six detectors that the placenta paper compares, on one Gaussian scale space."""

from typing import Literal

import cv2
import numpy as np

Detector = Literal["dog", "hessian", "hessian-laplace", "harris-laplace", "multiscale-hessian", "multiscale-harris"]
SIGMAS = 1.6 * 2 ** (np.arange(-1, 9) / 3)
FAINTEST = 1e-3  # the least contrast of a point, as a share of the strongest one's


def detect(grey: np.ndarray, detector: Detector, faint_points: bool = True) -> np.ndarray:
    """Rows of (x, y, sigma), strongest first.

    `dog` and `hessian` are peaks in place and scale at once. The others are peaks in place at each scale, and
    the Laplace ones keep those where the Laplacian also peaks in scale.

    Without `faint_points`, FAINTEST is a share of the strongest response. For Harris that is 18% in contrast, so one
    white letter on a scan hides nearly all of its tissue.
    """
    levels = np.array([cv2.GaussianBlur(grey.astype(np.float32) / 255, (0, 0), sigma) for sigma in SIGMAS])
    if detector == "dog":  # a difference stands for the scale between its two blurs
        sigmas = np.sqrt(SIGMAS[1:] * SIGMAS[:-1])
        response = np.abs(np.diff(levels, axis=0))
        degree = 1  # a response grows as this power of the contrast
    else:
        measure, degree = (_harris, 4) if "harris" in detector else (_hessian, 2)
        sigmas = SIGMAS
        response = np.array([measure(level, sigma) for level, sigma in zip(levels, sigmas, strict=True)])
    weakest = FAINTEST ** (degree if faint_points else 1) * response.max()
    # The first and last scales are there only to be compared with.
    highest = np.array([cv2.dilate(level, np.ones((3, 3), np.uint8)) for level in response])
    peaks = ((response >= highest) & (response > weakest))[1:-1]
    if detector in ("dog", "hessian"):
        peaks &= response[1:-1] > np.maximum(highest[:-2], highest[2:])
    elif detector.endswith("laplace"):
        laplacian = np.abs([cv2.Laplacian(level, -1) * sigma**2 for level, sigma in zip(levels, SIGMAS, strict=True)])
        peaks &= laplacian[1:-1] > np.maximum(laplacian[:-2], laplacian[2:])
    level, y, x = np.nonzero(peaks)
    strongest_first = np.argsort(-response[1:-1][peaks], kind="stable")
    return np.column_stack([x, y, sigmas[1:-1][level]])[strongest_first]


def _hessian(level: np.ndarray, sigma: float) -> np.ndarray:
    xx, yy = cv2.Sobel(level, -1, 2, 0, ksize=1), cv2.Sobel(level, -1, 0, 2, ksize=1)
    return np.float32(sigma**4) * (xx * yy - (cv2.Sobel(level, -1, 1, 1) / 4) ** 2)


def _harris(level: np.ndarray, sigma: float) -> np.ndarray:
    dy, dx = np.gradient(level)
    xx, xy, yy = (cv2.GaussianBlur(product, (0, 0), 1.4 * sigma) for product in (dx * dx, dx * dy, dy * dy))
    return np.float32(sigma**4) * (xx * yy - xy**2 - 0.05 * (xx + yy) ** 2)
