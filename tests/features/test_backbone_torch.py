import shutil
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec

import numpy as np
import pytest

from cvi_batch.features import backbone_torch, weights
from tests.helpers import leg, need

PICTURE = leg(5).pixels[420:644, 13:237].copy()
DEPTHS = (1, 2)


def first_patches(count):
    return (np.arange(16 * 16) < count).reshape(16, 16)


@pytest.fixture(scope="module", params=["torch-cpu", "cuda"] if shutil.which("nvidia-smi") else ["torch-cpu"])
def on_device(request, backbone):
    need(find_spec("torch"), "PyTorch")
    return weights.load_backbone(None, request.param)


@pytest.mark.parametrize("count", [1, 63, 64, 200])
def test_each_token_is_the_cpus_with_little_padding_or_much(backbone, on_device, count):
    wanted = first_patches(count)
    ours, theirs = on_device.tokens(PICTURE, wanted, DEPTHS), backbone.tokens(PICTURE, wanted, DEPTHS)
    assert ours.shape == theirs.shape
    assert (ours * theirs).mean(1).min() > 0.99


def test_padding_moves_no_token(on_device, monkeypatch):
    wanted = first_patches(7)
    padded = on_device.tokens(PICTURE, wanted, [1])
    monkeypatch.setattr(backbone_torch, "LENGTH_STEP", 8)
    assert np.abs(padded - on_device.tokens(PICTURE, wanted, [1])).mean() < 1e-3


def test_tokens_do_not_depend_on_what_other_threads_ask_for(on_device):
    masks = [first_patches(count) for count in (70, 120, 30, 90, 50, 100)]
    alone = [on_device.tokens(PICTURE, wanted, DEPTHS).copy() for wanted in masks]
    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(lambda wanted: on_device.tokens(PICTURE, wanted, DEPTHS), masks[::-1]))
    for one, other in zip(alone, together[::-1], strict=True):
        np.testing.assert_array_equal(one, other)
