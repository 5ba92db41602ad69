"""Follow the Dockerfile, with this machine's /usr and Python in place of its base image.

pip builds and installs the project from the build context, but finds its dependencies in the tests' environment.
With CVI_BATCH_IMAGE_PYTHON set to an interpreter, the build uses that, and downloads everything as a real one does.
"""

import json
import os
import shlex
import shutil
import subprocess
import sys
import sysconfig
from dataclasses import replace
from importlib.metadata import distribution
from pathlib import Path
from string import Template

from cvi_batch.features.weights import FILE, VARIABLE, find_weights
from tests.deploy.sandbox import Container, Mount, bare_system, running
from tests.helpers import ROOT, folder_of

PREFIX = "/opt/cvi-batch"
FRESH_PYTHON = os.environ.get("CVI_BATCH_IMAGE_PYTHON")
PYTHON = Path(FRESH_PYTHON or sys.executable).resolve()


def build(scratch):
    """The container that `docker run` would start."""
    context = build_context(scratch / "context")
    stages = {}
    for instruction, text in _instructions():
        words = shlex.split(text)
        if instruction == "FROM":
            name = words[-1] if "AS" in words else "final"
            stages[name] = base_image(scratch / name)
            continue
        stage = stages[name]
        match instruction:
            case "WORKDIR":
                _inside(stage, text).mkdir(exist_ok=True)
                stage = replace(stage, folder=text)
            case "COPY" if words[0].startswith("--from="):
                _copy(_inside(stages[words[0].removeprefix("--from=")], words[1]), _inside(stage, words[2]))
            case "COPY":
                _copy(context / words[0], _inside(stage, words[1]))
            case "RUN" if "install.sh" in text:
                assert run_install(stage, text, scratch) == 0
            case "RUN":
                assert _run(stage, text, scratch) == 0
            case "ENV":
                pairs = (Template(word).substitute(stage.environment).split("=", 1) for word in words)
                stage = replace(stage, environment=stage.environment | dict(pairs))
            case "USER":
                stage = replace(stage, user=text)
            case "STOPSIGNAL":
                stage = replace(stage, stop_signal=text)
            case "CMD":
                stage = replace(stage, command=json.loads(text))
            case _:
                raise NotImplementedError(instruction)
        stages[name] = stage
    return stages["final"]


def base_image(root):
    python = Mount(PYTHON.parents[1], str(PYTHON.parents[1]))
    return Container(
        bare_system(root),
        environment={"PATH": f"{PYTHON.parent}:/usr/sbin:/usr/bin", "LANG": "C.UTF-8"},
        mounts=(python, *([] if FRESH_PYTHON else _lent_packages())),
    )


def _instructions():
    lines = (ROOT / "deploy/Dockerfile").read_text().replace("\\\n", " ").splitlines()
    return [line.split(maxsplit=1) for line in lines if line and not line.startswith("#")]


def build_context(folder):
    """What .dockerignore lets through."""
    everything, *exceptions = (ROOT / ".dockerignore").read_text().split()
    assert everything == "*" and all(line.startswith("!") for line in exceptions)
    folder.mkdir()
    subprocess.run(["cp", "-r", "--parents", *(line[1:] for line in exceptions), folder], cwd=ROOT, check=True)
    return folder


def _inside(stage, path):
    return stage.root / Path(stage.folder, path).relative_to("/")


def _copy(source, target):
    shutil.copytree(source, target, symlinks=True, dirs_exist_ok=True)


def _run(stage, line, scratch, **options):
    with running(replace(stage, command=["sh", "-c", line]), scratch, **options) as step:
        return step.wait(600)


def run_install(stage, line, scratch):
    """Run a line that calls install.sh, and give its exit code."""
    if FRESH_PYTHON:
        # The machine's own network, and its settings for reaching pip's index and the backbone.
        wanted = ("PIP_", "HF_HUB_", "SSL_CERT_", "HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY")
        settings = {name: value for name, value in os.environ.items() if name.upper().startswith(wanted)}
        mounts = [Mount(path, path) for path in ("/etc/hosts", "/etc/resolv.conf", "/etc/ssl")]
        options = {"network": ()}
    else:
        _lend_dependencies(_inside(stage, PREFIX))
        # pip reads the second backwards: it turns isolation off.
        settings = {"PIP_NO_INDEX": "1", "PIP_NO_BUILD_ISOLATION": "0", VARIABLE: "/weights"}
        mounts = [Mount(find_weights(None).resolve(), f"/weights/{FILE}")]
        options = {}
    stage = replace(stage, environment=settings | stage.environment, mounts=(*stage.mounts, *mounts))
    return _run(stage, line, scratch, **options)


def _lent_packages():
    """At a place of their own. A container's /tmp or /home would hide a checkout that is there."""
    folders = {Path(distribution(name).locate_file("")) for name in ("pip", "hatchling")}
    return [Mount(folder, f"/lent/{number}") for number, folder in enumerate(sorted(folders))]


def _lend_dependencies(prefix):
    """pip takes these packages as installed, and so does not write their scripts."""
    site_packages = Path(sysconfig.get_path("purelib", "venv", {"base": prefix})).relative_to(prefix)
    folder_of(prefix, {site_packages / "lent.pth": "".join(f"{mount.target}\n" for mount in _lent_packages())})
    for name in ("pip", "dask"):
        script = f'#!/bin/sh\nexec {PREFIX}/bin/python -P -m {name} "$@"\n'
        (folder_of(prefix / "bin", {name: script}) / name).chmod(0o755)
