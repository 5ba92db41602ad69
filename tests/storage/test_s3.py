"""Against moto's S3 server, on loopback."""

import json
import socket
import subprocess
import sys
import uuid
from contextlib import contextmanager

import boto3
import pytest
import s3fs

import cvi_batch
from cvi_batch import InputError, Unavailable
from cvi_batch.storage import files
from cvi_batch.storage.locks import locked
from tests.helpers import QUICK, folder_of, free_port, grades, jpeg, tarred, uploads, wait_until, zipped

SECRET = "a-secret-that-must-not-travel"


@contextmanager
def pointed_at(port):
    with pytest.MonkeyPatch.context() as patch:
        settings = {"ENDPOINT_URL": f"http://127.0.0.1:{port}", "ACCESS_KEY_ID": "test", "SECRET_ACCESS_KEY": SECRET}
        settings |= {"DEFAULT_REGION": "us-east-1", "EC2_METADATA_DISABLED": "true", "MAX_ATTEMPTS": "1"}
        for name, value in settings.items():
            patch.setenv(f"AWS_{name}", value)
        s3fs.S3FileSystem.clear_instance_cache()
        yield
        s3fs.S3FileSystem.clear_instance_cache()


@pytest.fixture(scope="module")
def server():
    port = free_port()
    command = [sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", str(port)]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            wait_until(lambda: socket.socket().connect_ex(("127.0.0.1", port)) == 0)
            with pointed_at(port):
                yield
        finally:
            process.kill()


@pytest.fixture
def bucket(server):
    boto3.client("s3").create_bucket(Bucket=(name := uuid.uuid4().hex))
    return f"s3://{name}"


def upload(url, contents):
    for name, data in contents.items():
        files.write(f"{url}/{name}", data)
    return url


def fetched(url, tmp_path):
    return grades(folder_of(tmp_path / "fetched", {"scores.csv": files.read(f"{url}/scores.csv")}))


def test_photos_archives_model_and_results_on_s3_give_the_folders_scores(score, model, bucket, tmp_path):
    contents = uploads(2) | {"IMG[1].jpg": jpeg(5), "IMG1.jpg": jpeg(1)}
    contents |= {"x/a.zip": zipped(uploads(2)), "b.tar.gz": tarred(uploads(2), "gz"), "c.tar": tarred(uploads(2))}
    score(folder_of(tmp_path / "in", contents), tmp_path / "out")
    upload(bucket, {"model": model.read_bytes()})
    options = {"model": f"{bucket}/model", "batch_size": 3}
    assert score(upload(f"{bucket}/in", contents), f"{bucket}/out", scheduler="local", **options).complete
    assert fetched(f"{bucket}/out", tmp_path) == grades(tmp_path / "out")
    assert score(upload(f"{bucket}/in", {"IMG1.jpg": jpeg(3)}), f"{bucket}/out", **options).processed == 1
    assert cvi_batch.forget(f"{bucket}/out", image="IMG[1].jpg") == 1
    assert {"IMG[1].jpg", "IMG1.jpg"} & set(fetched(f"{bucket}/out", tmp_path)) == {"IMG1.jpg"}


def test_a_manifest_on_s3_finds_its_photos(score, bucket, tmp_path):
    upload(bucket, {"p/a.jpg": jpeg(5), "lists/m.csv": b"path\n../p/a.jpg\n../p/absent.jpg\n"})
    assert score(f"{bucket}/lists/m.csv", tmp_path).by_status == {"failed": 1, "scored": 1}


def test_a_store_on_s3_resumes_and_trains_the_same_model(drawn, model, bucket):
    for expected in (30, 0):
        assert cvi_batch.extract(drawn, f"{bucket}/s.zarr", method="semantic", scheduler="sync").processed == expected
    cvi_batch.train(f"{bucket}/s.zarr", f"{bucket}/model", settings=QUICK)
    assert files.read(f"{bucket}/model") == model.read_bytes()


def test_a_missing_prefix_is_an_error_and_not_an_empty_night(score, bucket, tmp_path):
    with pytest.raises(InputError, match="does not exist"):
        score(f"{bucket}/nothing", tmp_path)


def test_a_lease_keeps_others_out_until_it_is_released_or_runs_out(bucket):
    with locked(bucket) as check:
        with pytest.raises(Unavailable), locked(bucket):
            pass
        files.write(f"{bucket}/.lock/000000001", json.dumps({"machine": "elsewhere", "pid": 1, "until": 1}))
        with locked(bucket), pytest.raises(Unavailable):
            check()
    with locked(bucket) as check:
        check()


def test_a_killed_runs_lease_is_taken_over_at_once(bucket):
    code = f"import os\nfrom cvi_batch.storage.locks import locked\nwith locked('{bucket}'): os._exit(9)"
    assert subprocess.call([sys.executable, "-c", code]) == 9
    with locked(bucket):
        assert files.names_in(f"{bucket}/.lock") == ["000000002"]


def test_an_outage_is_worth_retrying_and_leaves_what_was_published(score, bucket, tmp_path):
    source = folder_of(tmp_path / "in", uploads(1))
    score(source, bucket)
    before = files.read(f"{bucket}/scores.csv")
    with socket.socket() as silent:  # bound and not listening, so that the port is ours and refuses
        silent.bind(("127.0.0.1", 0))
        with pointed_at(silent.getsockname()[1]), pytest.raises(Unavailable):
            score(folder_of(source, {"new.jpg": jpeg(3)}), bucket)
    assert files.read(f"{bucket}/scores.csv") == before
    assert score(source, bucket).processed == 1
