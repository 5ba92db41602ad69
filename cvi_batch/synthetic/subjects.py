"""What is in front of the camera in a training scene.

Whatever marks a source, such as blur, shoes or sunlight, has to appear with every label, or a model learns the
source. So the hospital's legs are dressed and put in the street, and people in the street are given disease.
"""

import numpy as np

from cvi_batch.clinical import Surface
from cvi_batch.synthetic import skin
from cvi_batch.synthetic.drawing import draw_leg
from cvi_batch.synthetic.hands import draw_hand
from cvi_batch.synthetic.people import People, anyone, enlarged, hand_or_arm, has_bare_legs, part, someone
from cvi_batch.synthetic.scene import Scene


def other_skin(leg: Scene, rng: np.random.Generator, strength: float = 1) -> Scene:
    """The same leg as someone else might have it. `strength` scales the chance of each change."""
    if rng.random() < 0.35 * strength:
        leg = skin.hair(leg, rng)
    if rng.random() < 0.45 * strength:
        leg = skin.tone(leg, rng, rng.uniform(0, 1.25))
    if rng.random() < 0.5 * strength:
        leg = skin.side_light(leg, rng)
    return leg


def covered_legs(people: People, rng: np.random.Generator, height: int) -> Scene | None:
    person = someone(people, rng, lambda person: not has_bare_legs(person))
    return person and part(person, rng.uniform(0.4, 0.72), rng.uniform(0.9, 1.06), height)


def upper_body(people: People, rng: np.random.Generator, height: int) -> Scene | None:
    """From a face alone to everything above the hips."""
    return part(anyone(people, rng), rng.uniform(-0.08, 0.02), rng.uniform(0.13, 0.5), height) if people else None


def hand(leg: Scene, people: People, rng: np.random.Generator, height: int) -> Scene:
    """A cut-out hand or arm: a real one, enlarged, or one drawn in the skin of a leg."""
    if people and rng.random() < 0.45 and (real := hand_or_arm(anyone(people, rng), rng, margin=0.1)):
        return enlarged(real, height)
    return draw_hand(other_skin(leg, rng), rng)


def drawn_leg(rng: np.random.Generator) -> Scene:
    leg = draw_leg(band=int(rng.integers(1, 6)), seed=int(rng.integers(10**6, 10**9)))  # seeds that no demo uses
    return Scene.of(leg.pixels, leg.mask)


def nobody(height: int) -> Scene:
    """A cut-out of nothing, which leaves the backdrop."""
    return Scene.of(np.zeros((height, height, 3)), np.full((height, height), Surface.BACKGROUND))
