"""What every method is, takes and gives."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Annotated, Any, ClassVar, Self, TypeVar

import numpy as np
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, PrivateAttr

from cvi_batch.clinical import Reason, Thresholds
from cvi_batch.errors import InputError, unknown
from cvi_batch.imaging.photo import Annotation, Photo
from cvi_batch.learning.arrays import Arrays
from cvi_batch.methods import cvi
from cvi_batch.synthetic.people import People

UNLABELLED = -1
FIT = "fit"
DEVICES = ("cpu", "cuda", "torch-cpu")  # the last runs the GPU's code without a GPU
T = TypeVar("T")


def _as_set(value: Any) -> list[Any]:
    values = value if isinstance(value, list | tuple) else [value]
    return sorted({str(v): v for v in values}.values(), key=lambda v: str(v).zfill(9) if isinstance(v, int) else str(v))


OneOrMore = Annotated[tuple[T, ...], BeforeValidator(_as_set), Field(min_length=1)]
Columns = Annotated[tuple[str, ...], BeforeValidator(lambda value: [value] if isinstance(value, str) else value)]


@dataclass(frozen=True)
class Runtime:
    """Where things are on this machine. None of it changes a result, so none of it is stored."""

    backbone: str | None = None  # a folder with the backbone's weights
    device: str = "cpu"

    def check_device(self) -> None:
        if self.device not in DEVICES:
            raise unknown("device", self.device, DEVICES)
        if self.device != "cpu":
            try:
                import torch
            except ImportError as error:
                raise InputError(f"The device {self.device} needs cvi-batch's torch extra.") from error
            if self.device == "cuda" and not torch.cuda.is_available():
                raise InputError("The device cuda was asked for, but PyTorch finds no CUDA GPU on this machine.")


@dataclass(frozen=True)
class Layout:
    scales: tuple[int, ...]
    patches: int  # the most at any scale
    features: tuple[str, ...]
    dtype: str = "float32"


@dataclass(frozen=True)
class Description:
    """One photo's features. Every array is indexed by (scale, patch) first."""

    features: np.ndarray  # NaN wherever a patch is padding or background
    boxes: np.ndarray  # left, top, right and bottom, as shares of the upright photo's sides
    padding: np.ndarray  # there is no such patch
    background: np.ndarray  # the patch is not on the subject

    @classmethod
    def blank(cls, layout: Layout) -> Self:
        shape = len(layout.scales), layout.patches
        return cls(
            np.full((*shape, len(layout.features)), np.nan, layout.dtype),
            np.full((*shape, 4), np.nan, np.float32),
            np.ones(shape, bool),
            np.zeros(shape, bool),
        )

    @classmethod
    def whole(cls, layout: Layout, features: np.ndarray, boxes: np.ndarray | None = None) -> Self:
        """Of one scale with no background. Without boxes, the one patch is the picture."""
        description = cls.blank(layout)
        description.fill(
            0, np.array([[0, 0, 1, 1]]) if boxes is None else boxes, np.ones(len(features), bool), features
        )
        return description

    def fill(self, scale: int, boxes: np.ndarray, kept: np.ndarray, features: np.ndarray) -> None:
        """Set one scale, by position. `features` has a row for each box that is `kept`."""
        count = len(boxes)
        self.boxes[scale, :count], self.padding[scale, :count] = boxes, False
        self.background[scale, :count] = ~kept
        self.features[scale, :count][kept] = features

    @property
    def kept(self) -> np.ndarray:
        return ~(self.padding | self.background)


@dataclass(frozen=True)
class Samples:
    """The photos that `fit` may learn from. Features are read in batches, on each pass over them."""

    classes: tuple[str, ...]
    labels: np.ndarray  # positions in `classes`, or UNLABELLED
    groups: np.ndarray
    rows: np.ndarray  # ascending
    read: Callable[[np.ndarray], Iterator[tuple[Description, np.ndarray]]]
    annotated: np.ndarray  # whether the photo has any patch label
    views: np.ndarray  # 0 for a photo, else which of its photo's views this is
    leaky: bool = False  # the published protocol: patch labels of the test photos are among these

    def __len__(self) -> int:
        return len(self.rows)

    def __iter__(self) -> Iterator[tuple[Description, np.ndarray]]:
        """Each photo's description, and its concept numbers by (scale, patch), with 0 for unlabelled."""
        return self.read(self.rows)

    def labelled(self) -> Self:
        return self[self.labels != UNLABELLED]

    def __getitem__(self, chosen: np.ndarray) -> Self:
        names = "labels", "groups", "rows", "annotated", "views"
        return replace(self, **{name: getattr(self, name)[chosen] for name in names})


@dataclass(frozen=True)
class Prediction:
    probabilities: np.ndarray
    review: Reason | None = None  # why a person should look
    findings: dict[str, str | float] = field(default_factory=dict)  # values of the method's `columns`
    concepts: np.ndarray | None = None  # probabilities by (scale, patch, concept), 0 off the subject
    counted: np.ndarray | None = None  # by (scale, patch), the concept that each patch counted as


