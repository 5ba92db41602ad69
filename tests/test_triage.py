"""Each rule that rejects a photo or sends it to review, and the one account that a row gives of its photo."""

import numpy as np
import pytest

import cvi_batch
from cvi_batch import InputError
from cvi_batch.clinical import (
    CONCEPTS,
    PIGMENTATION,
    SEVERITIES,
    SEVERITY_OF,
    ULCER,
    LegThresholds,
    Thresholds,
    urgency,
)
from cvi_batch.imaging.photo import Photo
from cvi_batch.methods import cvi, make_method
from cvi_batch.methods.deep_semantic import triage
from cvi_batch.methods.deep_semantic.columns import Facts
from cvi_batch.methods.deep_semantic.evidence import Evidence
from cvi_batch.methods.deep_semantic.finder import Found
from cvi_batch.report.overlay import COLOURS, overlay
from cvi_batch.storage.model import load_model
from tests.helpers import QUICK, leg

DEFAULTS = LegThresholds()
MILD, MODERATE, SEVERE = (0.96, 0.02, 0.02), (0.02, 0.96, 0.02), (0.02, 0.02, 0.96)


def review(p, ulcer=False, thresholds=DEFAULTS, **facts):
    reason = triage.review(np.array(p), SEVERITIES, Facts(**facts), ulcer, thresholds)
    return reason and reason.code


@pytest.mark.parametrize(
    ("reason", "sent", "not_sent"),
    [
        ("possible_ulcer", {"p": MILD, "ulcer": True}, {"p": SEVERE, "ulcer": True}),
        ("possible_ulcer", {"p": MODERATE, "ulcer": True, "bandaged": 0.5, "inked": 0.5}, {"p": MODERATE}),
        ("possibly_severe", {"p": (0.02, 0.72, 0.26)}, {"p": (0.02, 0.74, 0.24)}),
        ("possibly_severe", {"p": (0.87, 0.02, 0.11)}, {"p": (0.89, 0.02, 0.09)}),
        ("close_call", {"p": (0.56, 0.42, 0.02)}, {"p": (0.57, 0.41, 0.02)}),
        ("bandaged", {"p": MILD, "bandaged": 0.05}, {"p": MILD, "bandaged": 0.03}),
        ("tattoo", {"p": MILD, "inked": 0.06}, {"p": MILD, "inked": 0.04}),
        ("darker_skin", {"p": SEVERE, "skin_angle": -1}, {"p": SEVERE, "skin_angle": 1}),
        ("darker_skin", {"p": (0, 0.89, 0.11), "skin_angle": -30}, {"p": MILD, "skin_angle": -30}),
        ("unfamiliar", {"p": MILD, "leg_likeness": 0.67}, {"p": MILD, "leg_likeness": 0.69}),
        ("unfamiliar", {"p": MILD, "bare": 0.19}, {"p": MILD, "bare": 0.21}),
        ("tattoo", {"p": MILD, "inked": 0.6, "bandaged": 0.1}, {"p": MILD}),
        ("unfamiliar", {"p": MILD, "other_skin": 0.55}, {"p": MILD, "other_skin": 0.45}),
    ],
)
def test_each_review_rule_acts_on_its_own_side_of_its_threshold(reason, sent, not_sent):
    assert (review(**sent), review(**not_sent)) == (reason, None)


def test_a_plain_ulcer_is_scored_on_any_skin():
    assert review(SEVERE, ulcer=True, skin_angle=-40, leg_likeness=0.6) is None


def found(area=0.3, **facts):
    return Found((np.arange(100) < 100 * area).astype(np.float32).reshape(10, 10), **{"skin": 0.8} | facts)


@pytest.mark.parametrize(
    ("reason", "refused", "kept"),
    [
        ("no_leg", found(likeness=0.65), found(likeness=0.67)),
        ("no_leg", found(likeness=0.56, skin=0.95), found(likeness=0.58, skin=0.95)),
        ("no_leg", found(0.5, likeness=0.58), found(0.7, likeness=0.58)),
        ("no_leg", found(0.01, legwear=0.07), found(0.03)),
        ("covered_leg", found(0.01, legwear=0.09), found(0.03, legwear=0.09)),
    ],
)
def test_each_rule_of_the_coarse_pass(reason, refused, kept):
    assert (triage.nothing_to_grade(refused, DEFAULTS).code, triage.nothing_to_grade(kept, DEFAULTS)) == (reason, None)


@pytest.mark.parametrize(("reason", "fact", "level"), [("covered_leg", "covered", 0.75), ("no_leg", "other_skin", 0.7)])
def test_a_little_leg_skin_is_refused_unless_it_shows_an_ulcer(reason, fact, level):
    assert triage.refusal(Facts(**{fact: level + 0.01}), False, DEFAULTS).code == reason
    assert triage.refusal(Facts(**{fact: level - 0.01}), False, DEFAULTS) is None
    assert triage.refusal(Facts(**{fact: 1}), True, DEFAULTS) is None


def test_only_a_close_call_gets_a_second_look():
    assert not triage.needs_second_look(np.array(MILD), 0.1, DEFAULTS)
    assert triage.needs_second_look(np.array([0.7, 0.3, 0]), 0.1, DEFAULTS)
    assert triage.needs_second_look(np.array(MILD), DEFAULTS.ulcer - 0.01, DEFAULTS)


