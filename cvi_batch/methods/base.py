"""What every method is. What only some can do is in `abilities.py`."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Annotated, Any, ClassVar, Self

import numpy as np
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PrivateAttr,
    SerializerFunctionWrapHandler,
    field_serializer,
)

from cvi_batch.clinical import Reason
from cvi_batch.imaging.photo import Photo
from cvi_batch.methods.description import Description, Layout
from cvi_batch.methods.equipment import Equipment
from cvi_batch.methods.samples import Samples
from cvi_batch.methods.thresholds import Thresholds, doubt
from cvi_batch.redaction import without_secrets


def as_list(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else [value]


def _in_order_once_each(values: tuple[Any, ...]) -> tuple[Any, ...]:
    return tuple(sorted(set(values)))


# Types of settings. `scales=25` and `scales=[25]` are the same, and so are `[25, 15]` and `[15, 25]`.
type OneOrMore[T] = Annotated[
    tuple[T, ...], Field(min_length=1), BeforeValidator(as_list), AfterValidator(_in_order_once_each)
]
Columns = Annotated[tuple[str, ...], BeforeValidator(as_list)]


@dataclass(frozen=True)
class Prediction:
    probabilities: np.ndarray
    review: Reason | None = None  # why a person should look
    findings: dict[str, str | float] = field(default_factory=dict)  # values of the method's `columns`
    concepts: np.ndarray | None = None  # probabilities by (scale, patch, concept), 0 off the subject
    counted: np.ndarray | None = None  # by (scale, patch), the concept that each patch counted as
    grounds: Grounds | None = None


@dataclass(frozen=True)
class Grounds:
    """What a prediction rests on, so that a taught model can conclude otherwise from the same findings."""

    probabilities: np.ndarray
    evidence: np.ndarray  # the vector that lessons weigh
    ulcer: bool  # whether there is ulcer evidence
    conclude: Callable[[np.ndarray], Prediction]  # the review and the findings that go with any probabilities

    def prediction(self) -> Prediction:
        return replace(self.conclude(self.probabilities), grounds=self)


class Method(BaseModel, ABC):
    """Frozen settings with three operations: describe, fit and predict."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True)

    name: ClassVar[str]
    side: ClassVar[int]  # photos are decoded to at most this many pixels a side
    describing: ClassVar[tuple[str, ...]] = ()  # the settings that `describe` depends on, scales aside
    preparing: ClassVar[tuple[str, ...]] = ()  # those of them that shape only its views, or where its encoder is from
    concepts: ClassVar[tuple[str, ...]] = ()  # if it learns from patch labels, the names of marks 1, 2, ...
    columns: ClassVar[dict[str, type]] = {}  # what it adds to each row of scores

    labels: Columns = ()
    """Manifest columns of 0 and 1, for photos that can have several labels at once."""
    hierarchy: Columns = ()
    """Manifest columns, broadest first, that are joined into labels such as `ct/chest/axial`."""
    thresholds: Thresholds = Thresholds()
    """When a grade goes to review. Set one as `thresholds.close_call=0.2`."""

    _equipment: Equipment = PrivateAttr(Equipment())

    @field_serializer("*", mode="wrap", when_used="json")
    def _without_secrets(self, value: Any, serialise: SerializerFunctionWrapHandler) -> Any:
        """A setting can be a URL, and stores, models and evaluations all keep the settings."""
        return without_secrets(value) if isinstance(value, str) else serialise(value)

    @property
    @abstractmethod
    def layout(self) -> Layout:
        """The shape of what `describe` gives."""

    @abstractmethod
    def describe(self, photo: Photo) -> Description:
        """Sees no label and learns nothing. Raises `Rejected` for a photo that it cannot use."""

    @abstractmethod
    def fit(self, samples: Samples, seed: int) -> Any:
        """Everything that is learned is learned here. The type that it says it returns is how a model is read back."""

    @abstractmethod
    def predict(self, fitted: Any, description: Description, classes: tuple[str, ...]) -> Prediction:
        """NumPy only. May raise `Rejected`."""

    @property
    def equipment(self) -> Equipment:
        return self._equipment

    def equipped(self, **changes: Any) -> Self:
        """A copy with these fields of its `Equipment` replaced."""
        copy = self.model_copy()
        copy._equipment = replace(self._equipment, **changes)
        return copy


def plain_prediction(method: Method, p: np.ndarray, classes: tuple[str, ...]) -> Prediction:
    """Probabilities, with the usual reasons for review. Combinations of several labels are close by nature."""
    return Prediction(p, None if method.labels else doubt(p, classes, method.thresholds))
