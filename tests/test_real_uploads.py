"""The bundled `cvi-deep` on raw photos."""

import cv2
import numpy as np
import pytest

import cvi_batch
from benchmarks import uploads
from cvi_batch.errors import Rejected
from cvi_batch.imaging.decode import decode
from cvi_batch.imaging.photo import Photo
from cvi_batch.storage.model import load_model
from tests.helpers import folder_of


@pytest.fixture(scope="module")
def rows(data, backbone):
    return uploads.scored(data, "cvi-deep")


@pytest.fixture(scope="module")
def deep(backbone):
    return load_model("cvi-deep")


def test_open_ulcers_are_severe_and_none_is_scored_lower(rows, deep):
    ulcers = rows[rows.group.str.endswith("/open_ulcer")]
    assert len(ulcers) == 66
    assert (ulcers.label == "severe").mean() >= 0.95
    assert set(ulcers[ulcers.status == "scored"].label) == {"severe"}
    assert uploads.wound_pixels_inside(rows.dropna(subset="wound_mask"), deep) >= 0.95


def test_other_things_are_rejected_and_legs_are_not(rows):
    rejected = (rows.status == "rejected").groupby(rows.group).mean()
    assert rejected.pop("not_legs") >= 0.95
    assert rejected.max() <= 0.05


def test_bandaged_legs_go_to_review(rows):
    assert set(rows[rows.input_label == "dressed"].status) == {"review"}


def test_healthy_darker_skin_is_not_scored_as_severe(rows):
    darker = rows[(rows.input_label == "normal") & (rows.darker_skin == "yes")]
    assert ((darker.label == "severe") & (darker.status == "scored")).sum() <= 1 < len(darker)


def cut_out(data, name):
    return decode(next(data.glob(f"cvi/*/imagedata/{name}.bmp")).read_bytes(), 700).pixels


@pytest.mark.parametrize("order", [1, -1])
def test_the_worse_of_two_legs_decides(data, deep, order):
    pixels = np.hstack([cut_out(data, "1/0003"), cut_out(data, "5/0030")][::order])
    assert deep.predict(deep.method.describe(Photo(pixels))).probabilities.argmax() == 2


def test_a_blurred_photo_is_rejected(data, deep):
    with pytest.raises(Rejected, match="too_blurred"):
        deep.method.describe(Photo(cv2.GaussianBlur(cut_out(data, "3/0003"), (0, 0), 5)))


def test_raw_photos_train_with_image_labels_alone(data, backbone, tmp_path):
    folders = {"mild": "leg_photos_web/normal", "severe": "leg_ulcers_medetec/open_ulcer"}
    lines = [f"{path},{label}" for label, folder in folders.items() for path in sorted((data / folder).iterdir())[:9]]
    manifest = folder_of(tmp_path, {"m.csv": "\n".join(["path,label", *lines])}) / "m.csv"
    summary = cvi_batch.extract(manifest, tmp_path / "s", settings={"views": 2, "scales": 28}, scheduler="sync")
    assert summary.by_status == {"described": 18}
    assert cvi_batch.train(tmp_path / "s", tmp_path / "model").trained_on["views"] == 36
    assert cvi_batch.evaluate(tmp_path / "s", tmp_path / "out", repeats=2, scheduler="sync")["accuracy"] > 0.8
