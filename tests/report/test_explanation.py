"""What `explain` says, for each kind of row."""

import numpy as np
import pytest

from cvi_batch.clinical import SEVERITIES, Concept, Reason, Status, urgency
from cvi_batch.methods.base import Prediction
from cvi_batch.methods.cvi import account
from cvi_batch.report.explanation import explanation, faint_findings

P = {"mild": 0.5, "moderate": 0.2, "severe": 0.3}


def told(label=None, reason=None, p=P, classes=None, patches=None, band=None, ulcer=False):
    """As one text. `patches` are rows of probabilities by concept, which the CVI methods' own code accounts for."""
    status = reason.status if reason else Status.SCORED
    row = {
        "label": label,
        "status": status,
        "reason": reason,
        "message": reason and (reason.message or "Its own words."),
    }
    row |= {f"p_{name}": value for name, value in p.items()}
    faint = set()
    if patches is not None:
        concepts = np.array([patches], float)
        found = account(concepts, band, ulcer, reason)
        row |= found.columns
        faint = faint_findings(Prediction(np.ones(1), reason, found.columns, concepts, found.counted))
    row["urgency"] = urgency(status, reason, label, row.get("band"))
    return " ".join(explanation(row, classes or tuple(p), faint).values())


def skin(**patches):
    """200 patches, which are normal but for these."""
    shown = [Concept[name.upper()] for name, count in patches.items() for _ in range(count)]
    return np.eye(len(Concept))[shown + [Concept.NORMAL] * (200 - len(shown))]


@pytest.mark.parametrize(
    ("band", "words"),
    [
        (Concept.NORMAL, "no sign of venous disease was strong enough to count. That suggests CEAP C0."),
        (Concept.RETICULAR, "spider veins on 10% of the skin in view. That suggests CEAP C1."),
        (Concept.VARICOSE, "varicose veins on 10% of the skin in view. That suggests CEAP C2."),
        (Concept.PIGMENTATION, "pigmentation on 10% of the skin in view. That suggests CEAP C4."),
        (Concept.ULCER, "an ulcer on 10% of the skin in view. That suggests CEAP C5 if healed, or C6 if open."),
    ],
)
def test_each_finding_has_its_extent_and_class(band, words):
    text = told(band.severity, patches=skin(**{band.word: 20}), band=band, ulcer=band is Concept.ULCER)
    assert words in text
    assert f"{band.severity} is the likeliest grade, at {P[band.severity]:.0%}" in text


def test_a_small_ulcer_leads_though_the_grade_is_milder():
    patches = skin(ulcer=1, varicose=40)
    text = told("moderate", Reason.POSSIBLE_ULCER, patches=patches, band=Concept.VARICOSE, ulcer=True)
    assert text.startswith("There are signs of an ulcer on under 1% of the skin in view. They were not enough")
    assert all(words in text for words in ("varicose veins (C2) on 20%", "first on the worklist", "examine the leg"))


def test_a_suspected_ulcer_is_never_called_c0():
    text = told("mild", Reason.POSSIBLE_ULCER, patches=skin(ulcer=4), band=Concept.NORMAL, ulcer=True)
    assert "suggests CEAP C0" not in text


@pytest.mark.parametrize(("patch", "is_faint"), [([0.6, 0, 0, 0.4, 0], True), ([0.4, 0, 0, 0.3, 0.3], False)])
def test_a_finding_that_won_no_patch_is_given_no_extent(patch, is_faint):
    text = told("severe", patches=[patch] * 100, band=Concept.PIGMENTATION)
    assert ("faint or scattered" in text, "of the skin in view" in text) == (is_faint, not is_faint)


@pytest.mark.parametrize("reason", Reason)
def test_every_reason_has_its_message_and_only_a_grade_has_a_class(reason):
    is_graded = reason.status == Status.REVIEW
    text = told("mild" if is_graded else None, reason)
    assert (reason.message or "Its own words.") in text
    assert ("CEAP" in text, "not a normal result" in text) == (is_graded, not is_graded)
    assert ("retakes" in text, "try again" in text) == (reason.status == "rejected", reason.status == "failed")


def test_a_doubt_is_told_with_its_figures():
    assert "They are mild at 50% and severe at 30%." in told("mild", Reason.CLOSE_CALL)
    assert "The model gives severe 30%." in told("mild", Reason.POSSIBLY_SEVERE)


def test_a_model_without_findings_or_a_grade_says_so():
    assert all(words in told("mild", classes=SEVERITIES) for words in ("names no findings", "not look for ulcers"))
    assert "never taught severe" in told("mild", p={"mild": 0.6, "moderate": 0.4})


@pytest.mark.parametrize(
    ("label", "classes", "words"),
    [
        ("ct", ("ct", "mr"), "“ct” the likeliest of its classes, at over 99%"),
        ("ct+mr", ("ct+mr", "none"), "each label"),
    ],
)
def test_classes_that_are_no_severities_get_no_words_about_veins(label, classes, words):
    text = told(label, p={"ct": 0.999, "mr": 0.6}, classes=classes)
    assert words in text
    assert not any(word in text for word in ("CEAP", "ulcer", "leg", "worklist"))