@dataclass(frozen=True)
class View:
    """A scene composed from a labelled photo, for training only."""

    photo: Photo
    annotation: Annotation
    label: str  # its photo's, unless the scene adds or takes away disease


class Method(BaseModel, ABC):
    """Frozen settings with three operations: describe, fit and predict."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True)

    name: ClassVar[str]
    side: ClassVar[int]  # photos are decoded to at most this many pixels a side
    describing: ClassVar[tuple[str, ...]] = ()  # the settings that `describe` depends on, scales aside
    concepts: ClassVar[tuple[str, ...]] = ()  # names of concept numbers 1, 2, ...
    columns: ClassVar[dict[str, type]] = {}  # what the method adds to each row of scores

    labels: Columns = ()
    """Manifest columns of 0 and 1, for photos that can have several labels at once."""
    hierarchy: Columns = ()
    """Manifest columns, broadest first, that are joined into labels such as `ct/chest/axial`."""
    thresholds: Thresholds = Thresholds()
    """When a grade goes to review. Set one as `thresholds.close_call=0.2`."""

    _encoder: Arrays = PrivateAttr(default_factory=dict)
    _runtime: Runtime = PrivateAttr(Runtime())
    _people: People = PrivateAttr(())

    @property
    @abstractmethod
    def layout(self) -> Layout: ...

    @abstractmethod
    def describe(self, photo: Photo) -> Description:
        """Sees no label and learns nothing. Raises `Rejected` for a photo that it cannot use."""

    @abstractmethod
    def fit(self, samples: Samples, seed: int) -> Arrays:
        """Everything that is learned is learned here."""

    @abstractmethod
    def predict(self, arrays: Arrays, description: Description, classes: tuple[str, ...]) -> Prediction:
        """NumPy only. May raise `Rejected`."""

    def grade(self, arrays: Arrays, photo: Photo, classes: tuple[str, ...]) -> tuple[Description, Prediction]:
        """`describe`, then `predict`. A method may leave out work that `predict` would not use."""
        description = self.describe(photo)
        return description, self.predict(arrays, description, classes)

    @property
    def view_count(self) -> int:
        return 0

    @property
    def composes_scenes(self) -> bool:
        return self.view_count > 0

    def make_views(self, photo: Photo, annotation: Annotation | None, label: str, seed: int) -> Iterator[View]:
        """`view_count` augmented photos, for training only."""
        return iter(())

    @property
    def encoder(self) -> Arrays:
        """Whatever fitted thing `describe` needs."""
        return self._encoder

    @property
    def encoder_source(self) -> str | None:
        """The model to take the encoder from, FIT to fit it on the source, or None if there is none."""
        return None

    @property
    def encoder_share(self) -> float | None:
        """If the encoder learns from labels, the share of patients to fit it on. Those are never tested."""
        return None

    def encoder_example(self, photo: Photo, label: str) -> Any:
        """What the encoder can learn from this photo, or None. Runs on workers."""
        raise NotImplementedError

    def fit_encoder(self, examples: Sequence[Any]) -> Arrays:
        raise NotImplementedError

    @property
    def runtime(self) -> Runtime:
        return self._runtime

    def using(self, encoder: Arrays | None = None, runtime: Runtime | None = None, people: People = ()) -> Self:
        """A copy with these in place of its own. `people` lend their clothes, streets and skin to training scenes."""
        copy = self.model_copy()
        copy._encoder = self._encoder if encoder is None else encoder
        copy._runtime = runtime or self._runtime
        copy._people = people or self._people
        return copy

    def check_ready(self) -> None:
        """Raise `InputError` if this machine lacks something that `describe` needs."""
        if self.runtime.device != "cpu":
            raise InputError(f"The method {self.name} runs on the CPU only.")

    def suited_to(self, samples: Samples) -> Self:
        """These settings, changed only where the samples rule them out. Logs any change."""
        return self

    def doubt(self, p: np.ndarray, classes: tuple[str, ...]) -> Reason | None:
        """The usual reasons for review. Combinations of several labels are close by nature."""
        return None if self.labels else cvi.doubt(p, classes, self.thresholds)

    def embed(self, description: Description) -> np.ndarray:
        """A vector in which like photos lie close, with nothing learned: by default, means and spreads."""
        x = description.features[description.kept].astype(np.float32)
        return np.concatenate([x.mean(0), x.std(0)])

    def selected(self, arrays: Arrays) -> dict[str, list[str]]:
        """The names of the features that each fitted classifier kept."""
        return {}

    def feature_settings(self) -> dict[str, Any]:
        return {"method": self.name, **self.model_dump(mode="json", include={*self.describing, "labels", "hierarchy"})}
