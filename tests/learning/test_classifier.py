"""SVMs and their calibration."""

import numpy as np
import pytest
from sklearn.datasets import make_classification
from sklearn.multiclass import OneVsRestClassifier

from cvi_batch.evaluation import metrics
from cvi_batch.learning.classifier import Classifier
from cvi_batch.learning.svm import Svm

X, Y = make_classification(240, 8, n_informative=5, n_classes=4, n_clusters_per_class=1, random_state=0)


@pytest.mark.parametrize("kernel", ["linear", "quadratic", "cubic", "rbf"])
@pytest.mark.parametrize("strategy", ["one-vs-one", "one-vs-all"])
def test_a_folded_svm_gives_scikit_learns_decisions(kernel, strategy):
    svm = Svm(kernel, strategy, c=0.5)
    plain = svm.estimator(8).set_params(decision_function_shape="ovo")
    plain = plain if strategy == "one-vs-one" else OneVsRestClassifier(plain)
    expected = plain.fit(X[:200], Y[:200]).decision_function(X[200:])
    # libsvm stops within 1e-3 of the optimum, and where depends on the order of the rows.
    np.testing.assert_allclose(svm.fit(X[:200], Y[:200], np.arange(4)).decisions(X[200:]), expected, 0.01, 0.01)


def test_a_class_missing_from_training_keeps_its_column_at_zero():
    rows = Y != 1
    fitted = Classifier(Svm()).fit(X[rows], Y[rows], np.arange(rows.sum()) % 3, 0)
    p = fitted.probabilities(X[rows], 4)
    assert not p[:, 1].any()
    np.testing.assert_allclose(p.sum(1), 1)
    assert (p.argmax(1) == Y[rows]).mean() > 0.7


def test_probabilities_are_calibrated_on_new_rows():
    rng = np.random.default_rng(0)
    y = rng.integers(3, size=4000)
    x = rng.normal(size=(4000, 10)) + 1.5 * np.eye(3, 10)[y]
    p = Classifier(Svm(c=0.05)).fit(x[:800], y[:800], np.arange(800) % 5, 0).probabilities(x[800:], 3)
    assert metrics.calibration_error(p.max(1), p.argmax(1) == y[800:]) < 0.04


@pytest.mark.parametrize("strategy", ["one-vs-one", "one-vs-all"])
def test_with_many_rows_a_linear_svm_is_the_same_by_another_solver(strategy, monkeypatch):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(600, 8)).astype(np.float32)
    y = (x[:, :3] + rng.normal(size=(600, 3))).argmax(1)
    svm = Svm("linear", strategy, c=0.05)
    by_libsvm = svm.fit(x, y, np.arange(4)).decisions(x)
    monkeypatch.setattr("cvi_batch.learning.svm.MANY_ROWS", 500)
    assert svm.fit(x, y, np.arange(4)).decisions(x) == pytest.approx(by_libsvm, abs=0.1)
