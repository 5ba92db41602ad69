import json
import os
import shutil
from datetime import datetime
from pathlib import Path
from types import SimpleNamespace

import pytest
import zarr
from hypothesis import HealthCheck, settings
from playwright.sync_api import sync_playwright

import cvi_batch
from cvi_batch.features.weights import load_backbone
from tests.helpers import QUICK, cli, need

# The same examples on every run and every machine, and few enough to be quick.
settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, max_examples=100, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


def pytest_collection_modifyitems(items):
    """The longest files start first, so that neither core is left to finish one alone."""
    on_real_photos = {item.path for item in items if "data" in item.fixturenames}
    items.sort(key=lambda item: not (item.path in on_real_photos or item.path.parent.name in ("deploy", "cluster")))


@pytest.fixture(scope="session")
def data():
    """The folder of real photos."""
    folder = os.environ.get("CVI_BATCH_DATA")
    if not folder:
        pytest.skip("needs real photos: set CVI_BATCH_DATA")
    need(Path(folder, "cvi").is_dir(), f"the CVI data set in {folder}")
    return Path(folder)


@pytest.fixture(scope="session")
def backbone():
    try:
        return load_backbone()
    except cvi_batch.InputError as error:
        need(False, f"the backbone: {error}")


@pytest.fixture
def set_clock(monkeypatch):
    """Stops the product's clock at a local time, such as 2027-01-04 02:00."""

    def set_clock(time):
        monkeypatch.setattr("cvi_batch.dates.time", SimpleNamespace(time=datetime.fromisoformat(time).timestamp))

    return set_clock


@pytest.fixture(scope="module")
def browser():
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    need(program, "Chromium")
    quiet = ("gpu", "quic", "background-networking", "component-update", "sync")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=[f"--disable-{name}" for name in quiet])


@pytest.fixture(scope="session")
def drawn(tmp_path_factory):
    """Thirty drawn legs in the CVI layout. Tests must not change it."""
    return Path(cvi_batch.draw(tmp_path_factory.mktemp("drawn"), per_band=6))


@pytest.fixture(scope="session")
def store(drawn, tmp_path_factory):
    path = tmp_path_factory.mktemp("store") / "features.zarr"
    cvi_batch.extract(drawn, path, method="semantic", scheduler="sync")
    return path


@pytest.fixture
def store_copy(store, tmp_path):
    return shutil.copytree(store, tmp_path / "copy.zarr")


@pytest.fixture(scope="session")
def model(store, tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "drawn.safetensors"
    cvi_batch.train(store, path, settings=QUICK)
    return path


@pytest.fixture(scope="session")
def stricter_model(store, tmp_path_factory):
    """It calls spider veins moderate, where `model` calls them mild."""
    copy = shutil.copytree(store, tmp_path_factory.mktemp("stricter") / "features.zarr")
    images, labels = zarr.open_array(copy / "image"), zarr.open_array(copy / "label")
    labels[:] = ["moderate" if "/2/" in image else label for image, label in zip(images[:], labels[:], strict=True)]
    cvi_batch.train(copy, copy.with_name("model"), settings=QUICK)
    return copy.with_name("model")


@pytest.fixture
def score(model):
    """`cvi_batch.score` with the drawn legs' model, on the synchronous scheduler."""
    return lambda *paths, **options: cvi_batch.score(*paths, **{"model": model, "scheduler": "sync"} | options)


@pytest.fixture
def night(model, tmp_path):
    """The command `score`, into `night.out`. It gives `run.json`, with the exit code and the log."""

    def night(source, *options):
        done = cli("score", source, "--out", night.out, "--model", model, "--scheduler", "sync", *options)
        summary = night.out / "run.json"
        run = json.loads(summary.read_text()) if summary.exists() else {}
        return SimpleNamespace(**run, exit_code=done.exit_code, log=done.stderr)

    night.out = tmp_path / "out"
    return night
