"""What the model hub is told. A server on loopback stands in for it."""

import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from importlib.util import find_spec

import pytest
from huggingface_hub.constants import HF_HUB_CACHE

from cvi_batch.features.weights import FILE
from tests.helpers import folder_of, need, uploads


@pytest.fixture
def requests_of(tmp_path):
    """Runs a program as a user would, and returns the paths that it asked the hub for."""
    paths = []

    class EmptyHub(BaseHTTPRequestHandler):
        def refuse(self):
            paths.append(self.path)
            self.send_error(404)

        do_GET = do_HEAD = refuse

    def run(program, cache=tmp_path / "empty"):
        as_a_user = {name: value for name, value in os.environ.items() if not name.startswith(("HF_", "CVI_BATCH_"))}
        hub = {"HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}", "no_proxy": "127.0.0.1"}
        folders = {"HF_HOME": str(tmp_path / "home"), "HF_HUB_CACHE": str(cache)}
        subprocess.run([sys.executable, "-c", program], env=as_a_user | hub | folders, cwd=tmp_path, timeout=180)
        return paths

    with HTTPServer(("127.0.0.1", 0), EmptyHub) as server:
        threading.Thread(target=server.serve_forever).start()
        yield run
        server.shutdown()


def test_a_run_that_has_the_weights_asks_the_hub_nothing(backbone, requests_of, tmp_path):
    need(not os.environ.get("CVI_BATCH_BACKBONE"), "the backbone in the hub's cache")
    folder_of(tmp_path / "in", uploads(1))
    # A program that has imported the hub's client can no longer be helped by its settings.
    program = "import huggingface_hub.constants, cvi_batch; cvi_batch.score('in', 'out', scheduler='sync')"
    assert requests_of(program, HF_HUB_CACHE) == []
    assert (tmp_path / "out/scores.csv").exists()


def test_a_download_asks_for_the_weights_and_nothing_else(requests_of):
    paths = requests_of("from cvi_batch.features.weights import find_weights; find_weights(None)")
    assert {path.rpartition("/")[2] for path in paths} == {FILE}


def test_a_network_to_fine_tune_is_all_that_is_asked_for(requests_of):
    need(find_spec("timm"), "PyTorch and timm")
    paths = requests_of("from cvi_batch.methods.subspace.finetuning import _build; _build('resnet18', 'cpu', True)")
    assert paths
    assert [path for path in paths if "resnet18" not in path] == []
