"""A method with all that it has learned: from a photo to its prediction, and from that to its row."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from cvi_batch.clinical import SEVERITIES, Reason, Status, urgency
from cvi_batch.imaging.photo import Photo
from cvi_batch.learning.lesson import Cases, Lesson
from cvi_batch.learning.targets import Targets
from cvi_batch.methods import abilities
from cvi_batch.methods.base import Grounds, Method, Prediction
from cvi_batch.methods.description import Description
from cvi_batch.methods.teaching import grounds_of, taught


@dataclass(frozen=True)
class Experience:
    """What a model keeps beside its method's weights. Format 1 kept none of it."""

    signatures: np.ndarray | None = None  # of the photos that it learned from, so that they are never tested
    memory: Cases | None = None  # of its own answers, which a lesson has to keep
    lessons: dict[int, Lesson] | None = None  # one for each time that it was taught


@dataclass(frozen=True)
class Grader:
    method: Method = field(repr=False)  # equipped with its encoder, if it has one
    classes: tuple[str, ...]
    fitted: Any = field(repr=False)  # what the method's `fit` gave
    trained_on: dict[str, Any]  # counts of what `fit` was given
    experience: Experience = field(default=Experience(), repr=False)

    def assess(self, photo: Photo) -> tuple[Description, Prediction]:
        """May raise `Rejected`."""
        description, untaught = abilities.grade(self.method, self.fitted, photo, self.classes)
        return description, self._finished(untaught, description)

    def predict(self, description: Description) -> Prediction:
        """As `assess`, for a photo that has been described."""
        return self._finished(self.method.predict(self.fitted, description, self.classes), description)

    def grounds(self, description: Description) -> Grounds:
        """The first half of `predict`, which no lesson changes."""
        untaught = self.method.predict(self.fitted, description, self.classes)
        return grounds_of(untaught, self.method, description, self.classes)

    def conclude(self, grounds: Grounds) -> Prediction:
        """The second half."""
        return self._within_means(taught(grounds, self.lessons, self.classes, self.method.thresholds))

    def _finished(self, untaught: Prediction, description: Description) -> Prediction:
        if self.lessons:
            return self.conclude(grounds_of(untaught, self.method, description, self.classes))
        return self._within_means(untaught)

    def _within_means(self, prediction: Prediction) -> Prediction:
        """Any photo might show what a limited model cannot see, so none of its grades may pass unread."""
        if not np.isfinite(prediction.probabilities).all():
            raise ArithmeticError("the model gave no probabilities")
        if self.shortcomings and not prediction.review:
            return replace(prediction, review=Reason.LIMITED_MODEL)
        return prediction

    @property
    def lessons(self) -> list[Lesson]:
        return [lesson for _, lesson in sorted((self.experience.lessons or {}).items())]

    @property
    def grades_severity(self) -> bool:
        return not set(self.classes).isdisjoint(SEVERITIES)

    @cached_property
    def shortcomings(self) -> list[str]:
        """What keeps a model that speaks of severities from being fit for triage, in words."""
        if not self.grades_severity:
            return []
        found = [f"has seen no {name} leg" for name in SEVERITIES if not self.trained_on["classes"].get(name)]
        return found if abilities.finds_ulcers(self.method, self.fitted) else [*found, "cannot look for an ulcer"]

    @property
    def warnings(self) -> list[str]:
        """For whoever makes it or uses it."""
        if not self.shortcomings:
            return []
        return [
            f"This is no triage model: it {' and '.join(self.shortcomings)}. So it sends every photo that it grades to "
            "review. For triage, teach your labels to a finished model, with `train --base cvi-deep`."
        ]

    @cached_property
    def targets(self) -> Targets:
        return Targets(self.classes, self.method.labels)

    @cached_property
    def columns(self) -> dict[str, type]:
        """Those of a row that say how its photo was graded."""
        columns: dict[str, type] = dict.fromkeys(("status", "reason", "message", "label"), str)
        return columns | {f"p_{name}": float for name in self.targets.names} | self.method.columns

    def row_of(self, prediction: Prediction) -> dict[str, Any]:
        p, reason = prediction.probabilities, prediction.review
        row: dict[str, Any] = {"status": Status.SCORED, "label": self.classes[self.targets.decide(p)]}
        if reason:
            row |= {"status": Status.REVIEW, "reason": reason, "message": reason.message}
        reported = zip(self.targets.names, self.targets.reported(p), strict=True)
        return self._with_urgency(row | {f"p_{name}": float(value) for name, value in reported} | prediction.findings)

    def row_of_fault(self, reason: Reason, message: str) -> dict[str, Any]:
        return self._with_urgency({"status": reason.status, "reason": reason, "message": message})

    def _with_urgency(self, values: dict[str, Any]) -> dict[str, Any]:
        row = dict.fromkeys(self.columns) | values
        return row | {"urgency": urgency(values["status"], row["reason"], row["label"], row.get("band"))}
