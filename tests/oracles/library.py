"""The other methods' features, the library way. These are the tests' oracles and the benchmark's peers."""

import cv2
import numpy as np
from scipy import ndimage, stats
from skimage.feature import daisy, graycomatrix, graycoprops
from skimage.filters import gabor
from sklearn.mixture import GaussianMixture


def texture_at(dx, dy, sigma):
    """Contrast, anisotropy and polarity. No library has polarity, so it is summed over sliding windows."""
    xx, xy, yy = (ndimage.gaussian_filter(product, sigma, truncate=3) for product in (dx * dx, dx * dy, dy * dy))
    values, vectors = np.linalg.eigh(np.stack([xx, xy, xy, yy], axis=-1).reshape(*dx.shape, 2, 2))
    reach = int(3 * sigma + 0.5)
    taps = np.exp(-(np.arange(-reach, reach + 1) ** 2) / (2 * sigma**2 + 1e-9))
    windows = [
        np.lib.stride_tricks.sliding_window_view(np.pad(d, reach, "symmetric"), (len(taps),) * 2) for d in (dx, dy)
    ]
    along = windows[0] * vectors[..., 0, 1, None, None] + windows[1] * vectors[..., 1, 1, None, None]
    plus, minus = (np.maximum(sign * along, 0) @ taps @ taps for sign in (1, -1))
    polarity = np.abs(plus - minus) / (plus + minus + 1e-9)
    return np.stack(
        [2 * np.sqrt(values.sum(-1)), (values[..., 1] - values[..., 0]) / (values[..., 1] + 1e-12), polarity]
    )


def lrpm(lightness, points):
    dy, dx = np.gradient(lightness)
    maps = [texture_at(dx, dy, sigma) for sigma in np.arange(8) / 2]
    return maps, min(
        (GaussianMixture(k, max_iter=12, reg_covar=1e-4).fit(points) for k in range(2, 6)), key=lambda m: m.bic(points)
    )


def dense_daisy(grey, step):
    return daisy(grey, step=step, normalization="l2").reshape(-1, 200)


def dense_sift(grey, points):
    keypoints = [cv2.KeyPoint(float(x), float(y), 10 / 3, 0) for x, y in points]
    return cv2.SIFT_create().compute(np.clip(grey, 0, 255).astype(np.uint8), keypoints)[1] / 512


def box_dimension(block):
    counts = []
    for box in (2, 4, 8, 16, 32):
        cells = block.reshape(64 // box, box, 64 // box, box) // (4 * box)
        counts.append((cells.max((1, 3)).astype(int) - cells.min((1, 3)) + 1).sum())
    return -stats.linregress(np.log([2, 4, 8, 16, 32]), np.log(counts)).slope


def block_features(grey):
    angles = np.arange(4) * np.pi / 4
    responses = [
        np.hypot(*gabor(grey.astype(np.float32), 1 / length, angle)) for length in (4, 8, 16) for angle in angles
    ]
    rows = []
    for window in (np.s_[y : y + 64, x : x + 64] for y in range(0, 256, 64) for x in range(0, 256, 64)):
        matrix, values = (
            graycomatrix(grey[window] // 8, [1], angles, 32, symmetric=True),
            grey[window].ravel().astype(float),
        )
        texture = np.array([graycoprops(matrix, name)[0] for name in ("energy", "entropy", "contrast", "homogeneity")])
        waves = [figure for response in responses for figure in (response[window].mean(), response[window].std())]
        levels = [values.mean(), np.median(values), stats.mode(values).mode, values.var(), np.linalg.norm(values)]
        rows.append(
            [
                *texture.T.ravel(),
                box_dimension(grey[window]),
                *waves,
                *levels,
                stats.skew(values),
                stats.kurtosis(values),
            ]
        )
    return np.array(rows)
