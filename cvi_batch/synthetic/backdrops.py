"""What lies behind a leg in a composed scene: drawn walls, cloth and clutter, and public-domain pictures."""

from functools import cache

import cv2
import numpy as np

from cvi_batch.synthetic.scene import noise

# Those of scikit-image's bundled pictures that it lists as CC0 or public domain, and that show no person.
PICTURES = ("coffee", "chelsea", "rocket", "brick", "grass", "gravel", "text", "coins", "clock", "hubble_deep_field")
type Shape = tuple[int, ...]


def backdrop(rng: np.random.Generator, shape: Shape) -> np.ndarray:
    """(height, width, 3), in floats from 0 to 255."""
    kinds = (_wall, _studio, cloth, picture, _clutter)
    return kinds[rng.choice(5, p=(0.15, 0.2, 0.15, 0.2, 0.3))](rng, shape)


def _colour(rng: np.random.Generator) -> np.ndarray:
    """Rooms are mostly grey, wooden or muted."""
    grey = np.ones(3)
    wooden = np.array([1, 0.75, 0.55]) ** rng.uniform(0.3, 1.5)
    muted = rng.uniform(0.2, 1, 3)
    hue = (grey, wooden, muted)[rng.integers(3)]
    return (hue * rng.uniform(25, 255) * rng.uniform(0.95, 1.05, 3)).astype(np.float32)


def _studio(rng: np.random.Generator, shape: Shape) -> np.ndarray:
    return np.full((*shape, 3), rng.choice([0, 255, 300]), np.float32)


def _wall(rng: np.random.Generator, shape: Shape) -> np.ndarray:
    return (1 + 0.1 * noise(rng, shape, max(shape)))[..., None] * _colour(rng)


def cloth(rng: np.random.Generator, shape: Shape) -> np.ndarray:
    folds = np.abs(noise(rng, shape, max(shape) / rng.uniform(2, 8)) + 0.3 * noise(rng, shape, max(shape) / 15))
    light = 0.75 + 0.25 * np.tanh(3 * folds) + rng.uniform(0, 0.05) * noise(rng, shape, 2)
    return light[..., None] * _colour(rng) * 1.1


@cache
def _bundled(name: str) -> np.ndarray:
    import skimage.data

    return getattr(skimage.data, name)()


def picture(rng: np.random.Generator, shape: Shape) -> np.ndarray:
    whole = np.rot90(_bundled(PICTURES[rng.integers(len(PICTURES))]), int(rng.integers(4)))
    height, width = (np.array(whole.shape[:2]) * rng.uniform(0.3, 1)).astype(int)
    top, left = rng.integers(whole.shape[0] - height + 1), rng.integers(whole.shape[1] - width + 1)
    crop = cv2.resize(whole[top : top + height, left : left + width], shape[::-1]).astype(np.float32)
    if crop.ndim == 2:
        return crop[..., None] * (_colour(rng) / 128)
    return crop[..., rng.permutation(3)] if rng.random() < 0.3 else crop


def _grain(rng: np.random.Generator, shape: Shape) -> np.ndarray:
    """Wood, or stripes."""
    streaks = noise(rng, (8, int(rng.integers(20, 150))), 1.5)
    return (1 + rng.uniform(0.03, 0.2) * cv2.resize(streaks, shape[::-1]))[..., None] * _colour(rng)


def _clutter(rng: np.random.Generator, shape: Shape) -> np.ndarray:
    """Furniture and objects, some of them long, rounded and skin-coloured."""
    size = np.array(shape[::-1])
    scene = _wall(rng, shape)
    for _ in range(rng.integers(2, 7)):
        outline = np.zeros(shape, np.uint8)
        centre = rng.random(2) * size
        sides = rng.uniform(0.05, 1, 2) * size
        angle = rng.choice([0, 0, rng.uniform(0, 180)])
        box = tuple(centre), tuple(sides), angle
        if rng.random() < 0.3:
            cv2.ellipse(outline, box, 1, -1)
        else:
            cv2.fillConvexPoly(outline, cv2.boxPoints(box).astype(np.int32), 1)
        surface = (_wall, cloth, picture, _grain)[rng.integers(4)](rng, shape)
        if rng.random() < 0.4:
            depth = cv2.distanceTransform(outline, cv2.DIST_L2, 3)
            surface = surface * (0.6 + 0.4 * np.sqrt(depth / max(depth.max(), 1)))[..., None]
        cv2.copyTo(np.ascontiguousarray(surface, np.float32), outline, scene)
    return cv2.GaussianBlur(scene, (0, 0), rng.uniform(0.5, 3))
