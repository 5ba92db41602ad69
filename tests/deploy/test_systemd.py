"""The units, under a real systemd that is PID 1 of a container."""

import configparser
import re
import shutil
import subprocess
import time
from dataclasses import replace
from pathlib import Path

import pytest

from tests.deploy.image import PREFIX, base_image
from tests.deploy.night import DEPLOY, HOUR, check_deadline, check_graded, photos
from tests.deploy.sandbox import ROOT_CAPABILITIES, Mount, running
from tests.helpers import ROOT, folder_of, need, read_csv

SYSTEMD = "/usr/lib/systemd/systemd"
UNITS = "etc/systemd/system"
# It is shown none of this machine's units or generators, so it starts nothing but ours.
ISOLATION = {"container": "tests", "SYSTEMD_UNIT_PATH": f"/{UNITS}", "SYSTEMD_GENERATOR_PATH": "/none"}
FOR_TESTS = "[Service]\nStandardOutput=append:/var/log\nRuntimeMaxSec=4min\n"  # there is no journal, and no night
TARGETS = ("default", "sysinit", "basic", "timers")


@pytest.fixture
def machine(image, tmp_path):
    """One that has been set up by the commands in the docs. The image lends it what install.sh made."""
    need(Path(SYSTEMD).exists(), "systemd")
    base = base_image(tmp_path / "root")
    (tmp_path / "run").mkdir()
    folder_of(base.root / UNITS, {f"{name}.target": "[Unit]\nDefaultDependencies=no\n" for name in TARGETS})
    folder_of(base.root / UNITS, {"cvi-batch.service.d/1-tests.conf": FOR_TESTS})
    installed = Mount(image.root / PREFIX.lstrip("/"), PREFIX)
    system = replace(
        base,
        command=["sh", "-c", f"ip link set lo up && exec {SYSTEMD} --log-target=null"],
        environment=base.environment | ISOLATION,
        capabilities=(*ROOT_CAPABILITIES, "sys_admin", "sys_chroot", "net_admin", "setpcap"),
        mounts=(*base.mounts, installed, Mount(DEPLOY, "/src/deploy"), Mount(tmp_path / "run", "/run", False)),
        folder="/src",
        own_cgroup=True,
    )
    with running(system, tmp_path) as started:
        started.wait_until((tmp_path / "run/systemd/private").exists)
        for line in set_up_commands():
            if "install.sh" not in line:
                started.execute("sh", "-c", f"cd /src && {line}")
        yield started


def set_up_commands():
    blocks = re.findall("```sh\n(.*?)```", (ROOT / "docs/deployment.md").read_text(), re.DOTALL)
    return next(block for block in blocks if "systemctl enable" in block).splitlines()


def result_of_a_night(machine):
    """Start the service, as the timer would, and give systemd's word for how it ended."""
    log = machine.container.root / "var/log"

    def state(name):
        return machine.execute("systemctl", "show", "--value", f"--property={name}", "cvi-batch").strip()

    machine.execute("systemctl", "start", "cvi-batch")
    while state("ActiveState") in ("active", "deactivating"):  # RuntimeMaxSec ends this wait
        assert "The next attempt" not in log.read_text(), log.read_text()  # which would be half an hour away
        time.sleep(0.5)
    print(log.read_text())
    return state("Result")


def test_the_service_scores_a_night_after_one_that_hung(machine):
    root = machine.container.root
    folder_of(root / "srv/cvi-batch/uploads", photos())
    assert "01:00:00" in machine.execute("systemctl", "list-timers", "cvi-batch.timer")

    hang = folder_of(root / "srv", {"hang": "#!/bin/sh\ntrap '' TERM\nsleep 600\n"}) / "hang"
    hang.chmod(0o755)
    hung = f"[Service]\nBindReadOnlyPaths=/srv/hang:{PREFIX}/bin/cvi-batch\nRuntimeMaxSec=1s\nTimeoutStopSec=1s\n"
    override = root / UNITS / "cvi-batch.service.d/2-hung.conf"
    override.write_text(hung)
    machine.execute("systemctl", "daemon-reload")
    assert result_of_a_night(machine) == "timeout"
    override.unlink()
    machine.execute("systemctl", "daemon-reload")

    assert result_of_a_night(machine) == "success"
    scores = root / "var/lib/cvi-batch/scores"
    check_graded(read_csv(scores / "scores.csv"))
    uid = int(machine.execute("id", "-u", "cvi-batch"))
    assert {(path.stat().st_uid, path.stat().st_mode & 0o077) for path in scores.rglob("*")} == {(uid, 0)}


def test_one_deadline_covers_every_attempt():
    unit = configparser.ConfigParser(interpolation=None)
    unit.read(DEPLOY / "cvi-batch.service")
    check_deadline(float(unit["Service"]["RuntimeMaxSec"].removesuffix("h")) * HOUR)
    assert unit["Service"]["Type"] != "oneshot"  # which RuntimeMaxSec does not apply to
    assert "Restart" not in unit["Service"] and "StartLimitBurst" not in unit["Unit"]


@pytest.mark.parametrize(
    ("exits", "attempts"), [([0], 1), ([2], 1), ([75, 3, 0], 3), ([1, 2], 2), ([137, 75, 75, 3, 0], 4)]
)
def test_a_run_is_tried_again_unless_its_input_is_bad(exits, attempts, tmp_path):
    folder_of(tmp_path, {"exits": "".join(f"{code}\n" for code in exits)})
    run = ["sh", "-c", 'echo >> tried; exit "$(sed -n "$(wc -l < tried | tr -d " ")p" exits)"']
    done = subprocess.run([DEPLOY / "retry.sh", "4", "0", *run], cwd=tmp_path, capture_output=True)
    assert (done.returncode, len((tmp_path / "tried").read_text())) == (exits[attempts - 1], attempts)


def test_systemd_accepts_the_units(tmp_path):
    need(shutil.which("systemd-analyze"), "systemd-analyze")
    units = {path.name: path.read_text().replace(PREFIX, str(DEPLOY)) for path in DEPLOY.glob("cvi-batch.*")}
    done = subprocess.run(
        ["systemd-analyze", "verify", *folder_of(tmp_path, units).iterdir()], capture_output=True, text=True
    )
    assert (len(units), done.returncode, "cvi-batch" in done.stderr) == (2, 0, False)
