"""`load_model(...).grade`, on each thing that a program may hold."""

import io

import numpy as np
import pytest
from PIL import Image, ImageCms

import cvi_batch
from cvi_batch import InputError
from cvi_batch.imaging.decode import decode
from cvi_batch.storage.given import bytes_of
from tests.helpers import encode, folder_of, jpeg, leg, with_orientation


@pytest.fixture(scope="module")
def loaded(model):
    return cvi_batch.load_model(model)


def test_a_path_bytes_an_image_and_an_array_all_get_the_row_of_score(loaded, score, tmp_path):
    pixels = leg(5).pixels
    path = folder_of(tmp_path / "in", {"a.png": encode(pixels, "PNG")}) / "a.png"
    score(path.parent, tmp_path / "out")
    (row,) = cvi_batch.read_scores(tmp_path / "out").replace({np.nan: None}).to_dict("records")
    assert loaded.grade(path) == {name: row[name] for name in row.keys() - {"source", "run_id", "first_seen"}}
    opaque = np.dstack([pixels, np.full(pixels.shape[:2], 255, np.uint8)])
    arrays = pixels, pixels / 255, pixels.astype(np.uint16) * 257, opaque, np.asfortranarray(pixels)
    for photo in (str(path), path.read_bytes(), bytearray(path.read_bytes()), Image.open(path), *arrays):
        assert loaded.grade(photo) | {"image": "a.png", "sha256": row["sha256"]} == loaded.grade(path)


@pytest.mark.parametrize("mode", ["RGB", "L", "CMYK", "P", "LA", "I;16"])
def test_an_image_keeps_its_orientation_and_colours(mode):
    stored, tags = with_orientation(leg(4).pixels[:300].copy(), 6)
    stored = stored.convert("L").convert(mode) if mode == "I;16" else stored.convert(mode)
    profile = (
        {"icc_profile": ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()} if mode == "RGB" else {}
    )
    data = encode(stored, "JPEG" if mode in ("RGB", "L", "CMYK") else "PNG", exif=tags, **profile)
    from_image, from_file = (decode(file, 1024).pixels for file in (bytes_of(Image.open(io.BytesIO(data))), data))
    assert from_image.shape == from_file.shape == (300, 250, 3)
    assert np.abs(from_image.astype(int) - from_file).mean() < 1


def test_a_photo_that_cannot_be_graded_is_a_rejected_row(loaded, tmp_path):
    with (tmp_path / "huge.jpg").open("wb") as file:
        file.truncate(300_000_000)
    cut = jpeg()[:5000]
    photos = b"", b"text", cut, Image.open(io.BytesIO(cut)), np.zeros((700, 250), np.uint8), tmp_path / "huge.jpg"
    rows = list(map(loaded.grade, photos))
    assert [row["reason"] for row in rows] == ["empty", "not_an_image", "damaged", "damaged", "no_leg", "too_large"]
    assert {(row["status"], row["urgency"], row["label"]) for row in rows} == {("rejected", "retake", None)}


@pytest.mark.parametrize(
    ("photo", "message"),
    [
        (np.zeros((3, 70, 25), np.uint8), r"\(3, 70, 25\)"),
        (np.full((70, 25, 3), 200.0), "float64 from 200"),
        (np.full((70, 25, 3), np.nan), "floats from 0 to 1"),
        (np.zeros((70, 25, 3), int), "int64"),
        (["a.jpg"], "not list"),
        ("nowhere.jpg", "no file at"),
    ],
)
def test_what_is_no_photo_is_an_error_that_says_why(loaded, photo, message):
    with pytest.raises(InputError, match=message):
        loaded.grade(photo)
