"""Against two S3 servers on loopback: SeaweedFS, which is a real one, and moto, which takes any key as AWS does."""

import http.client
import json
import re
import socket
import subprocess
import sys
import threading
import uuid
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import s3fs

import cvi_batch
from cvi_batch import InputError, Unavailable
from cvi_batch.storage import files
from cvi_batch.storage.locks import locked
from tests.helpers import (
    QUICK,
    everything_in,
    folder_of,
    free_port,
    grades,
    jpeg,
    labels,
    tarred,
    uploads,
    wait_until,
    zipped,
)
from tests.review.clinic import reviewing
from tests.servers import S3Server, seaweedfs


@contextmanager
def pointed_at(port, server):
    with pytest.MonkeyPatch.context() as patch:
        settings = {"ENDPOINT_URL": f"http://127.0.0.1:{port}", "DEFAULT_REGION": "us-east-1", "MAX_ATTEMPTS": "1"}
        settings |= {"ACCESS_KEY_ID": server.access_key, "SECRET_ACCESS_KEY": server.secret_key}
        for name, value in (settings | {"EC2_METADATA_DISABLED": "true"}).items():
            patch.setenv(f"AWS_{name}", value)
        s3fs.S3FileSystem.clear_instance_cache()
        yield
        s3fs.S3FileSystem.clear_instance_cache()


@contextmanager
def moto():
    server = S3Server(free_port(), "test", "a-secret-that-must-not-travel")
    command = [sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", str(server.port)]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            wait_until(lambda: socket.socket().connect_ex(("127.0.0.1", server.port)) == 0)
            yield server
        finally:
            process.kill()


@pytest.fixture(scope="module", params=["seaweedfs", "moto"])
def server(request, tmp_path_factory):
    started = moto() if request.param == "moto" else seaweedfs(tmp_path_factory.mktemp("seaweedfs"))
    with started as server, pointed_at(server.port, server):
        yield server


@pytest.fixture
def bucket(server):
    server.client().create_bucket(Bucket=(name := uuid.uuid4().hex))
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


def test_the_worklist_of_a_folder_on_s3_is_served_and_worked(score, bucket):
    score(upload(f"{bucket}/in", {"A/a.jpg": jpeg(5)}), f"{bucket}/out", pattern="{patient}/*")
    with reviewing(f"{bucket}/out") as server:
        photo = re.search(r"(/leg/\d+)/photo/\d+", server.ask("/").text)
        small, large = (len(server.ask(f"{photo[0]}/{kind}.jpg").data) for kind in ("small", "large"))
        assert (large > 3 * small, server.ask(photo[1], {"action": "done", "note": "Rang"}).status) == (True, 303)
    assert b'false,"ulcer","A/a.jpg",false,"done",,"Rang"' in files.read(f"{bucket}/out/legs.csv")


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


def test_an_outage_is_worth_retrying_and_leaves_what_was_published(score, server, bucket, tmp_path):
    source = folder_of(tmp_path / "in", uploads(1))
    score(source, bucket)
    before = files.read(f"{bucket}/scores.csv")
    with socket.socket() as silent:  # bound and not listening, so that the port is ours and refuses
        silent.bind(("127.0.0.1", 0))
        with pointed_at(silent.getsockname()[1], server), pytest.raises(Unavailable):
            score(folder_of(source, {"new.jpg": jpeg(3)}), bucket)
    assert files.read(f"{bucket}/scores.csv") == before
    assert score(source, bucket).processed == 1


@pytest.mark.parametrize("server", ["moto"], indirect=True)
def test_every_key_gets_a_row_however_odd(night, server, bucket):
    keys = ["p1/1.jpg", "p1//2.jpg", "p1///q/3.jpg", "/4.jpg", "a::b#c?.jpg", "p2", "p2/5.jpg", "p3/", "x.zip/6.jpg"]
    contents = dict.fromkeys(keys, jpeg(5)) | {"x.zip": zipped({"6.jpg": jpeg(1)}), "mark/": b"", "p1/": b""}
    for key, data in contents.items():
        server.client().put_object(Bucket=bucket.removeprefix("s3://"), Key=f"in/{key}", Body=data)
    run = night(f"{bucket}/in")
    assert (run.held, labels(night.out)["x.zip/6.jpg"]) == (10, "mild")
    assert set(labels(night.out)) == {*keys, "x.zip#2/6.jpg"}
    assert run.by_label == {"severe": 9, "mild": 1}


@contextmanager
def refusing(prefix, status, server):
    """A proxy in front of the server, which will not list one prefix."""

    class Proxy(BaseHTTPRequestHandler):
        def do_GET(self):
            upstream = http.client.HTTPConnection("127.0.0.1", server.port)
            upstream.request(self.command, self.path, headers=self.headers)
            answer = upstream.getresponse()
            code = {403: "AccessDenied", 500: "InternalError"}[status]
            is_refused = f"prefix={prefix}" in self.path.replace("%2F", "/")
            self.send_response(status if is_refused else answer.status)
            for name, value in () if is_refused else answer.getheaders():
                if name.lower() != "transfer-encoding":
                    self.send_header(name, value)
            self.end_headers()
            self.wfile.write(f"<Error><Code>{code}</Code></Error>".encode() if is_refused else answer.read())

        do_HEAD = do_GET

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Proxy) as proxy, pointed_at(proxy.server_port, server):
        threading.Thread(target=proxy.serve_forever, daemon=True).start()
        yield
        proxy.shutdown()


@pytest.mark.parametrize("status", [403, 500])
def test_a_prefix_that_cannot_be_listed_is_a_problem(night, server, bucket, status):
    upload(f"{bucket}/in", {"p1/a.jpg": jpeg(1), "p2/deep/a.jpg": jpeg(5), "p3/a.jpg": jpeg(3)})
    with refusing("in/p2/deep", status, server):
        run = night(f"{bucket}/in")
    assert (run.exit_code, run.found, "in/p2/deep cannot be listed" in run.problems[0]) == (3, 2, True)
    assert night(f"{bucket}/in").by_label["severe"] == 1


def test_real_presigned_urls_are_read_once_and_kept_nowhere(night, server, bucket, tmp_path):
    upload(bucket, {"a.jpg": jpeg(5)})
    for seconds, read in ((600, 1), (900, 0)):
        place = {"Bucket": bucket.removeprefix("s3://"), "Key": "a.jpg"}
        url = server.client().generate_presigned_url("get_object", place, ExpiresIn=seconds)
        run = night(folder_of(tmp_path, {"m.csv": f"path\n{url}"}) / "m.csv")
        assert (run.processed, run.by_label) == (read, {"severe": 1})
        assert "Signature" not in everything_in(night.out) + run.log
