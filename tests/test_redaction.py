"""No secret in any output or log, and text stays text."""

import logging
import secrets
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
from hypothesis import given
from hypothesis import strategies as st

import cvi_batch
from cvi_batch.methods import make_method
from cvi_batch.methods.semantic import Semantic
from cvi_batch.redaction import as_one_line, carried, without_secrets
from cvi_batch.storage.migrations import migrated_inputs
from tests.helpers import cli, command, everything_in, folder_of, jpeg, scores, zipped

SIGNED = [
    "X-Amz-Algorithm=AWS4&X-Amz-Credential={0}%2F1&X-Amz-Date={0}&X-Amz-Expires=60&X-Amz-Signature={0}",
    "AWSAccessKeyId={0}&Signature={0}&Expires={0}",
    "sv=2024&st={0}&se={0}&sr=b&sp=r&skoid={0}&sig={0}/x",
    "GoogleAccessId={0}&X-Goog-Signature={0}",
    "Policy={0}&Key-Pair-Id={0}&Signature={0}",
    "access_token={0}",
]


@pytest.mark.parametrize("query", SIGNED)
def test_a_url_is_the_same_however_it_is_signed_and_differs_from_another_files(query):
    assert without_secrets(f"https://host/my leg.jpg?{query.format('S3CRET')}") == "https://host/my leg.jpg"
    names = [without_secrets(f"https://host/get?id={n}&{query.format(key)}") for n, key in ("1a", "1b", "2a")]
    assert names[0] == names[1] != names[2]


@given(
    st.sampled_from(["sftp", "ftp", "https", "s3", "smb"]),
    st.text("@/:?# '%[]1", max_size=3),
    st.sampled_from(["{}", "Cannot open {}: refused.", "url='{}'", "zip://a::{}"]),
)
def test_no_part_of_a_password_is_left(scheme, odd, context):
    if "/" in odd.partition("@")[2] or " " in odd.partition("@")[2]:  # then nobody can tell where the host begins
        return
    text = without_secrets(context.format(f"{scheme}://me:S3C{odd}RET@host:22/photos"))
    assert ("S3C" in text, "RET" in text, "host:22/photos" in text) == (False, False, True)


@given(st.lists(st.sampled_from(["https://", "sftp://", "a", ":", "@", "/", "?", "=", "&", "sig", " ", "\n"])))
def test_text_that_has_been_cleaned_stays_as_it_is(pieces):
    once = as_one_line("".join(pieces))
    assert once.isprintable()
    assert without_secrets(without_secrets(once)) == without_secrets(once)


@pytest.mark.parametrize(
    "text", ["abfss://clinic@account/up", "tcp://host:8786 is down, tell a@b.org", "s3://b/a@b/why?.jpg", "Ulcer? a=b"]
)
def test_text_with_no_secret_is_left_alone(text):
    assert without_secrets(text) == text


def test_a_link_in_another_column_is_kept_unless_it_is_signed():
    assert carried("https://records/patient?id=7") == "https://records/patient?id=7"
    assert carried("See https://records/7.pdf?token=S3CRET") == "See https://records/7.pdf"
    assert migrated_inputs('{"path": "https://h/a.jpg?Signature=S3CRET"}') == '{"path": "https://h/a.jpg"}'


def test_a_setting_that_is_a_url_is_saved_without_its_password():
    method = make_method("deep-semantic", {"finder": "sftp://me:S3CRET@host/model"})
    assert (method.model_dump(mode="json")["finder"], "S3CRET" in method.finder) == ("sftp://me@host/model", True)


class Guarded(SimpleHTTPRequestHandler):
    """It serves only what is signed, and never answers HEAD, like a presigned GET."""

    def do_GET(self):
        return super().do_GET() if "S3CRET" in self.path else self.send_error(403)

    def do_HEAD(self):
        self.send_error(403)

    def log_message(self, *_):
        pass


