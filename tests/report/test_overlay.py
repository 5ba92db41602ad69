"""What is drawn over a photo."""

import numpy as np
import pytest

from cvi_batch.clinical import Concept
from cvi_batch.report.overlay import COLOURS, overlay


def test_the_overlay_outlines_an_ulcer_and_leaves_it_as_it_is():
    pixels = np.random.default_rng(0).integers(256, size=(200, 200, 3), dtype=np.uint8)
    boxes = np.array([[0.4, 0.4, 0.5, 0.5], [0.5, 0.4, 0.6, 0.5], [0.6, 0.4, 0.7, 0.5], [0.1, 0.1, 0.2, 0.2]])
    painted = overlay(pixels, boxes, np.array([Concept.ULCER, Concept.ULCER, Concept.PIGMENTATION, 0]))
    np.testing.assert_array_equal(painted[80:101, 80:121], pixels[80:101, 80:121])
    assert painted[79, 100].tobytes().hex().upper() == COLOURS["ulcer"][1:]
    assert not np.ptp(painted[:60], axis=2).any()


def cells(picture):
    """The boxes of a picture drawn in text, on a grid of 10 by 10."""
    places = np.argwhere(np.array([list(line) for line in picture.split()]) == "#")[:, ::-1] + 2
    return np.hstack([places, places + 1]) / 10


@pytest.mark.parametrize(
    ("concept", "picture", "is_in_colour"),
    [
        (Concept.ULCER, "##### #...# #...# #...# #####", True),
        (Concept.PIGMENTATION, "##### #...# #...# #...# #####", True),
        (Concept.ULCER, "##### ....# ....# ....# #####", True),  # a wound's rim, which does not close
        (Concept.ULCER, "##.## #...# #...# #...# #...#", True),  # and one that is in two pieces
        (Concept.VARICOSE, "##### ....# ....# ....# #####", False),  # a winding vein
        (Concept.ULCER, "##### #.... #.... #.... #....", False),
        (Concept.ULCER, "#...# #...# #...# #...# #...#", False),  # two legs
    ],
)
def test_what_a_finding_surrounds_keeps_its_colours(concept, picture, is_in_colour):
    pixels = np.full((200, 200, 3), (200, 180, 40), np.uint8)
    boxes = cells(picture)
    painted = overlay(pixels, boxes, np.full(len(boxes), concept))
    assert (painted[75:105, 75:105] == pixels[75:105, 75:105]).all() == is_in_colour
    assert not np.ptp(painted[:30], axis=2).any()
