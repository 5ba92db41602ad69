"""Blobworld, against an independent oracle."""

import numpy as np
import pytest
from sklearn.mixture import GaussianMixture

from cvi_batch.methods.lrpm import blobworld
from cvi_batch.methods.lrpm.mixture import fit_mixture
from tests.oracles import library
from tests.oracles.inputs import TEXTURE, X


@pytest.mark.parametrize("sigma", [0.5, 2, 3.5])
def test_blobworld_texture_matches_its_definition(sigma):
    dy, dx = np.gradient(TEXTURE[:60, :80].astype(np.float32) / 255)
    np.testing.assert_allclose(blobworld.texture_at(dx, dy, sigma), library.texture_at(dx, dy, sigma), atol=2e-3)


def test_an_edge_has_polarity_and_stripes_have_none():
    x = np.tile(np.arange(64), (64, 1))
    assert blobworld.texture((x > 32).astype(float))[1:, 30, 32] == pytest.approx([1, 1], abs=0.01)
    _, anisotropy, polarity = blobworld.texture(np.sin(x * np.pi / 2))[:, 20:44, 20:44].mean((1, 2))
    assert (anisotropy > 0.99, polarity < 0.1) == (True, True)


def test_the_small_mixture_matches_scikit_learn():
    start = fit_mixture(X.astype(float), np.eye(3)[np.arange(600) % 3], 1)
    initial = {
        "weights_init": start.weights,
        "means_init": start.means,
        "precisions_init": np.linalg.inv(start.covariances),
    }
    with pytest.warns(match="converge"):
        theirs = GaussianMixture(3, max_iter=11, tol=0, reg_covar=1e-4, **initial).fit(X.astype(float))
    ours = fit_mixture(X.astype(float), np.eye(3)[np.arange(600) % 3])
    np.testing.assert_allclose(ours.covariances, theirs.covariances_, atol=1e-6)
    assert ours.log_likelihood == pytest.approx(600 * theirs.score(X))
