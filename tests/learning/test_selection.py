"""Feature selection."""

from itertools import permutations

import numpy as np
import pytest
from sklearn import metrics as oracle
from sklearn.model_selection import GroupKFold
from sklearn.neighbors import KNeighborsClassifier

from cvi_batch.learning.selection import HighOrderSelector, forward_search, memberships


def test_crisp_memberships_give_the_criterion_from_mutual_information():
    rng = np.random.default_rng(0)
    y = rng.integers(3, size=400)
    x = np.where(rng.random((400, 7)) < np.linspace(0.1, 0.6, 7), y[:, None], rng.integers(3, size=(400, 7)))
    x[:, 0] = (x[:, 5] + x[:, 6]) % 3
    mi = oracle.mutual_info_score

    def given(a, b, c):
        return sum((c == value).mean() * mi(a[c == value], b[c == value]) for value in range(3))

    def criterion(k, chosen):
        first = [given(x[:, k], x[:, j], y) - mi(x[:, k], x[:, j]) for j in chosen]
        second = [given(x[:, k], x[:, i], x[:, j]) for i, j in permutations(chosen, 2)]
        return mi(x[:, k], y) + np.mean(first or 0) - np.mean(second or 0)

    order, scores = forward_search(np.eye(3)[x], y, 6)
    for step in range(6):
        best = max(criterion(k, list(order[:step])) for k in set(range(7)) - set(order[:step]))
        assert scores[step] == pytest.approx(best, abs=1e-5)
        assert criterion(order[step], list(order[:step])) == pytest.approx(best, abs=1e-5)


def test_noise_carries_no_fuzzy_information():
    rng = np.random.default_rng(0)
    y = rng.integers(3, size=3000)
    assert np.abs(forward_search(memberships(rng.normal(size=(3000, 4)), y), y, 4)[1]).max() < 0.01


def test_the_selector_finds_the_signal_and_chooses_its_size():
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=400)
    x = rng.normal(size=(400, 12))
    x[:, [2, 7, 9]] += 1.2 * y[:, None]
    assert HighOrderSelector([1, 3]).fit(x, y).get_support(indices=True).tolist() == [2, 7, 9]


def test_with_groups_a_size_gains_nothing_by_recognising_patients():
    rng = np.random.default_rng(0)
    patients = np.tile(np.arange(60), 3)
    y = patients % 2
    x = rng.normal(size=(60, 30))[patients]  # a patient's photos are alike
    x[:, 0] = 3 * y + rng.normal(size=180)

    def size(groups=None, cv=3):
        return HighOrderSelector([1, 30], estimator=KNeighborsClassifier(1), cv=cv).fit(x, y, groups).size_

    assert size() == 30
    assert size(patients) == size(patients, GroupKFold(3)) == size(cv=GroupKFold(3).split(x, y, patients)) == 1
