"""The limits that no lesson can pass, whatever its weights."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from cvi_batch.clinical import SEVERITIES
from cvi_batch.learning.lesson import Lesson
from cvi_batch.learning.softmax import softmax
from cvi_batch.learning.standardising import Scaling
from cvi_batch.methods.base import Grounds, Prediction
from cvi_batch.methods.teaching import taught
from cvi_batch.methods.thresholds import Thresholds, doubt

logits = st.lists(st.floats(-12, 12), min_size=3, max_size=3).map(np.array)


@settings(max_examples=500)
@given(logits, st.lists(logits, min_size=1, max_size=3), st.booleans(), st.floats(0.05, 0.3))
def test_no_lessons_lose_an_ulcer_or_let_a_severe_leg_pass_unread(start, pushes, ulcer, possibly_severe):
    thresholds, before = Thresholds(possibly_severe=possibly_severe), softmax(start)
    grounds = Grounds(before, np.zeros(1), ulcer, lambda p: Prediction(p, doubt(p, SEVERITIES, thresholds, ulcer)))
    lessons = [Lesson(np.arange(3), Scaling.of(np.zeros((2, 1))), np.zeros((1, 3)), push) for push in pushes]
    prediction = taught(grounds, lessons, SEVERITIES, thresholds)
    after = prediction.probabilities
    assert abs(after.sum() - 1) < 1e-6
    if ulcer:
        assert after.argmax() >= before.argmax()
        assert after.argmax() == 2 or prediction.review == "possible_ulcer"
    if before.argmax() == 2:
        assert after.argmax() == 2 or prediction.review in ("possibly_severe", "possible_ulcer")
    if before[2] > 0.801:
        assert after.argmax() == 2
