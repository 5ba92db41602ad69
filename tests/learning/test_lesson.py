import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

from cvi_batch.learning import lesson
from cvi_batch.learning.lesson import Cases, fit_lesson, remembered
from cvi_batch.learning.softmax import softmax


def cases(x, logits):
    return Cases.of(x, softmax(logits))


def test_from_no_opinion_it_is_scikit_learns_regression():
    rng = np.random.default_rng(0)
    x, weights = rng.normal(size=(90, 4)), rng.uniform(0.5, 1, 90)
    y = (x[:, :3] + rng.normal(size=(90, 3))).argmax(1)
    new = cases(x, np.zeros((90, 3)))
    p = softmax(new.logits_after([fit_lesson(new, y, weights, None, [])]))
    z = np.column_stack([(x - x.mean(0)) / x.std(0) * lesson.PRIOR_SPREAD / 2, np.full(90, lesson.BIAS_SPREAD)])
    oracle = LogisticRegression(alpha=1, fit_intercept=False, tol=1e-8).fit(z, y, sample_weight=weights)
    assert p == pytest.approx(oracle.predict_proba(z), abs=1e-3)


def test_a_class_that_the_labels_lack_keeps_its_probability():
    rng = np.random.default_rng(1)
    new = cases(rng.normal(size=(40, 5)), rng.normal(size=(40, 3)))
    taught = softmax(new.logits_after([fit_lesson(new, (new.evidence[:, 0] > 0) * 1, np.ones(40), None, [])]))
    assert taught[:, 2] == pytest.approx(softmax(new.logits)[:, 2])
    assert np.abs(taught - softmax(new.logits)).max() > 0.3


def test_the_memory_keeps_old_answers_that_the_new_cases_would_overturn():
    """The new clinic draws its line elsewhere, and its photos differ from the old ones in the second feature."""
    rng = np.random.default_rng(2)
    old_x, new_x = (rng.normal(size=(400, 2)) * [1, 0.2] + [0, place] for place in (-1, 1))
    old, new = (cases(x, np.outer(x[:, 0], [-2, 2])) for x in (old_x, new_x))
    labels = (new_x[:, 0] > -0.7) * 1

    def kept_and_learned(memory):
        lessons = [fit_lesson(new[np.arange(100)], labels[:100], np.ones(100), memory, [])]
        kept = old.logits_after(lessons).argmax(1) == old.logits.argmax(1)
        return kept.mean(), (new.logits_after(lessons).argmax(1) == labels)[100:].mean()

    kept, learned = kept_and_learned(remembered(old, 0))
    assert min(kept, learned) > 0.93 > 0.85 > kept_and_learned(None)[0]


def test_a_memory_is_bounded_and_holds_no_single_case():
    rng = np.random.default_rng(3)
    many = cases(rng.normal(size=(1500, 6)), rng.normal(size=(1500, 2)))
    memory = remembered(many, 0)
    assert 200 < len(memory) <= lesson.MOST_CENTRES
    assert not (memory.evidence[:, None] == many.evidence).all(2).any()
    assert remembered(many[np.arange(1)], 0) is None
