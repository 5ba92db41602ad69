"""Blobworld's texture and regions (Carson et al. 2002).

With l1 >= l2 the eigenvalues of the smoothed gradient's outer product, contrast is 2 sqrt(l1 + l2) and anisotropy
is 1 - l2 / l1. Polarity is how far the gradients along the first eigenvector all point one way. All are 0 where flat.
"""

import cv2
import numpy as np

from cvi_batch.jit import kernel
from cvi_batch.methods.lrpm.mixture import fit_mixture

SIGMAS = np.arange(8) / 2
MOST_BLOBS = 5
BLOB_NAMES = [
    f"blob{k}_{name}"
    for k in range(MOST_BLOBS)
    for name in ("area", "grey", "contrast", "anisotropy", "polarity", "x", "y", "width", "height", "slant")
]


def _taps(sigma: float) -> np.ndarray:
    return cv2.getGaussianKernel(2 * int(3 * sigma + 0.5) + 1, sigma, cv2.CV_32F)[:, 0]


def _blur(picture: np.ndarray, sigma: float) -> np.ndarray:
    return cv2.sepFilter2D(picture, -1, _taps(sigma), _taps(sigma), borderType=cv2.BORDER_REFLECT)


def texture_at(dx: np.ndarray, dy: np.ndarray, sigma: float) -> np.ndarray:
    """Contrast, anisotropy and polarity at one scale."""
    xx, xy, yy = (_blur(product, sigma) for product in (dx * dx, dx * dy, dy * dy))
    total = xx + yy  # l1 + l2
    gap = np.sqrt((xx - yy) ** 2 + 4 * xy**2)  # l1 - l2
    angle = np.arctan2(2 * xy, xx - yy) / 2
    nx, ny = np.cos(angle), np.sin(angle)  # the first eigenvector
    taps = _taps(sigma)
    padded = [np.pad(d, len(taps) // 2, "symmetric") for d in (dx, dy)]
    either_way = _absolute_sums(padded[0], padded[1], nx, ny, taps)
    one_way = np.abs(_blur(dx, sigma) * nx + _blur(dy, sigma) * ny)
    return np.stack([2 * np.sqrt(total), 2 * gap / (total + gap + 1e-12), one_way / (either_way + 1e-9)])


@kernel
def _absolute_sums(dx: np.ndarray, dy: np.ndarray, nx: np.ndarray, ny: np.ndarray, taps: np.ndarray) -> np.ndarray:
    """Each pixel has its own direction, so this sum does not separate."""
    sums = np.zeros_like(nx)
    for y in range(len(nx)):
        out = sums[y]
        across, down = nx[y], ny[y]
        for i in range(len(taps)):
            for j in range(len(taps)):
                weight = taps[i] * taps[j]
                first, second = dx[y + i, j:], dy[y + i, j:]
                for x in range(len(out)):
                    out[x] += weight * abs(first[x] * across[x] + second[x] * down[x])
    return sums


def texture(lightness: np.ndarray) -> np.ndarray:
    """Contrast, anisotropy and polarity, each pixel's at the first scale where its polarity has settled."""
    dy, dx = np.array(np.gradient(lightness.astype(np.float32)))
    scales = np.array([texture_at(dx, dy, sigma) for sigma in SIGMAS])
    smoothed = np.array([_blur(scale[2], 2 * sigma) for scale, sigma in zip(scales, SIGMAS, strict=True)])
    settled = np.abs(np.diff(smoothed, axis=0)) <= 0.02
    settled[-1] = True
    chosen = 1 + settled.argmax(0)
    return np.take_along_axis(scales, chosen[None, None], 0)[0]


def blob_points(lightness: np.ndarray, textures: np.ndarray) -> np.ndarray:
    """Intensity, three textures, x and y, on a 32 x 32 lattice."""
    contrast, anisotropy, polarity = textures
    planes = lightness, contrast, contrast * anisotropy, contrast * polarity  # where it is flat, the last two are noise
    small = [cv2.resize(plane, (32, 32), interpolation=cv2.INTER_AREA) for plane in planes]
    y, x = np.indices((32, 32)) / 31
    return np.stack([*small, x, y], axis=-1).reshape(-1, 6)


def blobs(points: np.ndarray) -> np.ndarray:
    """The mixture of 2 to 5 Gaussians with the shortest description, brightest first. Absent blobs are 0."""
    ranks = np.argsort(np.argsort(points[:, 0], kind="stable"))
    fits = []
    for count in range(2, MOST_BLOBS + 1):
        bands_of_intensity = ranks * count // len(points)
        fits.append(fit_mixture(points, np.eye(count)[bands_of_intensity]))
    parameters = 1 + 6 + 21  # of each component: its weight, mean and covariance
    best = min(fits, key=lambda fit: len(fit.weights) * parameters / 2 * np.log(len(points)) - fit.log_likelihood)

    in_space = best.covariances[:, -2:, -2:]
    width, height = np.sqrt(in_space[:, 0, 0]), np.sqrt(in_space[:, 1, 1])
    slant = in_space[:, 0, 1] / (width * height)
    rows = np.column_stack([best.weights, best.means, width, height, slant])
    brightest_first = rows[np.argsort(-best.means[:, 0])]
    return np.pad(brightest_first, ((0, MOST_BLOBS - len(rows)), (0, 0))).ravel()
