"""Job files."""

import os
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cvi_batch.job import read_job
from cvi_batch.storage.model import load_model
from tests.helpers import INSTALLED, ROOT, cli, folder_of, scores

JOBS = ROOT / "jobs"


def test_the_demo_runs_the_whole_pipeline_and_says_its_legs_are_drawn(tmp_path):
    job = (
        (JOBS / "demo.toml").read_text().replace("per_band = 12", "per_band = 5").replace("repeats = 4", "repeats = 1")
    )
    result = cli("run", folder_of(tmp_path, {"jobs/demo.toml": job}) / "jobs/demo.toml", "--scheduler", "sync")
    assert result.exit_code == 0
    assert "not photos" in result.output
    assert len(scores(tmp_path / "out/demo/scores")) == 20
    assert load_model(tmp_path / "out/demo/model.safetensors").figures["images"] == 25


@pytest.mark.parametrize("has_backbone", [True, False])
def test_make_demo_shows_the_default_models_worklist_only_if_it_can(request, has_backbone, tmp_path):
    environment = dict(os.environ)
    if has_backbone:
        request.getfixturevalue("backbone")
    else:
        environment["CVI_BATCH_BACKBONE"] = str(tmp_path / "nowhere")
    folder_of(tmp_path, {"jobs/demo.toml": 'draw = { out = "../out/demo/uploads", per_band = 1 }'})
    command = ["make", "--file", ROOT / "Makefile", "--old-file=setup", f"BIN={INSTALLED.parent}", "demo"]
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True, timeout=180)
    assert (done.returncode, "cvi-batch review" in done.stdout) == (0, has_backbone)
    assert (
        not has_backbone or scores(tmp_path / "out/demo/worklist")["imagedata/5/drawn-0000.png"]["urgency"] == "ulcer"
    )


@pytest.mark.parametrize("job", sorted(JOBS.glob("*.toml")), ids=lambda path: path.name)
def test_every_job_file_is_valid(job, monkeypatch):
    monkeypatch.setenv("CVI_BATCH_DATA", "/data")
    monkeypatch.setenv("CVI_BATCH_SCORES", "/scores")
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


@given(st.sampled_from(["\n", "\r\n"]), st.sampled_from(["utf-8", "utf-8-sig"]), st.text("aé 腿-_", min_size=1))
def test_a_job_file_reads_the_same_from_any_editor(tmp_path, ending, encoding, name):
    text = ending.join(["# Nightly", "[score]", f"source = 'in/{name}x'", "out =\xa0'out'", ""])
    (scoring,) = read_job(folder_of(tmp_path, {"job.toml": text.encode(encoding)}) / "job.toml").score
    assert scoring.source == str(tmp_path / f"in/{name}x")


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252"])
def test_a_job_file_that_is_not_utf_8_says_so(tmp_path, encoding):
    result = cli("run", folder_of(tmp_path, {"job.toml": "[score]\nsource = 'é'".encode(encoding)}) / "job.toml")
    assert (result.exit_code, "not in UTF-8" in result.output) == (2, True)
