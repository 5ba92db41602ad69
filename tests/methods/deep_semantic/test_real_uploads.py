"""The bundled `cvi-deep` on raw photos."""

import cv2
import numpy as np
import pytest

import cvi_batch
from cvi_batch.errors import Rejected
from cvi_batch.imaging.decode import decode
from cvi_batch.imaging.photo import Photo
from cvi_batch.storage.model import load_model
from tests.helpers import folder_of
from tests.oracles import uploads
from tests.oracles.uploads import among


@pytest.fixture(scope="module")
def rows(data, backbone):
    return uploads.scored(data, "cvi-deep")


@pytest.fixture(scope="module")
def deep(backbone):
    return load_model("cvi-deep")


def test_healthy_legs_in_shoes_are_no_alarm_but_a_wound_on_them_is(rows):
    healthy, wounded = among(rows, "healthy_in_shoes"), among(rows, "healthy_in_shoes, wound 0.5")
    assert len(healthy) == len(wounded) == 77
    assert healthy.alarm.mean() <= 0.05
    assert (healthy.urgency == "mild").mean() >= 0.7
    assert wounded.groupby("darker").alarm.mean().min() >= 0.9
    assert set(wounded.urgency) <= {"ulcer", "severe", "review"}  # one grey wound passes for ink


def test_ink_is_no_alarm_and_a_wound_in_it_is_never_below_review(rows):
    assert among(rows, "tattoos").alarm.sum() <= 1
    inked = among(rows, "tattoos", "tattoos, wound 0.5", "tattoos, wound 0.25")
    assert set(inked.urgency) <= {"ulcer", "severe", "review"}


def test_open_ulcers_come_first_and_clinic_photos_do_not(rows, data):
    ulcers = among(rows, "open_ulcer")
    assert len(ulcers) == 66
    assert (ulcers.urgency == "ulcer").mean() >= 0.95
    assert set(ulcers[ulcers.status == "scored"].label) == {"severe"}
    assert (among(rows, "clinic_normal", "clinic_varicose").urgency == "ulcer").mean() <= 0.05
    assert uploads.wound_pixels_inside(data, "cvi-deep") >= 0.95


@pytest.mark.parametrize(
    ("group", "reason"), [("covered_legs", "covered_leg"), ("upper_body", "no_leg"), ("hands", "no_leg")]
)
def test_a_covered_leg_or_other_skin_is_rejected_with_its_cause(rows, group, reason):
    assert (among(rows, group).reason == reason).mean() >= 0.9


def test_other_things_are_rejected_and_legs_are_not(rows):
    assert (among(rows, "not_legs").status == "rejected").mean() >= 0.95
    assert (among(rows, *uploads.LEGS).status == "rejected").mean() <= 0.01
    assert (among(rows, *uploads.LEGS).status == "review").mean() <= 0.2


def test_bandaged_legs_are_never_below_review(rows):
    assert set(among(rows, "dressed").urgency) <= {"ulcer", "severe", "review"}


def test_healthy_darker_skin_is_not_scored_as_severe(rows):
    darker = among(rows[rows.darker], "normal", "clinic_normal")
    assert ((darker.label == "severe") & (darker.status == "scored")).sum() <= 1 < len(darker)


def test_every_row_gives_one_account(rows):
    graded = rows.dropna(subset="label")
    assert ((graded.share_ulcer > 0) == (graded.urgency == "ulcer")).all()
    assert not graded[(graded.status == "scored") & (graded.label != "severe")].share_pigmentation.any()


def test_a_small_crop_seldom_moves_a_grade(rows):
    changed, moved = map(
        np.concatenate, zip(*(uploads.crop_changes(rows, crop) for crop in uploads.CROPS), strict=True)
    )
    # Wider than the model card's figures, since another processor's rounding moves a few close calls.
    assert changed.mean() <= 0.035
    assert (moved > 0.1).mean() <= 0.045


def cut_out(data, name):
    return decode(next(data.glob(f"cvi/*/imagedata/{name}.bmp")).read_bytes(), 700).pixels


@pytest.mark.parametrize("order", [1, -1])
def test_the_worse_of_two_legs_decides(data, deep, order):
    pixels = np.hstack([cut_out(data, "1/0003"), cut_out(data, "5/0030")][::order])
    assert deep.assess(Photo(pixels))[1].probabilities.argmax() == 2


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
