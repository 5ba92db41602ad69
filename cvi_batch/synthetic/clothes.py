"""Real hems, shoes and socks, and a hand, put onto an upright cut-out leg."""

import cv2
import numpy as np

from cvi_batch.clinical import Concept, Surface
from cvi_batch.imaging.photo import resize
from cvi_batch.synthetic.backdrops import cloth
from cvi_batch.synthetic.hands import draw_hand
from cvi_batch.synthetic.people import People, anyone, hand_or_arm, has_bare_legs, piece, someone
from cvi_batch.synthetic.scene import Scene, moving, noise, roundness, soft, spot_on, turning

MOST_HIDDEN = 0.25  # of the worst marks. With more, the leg's label might not hold


def dress(leg: Scene, people: People, rng: np.random.Generator) -> Scene:
    """Some of a sock, a shoe, a hem and a hand, on a canvas that is wide enough for them."""
    room = leg.shape[0] // 8
    leg = leg.warped(np.array([[1.0, 0, room], [0, 1, room]]), (leg.shape[0] + 2 * room, leg.shape[1] + 2 * room))
    worst = leg.marks == max(leg.marks.max(), Concept.RETICULAR.mark)
    for put_on, chance in ((_sock, 0.25), (_shoe, 0.6), (_hem, 0.7), (_hand, 0.25)):
        if rng.random() < chance and (garment := put_on(leg, people, rng)):
            dressed = leg.under(garment, soft(_without_fringe(garment.surfaces > 0), 1))
            shows_the_worst = (worst & ~dressed.skin).sum() <= MOST_HIDDEN * worst.sum()
            is_mostly_bare = dressed.skin.sum() > leg.skin.sum() / 2
            if shows_the_worst and is_mostly_bare:
                leg = dressed
    return leg


def _without_fringe(mask: np.ndarray) -> np.ndarray:
    return cv2.erode(mask.view(np.uint8), np.ones((3, 3), np.uint8))


def _across(leg: Scene, share: float) -> tuple[np.ndarray, int]:
    """The middle and the width of the leg, this share of the way down."""
    mask = leg.leg
    rows = np.flatnonzero(mask.any(1))
    row = rows[int(share * (len(rows) - 1))]
    columns = np.flatnonzero(mask[row])
    return np.array([columns.mean(), row]), len(columns)


def _sock(leg: Scene, people: People, rng: np.random.Generator) -> Scene:
    fabric = cloth(rng, leg.shape)
    if people and rng.random() < 0.6:
        person = anyone(people, rng)
        if garment := piece(person, person.showing(Surface.CLOTHING, Surface.LEGWEAR), rng):
            height, width = garment.shape
            middle = garment.pixels[height // 4 : height - height // 4, width // 3 : width - width // 3]
            fabric = resize(middle, leg.size)
    cuff = _across(leg, rng.uniform(0.65, 0.9))[0][1]
    below = np.arange(leg.shape[0])[:, None] + 5 * noise(rng, leg.shape, 80) > cuff
    light = 0.6 + 0.4 * np.sqrt(roundness(leg.leg))
    covered = below & (soft(leg.leg, 3) > 0.1)
    return Scene.of(fabric * light[..., None], covered * Surface.LEGWEAR)


def _shoe(leg: Scene, people: People, rng: np.random.Generator) -> Scene | None:
    person = someone(people, rng, has_bare_legs)
    if not person or not (shoe := piece(person, person.showing(Surface.FOOTWEAR), rng)):
        return None
    ankle, width = _across(leg, rng.uniform(0.8, 0.93))
    opening = np.flatnonzero(shoe.surfaces[shoe.shape[0] // 4])
    zoom = min(width * rng.uniform(1, 1.3) / len(opening), 2.2 * width / shoe.shape[1])
    return shoe.warped(moving(np.array([opening.mean(), 0]), ankle, zoom * np.eye(2)), leg.shape)


def _hem(leg: Scene, people: People, rng: np.random.Generator) -> Scene | None:
    if not (person := someone(people, rng, has_bare_legs)):
        return None
    rows = np.flatnonzero(person.skin.any(1))
    edge = rows[len(rows) // 20]  # where the legs come out of the clothes
    columns = np.flatnonzero(person.skin[edge])
    knee, width = _across(leg, rng.uniform(0.08, 0.35))
    zoom = width * rng.uniform(1, 1.6) / max(float(np.ptp(columns)), person.shape[1] / 8)
    clothes = Scene(person.pixels, person.surfaces * person.showing(Surface.CLOTHING, Surface.LEGWEAR), person.marks)
    clothes = clothes[np.s_[: edge + person.shape[0] // 20, :]]
    return clothes.warped(moving(np.array([columns.mean(), edge]), knee, zoom * np.eye(2)), leg.shape)


def _hand(leg: Scene, people: People, rng: np.random.Generator) -> Scene | None:
    if not (spot := spot_on(leg.skin, rng, highest=0)):  # a dressing can cover it all
        return None
    real = hand_or_arm(anyone(people, rng), rng) if people and rng.random() < 0.5 else None
    hand = real or draw_hand(leg, rng)
    zoom = spot.half_width * rng.uniform(3, 4.5) / max(hand.shape)
    fingertips = np.array([0.5, 0.85]) * hand.shape[::-1]
    return hand.warped(moving(fingertips, spot.centre, zoom * turning(rng.normal(0, 1))), leg.shape)
