"""Real wounds blended into photos of legs that have none. The pictures are for measuring, and are never kept."""

from dataclasses import dataclass
from functools import cache

import cv2
import numpy as np

from cvi_batch.features.weights import load_backbone
from cvi_batch.imaging.decode import decode
from cvi_batch.imaging.photo import resize
from cvi_batch.imaging.quality import typology_angle
from cvi_batch.storage.model import load_model

WIDEST_SHIN = 0.1  # of a photo from hem to shoes. A wider shape is two legs that touch


@dataclass(frozen=True)
class Shin:
    x: int
    y: int
    width: float
    skin_angle: float


def read(path):
    return decode(path.read_bytes(), 1024)


def real_wounds(data):
    """FUSeg's photos, each with the largest wound that its authors outlined."""
    wounds = []
    for path in sorted((data / "ankle_ulcers_fuseg/open_ulcer").iterdir()):
        outlined = read(path.parents[1] / "wound_masks" / f"{path.stem}.png").pixels[..., 0] > 127
        _, numbers, sizes, _ = cv2.connectedComponentsWithStats(outlined.view(np.uint8))
        wounds.append((read(path), numbers == 1 + sizes[1:, cv2.CC_STAT_AREA].argmax()))
    return wounds


@cache
def _finder():
    return load_model("cvi-deep").method.equipment.encoder


def find_shin(pixels, rng, whole_person):
    """A place on the lower leg. The bundled finder only starts GrabCut, which finds the skin's edges by colour."""
    rough = _finder().unacquainted_with(pixels).find(load_backbone(), pixels).mask
    rough = resize(rough, pixels.shape[1::-1]) > 0.5
    if whole_person:
        red, green, blue = np.moveaxis(pixels.astype(int), 2, 0)
        seeds = np.select([rough & (red > green + 8) & (red > blue + 8), rough], [cv2.GC_PR_FGD, cv2.GC_PR_BGD])
        cv2.setRNGSeed(0)
        cut = cv2.grabCut(pixels, seeds.astype(np.uint8), None, None, None, 2, cv2.GC_INIT_WITH_MASK)[0]
        rough = cv2.medianBlur(cut & 1, 9) > 0
    depth = cv2.distanceTransform(np.pad(rough, 1).view(np.uint8), cv2.DIST_L2, 5)[1:-1, 1:-1]
    rows = np.flatnonzero(depth.max(1) > 0.4 * depth.max())
    y = rows[int(len(rows) * rng.uniform(0.5, 0.7))]
    x = depth[y].argmax()
    width = min(2 * depth[y, x], WIDEST_SHIN * len(pixels)) if whole_person else 2 * depth[y, x]
    return Shin(x, y, width, typology_angle(np.median(pixels[rough], axis=0)))


def blend(pixels, shin, wound, share):
    """The photo with a wound `share` as wide as the shin. Only the outlined wound comes along, with a soft edge.

    A wound's width is that of the circle with its area.
    """
    photo, outlined = wound
    zoom = share * shin.width / (2 * np.sqrt(outlined.sum() / np.pi))
    middle = np.argwhere(outlined).mean(0)[::-1]
    affine = np.column_stack([zoom * np.eye(2), (shin.x, shin.y) - zoom * middle])

    def moved(layer):
        smooth = cv2.GaussianBlur(layer.astype(np.float32), (0, 0), 0.4 / zoom)
        return cv2.warpAffine(smooth, affine, pixels.shape[1::-1])

    opacity = cv2.GaussianBlur(moved(outlined), (0, 0), 0.06 * share * shin.width)
    opacity = np.minimum(1.5 * opacity, 1)[..., None]
    return np.rint(pixels + opacity * (moved(photo.pixels) - pixels)).astype(np.uint8)
