"""Subspaces and forests, each against an independent oracle, and what unlabelled photos add."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.linalg import subspace_angles
from sklearn.ensemble import RandomForestClassifier

from cvi_batch.learning.standardising import Scaling
from cvi_batch.methods.samples import UNLABELLED
from cvi_batch.methods.subspace import Subspace, forest, framing, grassmann
from tests.methods.drawn_features import accuracy, samples_of
from tests.oracles.inputs import X


@pytest.mark.parametrize("rank", [1, 3])
def test_geodesic_distances_match_scipy(rank):
    sets = np.random.default_rng(1).normal(size=(4, rank, 12))
    bases = np.array([grassmann.subspace(vectors, rank) for vectors in sets])
    expected = [np.linalg.norm(subspace_angles(sets[0].T, vectors.T)) for vectors in sets]
    np.testing.assert_allclose(grassmann.geodesic_distances(bases[0], bases), expected, atol=1e-6)


def test_a_forest_of_arrays_matches_scikit_learn():
    y = (X[:, 0] > 1.5).astype(int) + (X[:, 1] > 1.5)
    theirs = RandomForestClassifier(20, min_samples_leaf=8, random_state=0).fit(X[:500], y[:500])
    ours = forest.fit_forest(X[:500], y[:500], 20, 8, 0)
    np.testing.assert_allclose([ours.probabilities(row) for row in X[500:]], theirs.predict_proba(X[500:]), atol=1e-6)


def test_only_dependent_labels_share_a_forest():
    flags = np.column_stack([np.arange(200) % 2, np.arange(200) // 2 % 2, np.arange(200) % 2 == 0])
    assert forest.dependent_groups(flags).tolist() == [0, 1, 0]


def test_k_medians_ignores_an_outlier():
    x = np.array([[0.0], [1], [2], [100], [101], [102], [103], [150]])
    assert x[grassmann.k_medians(x, 2, 0), 0].tolist() == [1, 102]


def image_sets(seed, classes, shaking):
    """400 photos, of which the last 200 are for testing. Framing moves a photo, and each crop, along 40 directions."""
    rng = np.random.default_rng(seed)
    y = np.arange(400) % classes
    shifts = (rng.normal(size=(400, 1, 40)) + rng.normal(size=(400, 6, 40))) @ rng.normal(size=(40, 200))
    shown = rng.normal(size=(classes, 200))[y] + 2 * rng.normal(size=(400, 200))
    samples = samples_of(shown[:, None] + shaking * shifts, y)
    return samples[np.arange(200)], samples[np.arange(200, 400)]


def with_first_labels(samples, count):
    return replace(samples, labels=np.where(samples.rows < count, samples.labels, UNLABELLED))


@pytest.mark.parametrize("unlabelled", [1, 3])
def test_a_few_unlabelled_photos_cost_nothing(unlabelled):
    training, testing = image_sets(0, classes=5, shaking=0.1)
    training = with_first_labels(training[np.arange(60 + unlabelled)], 60)
    alone = accuracy(Subspace(trees=20), training.labelled(), testing)
    assert accuracy(Subspace(trees=20), training, testing) >= alone - 0.01 > 0.9
    assert accuracy(Subspace(trees=20, unlabelled="instead"), training, testing) < alone - 0.1


@pytest.mark.parametrize("seed", range(3))
def test_many_unlabelled_photos_teach_what_framing_does(seed):
    training, testing = image_sets(seed, classes=2, shaking=1)
    training = with_first_labels(training, 12)
    alone = accuracy(Subspace(trees=20), training.labelled(), testing)
    assert accuracy(Subspace(trees=20, unlabelled="ignored"), training, testing) == alone
    assert accuracy(Subspace(trees=20), training, testing) > alone + 0.01


def test_a_direction_along_which_crops_differ_is_shrunk_and_sets_of_equal_crops_change_nothing():
    rng = np.random.default_rng(0)
    still = rng.normal(size=(300, 1, 10)).repeat(6, axis=1)
    direction = np.full(10, 10**-0.5)
    moving = still + rng.normal(size=(300, 6, 1)) * direction
    scaling = Scaling.of(np.array([[-1.0] * 10, [1.0] * 10]))
    halved = np.eye(10) - np.outer(direction, direction) / 2  # ten times the average variance: sqrt(3 / 12) is left
    np.testing.assert_allclose(framing.fit_framing(moving, scaling).played_down(np.eye(10)), halved, atol=0.01)
    np.testing.assert_allclose(framing.fit_framing(still, scaling).played_down(np.eye(10)), np.eye(10))


def test_a_few_labels_for_each_class_are_enough_to_grow_trees():
    training, testing = image_sets(0, classes=4, shaking=0.1)
    assert accuracy(Subspace(trees=20), training[np.arange(20)], testing) > 0.9
    assert accuracy(Subspace(trees=20, leaf=8), training[np.arange(20)], testing) < 0.6
