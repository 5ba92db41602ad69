"""Veins drawn onto a leg, as plain as those in a close-up. Without them, a model takes such veins for a wound."""

import numpy as np

from cvi_batch.clinical import UNMARKED, Concept
from cvi_batch.synthetic.scene import Scene, log_uniform, noise, soft, spot_on, strokes

# How much of the skin's red, green and blue a small vein lets through: red, purple or blue.
SPIDER_TINTS = np.array([(0.8, 0.4, 0.55), (0.5, 0.35, 0.6), (0.4, 0.45, 0.65)], np.float32)
DEEP_TINT = np.array([0.72, 0.85, 0.97], np.float32)


def spider_veins(scene: Scene, rng: np.random.Generator) -> Scene:
    """A cluster of fine, branching vessels."""
    if not (spot := spot_on(scene.skin, rng, highest=0.05)):
        return scene
    step = spot.half_width * rng.uniform(0.03, 0.09)
    paths = [_meander(rng, spot.centre, rng.uniform(0, 2 * np.pi), 14, step)]
    for _ in range(int(log_uniform(rng, 8, 70))):
        parent = paths[rng.integers(len(paths))]
        paths.append(_meander(rng, rng.choice(parent), rng.uniform(0, 2 * np.pi), int(rng.integers(5, 16)), step))
    lines = soft(strokes(paths, scene.shape, spot.half_width * rng.uniform(0.005, 0.025)), 0.5)
    lines *= np.clip(0.75 + 0.3 * noise(rng, scene.shape, spot.half_width / 5 + 1), 0, 1) * rng.uniform(0.5, 1.1)
    flush = soft(lines, spot.half_width / 12)
    tint = np.minimum(lines + flush * rng.uniform(0, 1), 1) * scene.skin
    pixels = scene.pixels * (1 + tint[..., None] * (rng.choice(SPIDER_TINTS) - 1))
    return _marked(scene, pixels, flush / max(flush.max(), 1e-6), Concept.RETICULAR)


def varicose_veins(scene: Scene, rng: np.random.Generator) -> Scene:
    """Winding, knotted veins that stand out in the light, and may show blue."""
    if not (spot := spot_on(scene.skin, rng, highest=0.1)):
        return scene
    thickness = spot.half_width * rng.uniform(0.09, 0.2)
    starts = spot.centre + rng.normal(0, 0.3 * spot.half_width, (rng.integers(1, 5), 2))
    headings = rng.choice([-1, 1], len(starts)) * np.pi / 2 + rng.normal(0, 0.4, len(starts))
    paths = [
        _meander(rng, start, heading, int(rng.integers(15, 45)), 0.45 * thickness, winding=rng.uniform(0.6, 1.5))
        for start, heading in zip(starts, headings, strict=True)
    ]
    knots = np.clip(0.8 + 0.45 * noise(rng, scene.shape, 1.5 * thickness + 1), 0, 2)
    height = soft(strokes(paths, scene.shape, thickness) * knots, 0.35 * thickness) * soft(scene.skin, 2) * scene.skin
    lamp = rng.uniform(0, 2 * np.pi)
    down, across = np.gradient(height * thickness)
    light = 1 + rng.uniform(0.16, 0.42) * (np.cos(lamp) * across + np.sin(lamp) * down)
    tint = 1 + (height * rng.uniform(0, 1) ** 2)[..., None] * (DEEP_TINT - 1)
    return _marked(scene, scene.pixels * light[..., None] * tint, 1.5 * soft(height, thickness), Concept.VARICOSE)


def _meander(
    rng: np.random.Generator, start: np.ndarray, heading: float, steps: int, step: float, winding: float = 0.5
) -> np.ndarray:
    sway = winding * np.sin(np.cumsum(rng.uniform(0.1, 1.1, steps)) + rng.uniform(0, 2 * np.pi))
    angles = heading + sway + np.cumsum(rng.normal(0, 0.15, steps))
    return start + np.cumsum(step * np.c_[np.cos(angles), np.sin(angles)], axis=0)


def _marked(scene: Scene, pixels: np.ndarray, density: np.ndarray, concept: Concept) -> Scene:
    """Where the veins are sparse, the skin is no longer known to be normal. A worse mark stays."""
    marks = np.where((density > 0.05) & (scene.marks == Concept.NORMAL.mark), UNMARKED, scene.marks)
    marks[(density > 0.3) & scene.skin & (marks < concept.mark)] = concept.mark
    return Scene(pixels.astype(np.float32), scene.surfaces, marks)
