"""The clinical thresholds, as settings."""

import numpy as np
import pytest

import cvi_batch
from cvi_batch import InputError
from cvi_batch.imaging.photo import Photo
from cvi_batch.methods import make_method
from cvi_batch.methods.thresholds import Thresholds
from cvi_batch.storage.model import load_model
from tests.helpers import QUICK, leg


def test_semantic_sends_an_unfamiliar_leg_to_review(model):
    loaded = load_model(model)
    striped = leg(5).pixels * np.where(np.arange(250) % 4 < 2, 1, 0.6)[:, None]
    reasons = [loaded.assess(Photo(pixels.astype(np.uint8)))[1].review for pixels in (leg(5).pixels, striped)]
    assert reasons == [None, "unfamiliar"]


def test_thresholds_are_saved_with_the_model_and_decide_its_rows(store, tmp_path):
    cvi_batch.train(store, tmp_path / "wary", settings=QUICK | {"thresholds.close_call": 1})
    wary = load_model(tmp_path / "wary")
    assert wary.method.thresholds == make_method("semantic").thresholds.model_copy(update={"close_call": 1})
    assert wary.assess(Photo(leg(5).pixels))[1].review == "close_call"


def test_one_threshold_leaves_the_others_and_a_misspelt_one_is_named():
    method = make_method("lrpm", {"thresholds": {"close_call": 0.3}}, {"thresholds": {"possibly_severe": 0.1}})
    assert method.thresholds == Thresholds(close_call=0.3, possibly_severe=0.1)
    with pytest.raises(InputError, match="nearest is 'inked'"):
        make_method("deep-semantic", {"thresholds.ink": 0.2})
    with pytest.raises(InputError, match=r"thresholds\.ulcer"):
        make_method("deep-semantic", {"thresholds.ulcer": 80})
