import logging
import subprocess
import sys
from pathlib import Path

import pytest
from typer.testing import CliRunner

from cvi_batch.cli import app
from cvi_batch.job import read_job
from cvi_batch.storage.locks import locked
from cvi_batch.storage.model import load_model
from tests.helpers import folder_of, scores, uploads

JOBS = Path(__file__).parents[1] / "jobs"


def cli(*arguments):
    try:
        return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    finally:
        logging.getLogger("cvi_batch").handlers.clear()


def test_the_demo_runs_the_whole_pipeline_and_says_its_legs_are_drawn(tmp_path):
    job = (
        (JOBS / "demo.toml").read_text().replace("per_band = 12", "per_band = 5").replace("repeats = 4", "repeats = 1")
    )
    result = cli("run", folder_of(tmp_path, {"jobs/demo.toml": job}) / "jobs/demo.toml", "--scheduler", "sync")
    assert result.exit_code == 0
    assert "not photos" in result.output
    assert len(scores(tmp_path / "out/demo/scores")) == 20
    assert load_model(tmp_path / "out/demo/model.safetensors").figures["images"] == 25


@pytest.mark.parametrize("job", sorted(JOBS.glob("*.toml")), ids=lambda path: path.name)
def test_every_job_file_is_valid(job, monkeypatch):
    monkeypatch.setenv("CVI_BATCH_DATA", "/data")
    plan = read_job(job)
    assert plan.extract or plan.score


@pytest.mark.parametrize(
    ("job", "message"),
    [
        ("[extrakt]", "nearest is 'extract'"),
        ("[score]\nsorce = 'x'", "nearest is 'source'"),
        ("[score]\nout = 'x'", "score.source: Field required"),
        ("[score]\nsource = '${NO_SUCH_NAME}/x'\nout = 'x'", "NO_SUCH_NAME"),
        ("[train]\nout = 'x'", "needs a store"),
        ("[score", "line 1|end of document"),
        ("", "nothing to do"),
    ],
)
def test_a_bad_job_file_exits_2_and_names_the_cause(tmp_path, job, message):
    result = cli("run", folder_of(tmp_path, {"job.toml": job}) / "job.toml")
    assert result.exit_code == 2
    assert any(part in result.output for part in message.split("|"))


def test_settings_are_parsed_and_a_misspelt_one_names_the_nearest(store, tmp_path):
    given = ["--set", "scales=50,25", "--set", "selection=false", "--set", "strategy=one-vs-all"]
    assert cli("train", store, "--out", tmp_path / "m", *given).exit_code == 0
    method = load_model(tmp_path / "m").method
    assert (method.scales, method.selection, method.strategy) == ((25, 50), False, "one-vs-all")
    result = cli("train", store, "--out", tmp_path / "n", "--set", "selektion=false")
    assert (result.exit_code, "nearest is 'selection'" in result.output) == (2, True)


def test_exit_codes_tell_complete_from_incomplete_from_busy(model, tmp_path):
    source = folder_of(tmp_path / "in", uploads(1) | {"bad.jpg": b"?"})
    command = "score", source, "--out", tmp_path / "out", "--model", model, "--scheduler", "sync"
    assert cli(*command).exit_code == 0
    with locked(str(tmp_path / "out")):
        assert cli(*command).exit_code == 75
    (source / "link.jpg").symlink_to(tmp_path / "nowhere")
    assert cli(*command).exit_code == 3


def test_help_imports_nothing_heavy():
    code = "import sys, cvi_batch.cli; print({'numpy', 'dask', 'pydantic'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
