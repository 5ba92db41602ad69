"""Classes that are combinations of labels."""

import numpy as np
import pytest

from cvi_batch.learning.targets import Targets, all_classes


def test_a_combination_is_the_labels_that_are_more_likely_than_not():
    targets = Targets(all_classes(["a"], ["a", "b"]), ("a", "b"))
    p = np.array([0.35, 0.3, 0.3, 0.05])
    assert targets.classes == ("a", "a+b", "b", "none")
    assert (targets.reported(p).tolist(), targets.decide(p)) == (pytest.approx([0.65, 0.6]), 1)
