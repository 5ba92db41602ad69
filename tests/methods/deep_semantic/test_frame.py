"""Framing a leg, and pinning its grid."""

from dataclasses import replace
from itertools import pairwise

import cv2
import numpy as np
import pytest

from cvi_batch.features.backbone import WIDTH
from cvi_batch.imaging.photo import Annotation
from cvi_batch.methods.deep_semantic import seeing
from cvi_batch.methods.deep_semantic.frame import Framing, frame, small_mask
from cvi_batch.synthetic.backdrops import backdrop
from cvi_batch.synthetic.camera import shoot
from cvi_batch.synthetic.scene import Scene
from tests.helpers import leg


@pytest.mark.parametrize("turned", [True, False])
@pytest.mark.parametrize("seed", range(6))
def test_patch_labels_follow_the_lesion_through_a_scene_and_its_frame(seed, turned):
    pixels = np.where(leg(5).finding[..., None], np.uint8([20, 20, 230]), leg(5).pixels)
    scene = shoot(
        Scene.of(pixels, leg(5).mask, leg(5).finding * np.uint8(5)),
        np.random.default_rng(seed),
        700,
        harsh=True,
        cut_out=True,
    )
    framed = frame(scene.pixels, small_mask(scene.leg, scene.size), Framing(14, (320, 410), 500, turned))
    marked = Annotation.painted(scene.marks).marks(14, framed.boxes) == 5
    colours = cv2.resize(framed.pixels, framed.wanted.shape[::-1], interpolation=cv2.INTER_AREA)[framed.wanted]
    assert marked.sum() > 3
    assert (colours[marked, 2] > colours[marked, 0]).mean() > 0.8


@pytest.mark.parametrize("change", [np.rot90, np.fliplr, np.flipud])
def test_a_turned_or_mirrored_leg_is_stood_upright_the_same(change):
    first, second = (
        frame(
            turn(leg(3).pixels).copy(),
            small_mask(mask := turn(leg(3).mask), mask.shape[::-1]),
            Framing(14, (320, 410), 500, True),
        )
        for turn in (np.asarray, change)
    )
    assert np.abs(first.pixels.astype(int) - second.pixels).mean() < 1


PINNED = Framing(14, (230, 230), 500, turned=False)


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
