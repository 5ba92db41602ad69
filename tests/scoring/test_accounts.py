"""Every file and row has a row of scores or is counted, and no grade gives way to a failure to read."""

import os
import shutil
from unicodedata import normalize

import fsspec
import pytest
from fsspec.implementations.memory import MemoryFileSystem
from hypothesis import given, settings
from hypothesis import strategies as st

import cvi_batch
from cvi_batch.scoring import chain
from cvi_batch.sources import cvi_layout
from cvi_batch.sources.entries import Listing, Source
from cvi_batch.sources.items import Item
from cvi_batch.sources.listing import entries_of
from cvi_batch.storage import files
from tests.helpers import (
    QUICK,
    cli,
    everything_in,
    folder_of,
    jpeg,
    labels,
    read_csv,
    scores,
    states,
    tarred,
    uploads,
    zipped,
)


def test_a_row_that_starts_with_a_hash_is_a_row_and_a_comment_is_counted(night, tmp_path):
    table = "patient,side,path\n#11,left,a.jpg\n# 12,left,b.jpg\n# sent on Monday\n# by Ann, at noon\n# 13,left,late\n"
    folder_of(tmp_path, {"a.jpg": jpeg(1), "b.jpg": jpeg(5), "m.csv": table + "patient,side,path\n"})
    run = night(tmp_path / "m.csv")
    assert labels(night.out) == {"a.jpg": "mild", "b.jpg": "severe", "late": ""}
    assert (run.held, run.passed_over) == (6, {"comment": 3})


def test_a_photo_whose_name_starts_with_a_hash_is_no_comment(night, tmp_path):
    night(folder_of(tmp_path, {"# 1": jpeg(5), "m.csv": "path\n# 1\n# late.jpeg\n# the end\n"}) / "m.csv")
    assert labels(night.out) == {"# 1": "severe", "# late.jpeg": ""}


@pytest.mark.parametrize("source", ["m.csv", ""], ids=["named", "enclosed"])
def test_an_archived_photo_that_is_still_listed_keeps_its_row(night, store, tmp_path, source):
    name, table = source or "manifest.csv", "path,patient\na.jpg,Ann\nb.jpg,Bo\nbad.jpg,Cy\n"
    folder = folder_of(tmp_path / "in", {"a.jpg": jpeg(5), "b.jpg": jpeg(1), "bad.jpg": b"?", name: table})
    night(folder / source)
    before = scores(night.out)
    for gone in ("a.jpg", "bad.jpg"):
        (folder / gone).unlink()
    for _ in range(2):
        run = night(folder / source)
        assert (run.exit_code, run.found, run.processed, scores(night.out)) == (0, 3, 0, before)

    folder_of(folder, {name: table.replace("patient", "patient,ward").replace("Ann", "Ann,East")})
    cvi_batch.train(store, tmp_path / "other", settings=QUICK | {"scales": 50})
    assert night(folder / source, "--model", tmp_path / "other").exit_code == 0
    assert scores(night.out)["a.jpg"] == before["a.jpg"] | {"ward": "East"}
    expected = scores(night.out)
    (night.out / "current.parquet").unlink()
    night(folder / source, "--model", tmp_path / "other")
    assert scores(night.out) == expected


@pytest.mark.parametrize("row", ["7,new.jpg,Ann", "7,a.jpg,Bo"], ids=["another file", "another patient"])
def test_a_grade_is_not_lent_to_a_photo_that_has_not_come(night, tmp_path, row):
    table = "id,path,patient\n8,b.jpg,Cy\n"
    night(folder_of(tmp_path, {"a.jpg": jpeg(1), "b.jpg": jpeg(3), "m.csv": table + "7,a.jpg,Ann"}) / "m.csv")
    (tmp_path / "a.jpg").unlink()
    assert night(folder_of(tmp_path, {"m.csv": table + row}) / "m.csv").exit_code == 3
    assert states(night.out)["7"] == ("failed", "unreadable")


