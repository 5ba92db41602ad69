"""A hand and wrist drawn by code, since real ones are only a few dozen pixels long in a full-length photo."""

import cv2
import numpy as np

from cvi_batch.clinical import Surface
from cvi_batch.imaging.photo import resize
from cvi_batch.synthetic.scene import Scene, depth, noise, soft, spot_on

SHAPE = (480, 400)
# Each digit's root (x, y), length and thickness in px, and how it leans when the hand is spread. The thumb is first.
DIGITS = (
    (160, 170, 150, 44, -1.5),
    (152, 262, 150, 35, -0.5),
    (187, 270, 166, 36, -0.1),
    (221, 266, 152, 34, 0.3),
    (250, 250, 122, 30, 0.8),
)
OUTLINE = ((158, 0), (246, 0), (242, 110), (264, 185), (265, 258), (205, 282), (135, 268), (136, 180), (162, 110))


def draw_hand(leg: Scene, rng: np.random.Generator) -> Scene:
    """In the skin of a leg, with the fingers pointing down: spread or together, from the back or the front."""
    palm = np.array(OUTLINE) + rng.normal(0, 4, (len(OUTLINE), 2))
    inside = soft(cv2.fillPoly(np.zeros(SHAPE, np.uint8), [palm.astype(np.int32)], 1), 8) > 0.5
    height = np.sqrt(depth(inside) / 60)
    creases, nails = np.zeros((2, *SHAPE), np.uint8)
    spread, from_the_back = rng.uniform(-0.05, 0.45), rng.random() < 0.6
    for number, (x, y, length, thickness, lean) in enumerate(DIGITS):
        heading = lean * (spread + 0.15 * (number == 0)) + np.cumsum(rng.normal(0, 0.035, 3))
        steps = np.c_[np.sin(heading), np.cos(heading)] * np.array([[0.42], [0.32], [0.26]])
        joints = np.vstack([(0, 0), steps.cumsum(0)]) * length * rng.uniform(0.92, 1.05) + (x, y)
        joints = [tuple(joint) for joint in joints.astype(int).tolist()]
        digit = np.zeros(SHAPE, np.uint8)
        for bone in range(3):
            cv2.line(digit, joints[bone], joints[bone + 1], 1, int(thickness * (1 - 0.1 * bone)))
            cv2.ellipse(creases, joints[bone], (thickness // 3, 3), 0, 0, 360, 1)
        cv2.ellipse(nails, joints[-1], (thickness // 4, thickness // 3), 0, 0, 360, int(from_the_back), -1)
        height = np.maximum(height, np.sqrt(depth(digit > 0) / 24))
    if not from_the_back:
        for start in ((140, 225), (142, 210), (150, 195)):
            line = start + np.cumsum(rng.normal((22, -12), 7, (5, 2)), axis=0)
            cv2.polylines(creases, [line.astype(np.int32)], False, 1, 2)
    height = soft(height, 1.5)
    light = 0.45 + 0.55 * np.minimum(1.3 * height, 1) + rng.normal(0, 1.5) * np.gradient(height, axis=1)
    light += 0.015 * noise(rng, SHAPE, 2) + 0.03 * noise(rng, SHAPE, 25) - rng.uniform(0.1, 0.35) * soft(creases, 1)
    pixels = _skin_of(leg, rng) * light.clip(0.1, 1.2)[..., None] ** np.array([0.8, 1.1, 1.2])
    pixels += soft(nails, 1)[..., None] * rng.uniform(10, 45)
    return Scene.of(pixels, (height > 0.15) * Surface.OTHER_SKIN)


def _skin_of(leg: Scene, rng: np.random.Generator) -> np.ndarray:
    """Real skin, veins and all. A model would tell a smooth drawing from a leg by its texture alone."""
    colour = np.median(leg.pixels[leg.skin], axis=0)
    if not (spot := spot_on(leg.skin, rng, highest=0)):
        return colour
    near = leg[spot.window(spot.half_width * rng.uniform(0.6, 1.2))]
    inside = np.clip(2 * soft(near.skin, 4) - 1, 0, 1)[..., None]
    return resize((colour + inside * (near.pixels - colour)).astype(np.float32), SHAPE[::-1])
