"""Changes drawn onto a real leg: another skin tone, hair, an open wound, a bandage. Pixels are floats from 0 to 255."""

import cv2
import numpy as np

from cvi_batch.imaging.drawing import noise

MELANIN = np.array([0.8, 1.0, 1.12], np.float32)  # how it darkens red, green and blue, on a log scale
TISSUES = np.array(
    [(175, 40, 45), (205, 75, 70), (130, 25, 40), (215, 110, 115), (205, 175, 105), (200, 190, 160), (45, 28, 28)],
    np.float32,
)


def _places(shape: tuple[int, ...]) -> list[np.ndarray]:
    return list(np.indices(shape, np.float32))


def _roundness(mask: np.ndarray) -> np.ndarray:
    """0 at the leg's edge, and 1 along its middle."""
    depth = cv2.distanceTransform(mask.view(np.uint8), cv2.DIST_L2, 3).clip(0, max(mask.shape))
    widest = cv2.blur(depth.max(1, keepdims=True), (1, 31))
    return np.minimum(cv2.blur(depth, (9, 9)) / np.maximum(widest, 1), 1)


def tone(pixels: np.ndarray, mask: np.ndarray, rng: np.random.Generator, melanin: float) -> np.ndarray:
    """Darker skin is not a darker photo: its colour is uneven, and its sheen stays as bright."""
    uneven = 1 + 0.1 * noise(rng, mask.shape, max(mask.shape) / 6)
    toned = pixels * np.exp(-melanin * uneven[..., None] * MELANIN ** rng.uniform(0.3, 1.6))
    grey = pixels[..., 1]
    lit = np.clip((grey - np.median(grey[mask])) / (2.5 * grey[mask].std() + 1), 0, 1)
    sheen = lit * rng.uniform(0, 1) + _roundness(mask) ** rng.uniform(2, 8) * lit**0.5 * rng.uniform(0, 0.8)
    return toned + (sheen * rng.uniform(30, 130) * min(melanin + 0.3, 1))[..., None]