def test_a_replaced_photo_that_cannot_be_read_keeps_its_grade_and_is_a_problem(night, tmp_path, monkeypatch):
    source, read = folder_of(tmp_path / "in", {"a.jpg": jpeg(1)}), files.read
    night(source)
    folder_of(source, {"a.jpg": jpeg(5)})
    with monkeypatch.context() as patch:
        patch.setattr(files, "read", lambda url: os.listdir(url) if url.endswith("a.jpg") else read(url))  # noqa: PTH208
        run = night(source)
    assert (run.exit_code, labels(night.out)) == (3, {"a.jpg": "mild"})
    assert "a.jpg keeps its earlier row" in (night.out / "report.html").read_text()
    forgotten = shutil.copytree(night.out, tmp_path / "copy")
    cvi_batch.forget(forgotten, image="a.jpg")
    assert "a.jpg" not in everything_in(forgotten)
    assert (night(source).exit_code, labels(night.out)) == (0, {"a.jpg": "severe"})


@pytest.mark.parametrize(
    ("left", "code"), [({}, 3), ({".DS_Store": "", "lost+found/1": ""}, 3), ({"README.txt": ""}, 0)]
)
def test_a_source_that_had_photos_and_is_empty_is_a_problem(night, tmp_path, left, code):
    source = tmp_path / "in"
    source.mkdir()
    assert night(folder_of(source, left)).exit_code == 0
    night(folder_of(source, uploads(1)))
    (source / "leg000.jpg").unlink()
    for _ in range(2):
        run = night(source)
        assert (run.exit_code, any("mounted" in problem for problem in run.problems)) == (code, bool(code))
    assert labels(night.out) == {"leg000.jpg": "mild"}


def test_a_manifest_all_of_whose_photos_have_gone_is_a_problem(night, tmp_path):
    folder_of(tmp_path, {"m.csv": "path\nmount/a.jpg"})
    assert (night(tmp_path / "m.csv").exit_code, night.out.exists()) == (2, False)
    night(folder_of(tmp_path, {"mount/a.jpg": jpeg(5)}) / "m.csv")
    shutil.rmtree(tmp_path / "mount")
    assert (night(tmp_path / "m.csv").exit_code, labels(night.out)) == (3, {"mount/a.jpg": "severe"})


@pytest.mark.parametrize("source", ["m.csv", ""], ids=["named", "enclosed"])
@pytest.mark.parametrize(
    ("typed", "folder", "name"), [("NFC", "NFD", "NFD"), ("NFD", "NFC", "NFC"), ("NFC", "NFC", "NFD")]
)
def test_a_manifest_finds_a_file_in_either_unicode_form(night, tmp_path, source, typed, folder, name):
    table = normalize(typed, "path,patient\nZoë/café.jpg,7")
    contents = {f"{normalize(folder, 'Zoë')}/{normalize(name, 'café')}.jpg": jpeg(5), source or "manifest.csv": table}
    night(folder_of(tmp_path / "in", contents) / source)
    assert [(row["label"], row["patient"]) for row in scores(night.out).values()] == [("severe", "7")]


UNFINISHED = ["leg.jpg.1a2b.partial", "leg.jpg.part", "leg.JPG.crdownload", ".pending-17-leg.jpg", "leg.jpg.tmp"]
OF_THE_SYSTEM = [
    "lost+found/#12",
    ".trashed-18-9.jpg",
    ".leg.jpg.Ab12Cd",
    "$RECYCLE.BIN/S-1/$R1.jpg",
    ".Trash-1000/a.jpg",
]


