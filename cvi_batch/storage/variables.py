"""What a feature store holds: its variables, their dimensions, and one row of them all."""

from dataclasses import dataclass, fields
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from cvi_batch.clinical import UNMARKED, Reason, Status
from cvi_batch.methods.description import Description, Layout

EDGES = ("left", "top", "right", "bottom")


class Variable(NamedTuple):
    dimensions: tuple[str, ...]
    dtype: Any
    blank: Any  # what a row holds until it is written, or if its photo has no features


def numeric_variables(layout: Layout) -> dict[str, Variable]:
    by_patch = "image", "scale", "patch"
    variables = {
        "features": Variable((*by_patch, "feature"), layout.dtype, np.nan),
        "boxes": Variable((*by_patch, "edge"), "float32", np.nan),
        "padding": Variable(by_patch, "bool", True),
        "background": Variable(by_patch, "bool", False),
        "concept": Variable(by_patch, "uint8", UNMARKED),
    }
    if layout.facts:
        variables["facts"] = Variable(("image", "fact"), layout.dtype, np.nan)
    return variables


@dataclass
class StoreRow:
    """A photo or one of its views. Each field of text is a variable along `image`."""

    FORGOTTEN: ClassVar[str] = "forgotten-"  # and its stamp, are all the name that a forgotten photo has

    image: str
    stamp: str = ""  # changes when the photo, its labels or its mask do
    label: str = ""
    patient: str = ""
    parent: str = ""  # for a view, the photo that it was made from
    inputs: str = "{}"  # the manifest's columns, as JSON
    sha256: str = ""
    content: str = ""  # a hash of the decoded pixels; empty if the file could not be decoded
    thumbnail: str = ""  # a small JPEG, in base64
    annotated: str = ""  # "yes" if any patch has a label
    agreement: str = ""  # with several raters, how often two gave each pair of labels, as JSON
    reason: str = ""
    message: str = ""
    status: str = Status.REJECTED  # last, since writing it marks the row as done

    description: Description | None = None
    marks: np.ndarray | None = None  # by (scale, patch). The store calls them `concept`

    @classmethod
    def forgotten(cls, stamp: str, views: int) -> list[Self]:
        """What stands in the place of a photo and its views."""
        photo = cls(cls.FORGOTTEN + stamp, stamp, reason=Reason.FORGOTTEN)
        return [photo, *photo.blank_views(views)]

    def blank_views(self, count: int) -> list[Self]:
        return [
            type(self)(f"{self.image}#view{number}", label=self.label, patient=self.patient, parent=self.image)
            for number in range(1, count + 1)
        ]

    def numbers(self) -> dict[str, Any]:
        """Its values of the numeric variables, if it has any."""
        return vars(self.description) | {"concept": self.marks} if self.description else {}


TEXT = Variable(("image",), np.dtypes.StringDType(), "")
TEXT_VARIABLES = tuple(field.name for field in fields(StoreRow) if field.type is str)
