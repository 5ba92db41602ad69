"""`semantic` written the plain way: a loop over patches with scikit-image, OpenCV and `SVC.predict`.

It is the tests' oracle and the benchmark's baseline, so it stays as it is. It wastes nothing that a
competent user would not: background patches are skipped, and whole-image maps are made once.
"""

import cv2
import numpy as np
from skimage.feature import graycomatrix, graycoprops, local_binary_pattern

STATISTICS = ("contrast", "dissimilarity", "homogeneity", "energy", "correlation", "entropy")
EDGE_FILTERS = np.array([[1, -1, 1, -1], [1, 1, -1, -1], [1, 0, 0, -1], [0, 1, -1, 0], [2, -2, -2, 2]])
EDGE_GAINS = np.array([1, 1, 2, 2, 1])  # squared, since the diagonal filters carry a root of 2
CONTEXT = [9, 14, 19, 25, 26, 30, 57, 59, 60, 62, 63, 65]


def leg_patches(mask, size):
    return {
        (top // size, left // size): (slice(top, top + size), slice(left, left + size))
        for top in range(0, mask.shape[0], size)
        for left in range(0, mask.shape[1] - size + 1, size)
        if mask[top : top + size, left : left + size].mean() >= 0.5
    }


def dense_sift(grey, windows):
    """Descriptors on a 5 px lattice, computed only under leg patches."""
    wanted = np.zeros(grey.shape, bool)
    for window in windows:
        wanted[window] = True
    rows, columns = np.nonzero(wanted[2::5, 2::5])
    points = [cv2.KeyPoint(5.0 * x + 2, 5.0 * y + 2, 10 / 3, 0) for y, x in zip(rows, columns, strict=True)]
    lattice = np.zeros((grey.shape[0] // 5, grey.shape[1] // 5, 128), np.float32)
    lattice[rows, columns] = cv2.SIFT_create().compute(grey, points)[1]
    return lattice


def frequency_bands(pixels):
    bands = []
    for channel in cv2.split(cv2.cvtColor(cv2.pyrDown(pixels), cv2.COLOR_RGB2YCrCb))[:2]:
        blurs = [channel.astype(np.float32)]
        for sigma, width in ((1.4, 9), (2.6, 13), (4.0, 21)):
            blurs.append(cv2.GaussianBlur(blurs[-1], (width, width), sigma))
            bands.append(blurs[-2] - blurs[-1])
    return np.stack(bands)


def edge_histogram(patch):
    rows, columns = patch.shape[0] // 2, patch.shape[1] // 2
    blocks = patch[: 2 * rows, : 2 * columns].reshape(rows, 2, columns, 2).swapaxes(1, 2).reshape(-1, 4)
    responses = (blocks @ EDGE_FILTERS.T) ** 2 * EDGE_GAINS
    return np.bincount(responses.argmax(1)[responses.max(1) >= 11**2], minlength=5) / len(blocks)


def describe(pixels, mask, sizes=(15, 25, 50)):
    """For each size, a row of features for each leg patch of a preprocessed canvas."""
    grey = cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)
    channels = np.dstack([pixels, cv2.cvtColor(pixels, cv2.COLOR_RGB2YCrCb)])
    patterns = [local_binary_pattern(grey, 8, radius, "uniform").astype(np.uint8) for radius in (1, 3)]
    gradient = cv2.magnitude(cv2.Sobel(grey, cv2.CV_32F, 1, 0), cv2.Sobel(grey, cv2.CV_32F, 0, 1))
    grids = [leg_patches(mask, size) for size in sizes]
    lattice = dense_sift(grey, [window for grid in grids for window in grid.values()])
    bands, levels = frequency_bands(pixels), grey // 4
    described = []
    for grid in grids:
        own = {}
        for place, window in grid.items():
            y, x = window
            matrix = graycomatrix(levels[window], [1], np.arange(4) * np.pi / 4, 64, symmetric=True)
            matrix = matrix.sum(3, keepdims=True)
            cells = lattice[y.start // 5 : y.stop // 5, x.start // 5 : x.stop // 5].reshape(-1, 8)
            colours = channels[window].reshape(-1, 6)
            half = bands[:, y.start // 2 : y.stop // 2, x.start // 2 : x.stop // 2]
            steps = [
                np.abs(shifted - half[:, :-1, :-1]).mean((1, 2)) for shifted in (half[:, :-1, 1:], half[:, 1:, :-1])
            ]
            own[place] = np.concatenate(
                [
                    *(np.bincount(codes[window].ravel(), minlength=10) / len(colours) for codes in patterns),
                    edge_histogram(grey[window]),
                    [gradient[window].mean()],
                    [graycoprops(matrix, name)[0, 0] for name in STATISTICS],
                    cells.mean(0),
                    cells.var(0),
                    np.column_stack([colours.mean(0), np.median(colours, axis=0), colours.var(0)]).ravel(),
                    np.column_stack(steps).ravel(),
                ]
            )
        rows = []
        for (row, column), (y, x) in grid.items():
            near = [(row + i, column + j) for i in (-1, 0, 1) for j in (-1, 0, 1) if i or j]
            around = [own[place] for place in near if place in own] or [own[row, column]]
            centre = ((x.start + x.stop) / 2 / mask.shape[1], (y.start + min(y.stop, len(mask))) / 2 / len(mask))
            rows.append(np.concatenate([own[row, column], np.mean(around, 0)[CONTEXT], [mask[y, x].mean(), *centre]]))
        described.append(np.array(rows))
    return described


def predict(described, concept_models, severity_model):
    """The severity, from scikit-learn models: one for each size's concepts, and one for the 45 shares."""
    shares = []
    for rows, model in zip(described, concept_models, strict=True):
        concepts, upper = model.predict(rows), rows[:, -1] < 0.5
        for region in (concepts, concepts[upper], concepts[~upper]):
            shares.append(np.bincount(region, minlength=5) / max(len(region), 1))
    return severity_model.predict([np.concatenate(shares)])[0]
