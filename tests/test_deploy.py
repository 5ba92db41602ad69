import shutil
import subprocess

import pytest
import yaml
from distributed.cli import dask_scheduler, dask_worker

from tests.helpers import ROOT, folder_of, need

DEPLOY = ROOT / "deploy"


def dask_commands():
    services = yaml.safe_load((DEPLOY / "compose.yaml").read_text())["services"]
    yield from (services[role]["command"].split() for role in ("scheduler", "worker"))
    cluster = next(yaml.safe_load_all((DEPLOY / "kubernetes.yaml").read_text()))["spec"]
    for container in (cluster[role]["spec"]["containers"][0] for role in ("scheduler", "worker")):
        yield container["command"] + container["args"]


@pytest.mark.parametrize("command", list(dask_commands()), ids=lambda command: command[1])
def test_dask_takes_each_deployed_command_with_tls_and_no_open_dashboard(command, tmp_path):
    folder_of(tmp_path, dict.fromkeys(["ca.pem", f"{command[1]}.pem", f"{command[1]}.key"], ""))
    arguments = [word.replace("/etc/cvi-batch/tls", str(tmp_path)) for word in command[2:]]
    parsed = (dask_scheduler if command[1] == "scheduler" else dask_worker).main.make_context("dask", arguments).params
    assert all(parsed[name] for name in ("tls_ca_file", "tls_cert", "tls_key"))
    assert parsed["dashboard_address"].startswith("127.0.0.1:")


def test_systemd_accepts_the_units(tmp_path):
    need(shutil.which("systemd-analyze"), "systemd-analyze")
    units = {
        path.name: path.read_text().replace("/opt/cvi-batch/bin/cvi-batch", "/bin/true")
        for path in DEPLOY.glob("cvi-batch.*")
    }
    done = subprocess.run(
        ["systemd-analyze", "verify", *folder_of(tmp_path, units).iterdir()], capture_output=True, text=True
    )
    assert (len(units), done.returncode, "cvi-batch" in done.stderr) == (2, 0, False)
