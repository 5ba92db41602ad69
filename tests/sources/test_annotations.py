"""Patch labels, from each tool that makes them."""

import json
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from PIL import Image

import cvi_batch
from cvi_batch import InputError
from cvi_batch.sources.runs import from_coco_runs, from_label_studio_runs
from tests.helpers import encode, folder_of, leg, with_orientation

LESION = np.zeros((700, 250), np.uint8)

LESION[150:250, 50:150] = 3

PATCHES = [16, 17, 21, 22]  # of the 50 px grid

CORNERS = [[50, 150], [150, 150], [150, 250], [50, 250]]


def coco(name="a.jpg", label="Varicose veins", **shape):
    return json.dumps(
        {
            "images": [{"id": 4, "file_name": name, "width": 250, "height": 700}],
            "categories": [{"id": 1, "name": label}],
            "annotations": [{"image_id": 4, "category_id": 1, **shape}],
        }
    )


def label_studio(*values):
    results = [[{"original_width": 250, "original_height": 700, "value": value}] for value in values]
    return json.dumps(
        [{"data": {"image": "/data/upload/2/0a1b2c3d-a.jpg"}, "annotations": [{"result": r} for r in results]}]
    )


def runs(flat):
    return np.diff([0, *np.flatnonzero(np.diff(flat)) + 1, len(flat)]).tolist()


def brush(inside):
    flat = np.repeat(inside.ravel() * 255, 4)
    bits = f"{len(flat):032b}{7:05b}" + "".join(f"{size - 1:04b}" for size in (3, 4, 8, 16))
    start = 0
    for length in runs(flat):
        for part in filter(None, [60000] * (length // 60000) + [length % 60000]):
            bits += f"111{part - 1:016b}{flat[start]:08b}"
        start += length
    return [int(bits[k : k + 8].ljust(8, "0"), 2) for k in range(0, len(bits), 8)]


def palette(indices):
    image = Image.fromarray(indices)
    image.putpalette([0, 0, 0, 9, 9, 9, 0, 255, 0, 255, 0, 0])
    return encode(image, "PNG")


BOX = {"x": 20, "y": 150 / 7, "width": 40, "height": 100 / 7, "rectanglelabels": ["varicose"]}

EXPORTS = {
    "png": {"e/a.png": palette(LESION)},
    "png on the stored pixels": {"e/a.png": encode(with_orientation(LESION, 6)[0], "PNG")},
    "coco polygon": {"e": coco(segmentation=[np.ravel(CORNERS).tolist()])},
    "coco box": {"e": coco(segmentation=[], bbox=[50, 150, 100, 100])},
    "coco runs": {"e": coco(segmentation={"size": [700, 250], "counts": runs(LESION.T.ravel())})},
    "label studio box": {"e": label_studio(BOX)},
    "label studio turned box": {"e": label_studio(BOX | {"x": 60, "rotation": 90})},
    "label studio polygon": {
        "e": label_studio({"points": (CORNERS / np.array([2.5, 7])).tolist(), "polygonlabels": ["3"]})
    },
    "label studio ellipse": {
        "e": label_studio({"x": 40, "y": 200 / 7, "radiusX": 20, "radiusY": 50 / 7, "ellipselabels": ["3"]})
    },
    "label studio brush": {"e": label_studio({"format": "rle", "rle": brush(LESION > 0), "brushlabels": ["Varicose"]})},
}


def extract(tmp_path, files, source="in", annotations=("e",)):
    image, tags = with_orientation(leg().pixels, 6)
    folder_of(tmp_path, files | {"in/moderate/a.jpg": encode(image, exif=tags)})
    options = {"method": "semantic", "settings": {"scales": 50}, "scheduler": "sync"}
    summary = cvi_batch.extract(
        tmp_path / source, tmp_path / "s", annotations=[tmp_path / a for a in annotations], **options
    )
    return summary, cvi_batch.open_store(tmp_path / "s").concept.values[0, 0]


@pytest.mark.parametrize("kind", EXPORTS)
def test_a_lesion_drawn_on_a_turned_photo_lands_on_its_patches(tmp_path, kind):
    concept = extract(tmp_path, EXPORTS[kind])[1]
    assert (np.flatnonzero(concept).tolist(), set(concept[PATCHES])) == (PATCHES, {3})


def test_raters_in_a_manifest_are_merged_and_their_agreement_is_reported(tmp_path):
    files = {"1.png": palette(LESION), "2.png": palette(LESION), "3.png": palette(LESION // 3)}
    files["m.csv"] = "path,annotation,Annotation 2,annotation_3\nin/moderate/a.jpg,1.png,2.png,3.png"
    summary, concept = extract(tmp_path, files, "m.csv", ())
    assert set(concept[PATCHES]) == {3}
    assert (summary.raters["pairs"], summary.raters["agreement"]) == (12, pytest.approx(1 / 3))


@pytest.mark.parametrize(
    ("export", "cause"),
    [
        (coco(label="mole", bbox=[0] * 4), "'mole'"),
        (coco("b.jpg", bbox=[0] * 4), "'b.jpg' matches 0"),
        ("{}", "not a Label"),
    ],
)
def test_an_export_that_does_not_fit_is_refused_before_any_work(tmp_path, export, cause):
    with pytest.raises(InputError, match=cause):
        extract(tmp_path, {"e": export})
    assert not (tmp_path / "s").exists()


@pytest.mark.parametrize("mask", [LESION * 85, LESION[:300]])
def test_a_mask_that_is_not_concept_numbers_on_this_photo_rejects_it(tmp_path, mask):
    assert extract(tmp_path, {"e/a.png": encode(mask, "PNG")})[0].by_reason == {"bad_labels": 1}


def test_cocos_text_runs_hold_long_runs_and_differences():
    """40 takes two characters, and the fourth run is stored as its difference, -1, from the second."""
    np.testing.assert_array_equal(from_coco_runs("X134O1", (6, 9)), from_coco_runs([40, 3, 4, 2, 5], (6, 9)))


MASKS = arrays(bool, array_shapes(min_dims=2, max_dims=2, max_side=12))


@given(MASKS)
def test_any_mask_comes_back_from_its_runs(inside):
    size, down_columns = inside.shape[::-1], inside.T.ravel()
    counts = [0] * int(down_columns[0]) + runs(down_columns)
    np.testing.assert_array_equal(from_coco_runs(counts, size), inside)
    np.testing.assert_array_equal(from_label_studio_runs(brush(inside), size), inside)


@given(st.text([chr(code) for code in range(48, 112)], max_size=3) | st.lists(st.integers(-2, 30), max_size=6))
def test_runs_that_do_not_cover_their_picture_are_refused(counts):
    with pytest.raises(ValueError, match=r"(?i)runs|RLE"):
        from_coco_runs(counts, (1, 100_003))


@given(st.lists(st.integers(0, 255), max_size=40))
def test_any_brush_gives_a_mask_or_a_value_error(tail):
    with suppress(ValueError):
        assert from_label_studio_runs([0, 0, 0, 24, 0b00111001, *tail], (3, 2)).shape == (2, 3)
