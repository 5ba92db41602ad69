"""`semantic` on the paper's photos."""

import shutil

import numpy as np
import pytest

import cvi_batch
from cvi_batch.sources.entries import Source
from cvi_batch.sources.labels import LabelColumns
from cvi_batch.sources.listing import list_labelled
from tests.helpers import scores


@pytest.fixture(scope="module")
def root(data):
    return next(data.glob("cvi/*/imagedata")).parent


def test_the_real_download_with_its_copies_gives_221_images(root, tmp_path):
    download = shutil.copytree(root, tmp_path / "d", copy_function=lambda a, b: (tmp_path / b).symlink_to(a))
    (download / "imagedata").chmod(0o700)
    for n, photo in enumerate(sorted(root.glob("imagedata/*/*.bmp"))[:211]):
        (folder := download / f"imagedata/datasets/0{n % 3 + 1}").mkdir(parents=True, exist_ok=True)
        (folder / f"{n}.bmp").symlink_to(photo)
    (download / "imagedata/datasets.rar").write_bytes(b"Rar!")
    _, listing = list_labelled(Source(str(download)), LabelColumns())
    assert np.unique([item.label for item in listing.items], return_counts=True)[1].tolist() == [59, 57, 105]
    assert listing.passed_over_by_kind()["copy in the CVI download"] == 212


def test_grouped_accuracy_is_well_above_chance(data, tmp_path):
    assert cvi_batch.extract(data / "cvi", tmp_path / "s", method="semantic").by_status == {"described": 221}
    assert cvi_batch.evaluate(tmp_path / "s", tmp_path / "out", repeats=4)["accuracy"] > 0.77


def test_photos_dealt_at_random_into_the_folders_score_at_chance(root, tmp_path):
    photos = sorted(root.glob("imagedata/*/*.bmp"))
    for n, (photo, other) in enumerate(zip(photos, np.random.default_rng(0).permutation(photos), strict=True)):
        labels = root / "imagePatch-labels50" / photo.parent.name / f"{photo.stem}.txt"
        for folder, file in (("imagedata", photo), ("imagePatch-labels50", labels)):
            (target := tmp_path / "in" / folder / other.parent.name).mkdir(parents=True, exist_ok=True)
            (target / f"{n}{file.suffix}").symlink_to(file)
    cvi_batch.extract(tmp_path / "in", tmp_path / "s", method="semantic", settings={"scales": 50}, scheduler="sync")
    metrics = cvi_batch.evaluate(tmp_path / "s", tmp_path / "out", repeats=6, scheduler="sync")
    assert abs(metrics["kappa"]) < 0.1
    assert metrics["accuracy"] < metrics["majority_accuracy"] + 0.05


def test_the_bundled_model_grades_its_own_training_photos(root, tmp_path):
    cvi_batch.score(root / "imagedata/5", tmp_path, model="cvi-semantic", scheduler="sync")
    labels = [row["label"] for row in scores(tmp_path).values()]
    assert (len(labels), labels.count("mild")) == (65, 0)
