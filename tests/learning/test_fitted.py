"""The one serialiser."""

from dataclasses import dataclass

import numpy as np
import pytest

from cvi_batch.learning.fitted import Inline, from_arrays, to_arrays


@dataclass
class Line:
    slope: float


@dataclass
class Steps:
    edges: tuple[int, ...]


@dataclass
class Whole:
    weights: np.ndarray
    spare: Line | None
    by_scale: Inline[dict[int, Line | Steps]]


WHOLE = Whole(np.array(2.0), None, {14: Line(0.5), 28: Steps((1, 2))})


def test_a_fitted_thing_comes_back_from_arrays_that_are_named_by_their_paths():
    arrays = to_arrays(WHOLE)
    assert list(arrays) == ["weights", "14/slope", "28/edges"]
    assert from_arrays(Whole, arrays) == WHOLE


@pytest.mark.parametrize("names", [["14/slope"], ["weights", "spare/other"], ["weights", "14/slope", "14/more"]])
def test_a_missing_or_a_stray_array_is_refused(names):
    with pytest.raises(ValueError, match="not those"):
        from_arrays(Whole, dict.fromkeys(names, np.array(1.0)))