@pytest.mark.parametrize("pack", [None, zipped, tarred], ids=["folder", "zip", "tar"])
def test_unfinished_uploads_and_bins_are_counted_on_every_night(night, tmp_path, pack):
    meant = dict.fromkeys(["upload_1.tmp", ".hidden.jpg", "partial/a.jpg"], jpeg(5))
    contents = dict.fromkeys(UNFINISHED + OF_THE_SYSTEM, jpeg()[:9000]) | meant
    source = folder_of(
        tmp_path / "in", {f"x.{'zip' if pack is zipped else 'tar'}": pack(contents)} if pack else contents
    )
    for _ in range(2):
        run = night(source)
        assert (run.exit_code, run.held, run.by_label) == (0, 13, {"severe": 3})
        assert run.passed_over == {"unfinished upload": 5, "system file": 5}
        assert "5 unfinished upload" in run.log


def test_a_lost_and_found_that_cannot_be_entered_is_counted_and_any_other_folder_is_a_problem(
    night, tmp_path, monkeypatch
):
    source, listdir = folder_of(tmp_path / "in", uploads(1) | {"lost+found/1": "", "p2/a.jpg": jpeg(5)}), os.listdir

    def closed(name):
        monkeypatch.setattr(os, "listdir", lambda path: listdir(f"{path}/1/2" if str(path).endswith(name) else path))

    closed("lost+found")
    run = night(source)
    assert (run.exit_code, run.passed_over) == (0, {"system file": 1})
    closed("p2")
    assert "p2 cannot be listed" in night(source).problems[0]


def test_names_that_would_be_spelt_alike_each_get_a_row(night, tmp_path):
    names = {os.fsdecode(b"caf\xe9.jpg"): jpeg(5), "caf\\xe9.jpg": jpeg(1), "caf\\x5cxe9.jpg": jpeg(3)}
    assert night(folder_of(tmp_path / "in", names)).by_label == {"mild": 1, "moderate": 1, "severe": 1}
    assert labels(night.out)["caf\\xe9.jpg"] == "severe"


class Cached(MemoryFileSystem):
    """It answers from its first listing of each folder, as Google's and Azure's do, and has containers as Azure has."""

    protocol = "cached"

    @classmethod
    def _strip_protocol(cls, path):
        return super()._strip_protocol(path.removeprefix("cached://").replace("@account", ""))

    def ls(self, path, detail=True, **options):
        if (path, detail) not in self.dircache:
            self.dircache[path, detail] = super().ls(path, detail)
        return self.dircache[path, detail]


@pytest.fixture
def cached(tmp_path):
    fsspec.register_implementation("cached", Cached, clobber=True)
    return f"cached://{tmp_path.name}"


def test_no_listing_is_remembered_on_any_scheme(score, cached):
    for count in (1, 2, 3):
        for name, data in uploads(count).items():
            files.write(f"{cached}/in/{name}", data)
        assert score(f"{cached}/in", f"{cached}/out").complete
        assert files.read(f"{cached}/out/report.html").count(b"<article") == count


def test_two_containers_of_one_account_are_two_sources(night, cached):
    for clinic, band in (("a", 5), ("b", 1)):
        files.write(f"{cached}-{clinic}@account/up/1.jpg", jpeg(band))
        night(f"{cached}-{clinic}@account/up")
    rows = {row["source"]: row["label"] for row in read_csv(night.out / "scores.csv")}
    assert rows == {f"{cached}-a@account/up": "severe", f"{cached}-b@account/up": "mild"}


def test_the_first_source_to_come_back_keeps_the_name_that_format_1_gave_both(night, cached, monkeypatch):
    for clinic, band in (("a", 5), ("b", 1)):
        files.write(f"{cached}-{clinic}@account/up/1.jpg", jpeg(band))
    with monkeypatch.context() as earlier:
        earlier.setattr(Source, "name", "cached://account/up")
        night(f"{cached}-a@account/up")
    (night.out / "sources.json").unlink()
    assert [night(f"{cached}-{clinic}@account/up").processed for clinic in "abab"] == [0, 1, 0, 0]
    assert [row["label"] for row in read_csv(night.out / "scores.csv")] == ["severe", "mild"]


