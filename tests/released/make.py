"""How the fixtures in `v*/methods/` are made: `python tests/released/make.py FOLDER`, with that release installed.

It uses only the public functions. The sources lie on fsspec's in-memory file system with fixed times, so that their
URLs and stamps are the same wherever the tests run. `photos.zip` holds drawn legs.
"""

import shutil
import sys
import tempfile
import zipfile
from datetime import UTC, datetime
from pathlib import Path

import fsspec
from fsspec.implementations.memory import MemoryFileSystem

import cvi_batch

PHOTOS = Path(__file__).with_name("photos.zip")
HOME = "memory://released"
ZOE = "Zoe\u0308"  # as macOS spells it, with the dots apart
SMALL = {
    "deep-semantic": {"views": 0, "scales": 28, "blocks": 2},
    "semantic": {"scales": 50, "selection": False},
    "lrpm": {"features": "grey"},
    "fisher": {"patches": 16, "scales": 48, "vocabulary": 4, "components": 8},
    "subspace": {"size": 28, "trees": 10},
    "symbolic": {"medoids": 20},
}


class DatedMemory(MemoryFileSystem):
    """The fixtures' stamps have a file's time as `info` gave it then: as a date, where it is now a number."""

    def info(self, path, **options):
        details = super().info(path, **options)
        return details | {"created": self.store[details["name"]].created} if details["type"] == "file" else details


def _put(path, data):
    memory = fsspec.filesystem("memory")
    memory.pipe_file(f"{HOME}/{path}", data)
    memory.store[f"/released/{path}"].created = datetime(2027, 1, 1, tzinfo=UTC)


def _read(path):
    return fsspec.filesystem("memory").cat_file(f"{HOME}/{path}")


def put_sources_in_memory():
    fsspec.register_implementation("memory", DatedMemory, clobber=True)
    with zipfile.ZipFile(PHOTOS) as photos:
        for name in photos.namelist():
            _put(name, photos.read(name))
        for name, band in (("kept.jpg", 5), ("zoe.jpg", 1), ("unwanted.jpg", 3)):
            _put(f"uploads/{name}", photos.read(f"set/imagedata/{band}/drawn-0000.jpg"))
    _put("uploads/list.csv", f"path,patient\nkept.jpg,Ann\nzoe.jpg,{ZOE}\nunwanted.jpg,Bo\n".encode())


def upload(copies):
    """Each new name has a patient, and the upload whose bytes it repeats."""
    for name, (patient, original) in copies.items():
        _put(f"uploads/{name}", _read(f"uploads/{original}"))
        _put("uploads/list.csv", _read("uploads/list.csv") + f"{name},{patient}\n".encode())


def extract(method, store):
    return cvi_batch.extract(f"{HOME}/set", store, method=method, settings=SMALL[method], scheduler="sync")


def score(folder):
    return cvi_batch.score(f"{HOME}/uploads/list.csv", folder / "scores", model=folder / "model", scheduler="sync")


def outputs(method, folder):
    """A store, a model, and scores from which a patient and a photo have been forgotten."""
    extract(method, folder / "store")
    cvi_batch.train(folder / "store", folder / "model")
    score(folder)
    cvi_batch.forget(folder / "scores", patient=ZOE)
    cvi_batch.forget(folder / "scores", image="unwanted.jpg")
    return folder


if __name__ == "__main__":
    put_sources_in_memory()
    for method in SMALL:
        with tempfile.TemporaryDirectory() as work:
            shutil.make_archive(f"{sys.argv[1]}/{method}", "zip", outputs(method, Path(work)))
