"""What only some methods can do. A method has an ability by having its members.

Under each protocol is the function that the rest of the product calls, which says what happens without it.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, runtime_checkable

import numpy as np

from cvi_batch.errors import InputError
from cvi_batch.imaging.photo import Annotation, Photo
from cvi_batch.methods.base import Method, Prediction
from cvi_batch.methods.description import Description
from cvi_batch.methods.equipment import Equipment
from cvi_batch.methods.samples import Samples


@runtime_checkable
class RunsNetwork(Protocol):
    def network_found(self) -> Equipment: ...


def made_ready(method: Method) -> Method:
    """The method, for use on this machine. Raises `InputError` if that lacks something that `describe` needs."""
    if isinstance(method, RunsNetwork):
        method.equipment.check_device()
        return method.equipped(**vars(method.network_found()))
    if method.equipment.on_gpu:
        raise InputError(f"The method {method.name} runs on the CPU only.")
    return method


class EncoderPlan(Protocol):
    """How to get a method's encoder: the fitted thing that its `describe` needs, before any photo is described."""

    @property
    def lender(self) -> str | None:
        """The model to take it from, or None to fit it on the source."""

    @property
    def patient_share(self) -> float | None:
        """If it learns from labels, the share of patients to fit it on. Those are never tested."""

    @property
    def composes_scenes(self) -> bool: ...

    def example(self, photo: Photo, label: str) -> Any:
        """What it can learn from this photo, or None. This runs on workers."""

    def fit(self, examples: Sequence[Any]) -> Any:
        """The type that this says it returns is how an encoder is read back."""


@runtime_checkable
class NeedsEncoder(Protocol):
    def encoder_plan(self) -> EncoderPlan | None: ...


def encoder_plan(method: Method) -> EncoderPlan | None:
    return method.encoder_plan() if isinstance(method, NeedsEncoder) else None


@dataclass(frozen=True)
class View:
    """A scene composed from a labelled photo, for training only."""

    photo: Photo
    annotation: Annotation
    label: str  # its photo's, unless the scene adds or takes away disease


@runtime_checkable
class MakesViews(Protocol):
    @property
    def view_count(self) -> int: ...

    def make_views(self, photo: Photo, annotation: Annotation | None, label: str, seed: int) -> Iterator[View]: ...


def view_count(method: Method) -> int:
    """How many views a store holds of each photo."""
    return method.view_count if isinstance(method, MakesViews) else 0


@runtime_checkable
class SuitsItself(Protocol):
    def suited_to(self, samples: Samples) -> Method: ...


def suited_to(method: Method, samples: Samples) -> Method:
    """The method, with its settings changed only where the samples rule them out. Any change is logged."""
    return method.suited_to(samples) if isinstance(method, SuitsItself) else method


@runtime_checkable
class GradesInOneGo(Protocol):
    def grade(self, fitted: Any, photo: Photo, classes: tuple[str, ...]) -> tuple[Description, Prediction]: ...


def grade(method: Method, fitted: Any, photo: Photo, classes: tuple[str, ...]) -> tuple[Description, Prediction]:
    """`describe`, then `predict`. In one go, a method can leave out work that `predict` would not use."""
    if isinstance(method, GradesInOneGo):
        return method.grade(fitted, photo, classes)
    description = method.describe(photo)
    return description, method.predict(fitted, description, classes)


@runtime_checkable
class FindsUlcers(Protocol):
    def finds_ulcers(self, fitted: Any) -> bool: ...


def finds_ulcers(method: Method, fitted: Any) -> bool:
    """Whether it looks for an ulcer apart from the grade, so that a small one cannot be outvoted."""
    return isinstance(method, FindsUlcers) and method.finds_ulcers(fitted)


@runtime_checkable
class Embeds(Protocol):
    def embed(self, description: Description) -> np.ndarray: ...


def embed(method: Method, description: Description) -> np.ndarray:
    """A vector in which like photos lie close, with nothing learned: by default, each feature's mean and spread."""
    if isinstance(method, Embeds):
        return method.embed(description)
    x = description.features[description.kept].astype(np.float32)
    return np.concatenate([x.mean(0), x.std(0)])


@runtime_checkable
class SelectsFeatures(Protocol):
    def selected(self, fitted: Any) -> dict[str, list[str]]: ...


def selected(method: Method, fitted: Any) -> dict[str, list[str]]:
    """The names of the features that each of its classifiers kept."""
    return method.selected(fitted) if isinstance(method, SelectsFeatures) else {}
