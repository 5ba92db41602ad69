"""The model file: named arrays and one JSON header, in safetensors. Nothing in it can run."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from hashlib import sha256
from importlib.resources import files as package_files
from itertools import zip_longest
from typing import Any, Self

from cvi_batch.errors import InputError
from cvi_batch.imaging.photo import Photo
from cvi_batch.learning.fitted import Arrays, from_arrays, returned_by, to_arrays
from cvi_batch.learning.targets import Targets
from cvi_batch.methods import abilities, make_method
from cvi_batch.methods.base import Method, Prediction
from cvi_batch.methods.description import Description
from cvi_batch.storage import files
from cvi_batch.storage.migrations import implied_settings, migrated_encoder, stored_layout
from cvi_batch.storage.tensors import FORMAT_VERSION, pack, unpack

BUNDLED = ("cvi-deep", "cvi-semantic")
DEFAULT_MODEL = "cvi-deep"
ENCODER = "encoder/"  # begins the names of the encoder's arrays


@dataclass(frozen=True)
class Model:
    method: Method  # equipped with its encoder, if it has one
    classes: tuple[str, ...]
    fitted: Any = field(repr=False)  # what the method's `fit` gave
    trained_on: dict[str, Any]
    figures: dict[str, Any]  # as measured by `evaluate`, if it was run
    model_id: str = ""  # the start of the file's SHA-256
    format_version: int = FORMAT_VERSION  # of the file that it was read from

    def grade(self, photo: Photo) -> tuple[Description, Prediction]:
        return abilities.grade(self.method, self.fitted, photo, self.classes)

    def predict(self, description: Description) -> Prediction:
        return self.method.predict(self.fitted, description, self.classes)

    def on(self, backbone: files.PathLike | None, device: str = "cpu") -> Self:
        return replace(self, method=running_on(self.method, backbone, device))

    @cached_property
    def targets(self) -> Targets:
        return Targets(self.classes, self.method.labels)


def running_on(method: Method, backbone: files.PathLike | None, device: str = "cpu") -> Method:
    """With a command's `backbone` and `device`."""
    return method.equipped(backbone_folder=files.url_of(backbone) if backbone else None, device=device)


def save_model(model: Model, url: str) -> Model:
    """Returns the model as it will be read back, with its id."""
    header = {
        "method": model.method.name,
        "settings": model.method.model_dump(mode="json"),
        "classes": model.classes,
        "features": model.method.layout.features,
        "trained_on": model.trained_on,
        "figures": model.figures,
    }
    encoder = {ENCODER + name: array for name, array in to_arrays(model.method.equipment.encoder).items()}
    data = pack(header, to_arrays(model.fitted) | encoder)
    saved = _parse(data, files.shown(url))
    files.write(url, data)
    return saved


def load_model(model: files.PathLike) -> Model:
    """A bundled model by name, or a model file."""
    if model in BUNDLED:
        return _parse(package_files("cvi_batch").joinpath(f"models/{model}.safetensors").read_bytes(), str(model))
    try:
        return _parse(files.read(files.url_of(model)), files.shown(str(model)))
    except (FileNotFoundError, IsADirectoryError, PermissionError) as error:
        raise InputError(f"Cannot read the model {model} ({error}). Bundled models: {', '.join(BUNDLED)}.") from error


def with_encoder(method: Method, arrays: Arrays, version: int, name: str) -> Method:
    """The method, equipped with the encoder that a file of this name and format version holds."""
    plan = abilities.encoder_plan(method)
    if not plan:
        return method
    return method.equipped(encoder=_read_back(plan.fit, migrated_encoder(version, method.name, arrays), name))


def check_features(stored: Sequence[str], method: Method, version: int, name: str) -> None:
    """Weights and stored values go by position, so they mean nothing if this release's features are not the same."""
    for place, (then, now) in enumerate(zip_longest(stored, stored_layout(version, method.layout).features), 1):
        if then != now:
            raise InputError(f"{name} was made with other features: number {place} was {then}, and is now {now}.")


def _parse(data: bytes, name: str) -> Model:
    header, arrays = unpack(data, name)
    version = header["format_version"]
    method = make_method(header["method"], implied_settings(version, header["method"]), header["settings"])
    check_features(header["features"], method, version, name)
    encoder = {key.removeprefix(ENCODER): array for key, array in arrays.items() if key.startswith(ENCODER)}
    own = {key: array for key, array in arrays.items() if not key.startswith(ENCODER)}
    return Model(
        with_encoder(method, encoder, version, name),
        tuple(header["classes"]),
        _read_back(method.fit, own, name),
        header["trained_on"],
        header["figures"],
        model_id=sha256(data).hexdigest()[:16],
        format_version=version,
    )


def _read_back(fit: Callable[..., Any], arrays: Arrays, name: str) -> Any:
    try:
        return from_arrays(returned_by(fit), arrays)
    except ValueError as error:
        raise InputError(f"{name} cannot be used: {error}.") from error
