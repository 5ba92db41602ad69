"""Making, resuming and mending a store."""

import shutil
import sys

import numpy as np
import pytest
import xarray

import cvi_batch
from cvi_batch import InputError
from cvi_batch.storage.store_writer import StoreWriter
from tests.helpers import QUICK, encode, folder_of, jpeg, leg, uploads


def extract(source, store, **options):
    return cvi_batch.extract(source, store, **{"method": "semantic", "scheduler": "sync"} | options)


def opened(store):
    return xarray.open_zarr(store, consolidated=False).load()


def test_patch_labels_land_on_the_listed_patches(store, drawn):
    for size in (15, 25, 50):
        listed = sorted(map(int, (drawn / f"imagePatch-labels{size}/3/drawn-0002.txt").read_text().split()))
        concept = opened(store).concept.sel(image="imagedata/3/drawn-0002.png", scale=size).values
        assert (np.flatnonzero(concept == 3) + 1).tolist() == listed


def test_an_interrupted_extraction_does_only_the_rest(drawn, store, tmp_path, monkeypatch):
    write = StoreWriter.write

    def first_chunk_only(self, chunk, rows):
        if chunk:
            raise KeyboardInterrupt
        write(self, chunk, rows)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(StoreWriter, "write", first_chunk_only)
        extract(drawn, tmp_path / "s")
    with pytest.raises(InputError, match="unfinished"):
        cvi_batch.train(tmp_path / "s", tmp_path / "m")
    assert extract(drawn, tmp_path / "s").processed == 14
    xarray.testing.assert_identical(opened(tmp_path / "s"), opened(store))
    assert extract(drawn, tmp_path / "s").processed == 0


def test_the_store_follows_added_replaced_and_removed_photos(tmp_path):
    source = folder_of(tmp_path / "in", {f"mild/{name}": data for name, data in uploads(35).items()})
    extract(source, tmp_path / "s")
    (source / "mild/leg001.jpg").unlink()
    (source / "mild/leg033.jpg").unlink()
    folder_of(source, {"mild/a.jpg": jpeg(5, 1), "mild/leg002.jpg": jpeg(4, 1)})
    assert extract(source, tmp_path / "s").processed == 18
    extract(source, tmp_path / "fresh")
    xarray.testing.assert_identical(*(opened(tmp_path / name).sortby("image") for name in ("s", "fresh")))


@pytest.mark.parametrize("settings", [{"grey_world": False}, {"scales": [25]}])
def test_settings_are_never_mixed(drawn, store_copy, settings):
    with pytest.raises(InputError, match=next(iter(settings))):
        extract(drawn, store_copy, settings=settings)


def test_another_source_or_a_folder_of_other_files_is_refused(drawn, store_copy, tmp_path):
    source = folder_of(tmp_path / "in", uploads(1))
    with pytest.raises(InputError, match="holds photos from"):
        extract(source, store_copy)
    with pytest.raises(InputError, match="other files"):
        extract(drawn, source)


@pytest.mark.parametrize("array", ["features", "concept", "label", "status"])
@pytest.mark.parametrize("harm", ["delete", "flip"])
def test_a_lost_or_damaged_chunk_is_an_error_until_extract_mends_it(drawn, store, store_copy, array, harm):
    chunk = next((store_copy / array).glob("c.1*"))
    data = bytearray(chunk.read_bytes())
    data[len(data) // 2] ^= 1
    chunk.unlink() if harm == "delete" else chunk.write_bytes(data)
    with pytest.raises(InputError, match="chunk"):
        cvi_batch.train(store_copy, store_copy.parent / "m", settings=QUICK)
    assert extract(drawn, store_copy).processed == 14
    xarray.testing.assert_identical(opened(store_copy), opened(store))


def test_bad_photos_get_rows_with_reasons(tmp_path):
    blank = encode(np.full((700, 250, 3), 200, np.uint8))
    source = folder_of(tmp_path / "in", {"Mild/a.jpg": jpeg(), "C6/b.jpg": b"text", "C6/c.jpg": blank})
    assert extract(source, tmp_path / "s").complete
    data = opened(tmp_path / "s")
    assert list(zip(data.label.values, data.status.values, data.reason.values, strict=True)) == [
        ("severe", "rejected", "not_an_image"),
        ("severe", "rejected", "no_leg"),
        ("mild", "described", ""),
    ]


def test_a_supplied_mask_finds_a_leg_that_colour_cannot(tmp_path):
    busy = np.random.default_rng(0).integers(0, 255, (700, 250, 3), np.uint8)
    files = {"a.png": encode(leg().on(busy), "PNG"), "cut.png": encode(leg().pixels, "PNG")}
    files |= {"mask.png": encode(leg().mask.astype(np.uint8), "PNG"), "m.csv": "path,mask\na.png,mask.png\ncut.png,\n"}
    extract(folder_of(tmp_path, files) / "m.csv", tmp_path / "s")
    np.testing.assert_array_equal(*opened(tmp_path / "s").features.values)


def test_a_bad_patch_number_rejects_its_photo_by_name(drawn, tmp_path):
    source = shutil.copytree(drawn, tmp_path / "in", ignore=shutil.ignore_patterns("*[1-9].*"))
    (source / "imagePatch-labels50/2/drawn-0000.txt").write_text("3\r\n71\r\n")
    assert extract(source, tmp_path / "s").by_reason == {"bad_labels": 1}


def test_a_store_whose_laying_out_was_cut_short_is_laid_out_again(drawn, store, tmp_path, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(StoreWriter, "_note", lambda *_, **__: sys.exit())
        extract(drawn, tmp_path / "s")
    extract(drawn, tmp_path / "s")
    xarray.testing.assert_identical(opened(tmp_path / "s"), opened(store))
