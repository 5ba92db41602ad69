"""`similar` shows other cases than the photo itself."""

import numpy as np
import pytest
from PIL import Image

import cvi_batch
from tests.helpers import encode, folder_of, jpeg, leg

PIXELS = leg(5, 1).pixels
MANIFEST = """path,label,patient
itself.png,severe,Ann
smaller.jpg,severe,
later.jpg,severe, ann
other.jpg,severe,Bo
nameless.jpg,mild,
unlabelled.jpg,,Bo
"""
COPIES = {
    "renamed": encode(PIXELS, "PNG"),
    "recompressed": encode(PIXELS, quality=50),
    "resized": encode(Image.fromarray(PIXELS).resize((375, 1050))),
    "mirrored": encode(np.fliplr(PIXELS)),
}


@pytest.fixture(scope="module")
def cases(tmp_path_factory):
    files = {"itself.png": COPIES["renamed"], "smaller.jpg": encode(Image.fromarray(PIXELS).resize((200, 560)))}
    files |= {
        "later.jpg": jpeg(5, 2),
        "other.jpg": jpeg(5, 3),
        "nameless.jpg": jpeg(1, 4),
        "unlabelled.jpg": jpeg(5, 5),
    }
    home = folder_of(tmp_path_factory.mktemp("cases"), files | {"m.csv": MANIFEST})
    cvi_batch.extract(home / "m.csv", home / "store", method="semantic", settings={"scales": 50}, scheduler="sync")
    return home / "store"


def same_patient(data, store, folder):
    found = cvi_batch.similar(folder_of(folder, {"query": data}) / "query", store, folder / "page.html")
    return {case["image"]: case["same_patient"] for case in found}


@pytest.mark.parametrize("copy", COPIES)
def test_the_photo_and_its_copies_are_left_out_and_its_patient_is_known(cases, tmp_path, copy):
    assert same_patient(COPIES[copy], cases, tmp_path) == {"later.jpg": True, "other.jpg": False, "nameless.jpg": False}


def test_the_page_names_what_was_left_out_and_marks_the_patient(show, cases, tmp_path):
    same_patient(COPIES["renamed"], cases, tmp_path)
    page = show(tmp_path / "page.html")
    assert all(f"{name} (labelled severe)" in page.inner_text("#left-out") for name in ("itself.png", "smaller.jpg"))
    assert page.locator("figure", has_text="same patient").locator("bdi").last.inner_text() == "later.jpg"


def test_a_photo_with_no_label_still_tells_its_patient(cases, tmp_path):
    assert [image for image, same in same_patient(jpeg(5, 5), cases, tmp_path).items() if same] == ["other.jpg"]


def test_a_new_photo_leaves_nothing_out(show, cases, tmp_path):
    assert list(same_patient(jpeg(5, 6), cases, tmp_path).values()) == [False] * 5
    page = show(tmp_path / "page.html")
    assert (page.locator("#left-out").count(), page.inner_text("p")) == (
        0,
        "The nearest 5 cases are labelled: 4 severe, 1 mild.",
    )


def test_a_store_with_no_other_case_is_refused(tmp_path):
    folder_of(tmp_path, {"a.jpg": jpeg(5), "m.csv": "path,label\na.jpg,severe\n"})
    cvi_batch.extract(tmp_path / "m.csv", tmp_path / "s", method="semantic", settings={"scales": 50}, scheduler="sync")
    with pytest.raises(cvi_batch.InputError, match="but this one"):
        cvi_batch.similar(tmp_path / "a.jpg", tmp_path / "s", tmp_path / "page.html")
