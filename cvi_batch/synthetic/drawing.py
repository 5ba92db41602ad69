"""Legs drawn by code, with known findings, for the demo and the tests. They are not photos of anyone."""

from dataclasses import dataclass

import cv2
import numpy as np

from cvi_batch.clinical import Concept
from cvi_batch.imaging.canvas import HEIGHT, WIDTH
from cvi_batch.synthetic.scene import noise

CALF, ANKLE = (180, 420), (480, 580)  # the rows where veins lie, and those where the skin breaks down


@dataclass(frozen=True)
class DrawnLeg:
    pixels: np.ndarray  # a cut-out on black
    mask: np.ndarray
    finding: np.ndarray  # where the leg shows its band's concept

    def on(self, background: np.ndarray) -> np.ndarray:
        """The leg in the middle of a larger picture."""
        scene = background.copy()
        top, left = (scene.shape[0] - HEIGHT) // 2, (scene.shape[1] - WIDTH) // 2
        scene[top : top + HEIGHT, left : left + WIDTH][self.mask] = self.pixels[self.mask]
        return scene


def draw_leg(band: int, seed: int) -> DrawnLeg:
    """A leg whose worst finding has the mark `band`, from 1 to 5, as the CVI data set numbers its folders."""
    worst = Concept.of_mark(band)
    rng = np.random.default_rng([band, seed])
    y, x = np.indices((HEIGHT, WIDTH), np.float32)
    widths = np.array([105, 92, 72, 84, 74, 48, 42, 56]) * rng.uniform(0.9, 1.1) + rng.normal(0, 3, 8)
    outline = np.interp(np.arange(HEIGHT), [0, 120, 240, 350, 450, 580, 640, HEIGHT], widths)
    half = cv2.blur(outline[:, None], (1, 61), borderType=cv2.BORDER_REPLICATE)
    across = (x - WIDTH / 2 - 8 * np.sin(y / 200 + rng.uniform(0, 6))) / half
    mask = np.abs(across) < 1
    light = 0.72 + 0.28 * np.sqrt(np.clip(1 - across**2, 0, 1))
    light += 0.012 * noise(rng, mask.shape, 1.5) + 0.015 * noise(rng, mask.shape, 40)
    skin = light[..., None] * np.array([225, 178, 152]) * rng.uniform(0.8, 1.05) * rng.uniform(0.95, 1.05, 3)

    def tint(amount: np.ndarray, colour: tuple[float, float, float]) -> None:
        skin[:] *= 1 + np.clip(amount, 0, 1)[..., None] * (np.array(colour) - 1)

    finding = mask
    rows = CALF if worst <= Concept.VARICOSE else ANKLE
    centre = WIDTH / 2 + rng.uniform(-20, 20), rng.uniform(*rows)
    distance = np.hypot(x - centre[0], (y - centre[1]) / 1.6) + 4 * noise(rng, mask.shape, 18)
    if worst is Concept.RETICULAR:
        veins = _veins(rng, centre, count=22, length=14, thickness=1)
        tint(0.8 * veins, (0.75, 0.5, 0.75))
        finding = cv2.blur(veins, (31, 31)) > 0.03
    if worst is Concept.VARICOSE:
        veins = cv2.GaussianBlur(_veins(rng, centre, count=5, length=40, thickness=8), (0, 0), 2.5)
        tint(0.7 * veins, (0.7, 0.8, 0.95))
        skin *= 1 + 1.3 * np.gradient(veins, axis=1)[..., None]
        finding = cv2.blur(veins, (31, 31)) > 0.08
    if worst >= Concept.PIGMENTATION:
        reach = rng.uniform(45, 60)
        finding = distance < reach
        tint(np.clip((reach - distance) / 15, 0, 1) * (0.8 + 0.2 * noise(rng, mask.shape, 5)), (0.6, 0.48, 0.42))
    if worst is Concept.ULCER:
        finding = distance < rng.uniform(26, 36)
        slough = np.clip(noise(rng, mask.shape, 7), 0, 1)[..., None]
        skin[finding] = ((1 - slough) * [165, 35, 40] + slough * [205, 175, 95])[finding]
    pixels = (np.clip(skin, 20, 255) * mask[..., None]).astype(np.uint8)
    return DrawnLeg(pixels, mask, finding & mask)


def _veins(
    rng: np.random.Generator, centre: tuple[float, float], count: int, length: int, thickness: int
) -> np.ndarray:
    lines = np.zeros((HEIGHT, WIDTH), np.uint8)
    for _ in range(count):
        heading = rng.choice([-1, 1]) * np.pi / 2 + np.cumsum(rng.normal(0, 0.45, length))
        path = centre + rng.normal(0, (18, 35)) + np.cumsum(3 * np.c_[np.cos(heading), np.sin(heading)], 0)
        cv2.polylines(lines, [path.astype(np.int32)], False, 255, thickness, cv2.LINE_AA)
    return lines.astype(np.float32) / 255
