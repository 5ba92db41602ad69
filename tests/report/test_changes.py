"""`compare` on folders of scores."""

import json
import shutil
from base64 import b64encode
from hashlib import sha256

import pyarrow as pa
import pytest

import cvi_batch
from cvi_batch.clinical import Reason, urgency
from cvi_batch.scoring.holders import ScoresFolder
from cvi_batch.storage.pictures import Pictures
from cvi_batch.storage.results import LEAST_SCHEMA, Results
from tests.helpers import ROOT, encode, everything_in, folder_of, jpeg, read_csv, wall

HOSTILE = "<img src=x onerror=alert(1)>"
# A label, a reason and a band.
KINDS = {
    "ulcer": ("severe", None, "ulcer"),
    "severe": ("severe", None, "pigmentation"),
    "bandaged severe": ("severe", Reason.BANDAGED, "pigmentation"),
    "moderate": ("moderate", None, "varicose"),
    "mild": ("mild", None, "normal"),
    "mild ulcer": ("mild", Reason.POSSIBLE_ULCER, "normal"),
    "close call": ("mild", Reason.CLOSE_CALL, "normal"),
    "rejected": (None, Reason.NO_LEG, None),
    "other": (HOSTILE, None, None),
}
PICTURE = b64encode(encode(wall(200)[:40, :30])).decode()


def written(folder, kinds):
    """A folder of scores with a photo of each of these kinds, by a model that is named for the folder."""
    rows, run_id = [], "000001-20270101T000000Z"
    for key, kind in enumerate(kinds):
        label, reason, band = KINDS[kind]
        status = reason.status if reason else "scored"
        row = {
            "key": key,
            "stamp": key,
            "run_id": run_id,
            "source": "in",
            "image": f"{key:03d}.jpg",
            "sha256": str(key),
        }
        row |= {"status": status, "reason": reason, "message": reason and reason.message, "label": label, "band": band}
        rows.append(row | {"urgency": urgency(status, reason, label, band), "model_id": folder.name})
    schema = pa.unify_schemas([LEAST_SCHEMA, pa.schema(dict.fromkeys(rows[0].keys() - {"key", "stamp"}, pa.string()))])
    results, part = Results(str(folder)), f"{run_id}.0000000.parquet"
    results.write_part(part, rows, schema)
    results.gather(schema)
    Pictures(str(folder)).write(part, [row | {"photo": PICTURE} for row in rows])
    return folder


@pytest.fixture
def compared(show, tmp_path):
    """From how many photos made each move, to the figures, the rows of changes.csv and the page."""

    def compared(moves):
        before, after = zip(*(move for move, photos in moves.items() for _ in range(photos)), strict=True)
        figures = cvi_batch.compare([written(tmp_path / "a", before), written(tmp_path / "b", after)], tmp_path / "out")
        assert figures == json.loads((tmp_path / "out/comparison.json").read_text())
        return figures, read_csv(tmp_path / "out/changes.csv"), show(tmp_path / "out/report.html")

    return compared


def test_the_page_leads_with_what_was_lost(compared):
    moves = {("severe", "moderate"): 30, ("ulcer", "mild"): 3, ("severe", "rejected"): 1, ("severe", "severe"): 6}
    figures, rows, page = compared(moves | {("mild", "ulcer"): 2, ("moderate", "mild"): 1, ("mild", "other"): 1})
    assert page.locator("#lost li").all_inner_texts() == [
        "3 of 3 suspected ulcers are no longer marked as an ulcer.\nNow: 3 mild.",
        "34 of 40 severe photos are no longer severe.\nNow: 30 moderate, 3 mild, 1 not graded.",
        "1 of 44 graded photos is no longer graded.",
        "1 moderate photo is now mild.",
        "No photo was sent to review before.",
    ]
    assert "2 photos are newly severe, which makes 8 in all.\nBefore: 2 mild." in page.inner_text("#gained")
    assert "from 40 to 8. 2 are new." in page.inner_text("#load")
    assert HOSTILE in page.locator(".pair").last.inner_text()
    assert page.locator(".pair img").count() == len(rows) == 38
    assert figures["tiers"]["severe"] == {"before": 40, "after": 8, "lost": 34, "gained": 2}
    counted = {"downgraded": 34, "no longer graded": 1, "upgraded": 2, "newly graded": 0, "relabelled": 1}
    assert (figures["changes"], figures["before"], figures["photos"]) == (counted, "model a", 44)
    assert [row["label_before"] + row["label_after"] for row in rows[2:4]] == ["severemild", "severemoderate"]


def test_a_lost_urgency_is_a_change_though_the_label_stays(compared):
    changes = {
        ("ulcer", "severe"): "less urgent",
        ("mild ulcer", "close call"): "less urgent",
        ("close call", "mild"): "less urgent",
        ("bandaged severe", "severe"): "left review",
        ("severe", "ulcer"): "more urgent",
        ("severe", "bandaged severe"): "sent to review",
    }
    figures, rows, page = compared(dict.fromkeys([*changes, ("ulcer", "ulcer")], 1))
    assert [row["change"] for row in rows] == list(changes.values())
    assert (rows[0]["urgency_before"], rows[0]["urgency_after"], figures["changes"]["downgraded"]) == (
        "ulcer",
        "severe",
        0,
    )
    assert page.locator(".lost b").all_inner_texts() == [
        "2 of 3 suspected ulcers are no longer marked as an ulcer.",
        "2 of 3 doubtful photos are no longer sent to review.",
    ]
    assert Reason.POSSIBLE_ULCER.message in page.locator(".pair", has_text="001.jpg").inner_text()


