"""The networks, the pooling and the cascade."""

from types import SimpleNamespace

import numpy as np
import pytest
from sklearn.svm import LinearSVC

from cvi_batch.clinical import Concept
from cvi_batch.learning.softmax import softmax
from cvi_batch.methods.deep_semantic.columns import Patches
from cvi_batch.methods.deep_semantic.evidence import evidence, together
from cvi_batch.methods.deep_semantic.network import Network, fit_network, given_shares
from cvi_batch.methods.deep_semantic.ordinal import fit_cascade
from cvi_batch.methods.deep_semantic.patch_concepts import CLASSES, ConceptMaps
from cvi_batch.methods.deep_semantic.pooled_concepts import pool


def test_the_networks_gradients_match_finite_differences():
    rng = np.random.default_rng(0)
    x, allowed = rng.normal(size=(30, 5)), rng.random((30, 4)) < 0.4
    allowed[:, 0] |= ~allowed.any(1)
    parameters = [array.astype(float) for array in fit_network(x, allowed, np.arange(30), 7, 5, 0).parameters]

    def loss(place, change):
        changed = [array + change if n == place else array for n, array in enumerate(parameters)]
        powers = np.exp(Network(*changed).logits(x))
        return -np.log((powers * allowed).sum(1) / powers.sum(1)).mean()

    for place, gradient in enumerate(Network(*parameters).gradients(x, allowed)):
        step = 1e-6 * rng.normal(size=gradient.shape)
        assert (loss(place, step) - loss(place, -step)) / 2 == pytest.approx((gradient * step).sum(), rel=1e-4)


def test_a_network_learns_shares():
    x = np.random.default_rng(0).uniform(-1, 1, (2000, 2)).astype(np.float32)
    shares = softmax(np.column_stack([x, np.zeros(len(x))]))
    network = fit_network(x, shares, np.arange(len(x)), 16, 1500, 0, target=given_shares)
    assert np.abs(softmax(network.logits(x)) - shares).mean() < 0.03


def test_more_evidence_never_makes_a_grade_milder():
    rng = np.random.default_rng(0)
    y = rng.integers(3, size=600)
    x = rng.normal(size=(600, 3)) + np.column_stack([3 * (y > 0), 3 * (y > 1), -3 * y])
    cascade = fit_cascade(x, y, np.arange(600) % 4, [np.arange(3)] * 2, LinearSVC(C=0.1))
    assert (cascade.weights >= 0).all()
    assert np.mean([cascade.probabilities(row).argmax() for row in x] == y) > 0.85


def test_a_healthy_leg_beside_a_diseased_one_takes_nothing_from_its_evidence():
    rng = np.random.default_rng(0)
    diseased, healthy = rng.dirichlet(np.ones(6), 50), rng.dirichlet([50, 1, 1, 1, 1, 1], 400)
    alone, both = (pool(p, *np.zeros((3, len(p)))) for p in (diseased, np.vstack([diseased, healthy])))
    assert (both >= alone - 1e-9).all()


def test_an_ulcer_that_is_taken_for_ink_counts_for_nothing_but_is_not_lost():
    class UlcersEverywhere:
        def maps(self, x, unseen_fold):
            return ConceptMaps(*np.tile(np.eye(CLASSES)[Concept.ULCER] * 0.8, (2, len(x), 1)))

    # Bare skin, skin that is partly inked, ink, and background.
    leg_share, leg_skin = np.array([1, 1, 1, 0.2]), np.array([1, 0.75, 0, 0])
    patches = Patches(np.ones((4, 20), np.float32), leg_share, leg_skin)
    seen = evidence({14: UlcersEverywhere()}, {14: patches}, centring=0)
    assert seen.maps[0][:, Concept.ULCER] == pytest.approx([0.8, 0.6, 0, 0])
    assert seen.discounted == pytest.approx([0, 0.2, 0.8, 0])
    assert together([seen, seen]).discounted_ulcer(2) == pytest.approx(0.8)
    shown = seen.concepts_with_discounted(SimpleNamespace(scales=[14], patches=5), least=0.3)
    assert shown[0, :, Concept.ULCER] == pytest.approx([0.8, 0.6, 0.8, 0, 0])