def test_a_run_notices_a_file_that_its_listing_drops(night, tmp_path, monkeypatch):
    def lossy(entries, source):
        return (entry for entry in entries if not (isinstance(entry, Item) and entry.image == "leg001.jpg"))

    monkeypatch.setattr(cvi_layout, "without_copies", lossy)
    source = folder_of(tmp_path / "in", uploads(3))
    assert "holds 3 files, but 2 have a row" in night(source).problems[0]
    assert night(source, "--dry-run").exit_code == 3
    assert not cvi_batch.extract(source, tmp_path / "s", method="lrpm", scheduler="sync").complete


def test_a_run_notices_a_row_that_its_worker_drops(night, tmp_path, monkeypatch):
    write = chain.Results.write_part
    monkeypatch.setattr(
        chain.Results, "write_part", lambda self, name, rows, schema: write(self, name, rows[1:], schema)
    )
    assert "holds 3 files, but 2 have a row" in night(folder_of(tmp_path / "in", uploads(3))).problems[0]


NAMES = st.sampled_from(["a.jpg", "b", ".c", "d.txt", "é.png", "e\u0301.png", "f.part", "Thumbs.db", "#g.jpg"])
PATHS = st.builds("{}{}".format, st.sampled_from(["", "p/", "p/q/", "__MACOSX/"]), NAMES)


@settings(max_examples=60)
@given(st.sets(PATHS, max_size=6), st.sets(PATHS, max_size=4), st.sets(PATHS, max_size=4), st.sampled_from("zt"))
def test_any_folder_adds_up(tmp_path_factory, loose, packed, listed, kind):
    archive = {"z": ("x.zip", zipped), "t": ("x.tar", tarred)}[kind]
    rows = {normalize("NFC", path) for path in listed} | {f"{archive[0]}/a.jpg"}
    contents = dict.fromkeys(loose, b"?") | {archive[0]: archive[1](dict.fromkeys(packed, b"?"))}
    folder = folder_of(tmp_path_factory.mktemp("any"), contents | {"manifest.csv": "\n".join(["path", *rows])})
    listing = Listing.of(entries_of(Source(str(folder))))
    images = {item.image for item in listing.items}
    assert listing.unaccounted(len(images), listing.passed_over_by_kind()) == []
    assert listing.files >= len(loose) + len(packed) + 1
    assert {normalize("NFC", image) for image in images} >= rows


def test_a_folders_manifest_names_patients_and_hides_no_photo(night, tmp_path):
    table = (
        f"id,path,MRN,mask\n1,./p\\a.jpg,7,\n2,{tmp_path}/in/b.jpg,8,b-mask.png\n3,x.zip/c.jpg,9,\n4,../far.jpg,10,\n"
    )
    contents = {"p/a.jpg": jpeg(5), "b.jpg": jpeg(1), "unlisted.jpg": jpeg(3), "x.zip": zipped({"c.jpg": jpeg(4)})}
    source = folder_of(tmp_path / "in", contents | {"b-mask.png": jpeg(1), "../far.jpg": jpeg(2)})
    night(source)
    run = night(folder_of(source, {"Manifest.csv": table}))
    assert (run.exit_code, run.passed_over) == (0, {"note or table": 1, "mask": 1})
    patients = {image: row["patient"] for image, row in scores(night.out).items() if image != "b-mask.png"}
    assert patients == {"p/a.jpg": "7", "b.jpg": "8", "x.zip/c.jpg": "9", "../far.jpg": "10", "unlisted.jpg": ""}
    assert night(source).processed == 0


@pytest.mark.parametrize(("name", "pack"), [("x.zip", zipped), ("x.tar", tarred)])
def test_a_row_that_names_an_archive_speaks_for_its_photos(night, tmp_path, name, pack):
    source = folder_of(tmp_path / "in", {name: pack(uploads(2)), "manifest.csv": f"path,patient\n{name},Ann"})
    assert [(run.exit_code, run.processed) for run in (night(source), night(source))] == [(0, 2), (0, 0)]
    assert [row["patient"] for row in scores(night.out).values()] == ["Ann", "Ann"]


