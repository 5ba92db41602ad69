"""Disease put onto a leg: a drawn open wound, or the marked skin of another leg."""

import numpy as np

from cvi_batch.clinical import UNMARKED, Concept, Surface
from cvi_batch.synthetic.scene import Scene, depth, log_uniform, moving, noise, soft, spot_on, turning, warp

# The colours of a wound's bed, and how often each is drawn.
TISSUES = {
    (175, 40, 45): 5,  # granulation
    (205, 75, 60): 4,
    (120, 30, 35): 4,
    (205, 115, 110): 4,  # new, pale skin
    (150, 85, 70): 3,  # crust
    (205, 165, 95): 4,  # slough
    (225, 190, 150): 4,
    (210, 155, 125): 3,  # shallow, and nearly the colour of skin
    (160, 155, 105): 1,
    (115, 80, 85): 2,  # dusky, with little blood
    (50, 32, 28): 2,  # eschar
}
# What a wound's rim multiplies the skin by: macerated, raw, bruised or stained.
RIMS = np.array([(1.2, 1.25, 1.3), (1.05, 0.75, 0.8), (0.7, 0.55, 0.65), (0.6, 0.45, 0.4)], np.float32)
INFLAMED = np.array([0.12, 0.36, 0.28], np.float32)  # what inflammation takes from red, green and blue


def wounds(scene: Scene, rng: np.random.Generator) -> Scene:
    """One open wound, or now and then several."""
    scene = _wound(scene, rng)
    return wounds(scene, rng) if rng.random() < 0.25 else scene


def _wound(scene: Scene, rng: np.random.Generator) -> Scene:
    """An open wound, from a fifth of the leg's width to all of it. It may cut through ink."""
    leg = scene.showing(Surface.LEG_SKIN, Surface.INK)
    if not (spot := spot_on(leg, rng)):
        return scene
    radius = max(spot.half_width * log_uniform(rng, 0.22, 1.1), 4)
    window = spot.window(4 * radius)
    near, on_leg = scene[window], leg[window]
    distance = _outline(rng, near.shape, spot.centre - (window[1].start, window[0].start), radius)
    skin = _surroundings(near.pixels, distance, on_leg, rng)
    exposure = np.clip(near.pixels[on_leg].mean() / 160, 0.4, 1.3) ** rng.uniform(0, 1) * rng.uniform(0.7, 1.15)
    bed = _bed(rng, distance, radius) * exposure
    edge = max(radius * log_uniform(rng, 0.03, 0.3), 1)
    opacity = np.clip((1 - distance) * radius / edge + 0.5, 0, 1) * soft(on_leg, 1)

    changed = scene.copy()
    changed.pixels[window] = skin + opacity[..., None] * (bed - skin)
    # The rim counts as wound, so that a small one still fills half a patch. Nothing is claimed of the skin beside it.
    inside = on_leg & (distance < 1.15)
    changed.marks[window][distance < 2] = UNMARKED
    changed.marks[window][inside] = Concept.ULCER.mark
    changed.surfaces[window][inside] = Surface.LEG_SKIN
    return changed


def _outline(rng: np.random.Generator, shape: tuple[int, ...], centre: np.ndarray, radius: float) -> np.ndarray:
    """Distance from the wound's middle, in units that are 1 on its ragged edge."""
    places = np.moveaxis(np.indices(shape, np.float32)[::-1], 0, 2) - centre.astype(np.float32)
    stretch = np.diag([1, 1 / log_uniform(rng, 1, 2.6)]) @ turning(rng.normal(0, 0.6))
    distance = np.linalg.norm(places @ stretch.T.astype(np.float32), axis=2) / radius
    distance += rng.uniform(0.05, 0.3) * noise(rng, shape, radius * rng.uniform(0.5, 1.2))
    return distance + rng.uniform(0.01, 0.1) * noise(rng, shape, radius / 5 + 1)


