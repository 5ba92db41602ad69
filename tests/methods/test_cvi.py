"""What the two CVI methods share: one account of a leg."""

import numpy as np
import pytest

from cvi_batch.clinical import CONCEPTS, SEVERITIES, Concept, urgency
from cvi_batch.methods import cvi
from cvi_batch.methods.deep_semantic import triage
from cvi_batch.methods.deep_semantic.columns import Facts
from cvi_batch.methods.thresholds import LegThresholds


def test_normal_marks_on_a_severe_leg_do_not_make_the_rest_of_it_normal():
    assert cvi.worst(np.array([0, 1]), "severe") == Concept.ULCER
    assert cvi.worst(np.array([0, 1]), "mild") == Concept.NORMAL
    assert cvi.worst(np.array([0, 0]), "mild") == Concept.RETICULAR


DEFAULTS = LegThresholds()


@pytest.mark.parametrize("seed", range(200))
def test_the_band_shares_overlay_and_urgency_agree_whatever_the_patches_show(seed):
    rng = np.random.default_rng(seed)
    concepts = rng.dirichlet(rng.choice([0.01, 0.3, 5], len(CONCEPTS)), (2, 60)) * (rng.random((2, 60, 1)) < 0.7)
    p, ulcer = rng.dirichlet(np.ones(3)), rng.random() < 0.4
    label = SEVERITIES[p.argmax()]
    band = Concept(rng.choice([concept for concept in Concept if concept.severity == label]))
    reason = triage.review(p, SEVERITIES, Facts(inked=rng.choice([0, 0.5])), ulcer, DEFAULTS)
    account = cvi.account(concepts, band, ulcer, reason)

    band, shares = account.columns["band"], [account.columns[f"share_{name}"] for name in CONCEPTS]
    assert Concept[band.upper()].severity == label
    assert (
        (urgency("review" if reason else "scored", reason, label, band) == "ulcer")
        == ulcer
        == (shares[Concept.ULCER] > 0)
    )
    assert band == "normal" or shares[CONCEPTS.index(band)] > 0
    assert (shares[Concept.PIGMENTATION] > 0) == (reason == "possibly_severe") or label == "severe"
    assert reason or not any(shares[CONCEPTS.index(band) + 1 :])
    on_leg = concepts[0].any(1)
    assert not account.counted[0, ~on_leg].any()
    np.testing.assert_allclose(shares, [np.mean(account.counted[0, on_leg] == k) for k in range(len(CONCEPTS))])
