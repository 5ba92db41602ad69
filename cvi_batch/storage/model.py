"""The model file: named arrays and one JSON header, in safetensors. Nothing in it can run."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from hashlib import sha256
from importlib.resources import files as package_files
from itertools import zip_longest
from typing import Any, Self

from cvi_batch.errors import InputError, Rejected
from cvi_batch.imaging.decode import decode
from cvi_batch.learning.fitted import Arrays, from_arrays, returned_by, to_arrays
from cvi_batch.learning.threads import one_thread_for_a_photo
from cvi_batch.methods import abilities, make_method
from cvi_batch.methods.base import Method
from cvi_batch.methods.grader import Experience, Grader
from cvi_batch.storage import files
from cvi_batch.storage.given import Given, bytes_of, name_of
from cvi_batch.storage.migrations import implied_settings, migrated_encoder, stored_layout
from cvi_batch.storage.tensors import FORMAT_VERSION, pack, unpack

BUNDLED = ("cvi-deep", "cvi-semantic")
DEFAULT_MODEL = "cvi-deep"
ENCODER, EXPERIENCE = "encoder/", "experience/"  # begin the names of those arrays


@dataclass(frozen=True, kw_only=True)
class Model(Grader):
    """A grader, and what its file says about it."""

    figures: dict[str, Any] = field(repr=False)  # as measured by `evaluate`, or when it was last taught
    taught_on: Sequence[dict[str, Any]] = ()  # for each time that it was taught, its base and counts of the photos
    name: str = ""  # a bundled model's, or its file's
    model_id: str = ""  # the start of the file's SHA-256
    format_version: int = FORMAT_VERSION  # of the file that it was read from

    @files.storage_errors()
    def grade(self, photo: Given) -> dict[str, Any]:
        """Grade one photo, in this process.

        Parameters
        ----------
        photo
            A path or URL, a file's bytes, a PIL image, or an array of rows, columns and RGB.

        Returns
        -------
        The row that `score` would give it. A photo that cannot be graded has the status `rejected`, and a reason.

        Examples
        --------
        >>> row = cvi_batch.load_model("model.safetensors").grade("drawn/imagedata/5/drawn-0000.png")
        >>> print(row["status"], row["label"], row["urgency"])
        scored severe ulcer
        """
        known_by = {"image": name_of(photo), "sha256": None, "model_id": self.model_id}
        try:
            data = bytes_of(photo)
            known_by["sha256"] = sha256(data).hexdigest()
            with one_thread_for_a_photo():
                _, prediction = self.assess(decode(data, self.method.side))
        except Rejected as rejection:
            return self.row_of_fault(rejection.reason, rejection.message) | known_by
        return self.row_of(prediction) | known_by

    def on(self, backbone: files.PathLike | None, device: str = "cpu") -> Self:
        return replace(self, method=running_on(self.method, backbone, device))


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
        "taught_on": model.taught_on,
        "figures": model.figures,
    }
    arrays = to_arrays(model.fitted)
    for prefix, part in ((ENCODER, model.method.equipment.encoder), (EXPERIENCE, model.experience)):
        arrays |= {prefix + name: array for name, array in to_arrays(part).items()}
    data = pack(header, arrays)
    saved = _parse(data, files.shown(url))
    files.write(url, data)
    return saved


def load_model(model: files.PathLike = DEFAULT_MODEL, *, backbone: files.PathLike | None = None) -> Model:
    """A finished model, whose `grade` takes one photo.

    Parameters
    ----------
    model
        A bundled model's name, or a model file.
    backbone
        As for `score`.

    Examples
    --------
    >>> model = cvi_batch.load_model("cvi-semantic")
    >>> model.classes, model.trained_on["images"]
    (('mild', 'moderate', 'severe'), 221)
    """
    if model in BUNDLED:
        data = package_files("cvi_batch").joinpath(f"models/{model}.safetensors").read_bytes()
    else:
        try:
            data = files.read(files.url_of(model))
        except (FileNotFoundError, IsADirectoryError, PermissionError) as error:
            names = f"Bundled models: {', '.join(BUNDLED)}."
            raise InputError(f"Cannot read the model {model} ({error}). {names}") from error
    return _parse(data, files.shown(str(model))).on(backbone)


def with_encoder(method: Method, arrays: Arrays, version: int, name: str) -> Method:
    """The method, equipped with the encoder that a file of this name and format version holds."""
    plan = abilities.encoder_plan(method)
    if not plan:
        return method
    migrated = migrated_encoder(version, method.name, arrays)
    return method.equipped(encoder=_read_back(returned_by(plan.fit), migrated, name))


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
    own = {key: array for key, array in arrays.items() if not key.startswith((ENCODER, EXPERIENCE))}
    return Model(
        with_encoder(method, _under(ENCODER, arrays), version, name),
        tuple(header["classes"]),
        _read_back(returned_by(method.fit), own, name),
        header["trained_on"],
        _read_back(Experience, _under(EXPERIENCE, arrays), name),
        figures=header["figures"],
        taught_on=header.get("taught_on", []),
        name=files.split(name)[1],
        model_id=sha256(data).hexdigest()[:16],
        format_version=version,
    )


def _under(prefix: str, arrays: Arrays) -> Arrays:
    return {key.removeprefix(prefix): array for key, array in arrays.items() if key.startswith(prefix)}


def _read_back(kind: Any, arrays: Arrays, name: str) -> Any:
    try:
        return from_arrays(kind, arrays)
    except ValueError as error:
        raise InputError(f"{name} cannot be used: {error}.") from error
