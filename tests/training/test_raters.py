"""Merging raters, and their agreement."""

import numpy as np
import pytest
from sklearn.metrics import cohen_kappa_score

from cvi_batch.imaging.grid import Grid
from cvi_batch.training.raters import agreement, merged_patches, pair_counts


def test_with_no_majority_a_patch_takes_its_nearest_neighbours_label():
    votes = np.array([[1, 0, 3, 5, 0, 0], [1, 0, 4, 5, 0, 2], [2, 0, 2, 0, 0, 0]])
    assert merged_patches(votes, Grid(6, 1, 1).boxes / 6).tolist() == [1, 0, 5, 5, 0, 2]


def test_kappa_is_cohens_where_the_raters_label_alike():
    first = np.random.default_rng(0).integers(1, 6, 300)
    second = np.append(first[:150], first[150:][::-1])
    assert agreement(pair_counts(np.array([first, second]), 5))["kappa"] == pytest.approx(
        cohen_kappa_score(first, second)
    )
