"""The two SVMs, as researchers use them."""

import numpy as np
import pandas as pd
import pytest
from sklearn import config_context
from sklearn.datasets import make_classification
from sklearn.metrics import log_loss
from sklearn.model_selection import (
    GridSearchCV,
    GroupKFold,
    ShuffleSplit,
    StratifiedGroupKFold,
    TimeSeriesSplit,
    cross_val_score,
)
from sklearn.pipeline import make_pipeline

from cvi_batch.estimators import CalibratedSvm, HighOrderSelector, OrdinalSvm
from cvi_batch.learning.classifier import Classifier
from cvi_batch.learning.splits import assign_folds
from cvi_batch.learning.svm import Svm
from cvi_batch.methods.deep_semantic.ordinal import fit_cascade, linear_svm

RISKS = ["low", "medium", "high"]  # which sort another way
RANKS = np.arange(120) % 3
PATIENTS = np.arange(120) % 60
LABELS = np.array(RISKS)[RANKS]
SIGNS = pd.DataFrame(
    np.random.default_rng(0).normal(size=(120, 3)) + np.column_stack([4 * (RANKS > 0), 4 * (RANKS > 1), -2 * RANKS]),
    columns=["veins", "ulcer", "health"],
)


@pytest.mark.parametrize("kernel", ["linear", "quadratic", "cubic", "rbf"])
def test_the_svm_gives_what_the_methods_classifier_gives(kernel):
    x, y = make_classification(120, 8, n_informative=5, n_classes=3, weights=[0.6, 0.25], random_state=0)
    settings = {"keep": [0.75], "balanced": True, "whiten": 0.25}
    classifier = Classifier(Svm(kernel, "one-vs-all", 0.5, 2), tied=True, **settings)
    expected = classifier.fit(x, y, assign_folds(y, PATIENTS, 3, 7), 7).probabilities(x, 3)
    svm = CalibratedSvm(kernel, strategy="one-vs-all", C=0.5, gamma=2, calibration="temperature", **settings)
    svm.set_params(cv=3, random_state=7).fit(x, y, PATIENTS)
    np.testing.assert_allclose(svm.predict_proba(x), expected, atol=1e-4)


def test_the_ordinal_svm_is_the_methods_cascade():
    folds = assign_folds(np.unique(LABELS, return_inverse=True)[1], PATIENTS, 5, 0)
    expected = fit_cascade(SIGNS.to_numpy(), RANKS, folds, [np.array([0, 2]), np.arange(3)], linear_svm(1))
    svm = OrdinalSvm(RISKS, direction=1, evidence={"medium": ["veins", 2]}).fit(SIGNS, LABELS, PATIENTS)
    p = pd.DataFrame(svm.predict_proba(SIGNS), columns=svm.classes_)
    np.testing.assert_allclose(p[RISKS], [expected.probabilities(row) for row in SIGNS.to_numpy()], atol=1e-9)


@pytest.mark.parametrize("kind", [CalibratedSvm, OrdinalSvm])
def test_probabilities_of_noise_are_modest_where_the_folds_know_the_patients(kind):
    """Each patient has three photos that are alike, and a label that they say nothing of."""
    rng = np.random.default_rng(0)
    patients = np.arange(120) % 40
    x, strangers = rng.normal(size=(40, 100))[patients], rng.normal(size=(400, 100))

    def loss(svm, **groups):
        return log_loss(np.arange(400) % 2, svm.fit(x, patients % 2, **groups).predict_proba(strangers))

    assert loss(kind(), groups=patients) < 0.75  # a coin has 0.69
    assert loss(kind(cv=StratifiedGroupKFold(4)), groups=patients) < 0.75
    assert loss(kind()) > 0.9