def test_a_long_list_says_that_it_is_cut_short_and_keeps_the_worst(compared):
    _, rows, page = compared({("severe", "moderate"): 120, ("severe", "mild"): 1, ("mild", "severe"): 1})
    assert page.locator(".warning").all_inner_texts() == [
        "Only the first 100 of 121 are shown. All are in changes.csv."
    ]
    assert (page.locator(".pair").count(), page.inner_text("h4"), len(rows)) == (101, "120.jpg", 122)


def test_photos_that_were_not_compared_do_not_pass_for_unchanged(show, tmp_path):
    written(tmp_path / "a", ["mild", "ulcer"])
    cvi_batch.compare([tmp_path / "a", written(tmp_path / "b", ["mild"])], tmp_path / "out")
    assert "1 only in the first, with 1 of its alarms" in show(tmp_path / "out/report.html").inner_text(".warning")
    cvi_batch.compare([tmp_path / "a", ROOT / "tests/released/v2/scores"], tmp_path / "out")
    assert "nothing was compared" in show(tmp_path / "out/report.html").inner_text(".warning")


@pytest.fixture(scope="module")
def two_nights(model, stricter_model, tmp_path_factory):
    """`before` was scored by the stricter model, and `both` by that and then by the other."""
    home = folder_of(tmp_path_factory.mktemp("nights"), {"in/spider.jpg": jpeg(2), "in/ulcer.jpg": jpeg(5)})
    cvi_batch.score(home / "in", home / "before", model=stricter_model, scheduler="sync")
    cvi_batch.score(home / "in", shutil.copytree(home / "before", home / "both"), model=model, scheduler="sync")
    return home


@pytest.mark.parametrize("folders", [["before", "both"], ["both"]])
def test_it_shows_each_photo_with_its_probabilities_and_the_models_names(show, two_nights, model, tmp_path, folders):
    figures = cvi_batch.compare([two_nights / name for name in folders], tmp_path)
    model_id = sha256(model.read_bytes()).hexdigest()[:16]
    assert (figures["after"], figures["models_after"]) == (f"model {model_id}", {model_id: "drawn.safetensors"})
    page = show(tmp_path / "report.html")
    assert f"to drawn.safetensors ({model_id})" in page.inner_text("p")
    first = page.locator(".pair").first
    assert all(words in first.inner_text() for words in ("spider.jpg", "Before: model", "Now: drawn.safetensors"))
    assert first.locator(".bar").count() == 6
    shown = show(two_nights / "both/report.html").get_by_alt_text("Photo spider.jpg", exact=True).get_attribute("src")
    assert shown in (tmp_path / "report.html").read_text()


@pytest.mark.parametrize(("folder", "is_cut_short"), [("before", False), ("both", True)])
def test_a_photo_that_either_folder_forgot_is_not_shown(two_nights, tmp_path, monkeypatch, folder, is_cut_short):
    home = shutil.copytree(two_nights, tmp_path / "home")
    if is_cut_short:
        monkeypatch.setattr(ScoresFolder, "purge", lambda *_: None)
    cvi_batch.forget(home / folder, image="spider.jpg")
    assert cvi_batch.compare([home / "before", home / "both"], tmp_path / "out")["photos"] == 1
    assert "spider.jpg" not in everything_in(tmp_path / "out")


def test_a_folder_of_format_1_is_compared_by_its_models_id(show, tmp_path):
    old = ROOT / "tests/released/v1/scores"
    new = Results(str(tmp_path / "new"))
    rows = pa.concat_tables(Results(str(old)).current())
    refused = {"status": "rejected", "reason": "no_leg", "label": None, "urgency": "retake", "model_id": "new"}
    new.write_part(Results(str(old)).parts()[0], [row | refused for row in rows.to_pylist()], rows.schema)
    figures = cvi_batch.compare([old, new.url], tmp_path / "out")
    ((model_id, name),) = figures["models_before"].items()
    page = show(tmp_path / "out/report.html")
    assert (name, page.inner_text("p")) == (None, f"From model {model_id} to model new.")
    assert page.locator(".pair img").count() == figures["changes"]["no longer graded"] > 0


@pytest.mark.parametrize(
    ("model", "name"),
    [
        ("cvi-deep", "cvi-deep"),
        ("models/ours.safetensors", "ours.safetensors"),
        ("https://ann:secret@example.org/secret/ours.safetensors?token=secret/x", "ours.safetensors"),
        ("zip://ours.safetensors::sftp://ann:secret@example.org/models.zip", "ours.safetensors"),
    ],
)
def test_a_models_name_has_no_more_of_its_url(model, name, monkeypatch):
    saved = (ROOT / "tests/released/v1/model.safetensors").read_bytes()
    monkeypatch.setattr("cvi_batch.storage.files.read", lambda url: saved)
    assert cvi_batch.load_model(model).name == name
