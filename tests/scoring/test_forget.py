import base64
import os
import re

import pandas as pd
import pytest
import xarray
from PIL import Image

import cvi_batch
from cvi_batch import InputError
from cvi_batch.storage import files
from tests.helpers import encode, folder_of, jpeg, leg, scores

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
    """All the text in the scores and the store."""
    tables = [pd.read_parquet(path).to_csv() for path in tmp_path.glob("out/**/*.parquet")]
    plain = [path.read_text() for pattern in ("*.csv", "*.html", "*.json") for path in tmp_path.glob(f"out/{pattern}")]
    data = xarray.open_zarr(tmp_path / "s", consolidated=False)
    return "".join(
        [*tables, *plain, *(str(data[name].values.tolist()) for name in ("image", "patient", "inputs", "sha256"))]
    )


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
