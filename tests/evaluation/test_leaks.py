"""Nobody is on both sides of a split, and no figure names anyone."""

import io
import json
from collections import defaultdict

import numpy as np
import pytest
import zarr
from PIL import Image, ImageEnhance

import cvi_batch
from cvi_batch import InputError
from cvi_batch.evaluation.resampled import photos_to_split
from cvi_batch.imaging.copies import near_copies, sketch
from cvi_batch.imaging.thumbnail import thumbnail
from cvi_batch.methods.semantic import Semantic
from cvi_batch.methods.subspace.method import Subspace
from cvi_batch.patients import patient_key
from cvi_batch.storage.samples import groups_of, prepare
from cvi_batch.storage.seen import Seen, is_in_share, name_hashes
from cvi_batch.storage.store import Store
from cvi_batch.storage.store_writer import StoreWriter
from tests.helpers import cli, encode, folder_of, jpeg, leg, read_csv, zipped

PEOPLE = ["Zoë", "Ann Lee", "Bo", "Cy", "Di", "Ed"]


def two_photos_each(heading, cell=lambda name, visit: name):
    photos = {f"{n}-{visit}.jpg": jpeg(n % 2 * 4 + 1, 10 * n + visit) for n in range(6) for visit in (0, 1)}
    rows = [f"{n}-{visit}.jpg,{'ab'[n % 2]},{cell(name, visit)}" for n, name in enumerate(PEOPLE) for visit in (0, 1)]
    return photos | {"manifest.csv": "\n".join([f"path,label,{heading}", *rows]).encode()}


def evaluated(source, tmp_path):
    assert cli("extract", source, "--store", tmp_path / "s", "--method", "lrpm", "--scheduler", "sync").exit_code == 0
    done = cli("evaluate", tmp_path / "s", "--out", tmp_path / "e", "--repeats", 3, "--scheduler", "sync")
    return json.loads((tmp_path / "e/metrics.json").read_text()) | {"log": done.stderr}


def are_kept_together(tmp_path):
    tested = defaultdict(int)
    for row in read_csv(tmp_path / "e/predictions.csv"):
        tested[row["repeat"], row["image"].rpartition("/")[2].partition("-")[0]] += 1
    return set(tested.values()) == {2}


@pytest.mark.parametrize("heading", ["patient", "subject_id", "MRN"])
@pytest.mark.parametrize("place", ["top", "zip", "subfolder"])
def test_a_patient_stays_on_one_side_under_any_heading_and_spelling(tmp_path, heading, place):
    contents = two_photos_each(heading, lambda name, visit: name.replace("ë", "e\u0308").upper() if visit else name)
    placed = {"top": contents, "zip": {"x.zip": zipped(contents)}}.get(place)
    metrics = evaluated(folder_of(tmp_path / "in", placed or {f"x/{k}": v for k, v in contents.items()}), tmp_path)
    assert (metrics["patients"], metrics["groups"], are_kept_together(tmp_path)) == (6, 6, True)
    assert "PATIENTS ARE KNOWN" not in metrics["log"]


def test_two_sites_patient_7_are_two(tmp_path):
    source = folder_of(tmp_path / "in", two_photos_each("patient,site", lambda name, _: f"7,{name}"))
    assert evaluated(source, tmp_path)["groups"] == cvi_batch.inspect(tmp_path / "s")["patients"] == 6


def test_a_store_that_did_not_know_the_heading_is_grouped_by_it_now(tmp_path):
    evaluated(folder_of(tmp_path / "in", two_photos_each("subject_id")), tmp_path)
    group = zarr.open_group(tmp_path / "s", mode="r+")
    group["inputs"][:] = [text.partition(', "patient"')[0] + "}" for text in group["inputs"][:]]
    group["patient"].with_config({"write_empty_chunks": True})[:] = ""
    assert cvi_batch.evaluate(tmp_path / "s", tmp_path / "e", repeats=1, scheduler="sync")["groups"] == 6


COPIES = {
    "saved again": lambda image: image,
    "smaller": lambda image: image.resize((100, 280)),
    "mirrored": lambda image: image.transpose(Image.Transpose.FLIP_LEFT_RIGHT),
    "turned": lambda image: image.transpose(Image.Transpose.ROTATE_90),
    "brighter": lambda image: ImageEnhance.Brightness(image).enhance(1.1),
    "grey": lambda image: image.convert("L"),
}


