"""Compose the photo that a patient might have taken of a labelled leg."""

from dataclasses import dataclass

import cv2
import numpy as np

from cvi_batch.imaging import skin
from cvi_batch.imaging.backdrops import backdrop
from cvi_batch.imaging.photo import resize


@dataclass(frozen=True)
class Scene:
    pixels: np.ndarray
    mask: np.ndarray
    marks: np.ndarray  # the leg's painted labels, moved with it


def compose(leg: Scene, rng: np.random.Generator, side: int, *, harsh: bool = True, cut_out: bool = True) -> Scene:
    """The leg in another place, pose and light, as a camera would record it.

    A `harsh` scene also changes the skin, and may be a close-up or show two legs. A leg that is not
    `cut_out` keeps its own surroundings.
    """
    pixels = leg.pixels.astype(np.float32)
    if harsh and rng.random() < 0.35:
        pixels = skin.hair(pixels, leg.mask, rng)
    if harsh and rng.random() < 0.45:
        pixels = skin.tone(pixels, leg.mask, rng, rng.uniform(0, 1.25))
    if harsh and rng.random() < 0.5:
        pixels = skin.side_light(pixels, leg.mask, rng)
    # Cameras expose for the subject, so it is seldom burnt out or lost in shadow.
    bright = np.quantile(pixels[::4, ::4].max(2)[leg.mask[::4, ::4]], 0.9)
    pixels *= np.clip(bright, 100, 230) / max(bright, 1)
    aspect = rng.uniform(0.6, 1)
    shape = (side, int(side * aspect))[:: rng.choice([1, -1])]
    scene, mask, marks = backdrop(rng, shape), np.zeros(shape, bool), np.zeros(shape, np.uint8)
    # A cut-out's outermost pixels are part background.
    opaque = cv2.erode(leg.mask.view(np.uint8), np.ones((5, 5), np.uint8)) if cut_out else np.ones_like(leg.marks)
    layers = pixels, cv2.blur(opaque.astype(np.float32), (3, 3)), leg.mask.view(np.uint8), leg.marks
    for pose in _poses(leg, rng, shape, 0.35 * harsh, pairs=cut_out and harsh):
        colour, alpha, inside, moved = (_warp(layer, pose, shape) for layer in layers)
        scene += alpha[..., None] * (colour - scene)
        mask |= inside > 0
        marks = np.where(inside > 0, moved, marks)
    return Scene(photograph(scene, rng, 1 if harsh else 0.4), mask, marks)


def _poses(
    leg: Scene, rng: np.random.Generator, shape: tuple[int, ...], close_up: float, pairs: bool
) -> list[np.ndarray]:
    """Affine maps from the leg's picture to the scene: one, or two for a pair of legs.

    A close-up is taken around the worst mark, so that the photo's label still holds.
    """
    points = np.argwhere(leg.mask)[:, ::-1]
    low, high = points.min(0), points.max(0)
    angle = rng.choice(4) * np.pi / 2 + rng.normal(0, 0.12) if rng.random() < 0.7 else rng.uniform(0, 2 * np.pi)
    turn = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    linear = turn @ np.diag([rng.choice([-1, 1]) * rng.uniform(0.8, 1.1), 1])
    centre, zoom = ((low + high) / 2, np.min(shape[::-1] / (np.abs(linear) @ (high - low + 1))) * rng.uniform(0.75, 1))
    if rng.random() < close_up and leg.marks.any():
        worst = np.argwhere(leg.marks == leg.marks.max())[:, ::-1]
        centre, zoom = worst[rng.integers(len(worst))] * 0.7 + worst.mean(0) * 0.3, zoom * rng.uniform(1.4, 3)
    middle = np.array(shape[::-1]) / 2
    poses = [np.column_stack([zoom * linear, middle - zoom * linear @ centre])]
    if pairs and rng.random() < 0.2:
        gap = (high - low)[0] * rng.uniform(0.7, 1.2)
        beside = np.array([[-1, rng.normal(0, 0.06), 2 * centre[0] + gap], [0, 1, 0], [0, 0, 1]])
        poses[0][:, 2] -= zoom * linear @ [gap * 0.4, 0]
        poses.insert(0, poses[0] @ beside)
    return poses


def _warp(layer: np.ndarray, pose: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    if layer.dtype == np.uint8:
        return cv2.warpAffine(layer, pose, shape[::-1], flags=cv2.INTER_NEAREST)
    if (zoom := np.sqrt(abs(np.linalg.det(pose[:, :2])))) < 0.7:
        layer = cv2.GaussianBlur(layer, (0, 0), 0.35 / zoom)
    return cv2.warpAffine(layer, pose, shape[::-1], flags=cv2.INTER_LINEAR)


def photograph(scene: np.ndarray, rng: np.random.Generator, strength: float = 1) -> np.ndarray:
    """Exposure, colour cast, saturation, contrast, focus and JPEG compression."""
    saturation = rng.uniform(0.75, 1.5) ** strength
    mixing = np.diag(np.exp(rng.normal(0, 0.05 * strength, 3) + rng.normal(-0.03, 0.1))) @ (
        saturation * np.eye(3) + (1 - saturation) / 3
    )
    pixels = cv2.transform(np.clip(scene, 0, None), mixing).clip(0, 255).astype(np.uint8)
    curve = (np.arange(256) / 255) ** np.exp(rng.normal(0, 0.17 * strength))
    curve += strength * rng.uniform(-0.1, 1) * (curve**2 * (3 - 2 * curve) - curve)
    pixels = cv2.LUT(pixels, np.rint(255 * curve).astype(np.uint8))
    size, focus = pixels.shape[1::-1], rng.random()
    if focus < 0.3:
        shrink = rng.uniform(0.5, 1) ** strength
        pixels = resize(resize(pixels, (int(size[0] * shrink), int(size[1] * shrink))), size)
    elif focus < 0.7:
        amount = strength * rng.uniform(0.2, 1.1)
        pixels = cv2.addWeighted(
            pixels, 1 + amount, cv2.GaussianBlur(pixels, (0, 0), rng.choice([1, 2, 4, 8])), -amount, 0
        )
    compressed = cv2.imencode(".jpg", pixels[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(55, 98))])[1]
    return cv2.imdecode(compressed, cv2.IMREAD_COLOR_RGB)
