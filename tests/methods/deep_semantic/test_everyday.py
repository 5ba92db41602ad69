"""The bundled `cvi-deep` on drawn pictures of what else is in a photo."""

import cv2
import numpy as np
import pytest

from cvi_batch.clinical import Concept
from cvi_batch.errors import Rejected
from cvi_batch.imaging.photo import Photo
from cvi_batch.storage.model import load_model
from cvi_batch.synthetic import skin
from cvi_batch.synthetic.backdrops import backdrop
from cvi_batch.synthetic.hands import draw_hand
from cvi_batch.synthetic.ink import tattoo
from cvi_batch.synthetic.lesions import wounds
from cvi_batch.synthetic.scene import Scene
from tests.helpers import leg

HEALTHY = Scene.of(leg().pixels, leg().mask)


@pytest.fixture(scope="module")
def deep(backbone):
    return load_model("cvi-deep")


def photo(pixels):
    return Photo(np.ascontiguousarray(pixels.clip(0, 255), np.uint8))


def on_white(scene):
    return np.pad(np.where(scene.surfaces[..., None] > 0, scene.pixels, 255), ((0, 40), (90, 90), (0, 0)), "maximum")


@pytest.mark.parametrize(
    ("pixels", "reason"),
    [
        (lambda: backdrop(np.random.default_rng(1), (500, 400)), "no_leg"),
        (lambda: on_white(draw_hand(HEALTHY, np.random.default_rng(0))), "no_leg"),
        (lambda: leg().pixels // 10, "too_dark"),
        (lambda: leg().pixels[::7, ::7], "too_small"),
        (lambda: cv2.GaussianBlur(leg(3).pixels, (0, 0), 6), "too_blurred"),
    ],
)
def test_an_unusable_photo_is_rejected_with_its_cause(deep, pixels, reason):
    with pytest.raises(Rejected) as caught:
        deep.assess(photo(pixels()))
    assert caught.value.reason == reason


def largest(change):
    """Of several drawings on a healthy leg, the one that leaves least skin."""
    return min((change(np.random.default_rng(seed)) for seed in range(5)), key=lambda scene: scene.skin.sum())


@pytest.mark.parametrize(
    ("change", "reason"),
    [(lambda rng: tattoo(HEALTHY, (), rng), "tattoo"), (lambda rng: skin.dressing(HEALTHY, rng), "bandaged")],
)
def test_ink_and_dressings_go_to_review_and_are_no_ulcer(deep, change, reason):
    _, prediction = deep.assess(photo(on_white(largest(change))))
    assert (prediction.review, prediction.findings["share_ulcer"]) == (reason, 0)


@pytest.mark.parametrize("seed", range(3))
def test_a_wound_is_an_ulcer_and_is_what_the_overlay_shows(deep, seed):
    wounded = wounds(HEALTHY, np.random.default_rng(seed))
    description, prediction = deep.assess(photo(wounded.pixels))
    boxes = description.boxes[0, prediction.counted[0] == Concept.ULCER] * np.tile(wounded.size, 2)
    x, y = ((boxes[:, :2] + boxes[:, 2:]) / 2).clip(0, np.array(wounded.size) - 1).astype(int).T
    near_wound = cv2.dilate(wounded.marks, np.ones((61, 61), np.uint8)) > 0
    assert prediction.findings["band"] == "ulcer"
    assert near_wound[y, x].mean() > 0.7


@pytest.mark.parametrize(("settled", "looks"), [(0, 1), (1, 2)])
def test_grading_leaves_out_only_the_look_that_a_stored_photo_would_not_use(deep, settled, looks):
    thresholds = deep.method.thresholds.model_copy(update={"settled": settled, "ulcer_margin": 0})
    method, picture = deep.method.model_copy(update={"thresholds": thresholds}), photo(leg(3).pixels)
    description, graded = method.grade(deep.fitted, picture, deep.classes)
    stored = method.predict(deep.fitted, method.describe(picture), deep.classes)
    assert (len(method.looks(description)), graded.findings) == (looks, stored.findings)
    np.testing.assert_array_equal(graded.probabilities, stored.probabilities)
