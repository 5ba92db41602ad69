"""A label lands on its own photo, in its own place and with its own meaning, or else there is an error."""

import json
import os
import struct
import time
import zlib
from base64 import urlsafe_b64encode
from contextlib import suppress
from copy import deepcopy
from unicodedata import normalize

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import cvi_batch
from cvi_batch import InputError
from cvi_batch.errors import Rejected
from cvi_batch.imaging.photo import Photo
from cvi_batch.sources import exports
from cvi_batch.sources.annotations import PaintedMask
from cvi_batch.sources.entries import Problem
from cvi_batch.sources.exports import with_annotations
from cvi_batch.sources.folders import file_at
from cvi_batch.sources.items import File, Item
from tests.helpers import cli, encode, folder_of, jpeg, leg, with_orientation
from tests.sources.test_annotations import BOX, LESION, PATCHES, brush, runs

NORMAL, RETICULAR, VARICOSE, PIGMENTATION, ULCER = range(1, 6)
PLACE = {name: BOX[name] for name in ("x", "y", "width", "height")}


def coco(*names, label="ulcer", size=(250, 700), **shape):
    sides = dict(zip(("width", "height"), size, strict=True))
    return {
        "images": [{"id": number, "file_name": name, **sides} for number, name in enumerate(names)],
        "categories": [{"id": 1, "name": label}],
        "annotations": [
            {"image_id": number, "category_id": 1, "bbox": [50, 150, 100, 100]} | shape for number in range(len(names))
        ],
    }


def result(value, **fields):
    return {"id": "r", "to_name": "image", "original_width": 250, "original_height": 700, "value": value} | fields


def box(label="Ulcer", **fields):
    return result(PLACE | {"rectanglelabels": [label]}, **fields)


def annotation(*results, by=1, **fields):
    return {"completed_by": by, "result": list(results)} | fields


def task(*annotations, data=None, **fields):
    return {"id": 1, "data": data or {"image": "a.jpg"}, "annotations": list(annotations)} | fields


def drawn(*results, **fields):
    return [task(annotation(*results), **fields)]


def items(names):
    return [Item(name, File(f"/clinic/in/{name}")) for name in names]


@pytest.fixture
def join(tmp_path):
    """The marks that each rater gave each labelled photo."""

    def join(*contents, photos=("a.jpg",), **options):
        saved = {f"{n}.json": one if isinstance(one, str) else json.dumps(one) for n, one in enumerate(contents)}
        folder_of(tmp_path, saved)
        labelled = with_annotations(items(photos), [tmp_path / name for name in saved], **options)
        return {
            item.image: [[region.mark for region in rater.regions] for rater in item.raters]
            for item in labelled
            if item.raters
        }

    return join


@pytest.fixture
def command(tmp_path):
    """Runs `extract`. Gives its outcome, and each photo's patch labels."""

    def command(content, photos):
        folder_of(tmp_path, {"e.json": json.dumps(content)} | {f"in/{name}": data for name, data in photos.items()})
        options = ["--method", "semantic", "--set", "scales=50", "--scheduler", "sync"]
        outcome = cli(
            "extract", tmp_path / "in", "--store", tmp_path / "s", "--annotations", tmp_path / "e.json", *options
        )
        if not (tmp_path / "s").exists():
            return outcome, None
        store = cvi_batch.open_store(tmp_path / "s")
        return outcome, dict(zip(store.image.values, store.concept.values[:, 0], strict=True))

    return command


# Through the command.

REPEATED_ID = coco("ulcer.jpg", "IMG_1.jpg", image_id=0)
REPEATED_ID["images"][1]["id"] = 0


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (coco("p2/IMG_1.jpg"), "'p2/IMG_1.jpg' matches 0"),
        (REPEATED_ID, "image id 0 is given to both 'ulcer.jpg' and 'IMG_1.jpg'"),
        (coco("IMG_1.jpg", label="unhealthy skin"), "--label-name 'unhealthy skin=CONCEPT'"),
        (coco("IMG_1.jpg", label="without ulcer"), "'without ulcer' is not known"),
    ],
)
def test_the_command_refuses_an_uncertain_label(command, content, cause):
    outcome, marks = command(content, {"p1/IMG_1.jpg": jpeg(), "p3/ulcer.jpg": jpeg(5)})
    assert (outcome.exit_code, marks) == (2, None)
    assert cause in " ".join(outcome.output.split())


