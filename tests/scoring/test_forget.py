import base64
import os
import re
import shutil
from contextlib import suppress
from pathlib import Path

import pandas as pd
import pytest
import xarray
from PIL import Image

import cvi_batch
from cvi_batch import InputError
from cvi_batch.storage import files, upkeep
from tests.helpers import cli, encode, everything_in, folder_of, jpeg, leg, need, read_csv, scores

TABLE = "path,patient,label\nann-1.jpg,Ann,severe\nann-2.jpg,ann,severe\nbo.jpg,Bo,mild\n"


@pytest.fixture
def run_both(score, tmp_path):
    folder_of(tmp_path / "in", {"ann-1.jpg": jpeg(5), "ann-2.jpg": jpeg(4), "bo.jpg": jpeg(1), "m.csv": TABLE})

    def run():
        cvi_batch.extract(tmp_path / "in/m.csv", tmp_path / "s", method="semantic", scheduler="sync")
        return score(tmp_path / "in/m.csv", tmp_path / "out", batch_size=2)

    run()
    return run


def everything(tmp_path):
    return everything_in(tmp_path / "out") + everything_in(tmp_path / "s")


def test_outputs_are_readable_by_their_owner_alone(run_both, tmp_path):
    made = [path for top in ("out", "s") for path in (tmp_path / top, *(tmp_path / top).rglob("*"))]
    assert [path for path in made if path.stat().st_mode & 0o077] == []


def test_a_forgotten_patient_is_gone_everywhere_and_stays_gone(run_both, tmp_path):
    hashed = scores(tmp_path / "out")["ann-1.jpg"]["sha256"]
    assert cvi_batch.forget([tmp_path / "out", tmp_path / "s"], patient="ANN") == 4
    for _ in range(2):
        assert not re.search(f"ann-|Ann\\b,|{hashed}", everything(tmp_path))
        assert len(pd.read_parquet(tmp_path / "out/pictures")) == 1
        data = xarray.open_zarr(tmp_path / "s", consolidated=False)
        assert (
            data.features.notnull().any(["scale", "patch", "feature"]).values.sum()
            == 1
            == sum(map(bool, data.thumbnail.values))
        )
        os.utime(tmp_path / "in/ann-1.jpg")
        assert run_both().passed_over == {"forgotten": 2}
    cvi_batch.forget(tmp_path / "out", patient="Ann", undo=True)
    assert run_both().found == 3


def test_a_forgotten_photo_stays_gone_when_touched_or_renamed_but_a_new_one_is_graded(run_both, tmp_path):
    cvi_batch.forget([tmp_path / "out", tmp_path / "s"], image="bo.jpg")
    folder_of(tmp_path / "in", {"bo.jpg": jpeg(1), "again.jpg": jpeg(1), "m.csv": TABLE + "again.jpg,Bo,mild\n"})
    assert run_both().passed_over == {"forgotten": 2}
    assert not re.search("bo.jpg|again.jpg", everything(tmp_path))
    folder_of(tmp_path / "in", {"bo.jpg": jpeg(5, 1)})
    run_both()
    assert scores(tmp_path / "out")["bo.jpg"]["label"] == "severe"


def test_forgetting_someone_unknown_is_an_error(run_both, tmp_path):
    with pytest.raises(InputError, match="No such patient"):
        cvi_batch.forget(tmp_path / "out", patient="Anne")


def test_no_metadata_reaches_a_page_table_or_log(score, tmp_path, caplog):
    caplog.set_level("DEBUG", "cvi_batch")
    tags = Image.Exif()
    tags[0x010E], tags[0x8825] = "WHERE-I-LIVE", {27: b"WHERE-I-LIVE", 2: (51.0, 30.0, 0.0)}
    score(folder_of(tmp_path / "in", {"a.jpg": encode(leg(5).pixels, exif=tags)}), tmp_path / "out")
    page = (tmp_path / "out/report.html").read_text()
    pictures = [base64.b64decode(data) for data in re.findall(r'jpeg;base64,([^"]+)', page)]
    assert len(pictures) == 2
    texts = [*pictures, page.encode(), (tmp_path / "out/scores.csv").read_bytes(), caplog.text.encode()]
    assert not any(b"WHERE" in text or b"Exif\0" in text for text in texts)


def upload(folder, *rows, header="path,patient"):
    """Each row is a manifest's line, and the bytes of its photo."""
    photos = {line.partition(",")[0]: data for line, data in rows}
    return folder_of(folder, photos | {"manifest.csv": "\n".join([header, *(line for line, _ in rows)])})


def held(out):
    return sorted((Path(row["source"]).name, row["image"]) for row in read_csv(out / "scores.csv"))


