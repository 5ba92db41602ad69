"""Each family of `semantic` against the per-patch scikit-image and OpenCV loop."""

import numpy as np
import pytest

from cvi_batch.features import glcm, sift
from cvi_batch.imaging.decode import decode
from cvi_batch.imaging.photo import Photo
from cvi_batch.methods.semantic import colour, edges, gradient, lbp
from cvi_batch.methods.semantic.method import FEATURES, Semantic
from tests.helpers import leg
from tests.oracles import baseline

# SIFT descriptors are bytes. One that rounds the other way moves a 15 px patch's mean by 1/144, and its
# variance by up to a seventh of its standard deviation.
FAMILIES = {
    "lbp": (lbp.NAMES, 1e-6, 0),
    "edges": (edges.NAMES, 1e-5, 0),
    "glcm": (glcm.NAMES, 1e-5, 1e-6),
    "sift means": (sift.NAMES[:8], 0, 2.5 / 144),
    "sift variances": (sift.NAMES[8:], 5e-3, 0.6),
    "colour": (colour.NAMES, 1e-6, 0),
    "gradient": (gradient.NAMES, 1e-4, 1e-6),
    "context": ([name for name in FEATURES if name.startswith("context")], 1e-5, 1e-6),
    "position": (FEATURES[-3:], 1e-6, 0),
}


@pytest.fixture(scope="module", params=["veins", "ulcer", "noise", "real"])
def both(request):
    if request.param == "real":
        photo = decode(next(request.getfixturevalue("data").glob("cvi/*/imagedata/5/0007.bmp")).read_bytes(), 700)
    elif request.param == "noise":
        photo = Photo(np.random.default_rng(0).integers(0, 256, (700, 250, 3), np.uint8), np.ones((700, 250), bool))
    else:
        photo = Photo(leg(2 if request.param == "veins" else 5).pixels)
    canvas, description = Semantic().preprocess(photo), Semantic().describe(photo)
    return description.features[description.kept], np.vstack(baseline.describe(canvas.pixels, canvas.mask))


@pytest.mark.parametrize("family", FAMILIES)
def test_a_family_matches_its_oracle(both, family):
    names, rtol, atol = FAMILIES[family]
    columns = [FEATURES.index(name) for name in names]
    np.testing.assert_allclose(both[0][:, columns], both[1][:, columns], rtol=rtol, atol=atol)


def test_every_feature_has_its_own_name_and_an_oracle():
    assert sorted(name for names, *_ in FAMILIES.values() for name in names) == sorted(set(FEATURES))


def test_a_flat_patch_has_the_documented_values():
    grey, box = np.full((100, 100), 128, np.uint8), np.array([[25, 25, 50, 50]])
    assert lbp.lbp(grey, box)[0, [8, 18]].tolist() == [1, 1]
    assert glcm.glcm(grey, box)[0].tolist() == [0, 0, 1, 1, 1, 0]
    assert not edges.edges(grey, box).any()
    assert not sift.sift(grey, box).any()


def test_one_scale_alone_is_described_as_among_all():
    photo = Photo(leg(3).pixels)
    alone, every = Semantic(scales=25).describe(photo), Semantic().describe(photo)
    np.testing.assert_array_equal(alone.features[0, alone.kept[0]], every.features[1, every.kept[1]])