def test_a_small_ulcer_is_not_averaged_away_and_one_stray_patch_is_not_an_ulcer():
    def strength(*patches):
        concepts = np.zeros((300, len(CONCEPTS)))
        concepts[: len(patches), ULCER] = patches
        return Evidence(np.zeros(0), [concepts], np.zeros(0)).ulcer(DEFAULTS.ulcer_patches)

    assert strength(0.9, 0.9) > DEFAULTS.ulcer > strength(1, 0.1)


def test_semantic_sends_an_unfamiliar_leg_to_review(model):
    loaded = load_model(model)
    striped = leg(5).pixels * np.where(np.arange(250) % 4 < 2, 1, 0.6)[:, None]
    reasons = [loaded.grade(Photo(pixels.astype(np.uint8)))[1].review for pixels in (leg(5).pixels, striped)]
    assert [reason and reason.code for reason in reasons] == [None, "unfamiliar"]


@pytest.mark.parametrize(
    ("row", "expected"),
    [
        (("scored", None, "severe", "ulcer"), "ulcer"),
        (("review", "possible_ulcer", "mild", "normal"), "ulcer"),
        (("review", "tattoo", "severe", "pigmentation"), "severe"),
        (("review", "tattoo", "mild", "normal"), "review"),
        (("failed", "crashed", None, None), "review"),
        (("rejected", "covered_leg", None, None), "retake"),
        (("scored", None, "moderate", "varicose"), "moderate"),
        (("scored", None, "mild", None), "mild"),
        (("scored", None, "chest", None), None),
    ],
)
def test_urgency(row, expected):
    assert urgency(*row) == expected


@pytest.mark.parametrize("seed", range(200))
def test_the_band_shares_overlay_and_urgency_agree_whatever_the_patches_show(seed):
    rng = np.random.default_rng(seed)
    concepts = rng.dirichlet(rng.choice([0.01, 0.3, 5], len(CONCEPTS)), (2, 60)) * (rng.random((2, 60, 1)) < 0.7)
    p, ulcer = rng.dirichlet(np.ones(3)), rng.random() < 0.4
    label = SEVERITIES[p.argmax()]
    band = rng.choice([concept for concept, severity in enumerate(SEVERITY_OF) if severity == label])
    reason = triage.review(p, SEVERITIES, Facts(inked=rng.choice([0, 0.5])), ulcer, DEFAULTS)
    account = cvi.account(concepts, band, ulcer, reason)

    band, shares = account.columns["band"], [account.columns[f"share_{name}"] for name in CONCEPTS]
    code = reason and reason.code
    assert SEVERITY_OF[CONCEPTS.index(band)] == label
    assert (urgency("review" if reason else "scored", code, label, band) == "ulcer") == ulcer == (shares[ULCER] > 0)
    assert band == "normal" or shares[CONCEPTS.index(band)] > 0
    assert (shares[PIGMENTATION] > 0) == (code == "possibly_severe") or label == "severe"
    assert reason or not any(shares[CONCEPTS.index(band) + 1 :])
    on_leg = concepts[0].any(1)
    assert not account.counted[0, ~on_leg].any()
    np.testing.assert_allclose(shares, [np.mean(account.counted[0, on_leg] == k) for k in range(len(CONCEPTS))])


def test_the_overlay_outlines_an_ulcer_and_leaves_it_as_it_is():
    pixels = np.random.default_rng(0).integers(256, size=(200, 200, 3), dtype=np.uint8)
    boxes = np.array([[0.4, 0.4, 0.5, 0.5], [0.5, 0.4, 0.6, 0.5], [0.6, 0.4, 0.7, 0.5], [0.1, 0.1, 0.2, 0.2]])
    painted = overlay(pixels, boxes, np.array([ULCER, ULCER, PIGMENTATION, 0]))
    np.testing.assert_array_equal(painted[80:101, 80:121], pixels[80:101, 80:121])
    assert painted[79, 100].tobytes().hex().upper() == COLOURS["ulcer"][1:]
    assert not np.ptp(painted[:60], axis=2).any()


def test_thresholds_are_saved_with_the_model_and_decide_its_rows(store, tmp_path):
    cvi_batch.train(store, tmp_path / "wary", settings=QUICK | {"thresholds.close_call": 1})
    wary = load_model(tmp_path / "wary")
    assert wary.method.thresholds == make_method("semantic").thresholds.model_copy(update={"close_call": 1})
    assert wary.grade(Photo(leg(5).pixels))[1].review.code == "close_call"


def test_one_threshold_leaves_the_others_and_a_misspelt_one_is_named():
    method = make_method("lrpm", {"thresholds": {"close_call": 0.3}}, {"thresholds": {"possibly_severe": 0.1}})
    assert method.thresholds == Thresholds(close_call=0.3, possibly_severe=0.1)
    with pytest.raises(InputError, match="nearest is 'inked'"):
        make_method("deep-semantic", {"thresholds.ink": 0.2})
    with pytest.raises(InputError, match=r"thresholds\.ulcer"):
        make_method("deep-semantic", {"thresholds.ulcer": 80})