def test_both_spellings_of_a_patient_are_forgotten(night, tmp_path):
    night(upload(tmp_path / "in", ("1.jpg,Zoë", jpeg(1)), ("2.jpg,Zoe\u0308", jpeg(2)), header="path,subject_id"))
    assert (cli("forget", night.out, "--patient", "ZOË").exit_code, held(night.out)) == (0, [])


@pytest.mark.parametrize("option", ["--site", "--source"])
def test_one_clinics_patient_7_is_forgotten_and_the_others_goes_on(night, tmp_path, monkeypatch, option):
    monkeypatch.chdir(tmp_path)

    def score_both(name, seed):
        for clinic, band in (("north", 5), ("south", 1)):
            night(
                upload(tmp_path / clinic, (f"{name},7", jpeg(band, seed))), *["--site", clinic] * (option == "--site")
            )

    score_both("1.jpg", 1)
    if option == "--site":
        assert "--site: 'north', 'south'" in cli("forget", night.out, "--patient", 7).stderr
    assert cli("forget", night.out, "--patient", 7, option, "north").exit_code == 0
    score_both("2.jpg", 2)
    assert held(night.out) == [("south", "1.jpg"), ("south", "2.jpg")]
    cli("forget", night.out, "--patient", 7, option, "north", "--undo")
    score_both("2.jpg", 2)
    assert len(held(night.out)) == 4


def test_a_forgotten_patient_stays_so_when_their_source_is_given_a_site(night, tmp_path):
    night(upload(tmp_path / "in", ("1.jpg,7", jpeg(1))))
    cvi_batch.forget(night.out, patient="7")
    assert night(upload(tmp_path / "in", ("2.jpg,7", jpeg(2))), "--site", "north").found == 0
    assert night(upload(tmp_path / "other", ("2.jpg,7", jpeg(3))), "--site", "south").found == 1


@pytest.mark.parametrize(("who", "left"), [("Ann", "Bo"), ("Bo", "Ann")])
@pytest.mark.parametrize("second", [jpeg(1), jpeg(5)], ids=["a name used again", "a corrected manifest"])
def test_forgetting_one_patient_never_erases_anothers_photo(night, tmp_path, who, left, second):
    night(upload(tmp_path / "in", ("left.jpg,Ann", jpeg(5))))
    night(upload(tmp_path / "in", ("left.jpg,Bo", second)))
    cvi_batch.forget(night.out, patient=who)
    expected = [] if (who, second) == ("Bo", jpeg(5)) else [left]
    for _ in range(2):
        assert [row["patient"] for row in scores(night.out).values()] == expected
        assert f'"{who}"' not in everything_in(night.out)
        night(tmp_path / "in")


def test_a_photo_scored_before_any_manifest_named_it_is_forgotten_too(night, tmp_path):
    night(folder_of(tmp_path / "old", {"x.jpg": jpeg(5), "y.jpg": jpeg(3)}))
    night(folder_of(upload(tmp_path / "in", ("1.jpg,Ann", jpeg(5))), {"2.jpg": jpeg(4)}))
    cvi_batch.forget(night.out, patient="Ann")
    assert held(night.out) == [("in", "2.jpg"), ("old", "y.jpg")]
    folder_of(tmp_path / "in", {"manifest.csv": "path,patient\n1.jpg,Ann\n2.jpg,Ann"})
    assert (night(tmp_path / "in").exit_code, held(night.out)) == (0, [("old", "y.jpg")])


@pytest.mark.parametrize("request_", [("--patient", "Ann"), ("--image", "1.jpg"), ("--image", "A")])
def test_a_folder_with_a_manifest_is_forgotten_from_its_scores_and_its_store(night, tmp_path, request_):
    source = upload(tmp_path / "in", ("1.jpg,Ann,A", jpeg(5)), ("2.jpg,Bo,B", jpeg(1)), header="path,patient,id")
    night(source)
    cvi_batch.extract(source, tmp_path / "s", method="lrpm", scheduler="sync")
    done = cli("forget", night.out, tmp_path / "s", *request_, "--source", source)
    assert ("Removed 2 photos" in done.stderr, "Nothing" in done.stderr) == (True, False)
    assert "Ann" not in everything_in(night.out) + everything_in(tmp_path / "s")


def test_forget_says_where_it_found_nothing(night, score, tmp_path):
    night(upload(tmp_path / "in", ("1.jpg,Ann", jpeg(5))))
    score(folder_of(tmp_path / "plain", {"1.jpg": jpeg(1)}), tmp_path / "other")
    log = cli("forget", night.out, tmp_path / "other", "--patient", "Ann").stderr
    assert f"Nothing of that patient was found in {tmp_path / 'other'}. 1 photos there name no patient." in log


