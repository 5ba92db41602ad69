"""Find one leg on a plain background, without a model."""

import cv2
import numpy as np

from cvi_batch.errors import Rejected
from cvi_batch.imaging.photo import Photo, resize
from cvi_batch.imaging.quality import TOO_DARK, TOO_SMALL

BLACK = 12  # a cut-out's fill, with room for JPEG noise
SEARCH_SIDE = 384
MIN_LENGTH = 200  # px; below it veins are thinner than a pixel
NO_LEG = "No leg was found. Photograph one whole bare leg against a plain background."


def leg_mask(photo: Photo) -> np.ndarray:
    """The leg's pixels: the supplied mask, a cut-out's foreground, or what stands out from the background.

    The leg is told from its surroundings and never by looking like skin, since an ulcer does not.
    """
    if photo.mask is not None:
        return _one_leg(photo.mask)
    cut = _cut_out(photo.pixels)
    mask = _one_leg(_foreground(photo.pixels) if cut is None else cut)
    red, green, blue = cv2.mean(photo.pixels[::4], mask[::4].view(np.uint8))[:3]
    # Loose enough for a strong colour cast: it only keeps out what no skin could be.
    if max(green, blue) > 1.25 * red or red > 3 * green or max(red, green, blue) - min(red, green, blue) < 1:
        raise Rejected("no_leg", NO_LEG)
    if max(red, green, blue) < 35:
        raise Rejected(*TOO_DARK)
    return mask


def exact_mask(photo: Photo) -> np.ndarray | None:
    """The leg of a cut-out, or the supplied mask."""
    if photo.mask is not None or _cut_out(photo.pixels) is None:
        return photo.mask
    try:
        return leg_mask(photo)
    except Rejected:
        return None


def _cut_out(pixels: np.ndarray) -> np.ndarray | None:
    black = cv2.inRange(pixels, (0, 0, 0), (BLACK, BLACK, BLACK))
    return black == 0 if (_border(black) > 0).mean() > 0.4 else None


def _border(picture: np.ndarray) -> np.ndarray:
    return np.concatenate([picture[0], picture[-1], picture[:, 0], picture[:, -1]])


def _foreground(pixels: np.ndarray) -> np.ndarray:
    """What differs from a smooth colour surface fitted to the picture's border."""
    height, width = pixels.shape[:2]
    zoom = SEARCH_SIDE / max(height, width)
    small = resize(pixels, (max(round(width * zoom), 1), max(round(height * zoom), 1)))
    lab = cv2.cvtColor(cv2.GaussianBlur(small, (3, 3), 0).astype(np.float32) / 255, cv2.COLOR_RGB2Lab)
    lab[..., 0] *= 0.4  # a shadow on the wall is still the wall
    y, x = np.indices(small.shape[:2]) / SEARCH_SIDE
    terms = np.stack([np.ones_like(x), x, y, x * y], axis=-1)
    colours, places = _border(lab), _border(terms)
    wall = np.linalg.norm(colours - np.median(colours, axis=0), axis=1) < 8
    for _ in range(3):
        surface = np.linalg.lstsq(places[wall], colours[wall], rcond=1e-2)[0]
        error = np.linalg.norm(colours - places @ surface, axis=1)
        wall = error < 6
    if wall.mean() < 0.55:
        raise Rejected("busy_background", "The leg cannot be told from its background. Use a plain one.")
    distance = np.linalg.norm(lab - terms @ surface, axis=2).astype(np.float32)
    limit = max(6, 4 * float(np.median(error[wall])))
    if (distance > limit).any():  # halfway to the leg's own distance would cut off its paler parts
        limit = max(limit, 0.35 * float(np.median(distance[distance > limit])))
    found = cv2.morphologyEx((distance > limit).astype(np.uint8), cv2.MORPH_OPEN, np.ones((3, 3), np.uint8))
    return resize(found > 0, (width, height))


def _one_leg(found: np.ndarray) -> np.ndarray:
    """The largest shape, with its holes filled, if it is shaped like a leg."""
    outlines = cv2.findContours(found.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
    outlines = sorted(outlines, key=cv2.contourArea, reverse=True)
    areas = [*map(cv2.contourArea, outlines[:2]), 0]
    if areas[0] < 0.02 * found.size:
        raise Rejected("no_leg", NO_LEG)
    if areas[1] > 0.3 * areas[0]:
        raise Rejected("several_shapes", "More than one leg or object is in view. Photograph one leg alone.")
    breadth, length = sorted(cv2.minAreaRect(outlines[0])[1])
    if length < 1.6 * breadth or areas[0] < 0.6 * cv2.contourArea(cv2.convexHull(outlines[0])):
        raise Rejected("no_leg", NO_LEG)
    if length < MIN_LENGTH or breadth < MIN_LENGTH / 8:
        raise Rejected(*TOO_SMALL)
    return cv2.drawContours(np.zeros(found.shape, np.uint8), outlines, 0, 1, cv2.FILLED).view(bool)