def test_copies_stay_on_one_side_and_every_output_says_that_no_patient_is_known(tmp_path):
    contents = {}
    for n, copy in enumerate(COPIES.values()):
        image = Image.fromarray(leg(n % 2 * 4 + 1, n).pixels)
        contents |= {f"{n % 2}/{n}-0.png": encode(image, "PNG"), f"{n % 2}/{n}-1.jpg": encode(copy(image), quality=60)}
    metrics = evaluated(folder_of(tmp_path / "in", contents), tmp_path)
    assert (metrics["patients"], metrics["groups"], are_kept_together(tmp_path)) == (0, 6, True)
    compared = cli("compare", tmp_path / "e", tmp_path / "e", "--out", tmp_path / "c").stderr
    pages = [(tmp_path / name).read_text() for name in ("e/report.html", "c/report.html", "c/comparison.json")]
    assert all("NO PATIENTS ARE KNOWN" in text for text in [metrics["protocol_note"], metrics["log"], compared, *pages])
    assert {row["grouped_by"] for row in read_csv(tmp_path / "e/predictions.csv")} == {"photo: no patient known"}
    assert cvi_batch.train(tmp_path / "s", tmp_path / "m").trained_on["patients"] == 0


def test_many_identical_files_do_not_hide_their_copies(tmp_path):
    contents = {f"{n % 2}/{n}.jpg": encode(leg().pixels, quality=60 + 30 * (n % 2)) for n in range(20)}
    cvi_batch.extract(folder_of(tmp_path / "in", contents), tmp_path / "s", method="lrpm", scheduler="sync")
    assert set(groups_of(Store(str(tmp_path / "s")))) == {0}


def sketches_of(images):
    return [sketch(thumbnail(np.asarray(image.convert("RGB")))) for image in images]


def test_grouping_joins_each_real_leg_to_its_copies_and_to_no_other(data):
    legs = [Image.open(path).convert("RGB") for path in sorted(data.glob("cvi/**/imagedata/[1-5]/*"))]
    ways = list(COPIES.values())
    copies = [Image.open(io.BytesIO(encode(ways[n % len(ways)](one), quality=50))) for n, one in enumerate(legs)]
    pairs = {tuple(sorted(pair)) for pair in near_copies(sketches_of(legs + copies))}
    assert (len(legs), pairs) == (221, {(n, n + 221) for n in range(221)})


def test_blank_pictures_are_no_copies_and_none_is_no_error():
    assert (
        list(near_copies([np.full((32, 32), level, np.uint8) for level in (0, 90, 200)])) == list(near_copies([])) == []
    )


@pytest.mark.parametrize("heading", ["patient", "Name", "kin"])
def test_no_figure_names_a_patient(tmp_path, heading):
    def cells(name, visit):
        return f"{name},{name[0]}-{len(name)}-1950,{name if heading == 'kin' else ''},{'phone' if visit else 'camera'}"

    contents = two_photos_each(f"{heading},born,{'patient' if heading == 'kin' else 'empty'},device", cells)
    metrics = evaluated(folder_of(tmp_path / "in", contents), tmp_path)
    assert {column: set(values) for column, values in metrics["by_column"].items()} == {
        "label": {"a", "b"},
        "device": {"camera", "phone"},
    }
    assert "Ann Lee" not in json.dumps(metrics) + (tmp_path / "e/report.html").read_text()


@pytest.mark.parametrize("format_1", [False, True])
def test_a_patient_whom_the_encoder_saw_is_never_tested_although_the_photos_were_replaced(tmp_path, format_1):
    evaluated(folder_of(tmp_path / "in", two_photos_each("patient")), tmp_path)
    method = Subspace(network="resnet18")
    seen = [name for name in PEOPLE if is_in_share(name.casefold(), method.network_share)]
    names = None if format_1 else [one for name in seen for one in name_hashes("gone.jpg", patient_key(name))]
    StoreWriter(str(tmp_path / "s")).keep_encoder(None, Seen(["pixels that are no longer there"], names))
    store = Store(str(tmp_path / "s"))
    samples, left_out = photos_to_split(prepare(store, {})[1], store, method)
    assert set(store.dataset.patient.values[samples.rows]) == set(PEOPLE) - set(seen)
    assert left_out == {"seen_by_encoder": 2 * len(seen)}


def test_features_that_were_reordered_since_a_model_or_store_was_saved_are_an_error(
    model, store, tmp_path, monkeypatch
):
    layout = Semantic.layout.fget
    reordered = property(lambda self: type(old := layout(self))(**vars(old) | {"features": old.features[::-1]}))
    monkeypatch.setattr(Semantic, "layout", reordered)
    assert "other features: number 1 was" in cli("inspect", model).stderr
    with pytest.raises(InputError, match="other features"):
        cvi_batch.train(store, tmp_path / "m")
