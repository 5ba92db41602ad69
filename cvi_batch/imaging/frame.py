"""Frame the legs of a photo at a standard size, however near or far the photo was taken."""

from dataclasses import dataclass

import cv2
import numpy as np

from cvi_batch.imaging.grid import Grid
from cvi_batch.imaging.lattice import anchor, nearest_pitch
from cvi_batch.imaging.photo import resize

MASK_SIDE = 192  # geometry is worked out on a mask of this size
THICKNESS = 14.5  # in cells, of the widest part of a leg
LONGEST = 64  # in cells, of a frame's side
MARGIN = 0.1  # a cell with this much leg is kept, since masks are rough and a wound may lie on the edge


@dataclass(frozen=True)
class Framing:
    cell: int  # px
    area: tuple[int, int]  # the fewest and most cells that the legs may cover
    limit: int  # the most cells, margins included
    turned: bool  # stand the legs upright. A small change to their outline can then flip or shift the whole frame


@dataclass(frozen=True)
class Frame:
    pixels: np.ndarray  # never painted over: ragged edges would look like disease
    wanted: np.ndarray  # the grid of cells, true on and beside the legs
    share: np.ndarray  # how much of each wanted cell is leg
    boxes: np.ndarray  # each wanted cell's place, in shares of the photo's sides


def small_mask(mask: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """A mask or a map of probabilities, in the shape of a photo of (width, height) `size`."""
    width, height = (max(round(side * MASK_SIDE / max(size)), 1) for side in size)
    return resize(mask.astype(np.float32), (width, height)).clip(0, 1)


def frame(pixels: np.ndarray, mask: np.ndarray, framing: Framing, scale: float = 1) -> Frame:
    """The cells over a non-empty `small_mask`. `scale` shrinks the frame."""
    inside = mask > 0.5
    points = np.argwhere(inside)[:, ::-1] + 0.5
    axes = _axes(mask, points) if framing.turned else np.eye(2)
    thickness = 2 * min(cv2.distanceTransform(inside.view(np.uint8), cv2.DIST_L2, 5).max(), max(mask.shape))
    fewest, most = framing.area
    zoom = np.clip(THICKNESS / thickness, np.sqrt(fewest / len(points)), np.sqrt(most / len(points)))
    placed = points @ axes.T
    extent, middle = np.ptp(placed, axis=0) + 1, (placed.max(0) + placed.min(0)) / 2
    zoom = scale * min(zoom, LONGEST / extent.max())
    while True:
        if framing.turned:
            grid = np.ceil(extent * zoom + 0.5).astype(int)
            to_grid = np.column_stack([zoom * axes, grid / 2 - zoom * middle])
        else:
            grid, to_grid = _pinned(pixels, mask, zoom, middle - extent / 2, middle + extent / 2)
        share = _sample(mask, to_grid, grid, 4, cv2.BORDER_CONSTANT)
        if (share >= MARGIN).sum() <= framing.limit:
            # Past the photo's edge, repeated pixels make streaks that change with every crop. A reflection does not.
            border = cv2.BORDER_REPLICATE if framing.turned else cv2.BORDER_REFLECT
            return _cut(pixels, share, to_grid * [*mask.shape[::-1], 1], framing.cell, border)
        zoom *= 0.95


def _pinned(
    pixels: np.ndarray, mask: np.ndarray, zoom: float, low: np.ndarray, high: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The columns and rows of a grid from `low` to `high` on the mask, and the affine map from the mask to it.

    The grid is pinned to the picture by blocks of 2 x 2 cells, so that merged cells stay in place too.
    """
    magnification = np.array(pixels.shape[1::-1]) / mask.shape[::-1]
    pitch = nearest_pitch(magnification.mean() / zoom)
    block, corner = 2 * pitch, anchor(pixels, 2 * pitch)
    first = corner + block * np.floor((low * magnification - corner) / block)
    grid = np.ceil((high * magnification - first) / pitch).astype(int)
    return grid, np.column_stack([np.diag(magnification), -first]) / pitch


def _cut(pixels: np.ndarray, share: np.ndarray, to_grid: np.ndarray, cell: int, border: int) -> Frame:
    """`to_grid` maps shares of the photo's sides to the grid, which has each cell's `share` of leg."""
    size, wanted = np.array(pixels.shape[1::-1]), share >= MARGIN
    detail = np.sqrt(abs(np.linalg.det(to_grid[:, :2] / size))) * cell
    if detail < 0.45:
        size = np.maximum(np.rint(size * 2 * detail), 1).astype(int)
        pixels = resize(pixels, (int(size[0]), int(size[1])))
    framed = _sample(pixels, cell * to_grid / [*size, 1], np.array(share.shape[::-1]) * cell, 2, border)
    centres = (np.argwhere(wanted)[:, ::-1] + 0.5 - to_grid[:, 2]) @ np.linalg.inv(to_grid[:, :2]).T
    half = 0.5 / np.linalg.norm(to_grid[:, :2], axis=0)
    return Frame(framed, wanted, share[wanted], np.hstack([centres - half, centres + half]))


def whole_frame(pixels: np.ndarray, cell: int, scale: float) -> Frame:
    """All of a picture, as it stands."""
    columns, rows = cells_for(pixels.shape, 256 * scale**2)
    boxes = Grid(columns, rows, 1).boxes / np.tile([columns, rows], 2)
    return Frame(
        resize(pixels, (columns * cell, rows * cell)), np.ones((rows, columns), bool), np.ones(len(boxes)), boxes
    )


def cells_for(shape: tuple[int, ...], count: float) -> tuple[int, int]:
    """The columns and rows of about `count` square cells over a picture."""
    aspect = np.clip(shape[1] / shape[0], 1 / 8, 8)
    return round(np.sqrt(count * aspect)), round(np.sqrt(count / aspect))


def _axes(mask: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Unit vectors across and down the leg.

    The outline gives the direction, which holds for a close-up and for two legs. The thin end and the
    lean give the signs, so that a turned or mirrored photo is framed the same.
    """
    smooth = cv2.GaussianBlur(mask, (0, 0), 3)
    gradients = np.stack([cv2.Sobel(smooth, cv2.CV_64F, *order).ravel() for order in ((1, 0), (0, 1))])
    axes = np.linalg.eigh(gradients @ gradients.T + np.diag([1e-3, 0]))[1].T[::-1]
    across, down = ((points - points.mean(0)) @ axes.T).T
    flip = 1 if (down**3).sum() >= 0 else -1
    return axes * [[1 if (across * down**2).sum() >= 0 else -1], [flip]]


def _sample(picture: np.ndarray, affine: np.ndarray, size: np.ndarray, times: int, border: int) -> np.ndarray:
    """Warp `times` too large and average down, so that sharpness does not depend on the angle."""
    affine = affine * times
    affine[:, 2] += affine[:, :2].sum(1) / 2 - 0.5  # OpenCV counts from the centre of the first pixel
    large = cv2.warpAffine(picture, affine, (size * times).tolist(), flags=cv2.INTER_LINEAR, borderMode=border)
    return cv2.resize(large, size.tolist(), interpolation=cv2.INTER_AREA)