def test_the_command_puts_a_choice_on_the_second_picture_of_a_task(command):
    results = result(PLACE, to_name="right"), result(PLACE | {"choices": ["Ulcer"]}, to_name="right")
    content = drawn(*results, data={"left": "/data/upload/1/left.jpg", "right": "/data/upload/1/right.jpg"})
    _, marks = command(content, {"mild/left.jpg": jpeg(), "severe/right.jpg": jpeg(5)})
    assert not marks["mild/left.jpg"].any()
    assert set(marks["severe/right.jpg"][PATCHES]) == {ULCER}


def test_the_command_gives_a_copy_of_an_annotation_no_vote(command):
    content = [task(annotation(box("Normal")), annotation(box(), by=2), annotation(box("Normal")))]
    assert NORMAL not in command(content, {"severe/a.jpg": jpeg(5)})[1]["severe/a.jpg"]


def test_the_command_refuses_label_studios_coco_of_a_sideways_photo(command, tmp_path):
    image, tags = with_orientation(leg().pixels, 6)
    _, marks = command(coco("images/0a1b2c3d-a.jpg", size=(700, 250)), {"severe/a.jpg": encode(image, exif=tags)})
    store = cvi_batch.open_store(tmp_path / "s")
    assert (marks["severe/a.jpg"].any(), store.reason.values[0]) == (False, "bad_labels")
    assert "export as JSON" in store.message.values[0]


def test_the_command_lists_many_namesakes_at_once(command):
    names = [f"p{number}/left.jpg" for number in range(1000)]
    start = time.process_time()
    outcome, _ = command(coco(*names, "p1000/left.jpg"), dict.fromkeys(names, b""))
    assert "'p1000/left.jpg' matches 0" in outcome.output
    assert time.process_time() - start < 10


# Which photo.

CLOUD = urlsafe_b64encode(b"s3://bucket/p1/a.jpg").decode()
TWO = ["p1/a.jpg", "p2/a.jpg"]


@pytest.mark.parametrize(
    ("path", "photos"),
    [
        ("p1/a.jpg", TWO),
        ("C:\\Users\\me\\P1\\A.JPG", TWO),
        ("./p1//a.jpg", TWO),
        ("in/p1/a.jpg", TWO),
        ("p1/a.jpg", ["mild/p1/a.jpg", "mild/p2/a.jpg"]),
        ("p1/a.jpg", ["p1/a.jpg", "old/p1/a.jpg"]),
        ("/laptop/p1/a.jpg", ["p1/a.jpg", "a.jpg"]),
        ("in/a.jpg", ["a.jpg", "p1/a.jpg"]),
        ("night/a.jpg", ["night.zip/a.jpg", "other.zip/a.jpg"]),
        ("s3://bucket/p1/a.jpg", TWO),
        ("https://host.test/p1/a.jpg?signature=x/y.png", TWO),
        ("/data/local-files/?d=photos%2Fp1/a.jpg", TWO),
        ("http://host.test/data/local-files?d=p1%5Ca.jpg", TWO),
        (f"/tasks/4/resolve/?fileuri={CLOUD}", TWO),
        ("/data/upload/3/0a1b2c3d-a.jpg", ["p1/a.jpg"]),
        ("/data/upload/3/01234567-a.jpg", ["p1/a.jpg"]),
        ("/storage-data/uploaded/?filepath=upload/3/0a1b2c3d-a.jpg", ["p1/a.jpg"]),
        ("/data/upload/3/0a1b2c3d-my_leg_1.jpg", ["p1/my leg (1).jpg"]),
        ("/data/upload/3/0a1b2c3d-caf%C3%A9.jpg", [normalize("NFD", "p1/café.jpg")]),
        ("images/99887766__0a1b2c3d-a.jpg", ["p1/a.jpg"]),
        ("0a1b2c3d-a.jpg", ["0a1b2c3d-a.jpg", "a.jpg"]),
        ("images/a.jpg", ["images/a.jpg", "p1/a.jpg"]),
        (normalize("NFD", "zoë/a.jpg"), ["zoë/a.jpg", "zoe/a.jpg"]),
        ("a%20b.jpg", ["a b.jpg"]),
        ("a%20b.jpg", ["a%20b.jpg", "a b.jpg"]),
        ("/data/local-files/?d=a%20b.jpg", ["a b.jpg", "a%20b.jpg"]),
        ("is it? #2.jpg", ["is it? #2.jpg", "is it.jpg"]),
        ("a.jpg", ["a.heic"]),
        ("a.jpg", ["a.jpg", "a.heic", "A.jpg"]),
    ],
)
def test_a_path_finds_its_own_photo(join, path, photos):
    assert join(coco(path), photos=photos) == {photos[0]: [[ULCER]]}
    assert join(drawn(box(), data={"image": path}), photos=photos) == {photos[0]: [[ULCER]]}


