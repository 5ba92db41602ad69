from itertools import permutations

import numpy as np
import pytest
from sklearn import metrics as oracle
from sklearn.datasets import make_classification
from sklearn.multiclass import OneVsRestClassifier
from sklearn.utils.estimator_checks import check_estimator

from cvi_batch.evaluation import metrics
from cvi_batch.learning.classifier import Classifier, probabilities
from cvi_batch.learning.selection import HighOrderSelector, forward_search, memberships
from cvi_batch.learning.splits import assign_folds, link
from cvi_batch.learning.svm import Svm, decisions

X, Y = make_classification(240, 8, n_informative=5, n_classes=4, n_clusters_per_class=1, random_state=0)


@pytest.mark.parametrize("kernel", ["linear", "quadratic", "cubic", "rbf"])
@pytest.mark.parametrize("strategy", ["one-vs-one", "one-vs-all"])
def test_a_folded_svm_gives_scikit_learns_decisions(kernel, strategy):
    svm = Svm(kernel, strategy, c=0.5)
    plain = svm.estimator(8).set_params(decision_function_shape="ovo")
    plain = plain if strategy == "one-vs-one" else OneVsRestClassifier(plain)
    expected = plain.fit(X[:200], Y[:200]).decision_function(X[200:])
    # libsvm stops within 1e-3 of the optimum, and where depends on the order of the rows.
    np.testing.assert_allclose(decisions(svm.fit(X[:200], Y[:200], np.arange(4)), X[200:]), expected, 0.01, 0.01)


def test_a_class_missing_from_training_keeps_its_column_at_zero():
    rows = Y != 1
    fitted = Classifier(Svm()).fit(X[rows], Y[rows], np.arange(rows.sum()) % 3, 0)[0]
    p = probabilities(fitted, X[rows], 4)
    assert not p[:, 1].any()
    np.testing.assert_allclose(p.sum(1), 1)
    assert (p.argmax(1) == Y[rows]).mean() > 0.7


def test_probabilities_are_calibrated_on_new_rows():
    rng = np.random.default_rng(0)
    y = rng.integers(3, size=4000)
    x = rng.normal(size=(4000, 10)) + 1.5 * np.eye(3, 10)[y]
    p = probabilities(Classifier(Svm(c=0.05)).fit(x[:800], y[:800], np.arange(800) % 5, 0)[0], x[800:], 3)
    assert metrics.calibration_error(p.max(1), p.argmax(1) == y[800:]) < 0.04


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


def test_groups_join_through_any_shared_key_and_stay_in_one_fold():
    groups = link(["a", "a", "", "", "b", ""], ["1", "2", "2", "3", "4", "5"])
    assert groups[0] == groups[1] == groups[2]
    assert len(set(groups)) == 4
    groups = np.random.default_rng(0).integers(60, size=len(Y))
    folds = assign_folds(Y, groups, 3, 0)
    assert all(len(set(folds[groups == group])) == 1 for group in set(groups))
    assert all(abs((Y[folds == fold] == 0).mean() - 0.25) < 0.08 for fold in range(3))


def test_metrics_match_scikit_learn():
    p = np.random.default_rng(0).dirichlet(np.ones(4), len(Y)) + 0.3 * np.eye(4)[Y]
    predicted = np.where(np.arange(len(Y)) % 30, p.argmax(1), metrics.REFUSED)
    overall, by_class = metrics.measure(Y, predicted, p)
    assert overall["accuracy"] == pytest.approx(oracle.accuracy_score(Y, predicted))
    assert overall["kappa"] == pytest.approx(oracle.cohen_kappa_score(Y, predicted))
    assert overall["f1_macro"] == pytest.approx(oracle.f1_score(Y, predicted, labels=range(4), average="macro"))
    assert overall["auc_macro"] == pytest.approx(oracle.roc_auc_score(Y, p / 1.3, multi_class="ovr"))
    assert by_class["average_precision"][1] == pytest.approx(oracle.average_precision_score(Y == 1, p[:, 1]))
    assert by_class["sensitivity"][2] == pytest.approx(oracle.recall_score(Y == 2, predicted == 2))
    assert by_class["specificity"][2] == pytest.approx(oracle.recall_score(Y != 2, predicted != 2))


def test_more_repeats_do_not_shrink_an_interval_to_nothing():
    values = np.random.default_rng(0).normal(0.8, 0.04, 5000)
    assert metrics.summarise(values, 0.5)[1] == pytest.approx(1.96 * 0.04 * 0.5**0.5, rel=0.05)
