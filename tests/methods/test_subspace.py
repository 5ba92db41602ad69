"""Subspaces and forests, each against an independent oracle."""

import numpy as np
import pytest
from scipy.linalg import subspace_angles
from sklearn.ensemble import RandomForestClassifier

from cvi_batch.methods.subspace import forest, grassmann
from tests.oracles.inputs import X


@pytest.mark.parametrize("rank", [1, 3])
def test_geodesic_distances_match_scipy(rank):
    sets = np.random.default_rng(1).normal(size=(4, rank, 12))
    bases = np.array([grassmann.subspace(vectors, rank) for vectors in sets])
    expected = [np.linalg.norm(subspace_angles(sets[0].T, vectors.T)) for vectors in sets]
    np.testing.assert_allclose(grassmann.geodesic_distances(bases[0], bases), expected, atol=1e-6)


def test_a_forest_of_arrays_matches_scikit_learn():
    y = (X[:, 0] > 1.5).astype(int) + (X[:, 1] > 1.5)
    theirs = RandomForestClassifier(20, min_samples_leaf=forest.LEAF, random_state=0).fit(X[:500], y[:500])
    ours = forest.fit_forest(X[:500], y[:500], 20, 0)
    np.testing.assert_allclose([ours.probabilities(row) for row in X[500:]], theirs.predict_proba(X[500:]), atol=1e-6)


def test_only_dependent_labels_share_a_forest():
    flags = np.column_stack([np.arange(200) % 2, np.arange(200) // 2 % 2, np.arange(200) % 2 == 0])
    assert forest.dependent_groups(flags).tolist() == [0, 1, 0]


def test_k_medians_ignores_an_outlier():
    x = np.array([[0.0], [1], [2], [100], [101], [102], [103], [150]])
    assert x[grassmann.k_medians(x, 2, 0), 0].tolist() == [1, 102]
