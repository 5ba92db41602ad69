"""The bundled `cvi-deep` on drawn pictures of what else is in a photo, and the steadiness of its answer."""

from dataclasses import replace
from itertools import pairwise

import cv2
import numpy as np
import pytest
from threadpoolctl import threadpool_limits

import cvi_batch
from cvi_batch.clinical import ULCER
from cvi_batch.errors import Rejected
from cvi_batch.features.backbone import WIDTH
from cvi_batch.imaging.photo import Photo
from cvi_batch.methods.deep_semantic import seeing
from cvi_batch.methods.deep_semantic.frame import Framing, frame, small_mask
from cvi_batch.storage.model import load_model
from cvi_batch.synthetic import skin
from cvi_batch.synthetic.backdrops import backdrop
from cvi_batch.synthetic.hands import draw_hand
from cvi_batch.synthetic.ink import tattoo
from cvi_batch.synthetic.lesions import wounds
from cvi_batch.synthetic.scene import Scene
from tests.helpers import folder_of, leg, scores, uploads

HEALTHY = Scene.of(leg().pixels, leg().mask)
PINNED = Framing(14, (230, 230), 500, turned=False)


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
        deep.grade(photo(pixels()))
    assert caught.value.reason == reason


def largest(change):
    """Of several drawings on a healthy leg, the one that leaves least skin."""
    return min((change(np.random.default_rng(seed)) for seed in range(5)), key=lambda scene: scene.skin.sum())


@pytest.mark.parametrize(
    ("change", "reason"),
    [(lambda rng: tattoo(HEALTHY, (), rng), "tattoo"), (lambda rng: skin.dressing(HEALTHY, rng), "bandaged")],
)
def test_ink_and_dressings_go_to_review_and_are_no_ulcer(deep, change, reason):
    _, prediction = deep.grade(photo(on_white(largest(change))))
    assert (prediction.review.code, prediction.findings["share_ulcer"]) == (reason, 0)


@pytest.mark.parametrize("seed", range(3))
def test_a_wound_is_an_ulcer_and_is_what_the_overlay_shows(deep, seed):
    wounded = wounds(HEALTHY, np.random.default_rng(seed))
    description, prediction = deep.grade(photo(wounded.pixels))
    boxes = description.boxes[0, prediction.counted[0] == ULCER] * np.tile(wounded.size, 2)
    x, y = ((boxes[:, :2] + boxes[:, 2:]) / 2).clip(0, np.array(wounded.size) - 1).astype(int).T
    near_wound = cv2.dilate(wounded.marks, np.ones((61, 61), np.uint8)) > 0
    assert prediction.findings["band"] == "ulcer"
    assert near_wound[y, x].mean() > 0.7


@pytest.mark.parametrize("cut", [(3, 3), (0, 7), (11, 0)])
def test_cutting_an_edge_off_leaves_the_cells_where_they_were(cut):
    room = backdrop(np.random.default_rng(4), (760, 500)).clip(0, 255).astype(np.uint8)
    pixels, mask = leg(3).on(room), np.pad(leg(3).mask, ((30, 30), (125, 125)))

    def corners(top, left):
        size = 500 - left, 760 - top
        framed = frame(pixels[top:, left:].copy(), small_mask(mask[top:, left:], size), PINNED)
        return framed.boxes[:, :2] * size + (left, top)

    distances = np.linalg.norm(corners(0, 0)[:, None] - corners(*cut), axis=2)
    assert np.median(distances.min(1)) < 0.5


class MeanColours:
    """A backbone whose token is its patch's mean level, which a mirror does not change."""

    def tokens(self, pixels, wanted, depths):
        levels = pixels.reshape(len(wanted), 14, -1, 14, 3).mean((1, 3, 4))[wanted]
        return np.repeat(levels[:, None], WIDTH * len(depths), axis=1)


def test_two_looks_are_the_same_pair_on_either_side_of_a_change_of_size():
    def looks(scale):
        mask = small_mask(leg(3).mask, (250, 700))
        frames = (frame(leg(3).pixels, mask, PINNED, scale, second) for second in (False, True))
        return [(framed.pixels.tobytes(), framed.mirrored) for framed in frames]

    taken = [looks(scale) for scale in np.linspace(0.8, 1, 20)]
    changes = [(before, after) for before, after in pairwise(taken) if before[0] != after[0]]
    assert changes
    assert all(before == after[::-1] for before, after in changes)
    assert all(first[1] != second[1] for first, second in taken)


def test_a_mirrored_look_gives_each_patch_its_own_token():
    framed = frame(leg(5).pixels, small_mask(leg(5).mask, (250, 700)), PINNED)
    plain, mirrored = (seeing.run_backbone(replace(framed, mirrored=m), MeanColours(), [6])[6] for m in (False, True))
    np.testing.assert_allclose(plain, mirrored)


@pytest.mark.parametrize(("settled", "looks"), [(0, 1), (1, 2)])
def test_grading_leaves_out_only_the_look_that_a_stored_photo_would_not_use(deep, settled, looks):
    thresholds = deep.method.thresholds.model_copy(update={"settled": settled, "ulcer_margin": 0})
    method, picture = deep.method.model_copy(update={"thresholds": thresholds}), photo(leg(3).pixels)
    description, graded = method.grade(deep.arrays, picture, deep.classes)
    stored = method.predict(deep.arrays, method.describe(picture), deep.classes)
    assert (len(method.looks(description)), graded.findings) == (looks, stored.findings)
    np.testing.assert_array_equal(graded.probabilities, stored.probabilities)


@pytest.mark.parametrize("threads", [1, 4])
def test_explain_gives_exactly_the_row_that_score_gives(backbone, tmp_path, threads):
    source = folder_of(tmp_path / "in", uploads(5) | {"bad.jpg": b"?"})
    cvi_batch.score(source, tmp_path / "out")
    for image, row in scores(tmp_path / "out").items():
        with threadpool_limits(threads):
            explained = cvi_batch.explain(source / image, tmp_path / "page.html")
        assert set(row) - set(explained) == {"source", "run_id"}
        for name, value in explained.items():
            assert value == (float(row[name]) if isinstance(value, float) else row[name] or None), name