def _bed(rng: np.random.Generator, distance: np.ndarray, radius: float) -> np.ndarray:
    """Patches of three tissues, with grain, a shadowed edge and wet highlights."""
    shape, weights = distance.shape, np.array(list(TISSUES.values()))
    tissues = rng.choice(np.array(list(TISSUES), np.float32), 3, p=weights / weights.sum())
    colours = tissues * rng.uniform(0.9, 1.1, (3, 3))
    grain = max(radius * log_uniform(rng, 0.05, 0.25), 1.5)
    bed = colours[0]
    for colour in colours[1:]:
        patchy = noise(rng, shape, radius * rng.uniform(0.3, 1)) + rng.uniform(0.2, 0.8) * noise(rng, shape, grain)
        patchy += rng.normal(0, 1.5) * (distance - 0.6)  # slough gathers in the middle, or at the edge
        bed = bed + np.clip(patchy * rng.uniform(0.3, 1.5), 0, 1)[..., None] * (colour - bed)
    relief = 1 + rng.uniform(0.02, 0.1) * (noise(rng, shape, grain) + noise(rng, shape, 2.5 * grain))
    shadow = 1 - rng.uniform(0, 0.6) * np.clip(3 * distance - 2 + 0.4 * noise(rng, shape, radius), 0, 1)
    wet = np.clip(noise(rng, shape, max(grain / 2, 1.5)) + 0.6 * noise(rng, shape, radius / 2) - 1.8, 0, 1)
    return bed * (relief * shadow)[..., None] + (wet * rng.uniform(0, 220))[..., None]


def _surroundings(pixels: np.ndarray, distance: np.ndarray, on_leg: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Some wounds have a rim, some lie in inflamed skin, and some in skin that looks sound."""
    if rng.random() < 0.35:
        flush = np.clip(rng.uniform(1.2, 2.2) - distance, 0, 1) * rng.uniform(0.2, 1) * on_leg
        pixels = pixels * (1 - flush[..., None] * INFLAMED)
    if rng.random() < 0.5:
        rim = np.clip(1 - np.abs(distance - 1.05) / rng.uniform(0.1, 0.35), 0, 1) * on_leg
        rim *= np.clip(0.7 + 0.4 * noise(rng, distance.shape, max(distance.shape) / 20 + 1), 0, 1)
        pixels = pixels * (1 + rim[..., None] * (rng.choice(RIMS) - 1))
    return pixels


def graft(scene: Scene, donor: Scene, rng: np.random.Generator) -> Scene:
    """A healthy leg with the skin around the donor's worst marks, in its own tone and light.

    It is left as it was if there is no room for enough of that skin to carry the donor's label.
    """
    mark = donor.marks.max()
    worst = (donor.marks == mark) & donor.skin
    spot = spot_on(scene.skin, rng, highest=0.4)
    if not spot or not worst.any():
        return scene
    inside = depth(donor.skin)
    places = np.argwhere(worst)
    y, x = places[np.linalg.norm(places - places.mean(0), axis=1).argmin()]
    half_width = max(inside[y].max(), 8)
    # The donor's edges are shaded by its own shape and light, so they are left behind.
    opacity = np.minimum(3 * soft(worst, half_width / 2.5), 1) * np.clip(inside / (0.25 * half_width) - 0.3, 0, 1)
    ordinary = np.median(donor.pixels[donor.skin], axis=0)
    change = np.log((donor.pixels + 8) / (ordinary + 8)) * opacity[..., None]

    zoom = spot.half_width / half_width * rng.uniform(1, 1.3)
    middle = np.array([(x + inside[y].argmax()) / 2, y])
    affine = moving(middle, spot.centre, np.diag([zoom * rng.choice([-1, 1]), zoom]))
    marked = (warp((worst * opacity).astype(np.float32), affine, scene.shape) > 0.5) & scene.skin
    if marked.sum() < 0.3 * spot.half_width**2:
        return scene
    change = warp(change.astype(np.float32), affine, scene.shape) * soft(scene.skin, 1)[..., None]
    touched = warp(opacity.astype(np.float32), affine, scene.shape) > 0.1
    marks = np.select([marked, scene.skin & ~touched], [int(mark), Concept.NORMAL.mark]).astype(np.uint8)
    return Scene(scene.pixels * np.exp(change * rng.uniform(1, 1.3)), scene.surfaces, marks)