@pytest.mark.parametrize("svm", [CalibratedSvm(cv=GroupKFold(2)), OrdinalSvm(RISKS, cv=GroupKFold(2))], ids=repr)
def test_a_search_over_a_pipeline_hands_the_groups_to_every_step(svm):
    """A GroupKFold fails without them."""
    pipeline = make_pipeline(HighOrderSelector([2, 3], cv=GroupKFold(2)), svm).set_output(transform="pandas")
    step, names = pipeline.steps[-1][0], pd.Series(PATIENTS).map("patient {}".format)
    search = GridSearchCV(pipeline, {f"{step}__C": [0.1, 1]}, cv=GroupKFold(2), error_score="raise")
    with config_context(enable_metadata_routing=True):
        search.fit(SIGNS, pd.Series(LABELS), groups=names)
    assert search.best_score_ > 0.8
    assert set(search.best_estimator_[-1].feature_names_in_) <= set(SIGNS)
    by_hand = {f"{step}__groups": names, "highorderselector__groups": names}
    assert cross_val_score(pipeline, SIGNS, LABELS, groups=names, cv=GroupKFold(2), params=by_hand).mean() > 0.8


@pytest.mark.parametrize(("direction", "signs"), [("auto", [1, 1, -1]), (1, [1, 1, 1]), ([1, -1, -1], [1, -1, -1])])
def test_more_evidence_never_lowers_the_probability_of_a_class_or_worse(direction, signs):
    svm = OrdinalSvm(RISKS, direction=direction).fit(SIGNS, LABELS)

    def or_worse(x):
        return pd.DataFrame(svm.predict_proba(x), columns=svm.classes_)[["high", "medium"]].cumsum(axis=1).to_numpy()

    gains = np.array([or_worse(SIGNS + step) - or_worse(SIGNS) for step in np.diag(signs)])
    assert gains.min() >= -1e-12
    assert gains.max() > 0.1


def test_the_order_comes_from_a_categorical_and_may_have_a_class_that_training_lacks():
    y = pd.Series(pd.Categorical(LABELS, ["none", *RISKS], ordered=True))
    svm = OrdinalSvm(evidence={"low": ["veins"]}).fit(SIGNS, y)
    assert svm.order_.tolist() == RISKS
    assert svm.score(SIGNS, y) > 0.9


def test_a_class_of_one_patient_is_warned_of():
    with pytest.warns(UserWarning, match=r"\['high'\] lies in one fold"):
        CalibratedSvm().fit(SIGNS, LABELS, np.where(RANKS == 2, -1, PATIENTS))


@pytest.mark.parametrize(
    ("estimator", "groups", "cause"),
    [
        (CalibratedSvm("sigmoid"), None, "kernel must be one of"),
        (CalibratedSvm(strategy="ovo"), None, "strategy must be one of"),
        (CalibratedSvm(calibration="temperature"), None, "one-vs-all"),
        (CalibratedSvm(keep=2), None, "keep == 2"),
        (CalibratedSvm(keep=0.5, standardise=False), None, "need standardise"),
        (CalibratedSvm(cv=ShuffleSplit(random_state=0)), None, "each row once"),
        (CalibratedSvm(cv=TimeSeriesSplit()), None, "each row once"),
        (CalibratedSvm(), PATIENTS[1:], "120 rows"),
        (CalibratedSvm(), [None, *PATIENTS[1:]], "missing values"),
        (OrdinalSvm(), 120 * [""], "several groups"),
        (OrdinalSvm(C=0), None, "C == 0"),
        (OrdinalSvm(RISKS[:2]), None, "high"),
        (OrdinalSvm(direction=[1, -1]), None, "each of the 3 features"),
        (OrdinalSvm(direction="up"), None, "direction must be"),
        (OrdinalSvm(RISKS, evidence={"low": [0]}), None, "above the mildest"),
        (OrdinalSvm(RISKS, evidence={"high": ["ulcers"]}), None, "ulcers"),
        (OrdinalSvm(RISKS, evidence={"high": [True, False, True]}), None, "names or numbers"),
        (HighOrderSelector(0), None, "size == 0"),
        (HighOrderSelector(fuzzifier=1), None, "fuzzifier == 1"),
    ],
)
def test_a_mistake_is_named(estimator, groups, cause):
    with pytest.raises(ValueError, match=cause):
        estimator.fit(SIGNS, LABELS, groups)
