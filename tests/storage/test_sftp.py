"""Against OpenSSH's server, on loopback. The password in each URL unlocks the user's key."""

import getpass
import json
import os
import shutil
import socket
import subprocess
import time
from contextlib import suppress
from pathlib import Path

import fsspec
import psutil
import pytest

import cvi_batch
from cvi_batch import InputError, Unavailable
from cvi_batch.storage.locks import locked
from tests.helpers import QUICK, everything_in, folder_of, free_port, grades, jpeg, need, uploads, wait_until, zipped

PASSWORD = "S3C@RET"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    sshd = shutil.which("sshd", path=f"{os.environ['PATH']}:/usr/sbin")
    need(sshd, "OpenSSH's sshd")
    folder, port = tmp_path_factory.mktemp("sshd"), free_port()
    for name, passphrase in (("host", ""), ("user", PASSWORD)):
        subprocess.run(
            ["ssh-keygen", "-q", "-t", "ed25519", "-a", "1", "-N", passphrase, "-f", folder / name], check=True
        )
    settings = [f"ListenAddress 127.0.0.1:{port}", f"HostKey {folder}/host", f"AuthorizedKeysFile {folder}/user.pub"]
    settings += ["PidFile none", "StrictModes no", "PasswordAuthentication no", "Subsystem sftp internal-sftp"]
    folder_of(folder, {"config": "\n".join([*settings, "ForceCommand internal-sftp", "DisableForwarding yes"])})
    if os.geteuid() == 0:
        Path("/run/sshd").mkdir(exist_ok=True)  # as its service would
    login = {"key_filename": str(folder / "user"), "look_for_keys": False, "allow_agent": False}
    login["known_hosts"] = str(folder / "known_hosts")
    folder_of(folder, {"known_hosts": f"[127.0.0.1]:{port} {(folder / 'host.pub').read_text()}"})
    with pytest.MonkeyPatch.context() as patch, subprocess.Popen([sshd, "-D", "-f", folder / "config"]) as process:
        try:
            patch.setitem(fsspec.config.conf, "sftp", login)
            patch.setenv("FSSPEC_SFTP", json.dumps(login))  # for workers
            wait_until(lambda: socket.socket().connect_ex(("127.0.0.1", port)) == 0)
            yield f"sftp://{getpass.getuser()}:{PASSWORD}@127.0.0.1:{port}"
        finally:
            process.terminate()


def test_photos_and_scores_on_sftp_give_the_folders_scores(night, score, server, tmp_path):
    source = folder_of(tmp_path / "in", uploads(2) | {"p/a#1?.jpg": jpeg(5), "x.zip": zipped(uploads(1))})
    (source / "link.jpg").symlink_to(source / "leg000.jpg")
    score(source, tmp_path / "local")
    out = tmp_path / "not/there/yet"
    run = night(f"{server}{source}", "--out", f"{server}{out}", "--scheduler", "local", "--batch-size", 2)
    assert (run.exit_code, grades(out)) == (0, grades(tmp_path / "local"))
    assert score(f"{server}{source}", f"{server}{out}").processed == 0
    assert cvi_batch.forget(f"{server}{out}", image="leg001.jpg") == 1
    assert "S3C" not in everything_in(out) + run.log
    assert "RET@" not in everything_in(out) + run.log
    assert {(out / name).stat().st_mode & 0o077 for name in (".", "parts", "scores.csv")} == {0}


def test_a_store_a_model_and_an_evaluation_on_sftp(drawn, model, server, tmp_path):
    store = f"{server}{tmp_path}/new/s.zarr"
    for expected in (30, 0):
        assert cvi_batch.extract(drawn, store, method="semantic", scheduler="sync").processed == expected
    cvi_batch.train(store, f"{server}{tmp_path}/models/m", settings=QUICK)
    assert (tmp_path / "models/m").read_bytes() == model.read_bytes()
    cvi_batch.evaluate(store, f"{server}{tmp_path}/e", repeats=1, settings=QUICK | {"scales": 50}, scheduler="sync")
    assert cvi_batch.open_store(store).features.max().compute() > 0
    assert "S3C" not in everything_in(tmp_path)


def test_a_process_that_lasts_outlives_its_connections(score, server, tmp_path):
    """As a cluster's worker or `review` has to, when the server restarts or drops idle clients."""
    source = folder_of(tmp_path / "in", uploads(1))
    assert score(f"{server}{source}", f"{server}{tmp_path}/out").complete
    (sshd,) = (child for child in psutil.Process().children() if child.name() == "sshd")
    sessions = sshd.children(recursive=True)
    for session in sessions:
        with suppress(psutil.NoSuchProcess):
            session.kill()
    time.sleep(0.5)
    run = score(f"{server}{folder_of(source, uploads(2))}", f"{server}{tmp_path}/out")
    assert (bool(sessions), run.complete, run.by_status) == (True, True, {"scored": 2})


@pytest.mark.parametrize("form", ["{url}/in", "zip://::{url}/in.zip"])
def test_a_server_whose_key_is_not_known_is_refused_with_advice(score, server, tmp_path, monkeypatch, form):
    folder_of(tmp_path, {"known_hosts": "", "in/a.jpg": jpeg(1), "in.zip": zipped(uploads(1))})
    assert score(form.format(url=f"{server}{tmp_path}"), tmp_path / "known").by_status == {"scored": 1}
    monkeypatch.setitem(fsspec.config.conf["sftp"], "known_hosts", str(tmp_path / "known_hosts"))
    with pytest.raises(InputError, match=r"is not known.*known_hosts") as refusal:
        score(form.format(url=f"{server}{tmp_path}"), tmp_path / "out")
    assert "S3C" not in str(refusal.value)


def test_a_lease_keeps_a_second_run_out(server, tmp_path):
    with locked(f"{server}{tmp_path}/out"), pytest.raises(Unavailable), locked(f"{server}{tmp_path}/out"):
        pass
    with locked(f"{server}{tmp_path}/out") as check:
        check()
