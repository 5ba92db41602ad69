import os
import shutil
import subprocess
from contextlib import ExitStack

import pytest

from tests.deploy.image import build
from tests.deploy.sandbox import Network, need_namespaces
from tests.helpers import ROOT, need


@pytest.fixture(scope="session")
def image(request, tmp_path_factory):
    need_namespaces()
    request.getfixturevalue("backbone")
    scratch = tmp_path_factory.mktemp("image")
    umask = os.umask(0o022)  # other users have to read what these tests make
    yield build(scratch)
    os.umask(umask)
    shutil.rmtree(scratch)


@pytest.fixture
def network(image, tmp_path):
    with ExitStack() as stack:
        yield Network(tmp_path, stack)


@pytest.fixture
def certificates(tmp_path):
    need(shutil.which("openssl"), "openssl")
    subprocess.run([ROOT / "deploy/make-certificates.sh", tmp_path / "tls"], check=True, capture_output=True)
    return tmp_path / "tls"
