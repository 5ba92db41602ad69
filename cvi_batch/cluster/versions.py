"""The code that a grade depends on. A worker of someone else's cluster must have the driver's."""

from collections.abc import Mapping
from functools import cache
from hashlib import sha256
from importlib.metadata import version
from pathlib import Path

from cvi_batch.errors import InputError
from cvi_batch.version import VERSION

# Those that can change a grade. Dask's own version check covers none but NumPy.
LIBRARIES = ("numpy", "opencv-python-headless", "pillow", "pillow-heif", "simplejpeg", "onnxruntime")


def versions() -> dict[str, str]:
    return {"cvi-batch": VERSION, "code": _code()} | {name: version(name) for name in LIBRARIES}


def check_versions(drivers: Mapping[str, str]) -> None:
    for name, own in versions().items():
        if own != drivers.get(name):
            raise InputError(f"It has {name} version {own}, and the driver has {drivers.get(name)}.")


@cache
def _code() -> str:
    """Two installs from different commits can have one version number."""
    sources = sorted(Path(__file__).parents[1].rglob("*.py"))
    return sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()[:12]