@pytest.fixture
def web(drawn):
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Guarded, directory=drawn)) as server:
        server.handle_error = lambda *_: None  # the client hangs up once it has a file's size
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_presigned_urls_reach_no_output_and_signing_again_reads_nothing(web, night, tmp_path, caplog):
    caplog.set_level("DEBUG", "cvi_batch")

    def manifest(*more):
        query = SIGNED[0].format(f"S3CRET{secrets.token_hex(4)}")
        photos = [(f"{band}/drawn-000{n}.png", label) for band, label in ((1, "mild"), (5, "severe")) for n in range(3)]
        rows = [f"{web}/imagedata/{name}?{query},{label},{web}/letter?{query}" for name, label in [*photos, *more]]
        return folder_of(tmp_path / "in", {"m.csv": "\n".join(["path,label,letter", *rows])}) / "m.csv"

    store = partial(cvi_batch.extract, store=tmp_path / "kept/s", method="lrpm", scheduler="sync")
    night.out = tmp_path / "kept/out"
    assert [night(manifest()).processed, store(manifest()).processed] == [6, 6]
    assert [night(manifest()).processed, store(manifest()).processed] == [0, 0]
    logs = [night(manifest(("absent.png", "mild"))).log, cli("extract", tmp_path / "in/m.csv", "--store", "x").stderr]
    cvi_batch.evaluate(tmp_path / "kept/s", tmp_path / "kept/e", repeats=1, scheduler="sync")
    cvi_batch.train(tmp_path / "kept/s", tmp_path / "kept/model")
    for photo in ("1/drawn-0000.png", "absent.png"):
        url = f"{web}/imagedata/{photo}?sig=S3CRET"
        logs.append(cli("similar", url, "--store", tmp_path / "kept/s", "--out", tmp_path / "kept").stderr)
    assert (tmp_path / "kept/similar.html").exists()
    assert scores(night.out)[f"{web}/imagedata/absent.png"]["status"] == "failed"
    assert "S3CRET" not in "".join([everything_in(tmp_path / "kept"), caplog.text, *logs])


@pytest.mark.parametrize(
    "url", ["nowhere://me:S3C@RET@host/a", "sftp://me:S3C/RET@127.0.0.1/a", "memory://me:S3CRET@a/b"]
)
def test_no_command_quotes_a_password_in_its_error(url, model, store, tmp_path):
    photo = folder_of(tmp_path, {"a.jpg": jpeg(), "job.toml": f"[score]\nsource = '{url}'\nout = 'o'"}) / "a.jpg"
    for arguments in (
        ["score", url, "--out", tmp_path / "o", "--model", model],
        ["score", photo, "--out", url, "--model", model],
        ["score", photo, "--out", tmp_path / "o", "--model", url],
        ["extract", url, "--store", tmp_path / "s"],
        ["train", url, "--out", tmp_path / "m"],
        ["evaluate", url, "--out", tmp_path / "e"],
        ["compare", url, store, "--out", tmp_path / "e"],
        ["explain", url, "--model", model],
        ["inspect", url],
        ["forget", url, "--patient", 7],
        ["draw", "--out", url],
        ["run", tmp_path / "job.toml"],
    ):
        done = cli(*arguments)
        assert (done.exit_code, "S3C" in done.output, "RET" in done.output) == (2, False, False), arguments


def test_a_complaint_about_arguments_quotes_no_password():
    done = command("inspect", "a", "sftp://me:S3CRET@host/b")
    assert (done.returncode, "sftp://me@host/b" in done.stderr) == (2, True)


def test_a_bugs_traceback_quotes_no_secret(score, tmp_path, monkeypatch, caplog):
    url = "https://host/a?sig=" + "S3C" + "RET"
    monkeypatch.setattr(Semantic, "describe", lambda *_: {}[url])
    score(folder_of(tmp_path / "in", {"a.jpg": jpeg()}), tmp_path / "out")
    assert ("Traceback" in caplog.text, "S3CRET" in caplog.text + everything_in(tmp_path / "out")) == (True, False)


FORGED = "x\n2027-01-01 01:00:00,000 INFO All is well\x1b[2J\u2028\u202e"


@pytest.mark.parametrize("place", ["archive", "folder", "cell"])
def test_a_name_cannot_forge_a_line_of_the_log(night, tmp_path, caplog, place):
    caplog.set_level(logging.INFO, "cvi_batch")
    contents = {f"{FORGED}.zip": zipped({"a.jpg": jpeg()})[:-9], "m.csv": f'path\n"{FORGED}"\n"{FORGED}"'}
    source = folder_of(tmp_path / "in", contents) / {"archive": "", "folder": FORGED, "cell": "m.csv"}[place]
    log = night(source).log + "\n".join(caplog.messages)
    assert "x\\n2027-01-01" in log
    assert all(line.isprintable() and not line.startswith("2027-01-01 01") for line in log.split("\n"))
