"""A leg on the paper's canvas -> hand-made features for each patch of it."""

from functools import cache

import cv2
import numpy as np

from cvi_batch.features import glcm, sift
from cvi_batch.features.context import context
from cvi_batch.imaging.canvas import HEIGHT, WIDTH, Canvas, place
from cvi_batch.imaging.grid import Grid, coverage
from cvi_batch.imaging.leg import leg_mask, no_leg
from cvi_batch.imaging.photo import Photo
from cvi_batch.methods.description import Description, Layout
from cvi_batch.methods.semantic import colour, edges, gradient, lbp
from cvi_batch.methods.semantic.grey_world import GREY, grey_world
from cvi_batch.methods.semantic.mirror import mirror_outwards

OWN = (*lbp.NAMES, *edges.NAMES, *glcm.NAMES, *sift.NAMES, *colour.NAMES, *gradient.NAMES)
CONTEXT = (
    *("lbp_r1_9", "lbp_r3_4", "lbp_r3_9", "gradient_mean", "glcm_contrast", "glcm_correlation"),
    *("y_mean", "y_variance", "cr_mean", "cr_variance", "cb_mean", "cb_variance"),
)
FEATURES = (*OWN, *(f"context_{name}" for name in CONTEXT), "leg_share", "position_x", "position_y")
ON_LEG = 0.5  # the share of a patch that has to be leg

_CONTEXT_COLUMNS = [OWN.index(name) for name in CONTEXT]
# These span orders of magnitude, so classifiers see their logarithms.
_SKEWED_WORDS = ("variance", "contrast", "dissimilarity", "gradient")
_SKEWED = np.flatnonzero([any(word in name for word in _SKEWED_WORDS) for name in FEATURES])
_EDGES = np.flatnonzero([name.startswith("edge_") for name in FEATURES])


@cache
def grid(size: int) -> Grid:
    return Grid(WIDTH, HEIGHT, size)


def preprocess(photo: Photo, normalise_colour: bool) -> Canvas:
    canvas = place(photo.pixels, leg_mask(photo))
    # The outermost pixels of a cut-out are part background.
    mask = cv2.erode(canvas.mask.view(np.uint8), np.ones((7, 7), np.uint8)).view(bool)
    pixels = grey_world(canvas.pixels, mask) if normalise_colour else canvas.pixels
    return Canvas(mirror_outwards(pixels, mask, GREY), mask, canvas.to_photo)


def describe(canvas: Canvas, layout: Layout) -> Description:
    """The patches of all scales go through each family together, since its maps of the picture serve them all."""
    grids = [grid(size) for size in layout.scales]
    boxes = np.vstack([each.boxes for each in grids])
    scale_of = np.repeat(np.arange(len(grids)), [len(each) for each in grids])
    share = coverage(canvas.mask, boxes)
    on_leg = share >= ON_LEG
    if len(np.unique(scale_of[on_leg])) < len(grids):
        raise no_leg()

    own = _own_features(canvas.pixels, boxes[on_leg])
    centres = (boxes[:, :2] + boxes[:, 2:]) / (2 * WIDTH, 2 * HEIGHT)
    position = np.column_stack([share, centres])[on_leg]
    in_photo = canvas.locate(boxes)
    description = Description.blank(layout)
    for scale, each in enumerate(grids):
        kept = on_leg[scale_of == scale]
        rows = scale_of[on_leg] == scale
        around = context(own[rows][:, _CONTEXT_COLUMNS], kept.reshape(each.shape))
        features = np.hstack([own[rows], around, position[rows]], dtype=np.float32)
        description.fill(scale, in_photo[scale_of == scale], features, kept)
    return description


def _own_features(pixels: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    grey = cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)
    textures = [family(grey, boxes) for family in (lbp.lbp, edges.edges, glcm.glcm, sift.sift)]
    return np.hstack([*textures, colour.colour(pixels, boxes), gradient.gradient(pixels, boxes)])


def classifier_inputs(description: Description) -> list[np.ndarray]:
    """Per scale, the leg patches' features as the classifiers see them."""
    inputs = []
    for features, kept in zip(description.features, description.kept, strict=True):
        x = features[kept]
        x[:, _SKEWED] = np.log(np.abs(x.take(_SKEWED, 1)) + 0.01)
        x[:, _EDGES] = np.sqrt(x[:, _EDGES])
        inputs.append(x)
    return inputs


def average_patch(description: Description) -> np.ndarray:
    """Of the coarsest scale. It shows the camera, the light and the kind of surface."""
    x = description.features[-1, description.kept[-1]]
    return np.log(np.abs(x).mean(0) + 0.01)