@pytest.mark.parametrize(
    ("paths", "photos", "cause"),
    [
        (["p2/a.jpg"], ["p1/a.jpg"], "matches 0"),
        (["p2/left/a.jpg"], ["p1/left/a.jpg"], "matches 0"),
        (["/data/local-files/?d=p2/a.jpg"], ["p1/a.jpg"], "matches 0"),
        (["p2/0a1b2c3d-a.jpg"], ["p1/a.jpg"], "matches 0"),
        (["20240131-a.jpg"], ["a.jpg"], "matches 0"),
        (["visit.2"], ["visit.1"], "matches 0"),
        (["a.jpg"], TWO, "matches 2 photos of the source, such as 'p1/a.jpg' and 'p2/a.jpg'"),
        (["a.jpg"], ["a.jpg", "p1/a.jpg"], "matches 2"),
        (["p2/a.jpg"], ["a.jpg", "p1/a.jpg"], "matches 2"),
        (["a.jpg"], ["p1/a.jpg", "p2/a.heic"], "matches 2"),
        (["a.jpg"], ["a.png", "a.heic"], "matches 2"),
        (["a.jpg"], ["a.jpg", "a.jpg#2"], "matches 2"),
        (["/data/upload/1/0a1b2c3d-a_b.jpg"], ["a b.jpg", "a_b.jpg"], "matches 2"),
        (TWO, ["a.jpg"], "both match the photo 'a.jpg'"),
        (["a.jpg", "a.png"], ["a.jpg"], "both match"),
        (["0a1b2c3d-a.jpg", "ffffffff-a.jpg"], ["a.jpg"], "both match"),
    ],
)
def test_a_path_that_could_mean_another_photo_is_refused(join, paths, photos, cause):
    with pytest.raises(InputError, match=cause):
        join(coco(*paths), photos=photos)


def test_a_manifests_id_names_its_photo_but_hides_no_contradiction(tmp_path):
    def row(id, path):
        return Item(id, File(f"/in/{path}"), columns=(("id", id), ("path", path)))

    rows = [row("007", "p1/x.jpg"), row("a", "p1/a.jpg")]
    folder_of(tmp_path, {"id": json.dumps(coco("007.jpg")), "other": json.dumps(coco("p2/a.jpg"))})
    assert [len(item.raters) for item in with_annotations(rows, [tmp_path / "id"])] == [1, 0]
    with pytest.raises(InputError, match="matches 0"):
        with_annotations(rows, [tmp_path / "other"])


PATHS = st.lists(st.sampled_from("pqr"), max_size=3).map(lambda folders: "/".join([*folders, "a.jpg"]))


@given(PATHS, st.lists(PATHS, min_size=1, max_size=5, unique=True))
def test_a_label_only_ever_joins_a_photo_whose_path_agrees(join, path, photos):
    with suppress(InputError):
        (photo,) = join(coco(path), photos=photos)
        assert f"/{photo}".endswith(f"/{path}") or f"/{path}".endswith(f"/{photo}")
        assert path == photo or path not in photos


@pytest.mark.parametrize("spelling", ["/laptop/p{}/left.jpg", "/data/upload/1/{:08x}-left.jpg"])
def test_matching_namesakes_takes_linear_time(join, spelling):
    def seconds(count):
        content = coco(*map(spelling.format, range(count)))
        start = time.process_time()
        with suppress(InputError):
            assert len(join(content, photos=[f"p{number}/left.jpg" for number in range(count)])) == count
        return time.process_time() - start

    assert seconds(5000) < 30 * seconds(500)


# Which finding.


@pytest.mark.parametrize(
    ("mark", "names"),
    [
        (NORMAL, ["Normal", "healthy_skin", "NORMAL SKIN", "1"]),
        (RETICULAR, ["spider veins", "Telangiectasias", "C1 - reticular veins"]),
        (VARICOSE, ["Varicose veins", "varicose-vein", "VaricoseVeins", "varices", "3_varicose"]),
        (PIGMENTATION, ["oedema", "Edema", "hyper-pigmentation", "skin pigmentation", "Pigmentation / oedema"]),
        (ULCER, [" ulcers ", "Venous leg ulcer", "active ulcer", "ulceration"]),
    ],
)
def test_the_usual_names_are_known(join, mark, names):
    assert [join(coco("a.jpg", label=name)) for name in names] == [{"a.jpg": [[mark]]}] * len(names)


