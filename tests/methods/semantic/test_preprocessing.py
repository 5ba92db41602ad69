"""From a photo to the canvas that `semantic` describes."""

import cv2
import numpy as np
import pytest

from cvi_batch.errors import Rejected
from cvi_batch.imaging.photo import Annotation, Photo
from cvi_batch.methods.semantic import Semantic
from cvi_batch.methods.semantic.grey_world import grey_world
from tests.helpers import leg, wall


@pytest.mark.parametrize(
    ("pixels", "reason"),
    [
        (lambda: wall((200, 160, 140)), "no_leg"),
        (lambda: wall((0, 0, 0)), "no_leg"),
        (lambda: cv2.circle(wall((245, 245, 245)), (300, 350), 200, (210, 160, 140), -1), "no_leg"),
        (lambda: leg().pixels[..., ::-1].copy(), "no_leg"),
        (lambda: np.zeros((1, 1, 3), np.uint8), "no_leg"),
        (lambda: np.hstack([leg().pixels, leg(5).pixels]), "several_shapes"),
        (lambda: leg().pixels[::6, ::6].copy(), "too_small"),
        (lambda: leg().pixels // 7, "too_dark"),
        (
            lambda: leg().on(cv2.resize(np.random.default_rng(0).integers(0, 255, (9, 9, 3), np.uint8), (600, 700))),
            "busy_background",
        ),
    ],
)
def test_a_photo_with_no_usable_leg_is_rejected(pixels, reason):
    with pytest.raises(Rejected) as caught:
        Semantic().describe(Photo(pixels()))
    assert caught.value.reason == reason


@pytest.mark.parametrize("turns", [0, 1, 3])
def test_patch_labels_follow_the_leg_onto_the_canvas(turns):
    pixels = np.rot90(leg(5).on(wall((60, 110, 170))), turns).copy()
    painted = np.rot90(np.pad(leg(5).finding, ((0, 0), (175, 175))), turns).astype(np.uint8) * 5
    description = Semantic().describe(Photo(pixels))
    kept = description.kept[0]
    ulcer = Annotation.painted(painted).marks(15, description.boxes[0, kept]) == 5
    redness = description.features[0, kept, Semantic().layout.features.index("cr_mean")]
    assert ulcer.sum() > 5
    assert redness[ulcer].min() > np.quantile(redness[~ulcer], 0.95)


def test_grey_world_removes_a_cast_and_ignores_the_fill():
    cast = (leg().pixels * np.array([0.7, 0.9, 0.8])).round().astype(np.uint8)
    plain, corrected = grey_world(leg().pixels, leg().mask), grey_world(cast, leg().mask)
    assert np.abs(plain.astype(int) - corrected).max() <= 2
    np.testing.assert_allclose(plain[leg().mask].mean(0), 150, atol=0.5)