def side_light(pixels: np.ndarray, mask: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Shadowed edges and an uneven lamp, which must not read as pigmentation."""
    light = (0.1 + 0.9 * _roundness(mask)) ** rng.uniform(0, 0.5)
    light = light * np.exp(rng.uniform(0, 0.3) * noise(rng, mask.shape, max(mask.shape) / 1.5))
    return pixels * light[..., None] ** (MELANIN ** rng.uniform(0, 2))


def hair(pixels: np.ndarray, mask: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Hair on an upright leg. The training legs have little, and it would otherwise read as pigmentation."""
    rows = np.flatnonzero(mask.any(1))
    ankle = rows[0] + len(rows) * rng.uniform(0.75, 0.95)
    places = np.argwhere(mask)
    places = places[rng.integers(len(places), size=int(len(places) * rng.uniform(0.01, 0.11)))]
    density = np.clip((ankle - places[:, 0]) / 60, 0, 1) * (0.7 + 0.3 * noise(rng, mask.shape, 90)[*places.T])
    roots = places[rng.random(len(places)) < density]
    heading = rng.normal(0, 0.4) + rng.uniform(0.2, 0.7) * noise(rng, mask.shape, 50)[*roots.T]
    heading = heading[:, None] + np.cumsum(rng.normal(0, rng.uniform(0.2, 0.6), (len(roots), 4)), axis=1)
    steps = np.stack([np.sin(heading), np.cos(heading)], axis=2) * rng.uniform(1.5, 6)
    strands = np.zeros((2 * mask.shape[0], 2 * mask.shape[1]), np.uint8)
    cv2.polylines(strands, list((2 * (roots[:, None, ::-1] + steps.cumsum(1))).astype(np.int32)), False, 255)
    cover = cv2.resize(strands, mask.shape[::-1], interpolation=cv2.INTER_AREA) * np.float32(
        rng.uniform(0.15, 0.6) / 255
    )
    cover = cv2.GaussianBlur(cover, (0, 0), rng.uniform(0.3, 0.9))
    cover *= 1.5 - 0.8 * _roundness(mask)  # it is seen more densely towards the edges
    return pixels * (1 - cover[..., None] * MELANIN ** rng.uniform(0, 2)).clip(0, 1)


def wound(pixels: np.ndarray, mask: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """An open wound of granulation, slough and eschar in inflamed skin, and where it is."""
    shape, middle = mask.shape, np.argwhere(_roundness(mask) > 0.4)
    if not len(middle):
        return pixels, np.zeros(shape, bool)
    centre = middle[int(len(middle) * rng.uniform(0.4, 1))]
    radius = np.sqrt(mask.sum()) * np.exp(rng.uniform(np.log(0.04), np.log(0.25)))
    y, x = _places(shape)
    distance = np.hypot((y - centre[0]) / rng.uniform(1, 1.8), x - centre[1]) / radius
    distance += 0.18 * noise(rng, shape, radius * 0.7) + 0.05 * noise(rng, shape, radius / 5 + 1)
    first, second = TISSUES[rng.choice(len(TISSUES), 2, p=(0.22, 0.2, 0.14, 0.1, 0.16, 0.1, 0.08))]
    patchy = noise(rng, shape, radius / 2 + 1) + 0.5 * noise(rng, shape, 4) + 0.3 * noise(rng, shape, 2)
    bed = first + np.clip(patchy * rng.uniform(0.4, 1.5), 0, 1)[..., None] * (second - first)
    relief = 1 + rng.uniform(0.03, 0.1) * (noise(rng, shape, 2.5) + noise(rng, shape, 7))
    bed *= (relief * np.clip(0.65 + 2.5 * (1 - distance), 0.65, 1) * pixels[mask].mean() / 150)[..., None]
    bed += (np.clip(noise(rng, shape, 2) + 0.5 * noise(rng, shape, 15) - 2, 0, 1) * rng.uniform(0, 200))[..., None]
    inflamed = np.clip((rng.uniform(1.2, 2.2) - distance), 0, 1)[..., None] * rng.uniform(0.2, 1)
    skin = pixels * (1 - inflamed * np.array([0.12, 0.36, 0.28], np.float32))
    inside = np.clip((1 - distance) * radius / 1.5, 0, 1)[..., None]
    return (skin + inside * (bed - skin)).astype(np.float32), (distance < 1) & mask


def bandage(pixels: np.ndarray, mask: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """A wrap or a square dressing on an upright leg, and where it is."""
    shape, rows = mask.shape, np.flatnonzero(mask.any(1))
    y, x = _places(shape)
    roundness, slant = _roundness(mask), rng.uniform(-0.3, 0.3)
    along = y + slant * (x - shape[1] / 2) + 10 * np.sqrt(roundness) + 2 * noise(rng, shape, 30)
    middle, reach = rows[0] + len(rows) * rng.uniform(0.4, 0.85), len(rows) * rng.uniform(0.07, 0.35)
    covered = mask & (np.abs(along - middle) < reach)
    light = 0.7 + 0.3 * np.sqrt(roundness) + 0.025 * noise(rng, shape, 25)
    light += rng.uniform(0, 0.04) * noise(rng, shape, 1.5)
    if rng.random() < 0.7:
        for overlap in (along, along - 2 * slant * x):
            light -= rng.uniform(0.02, 0.16) * (overlap / rng.uniform(15, 60) % 1) ** 5
    else:
        centre = x[covered].mean() if covered.any() else 0
        covered &= np.abs(x - centre - slant * (y - middle)) < reach * rng.uniform(0.5, 1)
        covered &= np.abs(along - middle) < len(rows) * 0.13
    colour = np.array([1, 0.92, 0.8], np.float32) ** rng.choice([-0.2, 0, 0.3, 1, 1.8]) * rng.uniform(190, 255)
    return np.where(covered[..., None], light[..., None] * colour, pixels).astype(np.float32), covered
