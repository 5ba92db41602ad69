"""Run by .ci/lowest, on the lowest versions: what the demo would not notice. The arguments are the extras."""

import subprocess
import sys
from importlib import import_module
from importlib.metadata import requires, version

import typer
from packaging.requirements import Requirement
from packaging.version import Version

from cvi_batch.cli import app

for requirement in map(Requirement, requires("cvi-batch")):
    is_extra = requirement.marker is not None
    if is_extra and not any(requirement.marker.evaluate({"extra": extra}) for extra in sys.argv[1:]):
        continue
    bounds = [Version(clause.version) for clause in requirement.specifier if clause.operator == ">="]
    installed = version(requirement.name)
    if bounds != [Version(installed)]:
        sys.exit(
            f"pyproject.toml allows {requirement}, but the lowest that installs is {installed}. Say >={installed}."
        )
    if is_extra:
        import_module(requirement.name.replace("-", "_"))

for command in typer.main.get_command(app).commands:
    subprocess.run(["cvi-batch", command, "--help"], check=True, stdout=subprocess.DEVNULL)

# Some pairs of Typer and Click pass a missing argument on as None.
refusal = subprocess.run(["cvi-batch", "score"], capture_output=True, text=True)
if "Missing argument" not in refusal.stderr:
    sys.exit(f"A missing argument was not refused:\n{refusal.stderr}")
