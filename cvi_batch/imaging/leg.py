"""Find one leg on a plain background, without a model."""

import cv2
import numpy as np

from cvi_batch.clinical import Reason
from cvi_batch.errors import Rejected
from cvi_batch.imaging.photo import Photo, resize

BLACK = 12  # a cut-out's fill, with room for JPEG noise
SEARCH_SIDE = 384
MIN_LENGTH = 200  # px; below it veins are thinner than a pixel
DARKEST = 35  # the mean level of a leg's brightest channel
WALL_NOISE = 6  # in Lab units: how far a plain wall strays from its smooth colour
LEAST_WALL = 0.55  # of the picture's border. The leg takes some of the rest


def no_leg() -> Rejected:
    return Rejected(Reason.NO_LEG, "No leg was found. Photograph one whole bare leg against a plain background.")


def leg_mask(photo: Photo) -> np.ndarray:
    """The leg's pixels: the supplied mask, a cut-out's foreground, or what stands out from the background.

    The leg is told from its surroundings and never by looking like skin, since an ulcer does not.
    """
    if photo.mask is not None:
        return _one_leg(photo.mask)
    cut_out = _cut_out(photo.pixels)
    mask = _one_leg(_foreground(photo.pixels) if cut_out is None else cut_out)
    colour = cv2.mean(photo.pixels[::4], mask[::4].view(np.uint8))[:3]
    if not _could_be_skin(*colour):
        raise no_leg()
    if max(colour) < DARKEST:
        raise Rejected(Reason.TOO_DARK)
    return mask


def exact_mask(photo: Photo) -> np.ndarray | None:
    """The supplied mask, or the leg of a cut-out."""
    if photo.mask is not None:
        return photo.mask
    if _cut_out(photo.pixels) is None:
        return None
    try:
        return leg_mask(photo)
    except Rejected:
        return None


def _could_be_skin(red: float, green: float, blue: float) -> bool:
    """Loose enough for a strong colour cast."""
    is_grey = max(red, green, blue) - min(red, green, blue) < 1
    return not is_grey and max(green, blue) <= 1.25 * red and red <= 3 * green


def _cut_out(pixels: np.ndarray) -> np.ndarray | None:
    """What is not black, if much of the border is."""
    black = cv2.inRange(pixels, (0, 0, 0), (BLACK, BLACK, BLACK))
    return black == 0 if (_border(black) > 0).mean() > 0.4 else None


def _border(picture: np.ndarray) -> np.ndarray:
    return np.concatenate([picture[0], picture[-1], picture[:, 0], picture[:, -1]])


def _foreground(pixels: np.ndarray) -> np.ndarray:
    """What differs from the wall behind it."""
    height, width = pixels.shape[:2]
    zoom = SEARCH_SIDE / max(height, width)
    small = resize(pixels, (max(round(width * zoom), 1), max(round(height * zoom), 1)))
    lab = cv2.cvtColor(cv2.GaussianBlur(small, (3, 3), 0).astype(np.float32) / 255, cv2.COLOR_RGB2Lab)
    lab[..., 0] *= 0.4  # a shadow on the wall is still the wall
    wall, roughness = _wall(lab)
    distance = np.linalg.norm(lab - wall, axis=2).astype(np.float32)
    limit = max(WALL_NOISE, 4 * roughness)
    if (distance > limit).any():  # halfway to the leg's own distance would cut off its paler parts
        limit = max(limit, 0.35 * float(np.median(distance[distance > limit])))
    found = cv2.morphologyEx((distance > limit).astype(np.uint8), cv2.MORPH_OPEN, np.ones((3, 3), np.uint8))
    return resize(found > 0, (width, height))


def _wall(lab: np.ndarray) -> tuple[np.ndarray, float]:
    """A smooth colour surface that is fitted to the picture's border, and how far the border strays from it."""
    y, x = np.indices(lab.shape[:2]) / SEARCH_SIDE
    terms = np.stack([np.ones_like(x), x, y, x * y], axis=-1)
    colours, places = _border(lab), _border(terms)
    is_wall = np.linalg.norm(colours - np.median(colours, axis=0), axis=1) < 8
    for _ in range(3):  # each fit leaves out more of the leg
        surface = np.linalg.lstsq(places[is_wall], colours[is_wall], rcond=1e-2)[0]
        error = np.linalg.norm(colours - places @ surface, axis=1)
        is_wall = error < WALL_NOISE
    if is_wall.mean() < LEAST_WALL:
        raise Rejected(Reason.BUSY_BACKGROUND)
    return terms @ surface, float(np.median(error[is_wall]))


def _one_leg(found: np.ndarray) -> np.ndarray:
    """The largest shape, with its holes filled, if it is shaped like a leg."""
    outlines = cv2.findContours(found.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
    if not outlines:
        raise no_leg()
    largest, *others = sorted(outlines, key=cv2.contourArea, reverse=True)
    area = cv2.contourArea(largest)
    if area < 0.02 * found.size:
        raise no_leg()
    if others and cv2.contourArea(others[0]) > 0.3 * area:
        raise Rejected(Reason.SEVERAL_SHAPES)
    breadth, length = sorted(cv2.minAreaRect(largest)[1])
    is_long = length >= 1.6 * breadth
    is_solid = area >= 0.6 * cv2.contourArea(cv2.convexHull(largest))
    if not (is_long and is_solid):
        raise no_leg()
    if length < MIN_LENGTH or breadth < MIN_LENGTH / 8:
        raise Rejected(Reason.TOO_SMALL)
    return cv2.drawContours(np.zeros(found.shape, np.uint8), [largest], 0, 1, cv2.FILLED).view(bool)
