"""Frame the legs of a photo at a standard size, however near or far the photo was taken."""

from dataclasses import dataclass

import cv2
import numpy as np

from cvi_batch.imaging.grid import Grid
from cvi_batch.imaging.photo import resize
from cvi_batch.methods.deep_semantic import lattice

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
    mirrored: bool = False  # the backbone is to see it in a mirror


@dataclass(frozen=True)
class Outline:
    """Where the legs lie on the mask, measured along two axes."""

    axes: np.ndarray  # unit vectors across and down
    middle: np.ndarray
    extent: np.ndarray


@dataclass(frozen=True)
class Placement:
    """How a grid of cells lies over the mask."""

    cells: np.ndarray  # how many columns and rows
    to_grid: np.ndarray  # the affine map from the mask to the grid
    border: int  # how OpenCV fills in what lies past the photo's edge
    mirrored: bool


def small_mask(mask: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """A mask or a map of probabilities, in the shape of a photo of (width, height) `size`."""
    width, height = (max(round(side * MASK_SIDE / max(size)), 1) for side in size)
    return resize(mask.astype(np.float32), (width, height)).clip(0, 1)


def frame(pixels: np.ndarray, mask: np.ndarray, framing: Framing, scale: float = 1, second: bool = False) -> Frame:
    """The cells over a non-empty `small_mask`. `scale` shrinks the frame, and `second` gives that of a second look."""
    points = np.argwhere(mask > 0.5)[:, ::-1] + 0.5
    axes = _axes(mask, points) if framing.turned else np.eye(2)
    placed = points @ axes.T
    outline = Outline(axes, middle=(placed.max(0) + placed.min(0)) / 2, extent=np.ptp(placed, axis=0) + 1)
    zoom = scale * min(_standard_zoom(mask > 0.5, framing.area), LONGEST / outline.extent.max())
    while True:
        placement = _upright(outline, zoom, second) if framing.turned else _pinned(pixels, mask, outline, zoom, second)
        share = _sample(mask, placement.to_grid, placement.cells, 4, cv2.BORDER_CONSTANT)
        if (share >= MARGIN).sum() <= framing.limit:
            return _cut(pixels, mask, placement, share, framing.cell)
        zoom *= 0.95


def _standard_zoom(inside: np.ndarray, area: tuple[int, int]) -> float:
    """Cells for each px of the mask: the leg gets its standard thickness, as far as the bounds on its area allow."""
    thickness = 2 * min(cv2.distanceTransform(inside.view(np.uint8), cv2.DIST_L2, 5).max(), max(inside.shape))
    least, most = np.sqrt(np.array(area) / inside.sum())
    return np.clip(THICKNESS / thickness, least, most)


def _upright(outline: Outline, zoom: float, second: bool) -> Placement:
    cells = np.ceil(outline.extent * zoom + 0.5).astype(int)
    to_grid = np.column_stack([zoom * outline.axes, cells / 2 - zoom * outline.middle])
    return Placement(cells, to_grid, cv2.BORDER_REPLICATE, mirrored=second)


def _pinned(pixels: np.ndarray, mask: np.ndarray, outline: Outline, zoom: float, second: bool) -> Placement:
    """A grid that is pinned to the picture by blocks of 2 x 2 cells, so that merged cells stay in place too."""
    magnification = np.array(pixels.shape[1::-1]) / mask.shape[::-1]
    nearer, farther = lattice.steps_around(magnification.mean() / zoom)
    step = farther if second else nearer
    block = 2 * step.pitch
    corner = lattice.anchor(pixels, block)
    low = (outline.middle - outline.extent / 2) * magnification
    high = (outline.middle + outline.extent / 2) * magnification
    first = corner + block * np.floor((low - corner) / block)
    cells = np.ceil((high - first) / step.pitch).astype(int)
    to_grid = np.column_stack([np.diag(magnification), -first]) / step.pitch
    # Past the photo's edge, repeated pixels make streaks that change with every crop. A reflection does not.
    return Placement(cells, to_grid, cv2.BORDER_REFLECT, step.mirrored)


def _cut(pixels: np.ndarray, mask: np.ndarray, placement: Placement, share: np.ndarray, cell: int) -> Frame:
    """`share` says how much of each cell of the grid is leg."""
    to_grid = placement.to_grid * [*mask.shape[::-1], 1]  # now from shares of the photo's sides
    size = np.array(pixels.shape[1::-1])
    detail = np.sqrt(abs(np.linalg.det(to_grid[:, :2] / size))) * cell  # px of the frame for each px of the photo
    if detail < 0.45:  # warping alone would skip pixels
        size = np.maximum(np.rint(size * 2 * detail), 1).astype(int)
        pixels = resize(pixels, (int(size[0]), int(size[1])))
    framed = _sample(pixels, cell * to_grid / [*size, 1], placement.cells * cell, 2, placement.border)
    wanted = share >= MARGIN
    centres = (np.argwhere(wanted)[:, ::-1] + 0.5 - to_grid[:, 2]) @ np.linalg.inv(to_grid[:, :2]).T
    half = 0.5 / np.linalg.norm(to_grid[:, :2], axis=0)
    return Frame(framed, wanted, share[wanted], np.hstack([centres - half, centres + half]), placement.mirrored)


def whole_frame(pixels: np.ndarray, cell: int, scale: float) -> Frame:
    """All of a picture, as it stands."""
    columns, rows = cells_for(pixels.shape, 256 * scale**2)
    boxes = Grid(columns, rows, 1).boxes / np.tile([columns, rows], 2)
    framed = resize(pixels, (columns * cell, rows * cell))
    return Frame(framed, wanted=np.ones((rows, columns), bool), share=np.ones(len(boxes)), boxes=boxes)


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
    lean = 1 if (across * down**2).sum() >= 0 else -1
    thin_end = 1 if (down**3).sum() >= 0 else -1
    return axes * [[lean], [thin_end]]


def _sample(picture: np.ndarray, affine: np.ndarray, size: np.ndarray, times: int, border: int) -> np.ndarray:
    """Warp `times` too large and average down, so that sharpness does not depend on the angle."""
    affine = affine * times
    affine[:, 2] += affine[:, :2].sum(1) / 2 - 0.5  # OpenCV counts from the centre of the first pixel
    large = cv2.warpAffine(picture, affine, (size * times).tolist(), flags=cv2.INTER_LINEAR, borderMode=border)
    return cv2.resize(large, size.tolist(), interpolation=cv2.INTER_AREA)
