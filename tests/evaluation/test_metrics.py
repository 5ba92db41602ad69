"""Figures that can be worked out by hand."""

import numpy as np
import pytest

from cvi_batch.evaluation import intervals, metrics


def test_a_refusal_is_wrong_and_a_class_with_no_test_is_left_out_of_the_means():
    truth, predicted = np.array([0, 0, 1, 1]), np.array([0, 1, 1, metrics.REFUSED])
    p = np.array([[0.9, 0.1, 0], [0.4, 0.6, 0], [0.3, 0.7, 0], [0, 0, 0]])
    overall, by_class = metrics.measure(truth, predicted, 3, p)
    assert metrics.confusion(truth, predicted, 3).tolist() == [[1, 1, 0, 0], [0, 1, 0, 1], [0, 0, 0, 0]]
    np.testing.assert_allclose(by_class["sensitivity"], [0.5, 0.5, np.nan])
    np.testing.assert_allclose(by_class["specificity"], [1, 0.5, 1])
    np.testing.assert_allclose(by_class["auc"], [1, 0.5, np.nan])
    chance = 0.5 * 0.25 + 0.5 * 0.5
    assert (overall["accuracy"], overall["kappa"]) == (0.5, pytest.approx((0.5 - chance) / (1 - chance)))
    assert overall["f1_macro"] == pytest.approx((2 / 3 + 1 / 2) / 2)


def test_a_single_label_is_one_column_and_not_two_classes():
    true, called = np.array([[True], [True], [False]]), np.array([[True], [False], [False]])
    assert metrics.measure_parts(true, called).by_column["sensitivity"].tolist() == [0.5]


def test_more_repeats_do_not_shrink_an_interval_to_nothing():
    values = np.random.default_rng(0).normal(0.8, 0.04, 5000)
    assert intervals.summarise(values, 0.5)[1] == pytest.approx(1.96 * 0.04 * 0.5**0.5, rel=0.05)
