"""Parts of real people, cut from full-length photos whose surfaces are outlined."""

from collections.abc import Callable, Sequence

import cv2
import numpy as np

from cvi_batch.clinical import Concept, Surface
from cvi_batch.imaging.photo import resize, resize_marks
from cvi_batch.synthetic.scene import Scene

type People = Sequence[Scene]  # standing, with healthy legs. A sequence may read each one only when it is asked for
TRIES = 30
BARE = 0.08  # of a whole person: with this much leg skin, the shins show


def anyone(people: People, rng: np.random.Generator) -> Scene:
    return people[int(rng.integers(len(people)))]


def someone(people: People, rng: np.random.Generator, wanted: Callable[[Scene], bool]) -> Scene | None:
    candidates = (anyone(people, rng) for _ in range(TRIES if people else 0))
    return next(filter(wanted, candidates), None)


def has_bare_legs(person: Scene) -> bool:
    return bool(person.skin.sum() > BARE * np.count_nonzero(person.surfaces))


def part(person: Scene, top: float, bottom: float, height: int) -> Scene:
    """The person between two shares of their height, with what lies around, enlarged to `height` px."""
    rows = np.flatnonzero(person.surfaces.any(1))
    first, last = (int(np.clip(rows[0] + share * len(rows), 0, person.shape[0])) for share in (top, bottom))
    columns = np.flatnonzero(person.surfaces[first:last].any(0))
    middle = int(columns.mean()) if len(columns) else person.shape[1] // 2
    reach = int(0.45 * (last - first))
    return enlarged(person[np.s_[first:last, max(middle - reach, 0) : middle + reach]], height)


def enlarged(scene: Scene, height: int) -> Scene:
    size = max(round(scene.shape[1] * height / scene.shape[0]), 1), height
    pixels = resize(scene.pixels, size).clip(0, 255)
    return Scene(pixels, resize_marks(scene.surfaces, size), resize_marks(scene.marks, size))


def bare_legs(people: People, rng: np.random.Generator, height: int) -> Scene | None:
    """Someone's healthy legs, from about the hem to the ground."""
    if not (person := someone(people, rng, has_bare_legs)):
        return None
    legs = part(person, rng.uniform(0.42, 0.68), rng.uniform(0.92, 1.06), height)
    if legs.skin.mean() < 0.03:
        return None
    return Scene(legs.pixels, legs.surfaces, legs.skin * np.uint8(Concept.NORMAL.mark))


def piece(person: Scene, wanted: np.ndarray, rng: np.random.Generator, margin: float = 0) -> Scene | None:
    """One of the larger connected shapes of `wanted`. Everything else around it is labelled as background."""
    _, numbers, boxes, _ = cv2.connectedComponentsWithStats(wanted.view(np.uint8))
    large = np.flatnonzero(boxes[1:, cv2.CC_STAT_AREA] > wanted.size / 1200) + 1
    if not len(large):
        return None
    number = rng.choice(large)
    left, top, width, height = boxes[number, :4]
    reach = int(margin * max(width, height))
    alone = Scene(person.pixels, person.surfaces * (numbers == number), person.marks)
    return alone[np.s_[max(top - reach, 0) : top + height + reach, max(left - reach, 0) : left + width + reach]]


def hand_or_arm(person: Scene, rng: np.random.Generator, margin: float = 0) -> Scene | None:
    rows = np.flatnonzero(person.surfaces.any(1))
    skin = person.showing(Surface.OTHER_SKIN)
    skin[: rows[0] + int(len(rows) * rng.uniform(0.28, 0.45))] = False
    return piece(person, skin, rng, margin)