@pytest.mark.parametrize(
    "data", [encode(leg().pixels[::8, ::8].copy()), jpeg()[:9000], b"", b"%PDF", bytes(200_000)], ids=len
)
def test_a_rejected_photo_stays_forgotten_when_its_source_is_renamed(night, tmp_path, data):
    limit = "--limit", "file_bytes=150000"
    assert night(folder_of(tmp_path / "in", {"ann.jpg": data}), *limit).by_status == {"rejected": 1}
    cli("forget", night.out, "--image", "ann.jpg")
    assert night((tmp_path / "in").rename(tmp_path / "moved"), *limit).passed_over == {"forgotten": 1}
    assert "ann.jpg" not in everything_in(night.out)
    assert len(pd.read_parquet(night.out / "pictures")) == 0
    assert night(folder_of(tmp_path / "moved", {"ann.jpg": jpeg(5)}), *limit).by_label == {"severe": 1}


class Killed(BaseException):
    pass


@pytest.mark.parametrize("renames", range(0, 24, 3))
def test_nothing_is_left_in_a_store_of_a_forget_that_was_killed(tmp_path, monkeypatch, renames):
    rows = [(f"{n}.jpg,{who},north", jpeg(n + 1)) for n, who in enumerate(["Annabel", "Bonifacio", "Cy"])]
    cvi_batch.extract(
        upload(tmp_path / "in", *rows, header="path,patient,site"), tmp_path / "s", method="lrpm", scheduler="sync"
    )
    left, replace = iter(range(renames)), os.replace

    def die_before(draft, path):
        if next(left, None) is None:
            shutil.copy(draft, f"{draft}.kept.partial")  # a real kill would leave the draft
            raise Killed
        replace(draft, path)

    with monkeypatch.context() as dying, suppress(Killed):
        dying.setattr(os, "replace", die_before)
        cvi_batch.forget(tmp_path / "s", patient="Annabel")
    for who in ("Annabel", "Bonifacio"):
        cvi_batch.forget(tmp_path / "s", patient=who)
    assert [path for path in (tmp_path / "s").rglob("*") if files.is_draft(path.name)] == []
    assert not re.search("Annabel|Bonifacio|[01].jpg", everything_in(tmp_path / "s"))


@pytest.mark.parametrize("finder", ["score", "forget"])
@pytest.mark.parametrize(
    "damage", [lambda data: data[:-50], lambda data: b"", lambda data: data[:40] + bytes(99) + data[139:]]
)
def test_an_old_damaged_part_is_set_aside_and_reported_and_no_row_is_lost(night, tmp_path, finder, damage):
    rows = [(f"{n}.jpg,{who}", jpeg(n + 1)) for n, who in enumerate(["Ann", "Bo", "Cy"])]
    night(upload(tmp_path / "in", *rows), "--batch-size", 2)
    before, part = scores(night.out), sorted(night.out.glob("parts/*"))[0]
    part.write_bytes(damage(part.read_bytes()))
    if finder == "score":
        run = night(tmp_path / "in")
        assert (run.exit_code, f"{part.name}.damaged" in run.problems[0], run.processed) == (3, True, 0)
    done = cli("forget", night.out, "--patient", "Ann")
    assert (done.exit_code, "is damaged" in done.stderr, list(night.out.glob("*.damaged"))) == (
        0,
        finder == "forget",
        [],
    )
    (night.out / "current.parquet").unlink()
    run = night(tmp_path / "in")
    assert (run.exit_code, run.processed, scores(night.out)) == (0, 0, {n: before[n] for n in ("1.jpg", "2.jpg")})


def test_every_old_part_has_its_turn_to_be_checked(night, tmp_path, monkeypatch):
    monkeypatch.setattr(upkeep, "CHECKED_A_NIGHT", 2)
    source = folder_of(tmp_path / "in", dict.fromkeys("abcde", b"?"))
    night(source, "--batch-size", 1)
    for part in night.out.glob("parts/*"):
        part.write_bytes(b"")
    assert sum(len(night(source).problems) for _ in range(3)) == 5


def test_root_leaves_a_service_users_files_theirs(run_both, tmp_path):
    need(os.geteuid() == 0, "root")

    def paths():
        return [path for top in ("out", "s") for path in (tmp_path / top, *(tmp_path / top).rglob("*"))]

    shutil.rmtree(tmp_path / "out/pictures")
    for path in paths():
        os.chown(path, 10001, 10002)
    assert cli("forget", tmp_path / "out", tmp_path / "s", "--patient", "Ann").exit_code == 0
    folder_of(tmp_path / "in", {"bo.jpg": jpeg(2)})
    run_both()
    assert {(path.stat().st_uid, path.stat().st_gid) for path in paths()} == {(10001, 10002)}
