"""The model file: named arrays and one JSON header, in safetensors. Nothing in it can run."""

from dataclasses import dataclass, field
from functools import cached_property
from hashlib import sha256
from importlib.resources import files as package_files
from typing import Any

from cvi_batch.errors import InputError
from cvi_batch.imaging.photo import Photo
from cvi_batch.learning.arrays import Arrays
from cvi_batch.learning.targets import Targets
from cvi_batch.methods import make_method
from cvi_batch.methods.base import Description, Method, Prediction
from cvi_batch.storage import files
from cvi_batch.storage.migrations import implied_settings, migrated_encoder
from cvi_batch.storage.tensors import FORMAT_VERSION, pack, unpack

BUNDLED = ("cvi-deep", "cvi-semantic")
DEFAULT_MODEL = "cvi-deep"


@dataclass(frozen=True)
class Model:
    method: Method
    classes: tuple[str, ...]
    arrays: Arrays = field(repr=False)
    trained_on: dict[str, Any]
    figures: dict[str, Any]  # as measured by `evaluate`, if it was run
    model_id: str = ""  # the start of the file's SHA-256
    format_version: int = FORMAT_VERSION  # of the file that it was read from

    def grade(self, photo: Photo) -> tuple[Description, Prediction]:
        return self.method.grade(self.arrays, photo, self.classes)

    def predict(self, description: Description) -> Prediction:
        return self.method.predict(self.arrays, description, self.classes)

    @cached_property
    def targets(self) -> Targets:
        return Targets(self.classes, self.method.labels)


def save_model(model: Model, url: str) -> Model:
    header = {
        "method": model.method.name,
        "settings": model.method.model_dump(mode="json"),
        "classes": model.classes,
        "features": model.method.layout.features,
        "trained_on": model.trained_on,
        "figures": model.figures,
    }
    data = pack(header, model.arrays | {"encoder": model.method.encoder})
    files.write(url, data)
    return _parse(data, url)


def load_model(model: files.PathLike) -> Model:
    """A bundled model by name, or a model file."""
    if model in BUNDLED:
        return _parse(package_files("cvi_batch").joinpath(f"models/{model}.safetensors").read_bytes(), str(model))
    try:
        return _parse(files.read(files.url_of(model)), str(model))
    except (FileNotFoundError, IsADirectoryError, PermissionError) as error:
        raise InputError(f"Cannot read the model {model} ({error}). Bundled models: {', '.join(BUNDLED)}.") from error


def _parse(data: bytes, name: str) -> Model:
    header, arrays = unpack(data, name)
    version, kind = header["format_version"], header["method"]
    method = make_method(kind, implied_settings(version, kind), header["settings"])
    method = method.using(encoder=migrated_encoder(version, kind, arrays.pop("encoder", {})))
    model_id = sha256(data).hexdigest()[:16]
    return Model(method, tuple(header["classes"]), arrays, header["trained_on"], header["figures"], model_id, version)
