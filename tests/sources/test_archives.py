"""Zips and tars, beside the folders that they hold."""

import gzip
import tarfile
import zipfile

import pytest

import cvi_batch
from cvi_batch.sources import archives
from tests.helpers import folder_of, jpeg, scores, states, tarred, uploads, zipped

PHOTOS = {f"ward/{name}": data for name, data in uploads(5).items()}

PACKED = {
    "a.zip": zipped(PHOTOS, compression=zipfile.ZIP_DEFLATED),
    "a.tar": tarred(PHOTOS),
    "a.tar.gz": tarred(PHOTOS, "gz"),
    "a.tar.bz2": tarred(PHOTOS, "bz2"),
    "a.tar.xz": tarred(PHOTOS, "xz"),
    "a.tar.zst": tarred(PHOTOS, "zst"),
    "zstd.zip": zipped(PHOTOS, compression=zipfile.ZIP_ZSTANDARD),
}


@pytest.mark.parametrize("source", [*PACKED, "m.csv", "zip://ward::{}/a.zip"])
def test_every_kind_of_source_gives_the_folders_scores(score, tmp_path, source):
    score(folder_of(tmp_path / "in", PHOTOS), tmp_path / "expected")
    folder_of(tmp_path / "in", PACKED | {"m.csv": "\n".join(["path", *PHOTOS])})
    score(
        source.format(tmp_path / "in") if "::" in source else tmp_path / "in" / source, tmp_path / "out", batch_size=2
    )
    found = {row["sha256"]: row["p_severe"] for row in scores(tmp_path / "out").values()}
    assert found == {row["sha256"]: row["p_severe"] for row in scores(tmp_path / "expected").values()}
    assert len(found) == 5


def test_members_get_their_own_rows_and_nothing_is_unpacked(score, tmp_path):
    members = [("x.jpg", jpeg(1)), ("x.jpg", jpeg(5)), ("../up.jpg", jpeg()), ("腿.jpg", jpeg()), ("in.zip", b"")]
    source = folder_of(
        tmp_path / "in",
        {"a.zip": zipped([*members, ("__MACOSX/._x.jpg", b"")]), "b.tgz": tarred({"./x.jpg": jpeg()}, "gz")},
    )
    assert score(source, tmp_path / "out").passed_over == {"system file": 1}
    rows = scores(tmp_path / "out")
    assert set(rows) == {
        "a.zip/x.jpg",
        "a.zip/x.jpg#2",
        "a.zip/../up.jpg",
        "a.zip/腿.jpg",
        "a.zip/in.zip",
        "b.tgz/x.jpg",
    }
    assert (rows["a.zip/x.jpg"]["label"], rows["a.zip/x.jpg#2"]["label"]) == ("mild", "severe")
    assert rows["a.zip/in.zip"]["reason"] == "nested_archive"
    assert not list(tmp_path.rglob("*.jpg"))


@pytest.mark.parametrize("name", ["a.zip", "a.tar", "a.tar.gz", "a.tar.zst"])
def test_an_archive_caught_mid_upload_is_named_and_finished_next_time(score, tmp_path, name):
    at_a_header = 512 + -(-len(PHOTOS["ward/leg000.jpg"]) // 512) * 512
    source = folder_of(tmp_path / "in", {name: PACKED[name][:at_a_header]})
    assert not score(source, tmp_path / "out").complete
    assert states(tmp_path / "out")[name] == ("failed", "bad_archive")
    assert score(folder_of(source, {name: PACKED[name]}), tmp_path / "out").complete
    assert states(tmp_path / "out") == {f"{name}/{photo}": ("scored", "") for photo in PHOTOS}


@pytest.mark.parametrize("packing", ["STORED", "DEFLATED", "BZIP2", "LZMA", "ZSTANDARD"])
@pytest.mark.parametrize("place", [47, 5000], ids=["in its header", "further on"])
def test_a_flipped_bit_in_a_zip_rejects_that_member(score, tmp_path, packing, place):
    data = bytearray(zipped(PHOTOS, compression=getattr(zipfile, f"ZIP_{packing}")))
    data[place] ^= 4
    score(folder_of(tmp_path, {"a.zip": bytes(data)}) / "a.zip", tmp_path / "out")
    assert list(states(tmp_path / "out").values()) == [("rejected", "damaged")] + [("scored", "")] * 4


def test_limits_reject_without_reading_and_a_new_limit_reads_again(score, tmp_path):
    blanks = {f"{n}.bmp": bytes(200_000) for n in range(50)}
    bombs = {"a.zip": zipped(blanks, compression=zipfile.ZIP_DEFLATED), "b.tar.gz": tarred(blanks, "gz")}
    source = folder_of(tmp_path / "in", bombs | {"big.jpg": jpeg() + bytes(300_000), "wide.jpg": jpeg()})
    score(source, tmp_path / "out", limits={"file_bytes": 250_000, "pixels": 100_000})
    refused = {image for image, state in states(tmp_path / "out").items() if state == ("rejected", "too_large")}
    assert refused == {*bombs, "big.jpg", "wide.jpg"}
    assert len(scores(tmp_path / "out")) < 15
    score(source, tmp_path / "out")
    assert states(tmp_path / "out")["big.jpg"] == states(tmp_path / "out")["wide.jpg"] == ("scored", "")


def test_a_tar_of_empty_members_is_refused_and_the_photos_before_them_are_graded(score, tmp_path):
    empty = tarfile.TarInfo("empty.jpg").tobuf()
    photos = tarred(PHOTOS).rstrip(b"\0")
    padding = bytes(-len(photos) % tarfile.BLOCKSIZE)
    score(folder_of(tmp_path / "in", {"a.tgz": gzip.compress(photos + padding + empty * 200_000)}), tmp_path / "out")
    found = states(tmp_path / "out")
    assert found["a.tgz"] == ("rejected", "too_large") and len(found) < 30
    assert [found[f"a.tgz/{name}"] for name in PHOTOS] == [("scored", "")] * 5


def test_a_tars_hard_link_is_read_and_its_symbolic_link_is_not(score, tmp_path):
    source = folder_of(tmp_path / "in", {"a.jpg": jpeg()})
    (source / "b.jpg").hardlink_to(source / "a.jpg")
    (source / "c.jpg").symlink_to(source / "a.jpg")
    with tarfile.open(tmp_path / "t.tar", "w") as archive:
        archive.add(source, ".")
    score(tmp_path / "t.tar", tmp_path / "out")
    assert states(tmp_path / "out") == {"a.jpg": ("scored", ""), "b.jpg": ("scored", ""), "c.jpg": ("rejected", "link")}


def test_a_finished_tar_is_not_read_through_again(score, tmp_path, monkeypatch):
    source = folder_of(tmp_path / "in", {"a.tar.gz": PACKED["a.tar.gz"]})
    score(source, tmp_path / "out")
    monkeypatch.setattr(archives, "open_tar", None)
    run = score(source, tmp_path / "out")
    assert (run.found, run.processed, run.by_status) == (5, 0, {"scored": 5})


def test_the_cvi_layout_keeps_its_patch_labels_inside_an_archive(drawn, tmp_path):
    packed = zipped({f"set/{path.relative_to(drawn)}": path.read_bytes() for path in drawn.rglob("*-0000.*")})
    cvi_batch.extract(
        folder_of(tmp_path, {"a.zip": packed}) / "a.zip", tmp_path / "s", method="semantic", scheduler="sync"
    )
    about = cvi_batch.inspect(tmp_path / "s")
    assert (about["with_patch_labels"], about["by_label"]) == (5, {"mild": 2, "moderate": 1, "severe": 2})
