"""What a worker of someone else's cluster must have before it is given any work."""

import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache
from hashlib import sha256
from importlib.metadata import version
from pathlib import Path

import cvi_batch
from cvi_batch.errors import InputError
from cvi_batch.methods.base import Method
from cvi_batch.storage import files

# Those that can change a grade. Dask's own version check covers none but NumPy.
LIBRARIES = ("numpy", "opencv-python-headless", "pillow", "pillow-heif", "simplejpeg", "onnxruntime")


@cache
def _code() -> str:
    """Two installs from different commits can have one version number."""
    return sha256(
        b"".join(path.read_bytes() for path in sorted(Path(cvi_batch.__file__).parent.rglob("*.py")))
    ).hexdigest()[:12]


def versions() -> dict[str, str]:
    return {"cvi-batch": cvi_batch.__version__, "code": _code()} | {name: version(name) for name in LIBRARIES}


@dataclass(frozen=True)
class Readiness:
    source: str
    method: Method | None = None  # if photos will be described
    proof: str | None = None  # a file that the driver has just put in the output
    expected: dict[str, str] = field(default_factory=versions)

    def __call__(self) -> None:
        for name, own in versions().items():
            if own != self.expected.get(name):
                raise InputError(f"It has {name} version {own}, and the driver has {self.expected.get(name)}.")
        for what, url in (("source", self.source), ("output", self.proof)):
            try:
                with files.network_errors():
                    if url and not files.exists(url):
                        raise FileNotFoundError("it is not there; mount shared folders at the same path everywhere")
                    if url and what == "output":
                        files.write(url, b"")
            except OSError as error:
                raise InputError(f"It cannot reach the {what}, {files.shown(str(url))}: {error}.") from None
        if self.method:
            self.method.check_ready()


@contextmanager
def readiness(source: str, output: str, method: Method) -> Iterator[Readiness]:
    """A worker with a folder of the same name on its own disk would write rows that nobody ever sees."""
    proof = f"{output}/{files.DRAFT}{uuid.uuid4().hex}"
    files.write(proof, b"")
    try:
        yield Readiness(source, method.using(encoder={}), proof)
    finally:
        files.remove(proof)
