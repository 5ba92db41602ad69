"""scikit-learn's own checks, in full."""

import pytest
from sklearn.utils import estimator_checks, get_tags
from sklearn.utils.estimator_checks import parametrize_with_checks

from cvi_batch.estimators import BagOfWords, CalibratedSvm, FisherVector, HighOrderSelector, OrdinalSvm, Vlad

TRANSFORMERS = [HighOrderSelector(), HighOrderSelector([1, 2]), BagOfWords(), Vlad(), FisherVector()]
CLASSIFIERS = [
    CalibratedSvm(),
    CalibratedSvm("rbf", strategy="one-vs-all", calibration="temperature", whiten=0.25, cv=2),
    OrdinalSvm(),
]
# scikit-learn runs these on its own estimators, but leaves them out of `parametrize_with_checks`.
FRAME_CHECKS = [estimator_checks.check_dataframe_column_names_consistency]
OUTPUT_CHECKS = [
    estimator_checks.check_get_feature_names_out_error,
    estimator_checks.check_transformer_get_feature_names_out,
    estimator_checks.check_transformer_get_feature_names_out_pandas,
    estimator_checks.check_set_output_transform,
    estimator_checks.check_set_output_transform_pandas,
    estimator_checks.check_global_output_transform_pandas,
]

pytestmark = pytest.mark.filterwarnings(
    "ignore:Each of the classes", "ignore:X (has|does not have valid) feature names"
)


@parametrize_with_checks(TRANSFORMERS + CLASSIFIERS)
def test_an_estimator_passes_the_check(estimator, check, monkeypatch):
    monkeypatch.setenv("SCIPY_ARRAY_API", "1")  # or one check skips itself
    check(estimator)


@pytest.mark.parametrize("estimator", TRANSFORMERS + CLASSIFIERS, ids=repr)
def test_an_estimator_passes_the_checks_of_names_and_data_frames(estimator):
    for check in FRAME_CHECKS + (OUTPUT_CHECKS if estimator in TRANSFORMERS else []):
        check(type(estimator).__name__, estimator)


@pytest.mark.parametrize("estimator", TRANSFORMERS + CLASSIFIERS, ids=repr)
def test_no_tag_switches_a_check_off(estimator):
    tags = get_tags(estimator)
    assert not any([tags.no_validation, tags.non_deterministic, tags._skip_test, tags.input_tags.allow_nan])
    assert all([tags.requires_fit, tags.input_tags.two_d_array])
    if estimator in CLASSIFIERS:
        assert (tags.classifier_tags.multi_class, tags.classifier_tags.poor_score) == (True, False)
    else:
        assert "float64" in tags.transformer_tags.preserves_dtype
