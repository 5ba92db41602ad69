"""Each rule that rejects a photo or sends it to review."""

import numpy as np
import pytest

from cvi_batch.clinical import CONCEPTS, SEVERITIES, Concept
from cvi_batch.methods.deep_semantic import triage
from cvi_batch.methods.deep_semantic.columns import Facts
from cvi_batch.methods.deep_semantic.evidence import Evidence
from cvi_batch.methods.deep_semantic.finder import Found
from cvi_batch.methods.thresholds import LegThresholds

DEFAULTS = LegThresholds()

MILD, MODERATE, SEVERE = (0.96, 0.02, 0.02), (0.02, 0.96, 0.02), (0.02, 0.02, 0.96)


def review(p, ulcer=False, thresholds=DEFAULTS, **facts):
    return triage.review(np.array(p), SEVERITIES, Facts(**facts), ulcer, thresholds)


@pytest.mark.parametrize(
    ("reason", "sent", "not_sent"),
    [
        ("possible_ulcer", {"p": MILD, "ulcer": True}, {"p": SEVERE, "ulcer": True}),
        ("possible_ulcer", {"p": MODERATE, "ulcer": True, "bandaged": 0.5, "inked": 0.5}, {"p": MODERATE}),
        ("possibly_severe", {"p": (0.02, 0.72, 0.26)}, {"p": (0.02, 0.74, 0.24)}),
        ("possibly_severe", {"p": (0.87, 0.02, 0.11)}, {"p": (0.89, 0.02, 0.09)}),
        ("possibly_severe", {"p": MILD, "discounted_ulcer": 0.16}, {"p": MILD, "discounted_ulcer": 0.14}),
        ("possibly_severe", {"p": MODERATE, "discounted_ulcer": 0.5}, {"p": SEVERE, "discounted_ulcer": 0.5}),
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
    assert (triage.nothing_to_grade(refused, DEFAULTS), triage.nothing_to_grade(kept, DEFAULTS)) == (reason, None)


@pytest.mark.parametrize(("reason", "fact", "level"), [("covered_leg", "covered", 0.75), ("no_leg", "other_skin", 0.7)])
def test_a_little_leg_skin_is_refused_unless_it_shows_an_ulcer(reason, fact, level):
    assert triage.refusal(Facts(**{fact: level + 0.01}), False, DEFAULTS) == reason
    assert triage.refusal(Facts(**{fact: level - 0.01}), False, DEFAULTS) is None
    assert triage.refusal(Facts(**{fact: 1}), True, DEFAULTS) is None


def test_only_a_close_call_gets_a_second_look():
    assert not triage.needs_second_look(np.array(MILD), 0.1, DEFAULTS)
    assert triage.needs_second_look(np.array([0.7, 0.3, 0]), 0.1, DEFAULTS)
    assert triage.needs_second_look(np.array(MILD), DEFAULTS.ulcer - 0.01, DEFAULTS)


def test_a_fair_chance_of_severe_under_a_milder_grade_gets_a_second_look_and_the_reverse_needs_none():
    assert triage.needs_second_look(np.array([0, 0.85, 0.15]), 0.1, DEFAULTS)
    assert triage.needs_second_look(np.array([0.86, 0.05, 0.09]), 0.1, DEFAULTS)  # just short of review
    assert not triage.needs_second_look(np.array([0, 0.15, 0.85]), 0.1, DEFAULTS)


def test_a_small_ulcer_is_not_averaged_away_and_one_stray_patch_is_not_an_ulcer():
    def strength(*patches):
        concepts = np.zeros((300, len(CONCEPTS)))
        concepts[: len(patches), Concept.ULCER] = patches
        return Evidence(np.zeros(0), [concepts], *np.zeros((3, 0))).ulcer(DEFAULTS.ulcer_patches)

    assert strength(0.9, 0.9) > DEFAULTS.ulcer > strength(1, 0.1)