@pytest.mark.parametrize(
    "name", ["healed ulcer", "ulcer-free", "ulcer?", "ulcer -", "abnormal", "not normal", "-1", ""]
)
def test_a_name_that_only_contains_a_finding_is_refused(join, name):
    with pytest.raises(InputError, match="--label-name"):
        join(coco("a.jpg", label=name))


def test_users_extend_and_overrule_the_names(join):
    own = {"Ulcus cruris": "Ulcer", "oedema": "ignore"}
    assert join(drawn(box("ulcus_cruris"), box("Oedema", id="s")), label_names=own) == {"a.jpg": [[ULCER]]}
    with pytest.raises(InputError, match="not 'ulser'"):
        join(label_names={"sore": "ulser"})
    with pytest.raises(InputError, match="two meanings"):
        join(label_names={"sore": "ulcer", "Sore": "normal"})


# Label Studio.


@pytest.mark.parametrize(
    "results",
    [
        [result(PLACE), result(PLACE | {"labels": ["Ulcer"]})],
        [{"id": "r", "to_name": "image", "value": {"labels": ["Ulcer"]}}, result(PLACE)],
        [result(PLACE), result({"choices": ["Ulcer"]})],
        [result(PLACE), result(PLACE | {"taxonomy": [["Skin", "Ulcer"]]})],
        [result(PLACE), result(PLACE | {"choices": ["Ulcer"]}), result(PLACE | {"choices": ["Certain"]})],
        [box("leg"), result(PLACE | {"choices": ["Ulcer"]})],
        [box(), result(PLACE | {"choices": ["1"]}), result(PLACE | {"text": ["deep"]})],
        [box(), result({"choices": ["C6"]}, id="whole"), {"type": "relation", "from_id": "r", "to_id": "r"}],
        [box(), result({"x": 1, "y": 1, "width": 0.5, "keypointlabels": ["background"]}, id="point")],
        [box(to_name="img")],
    ],
)
def test_a_shapes_finding_is_read_wherever_it_is_kept(join, results):
    assert join(drawn(*results, data={"note": "left leg", "image": "a.jpg"})) == {"a.jpg": [[ULCER]]}


def test_shapes_that_share_an_id_keep_their_own_labels(join):
    assert join(drawn(box("Normal"), result(BOX | {"x": 0}))) == {"a.jpg": [[NORMAL, VARICOSE]]}


def test_each_picture_of_a_list_gets_its_own_shapes(join):
    content = drawn(box(item_index=1), box("Normal", item_index=0), data={"pages": ["a.jpg", "b.jpg"]})
    assert join(content, photos=["a.jpg", "b.jpg"]) == {"a.jpg": [[NORMAL]], "b.jpg": [[ULCER]]}


