"""Feature selection."""

from itertools import permutations

import numpy as np
import pytest
from sklearn import metrics as oracle
from sklearn.utils.estimator_checks import check_estimator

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


@pytest.mark.filterwarnings("ignore")
def test_the_selector_is_a_scikit_learn_estimator():
    results = check_estimator(HighOrderSelector(2), on_fail=None)
    assert [result["check_name"] for result in results if result["status"] == "failed"] == []
