"""Tattoos: any picture, as line art and shading, multiplied into the skin."""

import cv2
import numpy as np

from cvi_batch.clinical import Concept, Surface
from cvi_batch.imaging.photo import resize
from cvi_batch.synthetic.backdrops import picture
from cvi_batch.synthetic.people import People, anyone
from cvi_batch.synthetic.scene import Scene, log_uniform, noise, soft, spot_on

# How much of the skin's red, green and blue each ink lets through.
BLACKS = np.array([(0.12, 0.14, 0.17), (0.2, 0.28, 0.36), (0.18, 0.3, 0.33)], np.float32)
COLOURS = np.array(
    [
        (0.95, 0.2, 0.25),
        (1, 0.55, 0.2),
        (1, 0.9, 0.35),
        (0.2, 0.75, 0.9),
        (0.35, 0.65, 0.4),
        (0.25, 0.4, 0.9),
        (1, 1, 1),
    ],
    np.float32,
)


def tattoo(scene: Scene, people: People, rng: np.random.Generator) -> Scene:
    """From a small motif to a whole sleeve. Skin that is marked as diseased is left bare."""
    if not (spot := spot_on(scene.skin, rng, highest=0.1)):
        return scene
    reach = spot.half_width * log_uniform(rng, 0.7, 7)
    window = spot.window(reach)
    near = scene[window]
    y, x = np.indices(near.shape, np.float32)
    distance = np.hypot(x + window[1].start - spot.centre[0], y + window[0].start - spot.centre[1]) / reach
    inked = near.skin & (distance + 0.12 * noise(rng, near.shape, reach / 3) < 0.85)
    inked &= soft(near.marks > Concept.NORMAL.mark, 5) < 0.05
    passed = _design(rng, people, near.shape, spot.half_width)
    passed = 1 + soft(inked, 1)[..., None] * (passed - 1)
    # Bare skin within a design is part of it, but a wide blank is not.
    inked &= soft(passed.min(2) < 0.7, spot.half_width / 6) > 0.2

    changed = scene.copy()
    changed.pixels[window] *= passed
    changed.surfaces[window][inked] = Surface.INK
    changed.marks[window][inked] = Concept.NORMAL.mark
    return changed


def _design(rng: np.random.Generator, people: People, shape: tuple[int, ...], half_width: float) -> np.ndarray:
    """The share of light that the ink lets through."""
    motif = soft(_motif(rng, people, shape), half_width * rng.uniform(0.005, 0.03))
    grey = cv2.equalizeHist(motif.mean(2).clip(0, 255).astype(np.uint8))
    shading = (1 - grey / np.float32(255)) ** log_uniform(rng, 0.4, 3) * rng.uniform(0.3, 1.1)
    pen = max(round(half_width * rng.uniform(0.01, 0.05)), 1)
    lines = cv2.dilate(cv2.Canny(cv2.GaussianBlur(grey, (0, 0), pen), 30, 70), np.ones((pen, pen), np.uint8))
    black = np.maximum(shading, soft(lines > 0, 0.6) * rng.choice([0, 1, 1])).clip(0, 1)
    passed = 1 + black[..., None] * (rng.choice(BLACKS) - 1)
    if rng.random() < 0.5:
        # Flat colours fill the motif's own shapes.
        areas = (soft(grey, pen) / 256 * rng.integers(3, 7)).astype(int)
        passed *= soft(rng.choice(COLOURS, 7)[areas], 0.7) ** rng.uniform(0.5, 1.1)
    return passed


def _motif(rng: np.random.Generator, people: People, shape: tuple[int, ...]) -> np.ndarray:
    if not people or rng.random() < 0.3:
        return picture(rng, shape)
    person = anyone(people, rng)
    places = np.argwhere(person.showing(Surface.OTHER_SKIN, Surface.CLOTHING))
    y, x = places[rng.integers(len(places))] if len(places) else (0, 0)
    down, across = np.maximum(np.array(shape) / max(shape) * max(person.shape) * rng.uniform(0.06, 0.3), 2).astype(int)
    crop = person.pixels[max(y - down, 0) : y + down, max(x - across, 0) : x + across]
    return resize(crop, (shape[1], shape[0]))