def changed(content, part, **fields):
    content[part].append(content[part][0] | fields)
    return content


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (drawn(result(PLACE)), "has no label"),
        (drawn(result(PLACE), result(PLACE | {"choices": ["Sore"]})), "'Sore' is not known"),
        (drawn(result(PLACE), result(PLACE | {"taxonomy": [["Ulcer", "Healed"]]})), "'Ulcer/Healed' is not known"),
        (drawn(box("Normal"), result(PLACE | {"choices": ["Ulcer"]})), "'Normal', but its choice is 'Ulcer'"),
        (drawn(result({"x": 1, "y": 1, "width": 1, "keypointlabels": ["ulcer"]}, type="keypoint")), "'keypoint'"),
        (drawn(result({"imageDataURL": "data:", "bitmasklabels": ["ulcer"]}, type="bitmask")), "'bitmask'"),
        (drawn(result({"points": [[1, 1], [9, 9]], "polygonlabels": ["ulcer"]})), "three or more corners"),
        (drawn(box(original_width=0)), "no picture size"),
        (drawn(box(), box(id="s", original_width=700)), "other proportions"),
        (drawn(box(to_name="img2"), data={"image": "a.jpg", "second": "b.jpg"}), "'img2', which is none"),
        (drawn(box(), data={"image": ["a.jpg", "b.jpg"]}), "which of 2 pictures"),
        (drawn(box(item_index=-1), data={"image": ["a.jpg", "b.jpg"]}), "item_index -1"),
        (drawn(box()) + drawn(box("Normal"), id=2), "in it twice"),
        (drawn(result({"rle": [0], "brushlabels": ["ulcer"]}, original_width=10**6)), "The limit is 250,000,000"),
        ([{"image": "a.jpg", "label": [BOX], "annotator": 1, "annotation_id": 1}], "JSON-MIN"),
        (coco("a.jpg", image_id=9), "image 9, and there is no such image"),
        (coco("a.jpg", category_id=9), "category 9, and there is no such category"),
        (changed(coco("a.jpg"), "categories", name="normal"), "category id 1 is given to both"),
        (changed(coco("a.jpg", "a.jpg"), "annotations", bbox=[0, 0, 9, 9]), "in it twice"),
        (coco("a.jpg", bbox=[300, 0, 9, 9]), "outside the picture"),
        (coco("a.jpg", bbox=[0, 0, 1e15, 9]), "outside the picture"),
        (coco("a.jpg", bbox=[0, 0, float("nan"), 9]), "annotations.0.bbox.2"),
        (coco("a.jpg", bbox=[]), "neither an outline nor a box"),
        (coco("a.jpg", keypoints=[5, 5, 2]), "key points"),
        (coco("a.jpg", segmentation={"size": [250, 700], "counts": [175000]}), "not its picture's size"),
        (coco("a.jpg", size=(10**5, 10**5), segmentation={"counts": [10**10]}), "The limit is 250,000,000"),
        pytest.param("[" * 100_000, "nested too deeply", id="deep"),
        ('[{"id": 1', "not whole JSON"),
        ("PK\3\4", "is a zip"),
    ],
)
def test_what_cannot_be_placed_is_named(join, content, cause):
    with pytest.raises(InputError, match=cause):
        join(content, photos=["a.jpg", "b.jpg"])


def test_an_export_past_the_limit_is_not_read(tmp_path):
    os.truncate(folder_of(tmp_path, {"e": ""}) / "e", exports.MOST_BYTES + 1)
    with pytest.raises(InputError, match="The limit is 1,000,000,000"):
        with_annotations(items(["a.jpg"]), [tmp_path / "e"])


ANY_JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=3),
    lambda parts: st.lists(parts, max_size=3) | st.dictionaries(st.sampled_from(["id", "x", "counts"]), parts),
    max_leaves=4,
)


def places_in(content):
    for key in content if isinstance(content, dict) else range(len(content)):
        yield content, key
        if isinstance(content[key], dict | list):
            yield from places_in(content[key])


@given(st.sampled_from([coco("a.jpg", segmentation=[]), drawn(box(), result({"choices": ["x"]}))]), st.data())
def test_an_export_with_any_part_replaced_is_read_or_refused(join, content, chosen):
    content = deepcopy(content)
    places = list(places_in(content))
    holder, key = places[chosen.draw(st.integers(0, len(places) - 1))]
    holder[key] = chosen.draw(ANY_JSON)
    with suppress(InputError):
        join(content)


# Who is a rater.

MONDAY, TUESDAY = "2025-03-03T09:00:00.5Z", "2025-03-04T09:00:00Z"


@pytest.mark.parametrize(
    "annotations",
    [
        [annotation(box(), updated_at=TUESDAY, id=1), annotation(box("Normal"), updated_at=MONDAY, id=2)],
        [annotation(box(), id=10), annotation(box("Normal"), id=9)],
        [annotation(box(), created_at=MONDAY), annotation(box("Normal"), created_at="0001-01-01T00:00:00")],
        [annotation(box("mole"), by={"id": 1, "email": "a@clinic.test"}), annotation(box())],
        [annotation(box()), annotation(box("Normal"), was_cancelled=True)],
    ],
)
def test_an_annotators_latest_annotation_counts(join, annotations):
    assert join([task(*annotations)]) == {"a.jpg": [[ULCER]]}


def test_annotators_who_agree_are_still_several_raters(join):
    annotations = [annotation(box(), by=by) for by in (1, {"id": 2}, None, None)]
    assert join([task(*annotations)]) == {"a.jpg": [[ULCER]] * 4}