@pytest.mark.parametrize("place", ["monday", "monday.zip", "monday.tar"])
def test_a_manifest_further_in_speaks_only_of_its_own_folder(night, tmp_path, place):
    def upload(table):
        contents = {"a.jpg": jpeg(5), "manifest.csv": table.encode()}
        pack = {"monday.zip": zipped, "monday.tar": tarred}.get(place)
        inner = {place: pack(contents)} if pack else {f"{place}/{name}": data for name, data in contents.items()}
        return night(folder_of(tmp_path / "in", inner | {"../private.jpg": jpeg(1)}))

    assert upload("path,patient\na.jpg,Ann").exit_code == 0
    assert scores(night.out)[f"{place}/a.jpg"]["patient"] == "Ann"
    run = upload("path,patient\na.jpg,Ann\n../../private.jpg,Bo")
    assert (run.exit_code, "outside its folder" in run.problems[0]) == (3, True)
    assert labels(night.out) == {f"{place}/a.jpg": "severe"}


@pytest.mark.parametrize(("table", "code"), [("Three photos, sent on Monday", 0), ("path,patient\n,Ann", 2)])
def test_a_folders_faulty_manifest_is_an_error_and_a_note_of_that_name_is_not(night, tmp_path, table, code):
    assert night(folder_of(tmp_path / "in", uploads(1) | {"manifest.txt": table})).exit_code == code


def test_a_site_keeps_two_clinics_patients_apart(night, tmp_path):
    for clinic, band in (("north", 5), ("south", 1)):
        contents = {"1.jpg": jpeg(band), "manifest.csv": "path,patient,side\n1.jpg,7,left"}
        night(folder_of(tmp_path / clinic, contents), "--site", clinic)
    assert [row["site"] for row in read_csv(night.out / "scores.csv")] == ["north", "south"]
    page = (night.out / "report.html").read_text()
    assert (page.count("<article"), "<bdi>7</bdi> at <bdi>north<" in page) == (2, True)


@pytest.mark.parametrize(
    ("sites", "column", "entries"),
    [((None, None), "", 0), (("a", "b"), "", 2), (("a", "A"), "", 1), (("", ""), "", 1), ((None, None), "site", 2)],
)
def test_a_job_with_several_sources_of_patients_has_to_say_whether_they_share_a_site(
    model, tmp_path, sites, column, entries
):
    job = ""
    for clinic, site in zip(("north", "south"), sites, strict=True):
        table = f"path,patient,side,{column or 'ward'}\n1.jpg,7,left,{clinic}"
        folder_of(tmp_path / clinic, {"1.jpg": jpeg(), "manifest.csv": table})
        job += f"[[score]]\nsource = '{clinic}'\nout = 'out'\nmodel = '{model}'\n"
        job += "" if site is None else f"site = '{site}'\n"
    done = cli("run", folder_of(tmp_path, {"job.toml": job}) / "job.toml", "--scheduler", "sync")
    if entries:
        assert (tmp_path / "out/report.html").read_text().count("<article") == entries
    else:
        assert (done.exit_code, "a site" in done.stderr, (tmp_path / "out").exists()) == (2, True, False)


@pytest.mark.parametrize(
    ("row", "cause"), [("7,left ankle", "body_site"), ("#REF!,x", "as text"), ("1.23457E+11,x", "as text")]
)
def test_a_row_that_would_split_or_merge_patients_is_an_error(night, tmp_path, row, cause):
    run = night(folder_of(tmp_path, {"a.jpg": jpeg(), "m.csv": f"path,patient,site\na.jpg,{row}"}) / "m.csv")
    assert (run.exit_code, cause in run.log) == (2, True)
