"""Finding a leg on a plain background, and the patch grid over it."""

import numpy as np
import pytest

from cvi_batch.imaging.canvas import place
from cvi_batch.imaging.grid import Grid
from cvi_batch.imaging.leg import leg_mask
from cvi_batch.imaging.photo import Photo
from tests.helpers import leg, wall


@pytest.mark.parametrize("colour", [(245, 245, 245), (60, 110, 170), (90, 140, 100), (120, 120, 120), (0, 0, 0)])
def test_the_leg_is_found_on_a_plain_wall_with_its_ulcer(colour):
    found = leg_mask(Photo(leg(5).on(wall(colour))))
    truth = np.pad(leg(5).mask, ((0, 0), (175, 175)))
    assert (found & truth).sum() / (found | truth).sum() > 0.95
    assert found[:, 175:-175][leg(5).finding].all()


def test_a_black_wound_stays_inside_a_cut_out():
    pixels = leg().pixels.copy()
    pixels[300:340, 110:140] = 0
    assert leg_mask(Photo(pixels))[300:340, 110:140].all()


@pytest.mark.parametrize("turns", [1, 3])
def test_a_lying_leg_is_stood_on_its_ankle(turns):
    canvas = place(np.rot90(leg().pixels, turns).copy(), np.rot90(leg().mask, turns).copy())
    np.testing.assert_array_equal(canvas.pixels, leg().pixels)


def test_grids_are_numbered_as_the_data_set_numbers_them():
    assert [Grid(250, 700, size).shape for size in (15, 25, 50)] == [(47, 16), (28, 10), (14, 5)]
    assert Grid(250, 700, 15).boxes[745 - 1].tolist() == [120, 690, 135, 700]
