import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec

import numpy as np
import pytest
import safetensors.numpy

import cvi_batch
from cvi_batch import InputError
from cvi_batch.features import weights
from cvi_batch.features.backbone import MEAN, SPREAD, Backbone
from tests.helpers import folder_of, leg, need, uploads

PICTURE = leg(5).pixels[420:644, 13:237].copy()


def reference(**changes):
    """The tokens after each block."""
    need(find_spec("torch") and find_spec("transformers"), "PyTorch and transformers")
    import torch
    from transformers import Dinov2Model

    network = Dinov2Model.from_pretrained(weights.REPOSITORY, revision=weights.REVISION, **changes).eval()
    with torch.inference_mode():
        pixels = torch.tensor((PICTURE - MEAN) / SPREAD, dtype=torch.float32).permute(2, 0, 1)[None]
        tokens, states = network.embeddings(pixels), []
        for layer in network.encoder.layer:
            states.append((tokens := layer(tokens))[0].numpy())
    return states


def test_the_graph_matches_the_reference_implementation_at_every_block(backbone):
    exact = Backbone(safetensors.numpy.load_file(weights.find_weights(None)), quantised=False)
    with_our_gelu = reference(hidden_act="gelu_pytorch_tanh")
    for ours, theirs in zip(exact.blocks(PICTURE, np.ones((16, 16), bool)), with_our_gelu, strict=True):
        np.testing.assert_allclose(ours, theirs, atol=2e-3)


def test_quantised_tokens_on_the_leg_point_the_same_way_as_the_published_networks(backbone):
    ours = backbone.tokens(PICTURE, np.ones((16, 16), bool), [8])
    theirs = reference()[7][1:]
    theirs = theirs - theirs.mean(1, keepdims=True)
    cosines = (ours * theirs).sum(1) / np.linalg.norm(ours, axis=1) / np.linalg.norm(theirs, axis=1)
    assert cosines[PICTURE[7::14, 7::14].any(2).ravel()].mean() > 0.98


def test_a_dropped_patch_leaves_the_others_their_places(backbone):
    wanted = np.random.default_rng(0).random((16, 16)) < 0.5
    every = backbone.embed(PICTURE, np.ones((16, 16), bool))
    np.testing.assert_allclose(backbone.embed(PICTURE, wanted)[1:], every[1:][wanted.ravel()], atol=1e-4)


@pytest.mark.parametrize(("files", "cause"), [({"x": ""}, "cannot be had"), ({weights.FILE: "?"}, "SHA-256")])
def test_missing_or_wrong_weights_say_what_to_do_and_no_other_model_is_used(tmp_path, files, cause):
    source, folder = folder_of(tmp_path / "in", uploads(1)), folder_of(tmp_path / "weights", files)
    with pytest.raises(InputError, match=f"{cause}.*huggingface.co.*--model cvi-semantic"):
        cvi_batch.score(source, tmp_path / "out", backbone=folder)
    assert not (tmp_path / "out").exists()


def test_the_gpus_code_gives_the_cpus_tokens_whatever_is_in_the_batch(backbone):
    need(find_spec("torch"), "PyTorch")
    batched = weights.load_backbone(None, "torch-cpu")
    masks = [np.random.default_rng(n).random((16, 16)) < share for n, share in enumerate((1, 0.3, 0.6, 0.8))]
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda wanted: batched.tokens(PICTURE, wanted, (2, 6)), masks))
    for wanted, tokens in zip(masks, results, strict=True):
        assert np.mean(tokens * backbone.tokens(PICTURE, wanted, (2, 6))) > 0.99


def test_asking_for_a_gpu_that_is_not_there_is_a_clear_error(tmp_path, monkeypatch):
    if find_spec("torch"):
        monkeypatch.setattr("torch.cuda.is_available", lambda: False)
    with pytest.raises(InputError, match=r"no CUDA GPU|torch extra"):
        cvi_batch.score(folder_of(tmp_path / "in", uploads(1)), tmp_path / "out", device="cuda")


def test_the_runtime_is_told_to_send_no_telemetry_before_it_is_imported():
    watch = "sys.addaudithook(lambda e, a: e == 'import' and a[0] == 'onnxruntime' and print(os.environ[NAME]))"
    use = "from cvi_batch.features import backbone; backbone._share_one_arena()"
    script = f"import os, sys; NAME = 'ORT_DISABLE_TELEMETRY'; {watch}; {use}"
    unset = {name: value for name, value in os.environ.items() if name != "ORT_DISABLE_TELEMETRY"}
    assert subprocess.check_output([sys.executable, "-c", script], env=unset, text=True) == "1\n"