def test_exports_that_overlap_add_no_raters(join, tmp_path):
    assert join(coco("a.jpg"), coco("a.jpg")) == join(drawn(box()) * 2, drawn(box())) == {"a.jpg": [[ULCER]]}
    older = [task(annotation(box("Normal"), updated_at=MONDAY), created_at=MONDAY)]
    newer = [task(annotation(box(), updated_at=TUESDAY), created_at=MONDAY)]
    assert join(newer, older) == {"a.jpg": [[ULCER]]}
    assert join(newer, drawn(box("Normal"), created_at=TUESDAY)) == {"a.jpg": [[ULCER], [NORMAL]]}
    folder_of(tmp_path, {"masks/a.png": b""})
    assert len(with_annotations(items(["a.jpg"]), [tmp_path / "masks", f"{tmp_path}/masks/"])[0].raters) == 1


def test_drafts_and_predictions_are_counted_and_not_used(join, caplog):
    assert join([task(drafts=[annotation(box())], predictions=[annotation(box()), 7])]) == {}
    assert "drafts (1), predictions (2)" in caplog.text


# Folders of masks.


@pytest.mark.parametrize(
    ("masks", "photos", "cause"),
    [
        (["p2/a.png"], ["p1/a.jpg"], "matches 0"),
        (["a.png"], ["a.jpg", "a.png"], "matches 2"),
        (["ann/a.png", "bob/a.png"], ["a.jpg"], "both match"),
        (["a.tif"], ["a.jpg"], "'a.tif' is not a PNG"),
    ],
)
def test_a_mask_that_is_not_one_photos_is_refused(tmp_path, masks, photos, cause):
    with pytest.raises(InputError, match=cause):
        with_annotations(items(photos), [folder_of(tmp_path, dict.fromkeys(masks, b""))])


def test_masks_that_cannot_be_listed_or_read_are_an_error(tmp_path, monkeypatch):
    entries = [Problem("The folder p1 cannot be listed."), Item("a.png", File("/gone"))]
    monkeypatch.setattr(exports, "walk", lambda source: entries)
    with pytest.raises(InputError, match=r"(?s)p1 cannot be listed.*'a\.png' cannot be read"):
        with_annotations(items(["a.jpg"]), [tmp_path])


def test_a_mask_past_the_limit_is_not_decoded(tmp_path):
    png = encode(LESION, "PNG")
    header = b"IHDR" + struct.pack(">II", 20_000, 20_000) + png[24:29]
    folder_of(tmp_path, {"a.png": png[:12] + header + struct.pack(">I", zlib.crc32(header)) + png[33:]})
    with pytest.raises(Rejected, match="20000 x 20000 px"):
        PaintedMask(file_at(f"{tmp_path}/a.png")).read(Photo(leg().pixels))


# Turned photos.


def painted(tmp_path, content, size, orientation):
    is_mask = isinstance(content, Image.Image)
    folder_of(tmp_path, {"e/a.png": encode(content, "PNG")} if is_mask else {"e": json.dumps(content)})
    (rater,) = with_annotations(items(["a.jpg"]), [tmp_path / "e"])[0].raters
    return rater.read(Photo(np.zeros((*size[::-1], 3), np.uint8), orientation=orientation)).merged() > 0


def lesion_on(size):
    lesion = np.zeros(size[::-1], np.uint8)
    lesion[150:250, 50:150] = ULCER
    return lesion


@pytest.mark.parametrize("size", [(250, 700), (500, 500), (500, 505)])
@pytest.mark.parametrize("orientation", range(2, 9))
def test_labels_on_the_upright_photo_stay_where_they_are(tmp_path, size, orientation):
    lesion = lesion_on(size)
    sides = {"original_width": size[0], "original_height": size[1], "image_rotation": 90}
    brushed = drawn(result({"rle": brush(lesion > 0), "brushlabels": ["ulcer"]}, **sides))
    for number, content in enumerate([coco("a.jpg", size=size), brushed, Image.fromarray(lesion)]):
        assert (painted(tmp_path / str(number), content, size, orientation) != (lesion > 0)).sum() < 300


@pytest.mark.parametrize("size", [(250, 700), (500, 505)])
@pytest.mark.parametrize("orientation", range(5, 9))
def test_masks_on_the_stored_pixels_are_turned_and_cocos_outlines_are_refused(tmp_path, size, orientation):
    lesion = lesion_on(size)
    stored, _ = with_orientation(lesion, orientation)
    as_runs = coco("a.jpg", size=stored.size, segmentation={"counts": runs(np.asarray(stored).T.ravel())})
    for number, content in enumerate([stored, as_runs]):
        np.testing.assert_array_equal(painted(tmp_path / str(number), content, size, orientation), lesion > 0)
    with pytest.raises(Rejected, match="stored sideways"):
        painted(tmp_path, coco("a.jpg", size=stored.size), size, orientation)
