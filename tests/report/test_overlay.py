"""What is drawn over a photo."""

import numpy as np

from cvi_batch.clinical import Concept
from cvi_batch.report.overlay import COLOURS, overlay


def test_the_overlay_outlines_an_ulcer_and_leaves_it_as_it_is():
    pixels = np.random.default_rng(0).integers(256, size=(200, 200, 3), dtype=np.uint8)
    boxes = np.array([[0.4, 0.4, 0.5, 0.5], [0.5, 0.4, 0.6, 0.5], [0.6, 0.4, 0.7, 0.5], [0.1, 0.1, 0.2, 0.2]])
    painted = overlay(pixels, boxes, np.array([Concept.ULCER, Concept.ULCER, Concept.PIGMENTATION, 0]))
    np.testing.assert_array_equal(painted[80:101, 80:121], pixels[80:101, 80:121])
    assert painted[79, 100].tobytes().hex().upper() == COLOURS["ulcer"][1:]
    assert not np.ptp(painted[:60], axis=2).any()
