import json
import os
import shutil
import subprocess
from dataclasses import replace

import pytest

from tests.deploy.night import DEPLOY, HOUR, check_deadline, check_graded, check_settings, open_ports, photos, stop
from tests.deploy.sandbox import Mount
from tests.helpers import folder_of, need, read_csv

UID, GID = 1234, 2345  # not the image's own
ACTED_OUT = {"user", "cap_drop", "command", "environment", "mem_limit", "read_only", "scale", "tmpfs", "volumes"}
LEFT_TO_THE_ENGINE = {"build", "depends_on", "entrypoint", "image", "networks", "profiles", "restart"}


@pytest.fixture
def services(certificates, tmp_path):
    """As Compose itself reads them, with every variable filled in."""
    need(shutil.which("docker-compose"), "docker-compose")
    folders = {"TLS": certificates, "UPLOADS": folder_of(tmp_path / "uploads", photos()), "SCORES": tmp_path / "scores"}
    folders["SCORES"].mkdir()
    for folder in folders.values():
        folder.chmod(0o700)
        for path in (folder, *folder.iterdir()):
            os.chown(path, UID, GID)
    command = [shutil.which("docker-compose"), "-f", DEPLOY / "compose.yaml", "--profile=nightly", "config"]
    described = subprocess.check_output([*command, "--format=json"], env={"RUN_AS": f"{UID}:{GID}", **folders})
    return json.loads(described)["services"]


def container_of(service, image):
    assert set(service) <= ACTED_OUT | LEFT_TO_THE_ENGINE and not service["entrypoint"]
    volumes = [Mount(each["source"], each["target"], each.get("read_only", False)) for each in service["volumes"]]
    return replace(
        image,
        command=service["command"] or image.command,
        environment=image.environment | service["environment"],
        user=service["user"],
        capabilities=() if service["cap_drop"] == ["ALL"] else image.capabilities,
        read_only=service["read_only"],
        mounts=(*image.mounts, *volumes),
        tmpfs=tuple(service["tmpfs"]),
        memory=int(service.get("mem_limit", 0)),
    )


def test_the_cluster_scores_a_night_as_a_user_that_the_image_does_not_know(services, image, network, tmp_path):
    scheduler = network.start("scheduler", container_of(services["scheduler"], image))
    worker = container_of(services["worker"], image)
    workers = [network.start(f"worker-{number}", worker) for number in range(services["worker"]["scale"])]
    nightly = network.start("nightly", container_of(services["nightly"], image))
    assert nightly.wait() == 0
    check_graded(read_csv(tmp_path / "scores/scores.csv"))
    assert {(path.stat().st_uid, path.stat().st_mode & 0o077) for path in (tmp_path / "scores").rglob("*")} == {
        (UID, 0)
    }

    check_settings(workers[0], services["nightly"]["environment"]["CVI_BATCH_SCHEDULER"])
    assert open_ports(scheduler) == {8786}
    assert len(open_ports(workers[0])) == 2  # its own and its nanny's, and no dashboard
    assert [stop(each) for each in (*workers, scheduler)] == [0, 0, 0]


def test_a_night_that_hangs_is_ended_inside_its_container(services, image, network, tmp_path):
    nightly = container_of(services["nightly"], image)
    program, *options, grace, deadline = nightly.command[: nightly.command.index("cvi-batch")]
    assert (program, grace.startswith("--kill-after="), deadline[-1]) == ("timeout", True, "h")
    check_deadline(float(deadline[:-1]) * HOUR)
    deaf = ["sh", "-c", "trap '' INT TERM; sleep 600"]
    hung = network.start("nightly", replace(nightly, command=[program, *options, "--kill-after=1s", "1s", *deaf]))
    assert hung.wait(30) == 137


def test_a_mistyped_folder_is_not_made_as_an_empty_one(services):
    binds = [volume["bind"] for service in services.values() for volume in service["volumes"]]
    assert binds and all(bind.get("create_host_path") is False for bind in binds)
