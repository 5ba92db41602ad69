"""Composed training scenes: their labels have to be true of their pixels."""

import cv2
import numpy as np
import pytest

from cvi_batch.clinical import SEVERITIES, Concept, Surface
from cvi_batch.methods.deep_semantic.views import STORIES, leg_views
from cvi_batch.sources.people import PeopleFolder
from cvi_batch.synthetic.camera import shoot
from cvi_batch.synthetic.clothes import MOST_HIDDEN, dress
from cvi_batch.synthetic.ink import tattoo
from cvi_batch.synthetic.lesions import graft, wounds
from cvi_batch.synthetic.people import bare_legs
from cvi_batch.synthetic.scene import Scene
from cvi_batch.synthetic.veins import spider_veins, varicose_veins
from tests.helpers import drawn_people, leg


def marked_leg(band):
    return Scene.of(leg(band).pixels, leg(band).mask, leg(band).finding * np.uint8(band))


@pytest.fixture(scope="module")
def people(tmp_path_factory):
    return PeopleFolder.at(str(drawn_people(tmp_path_factory.mktemp("people"))))


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(
    ("draw", "concept"),
    [(wounds, Concept.ULCER), (spider_veins, Concept.RETICULAR), (varicose_veins, Concept.VARICOSE)],
)
def test_drawn_disease_is_marked_where_it_is_drawn_and_is_leg_skin(draw, concept, seed):
    healthy = marked_leg(1)
    ill = draw(healthy, np.random.default_rng(seed))
    change = np.abs(ill.pixels - healthy.pixels).max(2)
    assert change[ill.marks == concept.mark].mean() > 3 + 10 * change[ill.marks == Concept.NORMAL.mark].mean()
    np.testing.assert_array_equal(ill.skin, healthy.skin)


@pytest.mark.parametrize("seed", range(6))
def test_ink_and_clothes_leave_what_the_label_rests_on(people, seed):
    ill, rng = marked_leg(5), np.random.default_rng(seed)
    lesion = ill.marks == Concept.ULCER.mark
    np.testing.assert_allclose(tattoo(ill, people, rng).pixels[lesion], ill.pixels[lesion])
    assert (dress(ill, people, rng).marks == Concept.ULCER.mark).sum() >= (1 - MOST_HIDDEN) * lesion.sum()


@pytest.mark.filterwarnings("error")
def test_no_hand_is_drawn_from_the_skin_of_a_leg_that_is_all_bandage(people):
    wrapped = Scene.of(leg().pixels, leg().mask * Surface.DRESSING)
    for seed in range(25):
        assert np.isfinite(dress(wrapped, people, np.random.default_rng(seed)).pixels).all()


def test_a_leg_is_dressed_in_each_kind_of_thing(people):
    shown = {
        s for seed in range(25) for s in np.unique(dress(marked_leg(1), people, np.random.default_rng(seed)).surfaces)
    }
    assert shown >= {Surface.CLOTHING, Surface.LEGWEAR, Surface.FOOTWEAR, Surface.OTHER_SKIN}


def test_grafted_pigmentation_darkens_the_persons_own_skin_and_nothing_else(people):
    rng = np.random.default_rng(0)
    person = bare_legs(people, rng, 640)
    ill = graft(person, marked_leg(4), rng)
    darkening = ill.pixels.sum(2) / np.maximum(person.pixels.sum(2), 1)
    assert darkening[ill.marks == Concept.PIGMENTATION.mark].mean() < 0.8
    away = cv2.dilate(person.skin.view(np.uint8), np.ones((11, 11), np.uint8)) == 0
    np.testing.assert_allclose(ill.pixels[away], person.pixels[away])


@pytest.mark.parametrize("seed", range(30))
def test_the_camera_always_catches_the_worst_mark(seed):
    assert (
        shoot(marked_leg(5), np.random.default_rng(seed), 200, harsh=True, cut_out=True).marks.max()
        == Concept.ULCER.mark
    )


def test_people_and_legs_each_appear_with_every_label_and_their_marks_agree(people):
    labels = {True: set(), False: set()}
    for band in (1, 3, 4):
        views = leg_views(marked_leg(band), Concept.of_mark(band).severity, True, people, len(STORIES), band)
        for story, view in zip(STORIES, views, strict=True):
            labels[story.person].add(view.label)
            assert view.label == Concept.of_mark(max(view.annotation.merged().max(), 1)).severity
    assert labels == {True: set(SEVERITIES), False: set(SEVERITIES)}


@pytest.mark.parametrize(("label", "marks"), [("mild", None), ("left", leg(1).finding.view(np.uint8))])
def test_without_patch_labels_or_severities_no_view_changes_its_label(people, label, marks):
    views = list(leg_views(Scene.of(leg(1).pixels, leg(1).mask, marks), label, True, people, 10, 0))
    assert {view.label for view in views} == {label}
    assert max(view.annotation.merged().max() for view in views) == (0 if marks is None else Concept.NORMAL.mark)
