"""Photograph a subject: in another place, pose and light, as a camera would record it."""

from dataclasses import replace

import cv2
import numpy as np

from cvi_batch.imaging.photo import resize, size_of
from cvi_batch.synthetic.backdrops import backdrop
from cvi_batch.synthetic.people import People, anyone
from cvi_batch.synthetic.scene import Scene, log_uniform, moving, turning, warp


def shoot(
    subject: Scene, rng: np.random.Generator, side: int, *, harsh: bool, cut_out: bool, people: People = ()
) -> Scene:
    """A photo `side` px long, in 8 bits. A `harsh` one may be a close-up or show the subject twice.

    A subject that is not `cut_out` keeps its own surroundings. The streets of `people` are among the backdrops.
    """
    linear = _turn(rng)
    short = int(side * rng.uniform(0.55, 1))
    is_lying = abs(linear[0, 1]) > abs(linear[1, 1])
    camera_follows = rng.random() < 0.8  # people mostly turn the camera the way that the leg lies
    shape = (short, side) if is_lying == camera_follows else (side, short)
    if cut_out:
        subject = _exposed(subject)
        # A cut-out's outermost pixels are part background.
        opaque = cv2.erode(np.minimum(subject.surfaces, 1), np.ones((5, 5), np.uint8))
    else:
        opaque = np.ones(subject.shape, np.uint8)
    opacity = cv2.blur(opaque.astype(np.float32), (3, 3))
    scene = Scene.of(_behind(rng, shape, people), np.zeros(shape))
    for pose in _poses(subject, rng, shape, linear, harsh=harsh, cut_out=cut_out):
        scene = scene.under(subject.warped(pose, shape), warp(opacity, pose, shape))
    return replace(scene, pixels=photograph(scene.pixels, rng, 1 if harsh else 0.4))


def _turn(rng: np.random.Generator) -> np.ndarray:
    """Most photos are upright, and most others are turned by a right angle."""
    quarters = rng.choice([0, 1, 2, 3, rng.uniform(0, 4)], p=(0.61, 0.08, 0.08, 0.08, 0.15))
    angle = quarters * np.pi / 2 + rng.normal(0, 0.1)
    stretch = rng.choice([-1, 1]) * rng.uniform(0.8, 1.1)  # across the leg. A negative one is a mirror
    return turning(angle) @ np.diag([stretch, 1])


def _exposed(subject: Scene) -> Scene:
    """Cameras expose for the subject, so it is seldom burnt out or lost in shadow."""
    some = subject[np.s_[::4, ::4]]
    lit = some.pixels[some.leg if some.leg.any() else some.surfaces > 0]
    bright = np.quantile(lit.max(1), 0.9) if len(lit) else 128
    return replace(subject, pixels=subject.pixels * np.float32(np.clip(bright, 100, 230) / max(bright, 1)))


def _behind(rng: np.random.Generator, shape: tuple[int, ...], people: People) -> np.ndarray:
    if not people or rng.random() > 0.2:
        return backdrop(rng, shape)
    person = anyone(people, rng)
    columns = np.flatnonzero(person.surfaces.any(0))
    beside = max(person.pixels[:, : columns[0] + 1], person.pixels[:, columns[-1] :], key=np.size)
    top = int(len(beside) * rng.uniform(0.3, 0.7))
    return resize(np.ascontiguousarray(beside[top:]), (shape[1], shape[0]))


def _poses(
    subject: Scene, rng: np.random.Generator, shape: tuple[int, ...], linear: np.ndarray, *, harsh: bool, cut_out: bool
) -> list[np.ndarray]:
    """Affine maps from the subject's picture to the scene: one, or two for a pair of legs."""
    whole = subject.leg if subject.leg.any() else subject.surfaces > 0
    left, top, width, height = cv2.boundingRect(whole.view(np.uint8)) if cut_out else (0, 0, *subject.shape[::-1])
    centre = np.array([left + width / 2, top + height / 2])
    zoom = np.min(shape[::-1] / (np.abs(linear) @ (width + 1, height + 1)))
    zoom *= rng.uniform(0.7, 1.05) if cut_out else rng.uniform(1, 1.25)
    middle = np.array(shape[::-1]) / 2
    if harsh and rng.random() < 0.35 and subject.marks.any():
        # A close-up is taken around the worst mark, so that the photo's label still holds.
        worst = np.argwhere(subject.marks == subject.marks.max())[:, ::-1]
        zoom *= log_uniform(rng, 1.3, 4.5 if cut_out else 2.5)
        return [moving(worst[rng.integers(len(worst))], middle * rng.uniform(0.75, 1.25, 2), zoom * linear)]
    pose = moving(centre, middle, zoom * linear)
    has_room_for_two = cut_out and width < height / 2.2
    is_pair = harsh and has_room_for_two and rng.random() < 0.3
    if not is_pair:
        return [pose]
    gap = width * rng.uniform(0.7, 1.2)
    beside = np.array([[-1, rng.normal(0, 0.06), 2 * centre[0] + gap], [0, 1, 0], [0, 0, 1]])
    pose[:, 2] -= zoom * linear @ [gap * 0.4, 0]
    return [pose @ beside, pose]


def photograph(scene: np.ndarray, rng: np.random.Generator, strength: float = 1) -> np.ndarray:
    """The scene in 8 bits, with what a camera adds. A `strength` of 0 would be a faithful one."""
    pixels = _coloured(scene, rng, strength)
    pixels = _contrasted(pixels, rng, strength)
    pixels = _focused(pixels, rng, strength)
    compressed = cv2.imencode(".jpg", pixels[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(55, 98))])[1]
    return cv2.imdecode(compressed, cv2.IMREAD_COLOR_RGB)


def _coloured(scene: np.ndarray, rng: np.random.Generator, strength: float) -> np.ndarray:
    saturation = rng.uniform(0.75, 1.5) ** strength
    cast = rng.normal(0, 0.05 * strength, 3)
    exposure = rng.normal(-0.03, 0.1)
    mixing = np.diag(np.exp(cast + exposure)) @ (saturation * np.eye(3) + (1 - saturation) / 3)
    return cv2.transform(np.clip(scene, 0, None), mixing).clip(0, 255).astype(np.uint8)


def _contrasted(pixels: np.ndarray, rng: np.random.Generator, strength: float) -> np.ndarray:
    gamma = np.exp(rng.normal(0, 0.17 * strength))
    curve = (np.arange(256) / 255) ** gamma
    s_curve = curve**2 * (3 - 2 * curve)
    curve += strength * rng.uniform(-0.1, 1) * (s_curve - curve)
    return cv2.LUT(pixels, np.rint(255 * curve).astype(np.uint8))


def _focused(pixels: np.ndarray, rng: np.random.Generator, strength: float) -> np.ndarray:
    """Softened, sharpened, or left alone."""
    chance = rng.random()
    if chance < 0.3:
        width, height = size_of(pixels)
        shrink = rng.uniform(0.5, 1) ** strength
        return resize(resize(pixels, (int(width * shrink), int(height * shrink))), (width, height))
    if chance < 0.7:
        amount = strength * rng.uniform(0.2, 1.1)
        blurred = cv2.GaussianBlur(pixels, (0, 0), rng.choice([1, 2, 4, 8]))
        return cv2.addWeighted(pixels, 1 + amount, blurred, -amount, 0)
    return pixels
