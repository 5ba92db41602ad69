"""Changes to a leg that are no disease: another skin tone, hard light, hair, a dressing."""

from dataclasses import replace

import cv2
import numpy as np

from cvi_batch.clinical import Surface
from cvi_batch.synthetic.scene import Scene, log_uniform, noise, roundness, soft, spot_on, strokes

MELANIN = np.array([0.8, 1.0, 1.12], np.float32)  # how it darkens red, green and blue, on a log scale
# White and cream gauze, and tan and pink bandages.
DRESSINGS = np.array([(1, 1, 1), (0.97, 0.97, 1), (1, 0.96, 0.88), (1, 0.86, 0.68), (1, 0.8, 0.74)], np.float32)
STAIN = np.array([0.25, 0.45, 0.65], np.float32)  # what it takes from red, green and blue


def _repainted(scene: Scene, pixels: np.ndarray) -> Scene:
    """Only the leg changes, so that its surroundings say nothing about it."""
    return scene.under(replace(scene, pixels=pixels.astype(np.float32)), soft(scene.leg, 0.7))


def tone(scene: Scene, rng: np.random.Generator, melanin: float) -> Scene:
    """Darker skin is not a darker photo: its colour is uneven, and its sheen stays as bright."""
    pixels, mask = scene.pixels, scene.leg
    uneven = 1 + 0.1 * noise(rng, mask.shape, max(mask.shape) / 6)
    toned = pixels * np.exp(-melanin * uneven[..., None] * MELANIN ** rng.uniform(0.3, 1.6))
    grey = pixels[..., 1]
    lit = np.clip((grey - np.median(grey[mask])) / (2.5 * grey[mask].std() + 1), 0, 1)
    sheen = lit * rng.uniform(0, 1) + roundness(mask) ** rng.uniform(2, 8) * lit**0.5 * rng.uniform(0, 0.8)
    return _repainted(scene, toned + (sheen * rng.uniform(30, 130) * min(melanin + 0.3, 1))[..., None])


def side_light(scene: Scene, rng: np.random.Generator) -> Scene:
    """Shadowed edges and an uneven lamp, which must not read as pigmentation."""
    light = (0.1 + 0.9 * roundness(scene.leg)) ** rng.uniform(0, 0.5)
    light = light * np.exp(rng.uniform(0, 0.3) * noise(rng, scene.shape, max(scene.shape) / 1.5))
    return _repainted(scene, scene.pixels * light[..., None] ** (MELANIN ** rng.uniform(0, 2)))


def hair(scene: Scene, rng: np.random.Generator) -> Scene:
    """Hair on an upright leg. The training legs have little, and it would otherwise read as pigmentation."""
    mask = scene.leg
    rows = np.flatnonzero(mask.any(1))
    ankle = rows[0] + len(rows) * rng.uniform(0.75, 0.95)
    places = np.argwhere(mask)
    places = places[rng.integers(len(places), size=int(len(places) * rng.uniform(0.01, 0.11)))]
    density = np.clip((ankle - places[:, 0]) / 60, 0, 1) * (0.7 + 0.3 * noise(rng, mask.shape, 90)[*places.T])
    roots = places[rng.random(len(places)) < density]
    heading = rng.normal(0, 0.4) + rng.uniform(0.2, 0.7) * noise(rng, mask.shape, 50)[*roots.T]
    heading = heading[:, None] + np.cumsum(rng.normal(0, rng.uniform(0.2, 0.6), (len(roots), 4)), axis=1)
    steps = np.stack([np.sin(heading), np.cos(heading)], axis=2) * rng.uniform(1.5, 6)
    strands = roots[:, None, ::-1] + steps.cumsum(1)
    cover = strokes(strands, mask.shape, thickness=0.5) * rng.uniform(0.15, 0.6)
    cover = cv2.GaussianBlur(cover, (0, 0), rng.uniform(0.3, 0.9))
    cover *= 1.5 - 0.8 * roundness(mask)  # it is seen more densely towards the edges
    return _repainted(scene, scene.pixels * (1 - cover[..., None] * MELANIN ** rng.uniform(0, 2)).clip(0, 1))


def dressing(scene: Scene, rng: np.random.Generator) -> Scene:
    """A wrap or a square pad on an upright leg."""
    if not (spot := spot_on(scene.leg, rng)):
        return scene
    shape, size = scene.shape, spot.half_width
    y, x = np.indices(shape, np.float32) - spot.centre[::-1, None, None].astype(np.float32)
    is_wrap = rng.random() < 0.6
    slant = rng.normal(0, 0.2 if is_wrap else 0.4)
    bulge = np.sqrt(roundness(scene.leg))
    # How far down the leg from the dressing's middle, along lines that curve with the leg.
    along = y + slant * x + size * (rng.uniform(0, 0.25) * bulge + 0.03 * noise(rng, shape, size))
    light = 1 - rng.uniform(0.1, 0.45) * (1 - bulge) + rng.uniform(0, 0.04) * noise(rng, shape, size / 2)
    light += rng.uniform(0, 0.04) * noise(rng, shape, 1.5)
    if is_wrap:
        covered = np.abs(along) < size * log_uniform(rng, 1, 8)
        for overlap in (along, along - 2 * slant * x):  # the turns of bandage cross, and each casts a shadow
            light -= rng.uniform(0.02, 0.2) * (overlap / (size * rng.uniform(0.25, 1.2)) % 1) ** 5
        wrinkles = cv2.resize(noise(rng, (int(shape[0] * 8 / size), 6), 1), shape[::-1])
        light += rng.uniform(0, 0.05) * wrinkles
    else:
        from_middle = np.maximum(np.abs(along) / rng.uniform(0.8, 1.6), np.abs(x - slant * y)) / size
        from_middle /= rng.uniform(0.5, 1.3)
        covered = from_middle < 1
        shade = rng.uniform(0, 0.25)
        is_middle = from_middle < rng.uniform(0.6, 0.85)
        light -= shade * (is_middle if rng.random() < 0.5 else ~is_middle)  # the pad and its tape differ
    covered &= soft(scene.leg, size / 15) > 0.1  # it stands a little proud of the skin

    colour = rng.choice(DRESSINGS) * rng.uniform(0.95, 1.05, 3) * rng.uniform(170, 290)
    if rng.random() < 0.3:  # the weave of gauze or net
        thread = 2 * np.pi / max(size * rng.uniform(0.04, 0.12), 2.5)
        light -= rng.uniform(0.03, 0.15) * np.sin(thread * along) * np.sin(thread * x)
    pixels = light[..., None] * colour
    if rng.random() < 0.25:  # what has seeped through
        seepage = np.clip(noise(rng, shape, size) + 0.3 * noise(rng, shape, size / 4) - 1, 0, 1)
        pixels = pixels * (1 - seepage[..., None] * STAIN * rng.uniform(0.3, 1))
    return scene.under(Scene.of(pixels, covered * Surface.DRESSING), soft(covered, 0.5))
