"""The model file: named arrays and one JSON header, in safetensors. Nothing in it can run."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from hashlib import sha256
from importlib.resources import files as package_files
from typing import Any

import numpy as np
import safetensors.numpy

from cvi_batch.errors import InputError
from cvi_batch.learning.arrays import Arrays
from cvi_batch.methods import make_method
from cvi_batch.methods.base import Description, Method, Prediction
from cvi_batch.storage import files

FORMAT_VERSION = 1
BUNDLED = ("cvi-semantic",)
DEFAULT_MODEL = "cvi-semantic"


@dataclass(frozen=True)
class Model:
    method: Method
    classes: tuple[str, ...]
    arrays: Arrays = field(repr=False)
    trained_on: dict[str, Any]
    figures: dict[str, Any]  # as measured by `evaluate`, if it was run
    model_id: str = ""  # the start of the file's SHA-256

    def predict(self, description: Description) -> Prediction:
        return self.method.predict(self.arrays, description, self.classes)


def save_model(model: Model, url: str) -> Model:
    # safetensors scrambles an array that is not C-contiguous.
    tensors = {name: np.array(array, order="C") for name, array in _flatten(model.arrays)}
    header = {
        "format_version": FORMAT_VERSION,
        "method": model.method.name,
        "settings": model.method.model_dump(mode="json"),
        "classes": model.classes,
        "features": model.method.layout.features,
        "trained_on": model.trained_on,
        "figures": model.figures,
    }
    header["checksum"] = _checksum(header, tensors)
    data = safetensors.numpy.save(tensors, {"cvi_batch": json.dumps(header)})
    files.write(url, data)
    return _parse(data, url)


def load_model(model: files.PathLike) -> Model:
    """A bundled model by name, or a model file."""
    if model in BUNDLED:
        return _parse(
            package_files("cvi_batch").joinpath(f"models/{model}.safetensors").read_bytes(), str(model)
        )
    try:
        return _parse(files.read(files.url_of(model)), str(model))
    except OSError as error:
        raise InputError(
            f"Cannot read the model {model} ({error}). Bundled models: {', '.join(BUNDLED)}."
        ) from error


def _parse(data: bytes, name: str) -> Model:
    try:
        tensors = safetensors.numpy.load(data)
        header = json.loads(
            json.loads(data[8 : 8 + int.from_bytes(data[:8], "little")])["__metadata__"]["cvi_batch"]
        )
        version, checksum = header["format_version"], header.pop("checksum")
    except (safetensors.SafetensorError, KeyError, ValueError) as error:
        raise InputError(f"{name} is not a cvi-batch model file, or is cut short.") from error
    if version != FORMAT_VERSION:
        raise InputError(f"{name} has model format {version}, and this release reads {FORMAT_VERSION}.")
    if checksum != _checksum(header, tensors):
        raise InputError(f"{name} is damaged: its checksum does not match.")
    arrays: Arrays = {}
    for path, array in sorted(tensors.items()):
        *parents, leaf = path.split("/")
        table = arrays
        for parent in parents:
            table = table.setdefault(parent, {})
        table[leaf] = array
    method = make_method(header["method"], header["settings"])
    model_id = sha256(data).hexdigest()[:16]
    return Model(method, tuple(header["classes"]), arrays, header["trained_on"], header["figures"], model_id)


def _flatten(arrays: Arrays, prefix: str = "") -> Iterator[tuple[str, np.ndarray]]:
    for name, value in arrays.items():
        yield from (
            _flatten(value, f"{prefix}{name}/") if isinstance(value, dict) else [(prefix + name, value)]
        )


def _checksum(header: dict[str, Any], tensors: dict[str, np.ndarray]) -> str:
    checksum = sha256(json.dumps(header).encode())
    for name, array in sorted(tensors.items()):
        checksum.update(f"{name}{array.dtype}{array.shape}".encode() + array.tobytes())
    return checksum.hexdigest()
