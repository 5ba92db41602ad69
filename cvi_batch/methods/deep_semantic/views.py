"""Training views of a labelled leg."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from cvi_batch.clinical import SEVERITIES, Concept
from cvi_batch.imaging.photo import Annotation, Photo
from cvi_batch.methods.abilities import View
from cvi_batch.synthetic.camera import shoot
from cvi_batch.synthetic.clothes import dress
from cvi_batch.synthetic.ink import tattoo
from cvi_batch.synthetic.lesions import graft, wounds
from cvi_batch.synthetic.people import People, bare_legs
from cvi_batch.synthetic.scene import Scene
from cvi_batch.synthetic.subjects import other_skin
from cvi_batch.synthetic.veins import spider_veins, varicose_veins

SIDE = 640


@dataclass(frozen=True)
class Story:
    harsh: bool = True  # with other skin, harder light and closer framing
    person: bool = False  # a healthy person stands in for the leg
    grafted: bool = False  # the person is given the leg's marked skin
    disease: Callable[[Scene, np.random.Generator], Scene] | None = None  # drawn on top


GENTLE, HARSH = Story(harsh=False), Story()
# A leg's views take these in turn, so the first few have to stand on their own.
STORIES = (
    HARSH,
    GENTLE,
    Story(disease=wounds),
    Story(person=True),
    HARSH,
    GENTLE,
    Story(person=True, disease=wounds),
    Story(disease=varicose_veins),
    Story(disease=spider_veins),
    Story(person=True, grafted=True),
    HARSH,
    GENTLE,
    Story(person=True, disease=wounds),
    Story(person=True),
    HARSH,
    GENTLE,
    GENTLE,
    HARSH,
    Story(person=True, disease=wounds),
    GENTLE,
)


def leg_views(leg: Scene, label: str, cut_out: bool, people: People, count: int, seed: int) -> Iterator[View]:
    """A `cut_out` leg is dressed and moved to other backgrounds. Any other keeps its own."""
    # Adding or taking away disease needs patch labels to say where, and a severity to say what it comes to.
    may_change = label in SEVERITIES and leg.marks.any()
    for number in range(count):
        rng = np.random.default_rng([seed, number])
        story = STORIES[number % len(STORIES)]
        if story.harsh and not may_change:
            story = HARSH
        if story.person and (person := bare_legs(people, rng, SIDE)):
            yield _person_view(story, person, leg, people, rng)
        else:
            yield _leg_view(story, leg, label, cut_out, people, rng)


def _leg_view(story: Story, leg: Scene, label: str, cut_out: bool, people: People, rng: np.random.Generator) -> View:
    annotated = leg.marks.any()  # without marks, ink or clothes could hide what the label rests on
    if story.harsh:
        leg = other_skin(leg, rng)
    if story.harsh and annotated and rng.random() < 0.12:
        leg = tattoo(leg, people, rng)
    if story.disease:
        leg = story.disease(leg, rng)
    if cut_out and annotated and rng.random() < 0.3:
        leg = dress(leg, people, rng)
    return _view(shoot(leg, rng, SIDE, harsh=story.harsh, cut_out=cut_out, people=people), label, story)


def _person_view(story: Story, person: Scene, leg: Scene, people: People, rng: np.random.Generator) -> View:
    person = other_skin(person, rng, 0.4)
    if story.grafted and leg.marks.max() > Concept.NORMAL.mark:
        person = graft(person, leg, rng)
    if rng.random() < 0.06:
        person = tattoo(person, people, rng)
    if story.disease:
        person = story.disease(person, rng)
    scene = shoot(person, rng, SIDE, harsh=rng.random() < 0.4, cut_out=rng.random() < 0.3, people=people)
    return _view(scene, "mild", story)


def _view(scene: Scene, label: str, story: Story) -> View:
    """Disease that was added raises the label, if the camera caught it."""
    if (story.disease or story.grafted) and scene.marks.any():
        label = max(label, Concept.of_mark(scene.marks.max()).severity, key=SEVERITIES.index)
    return View(Photo(scene.pixels, scene.leg, composed=True), Annotation.painted(scene.marks), label)
