"""The one way from a decoded photo to its row, for `score` and `explain` alike."""

from dataclasses import dataclass

import numpy as np

from cvi_batch.clinical import Status, urgency
from cvi_batch.methods.base import Prediction
from cvi_batch.methods.description import Description
from cvi_batch.sources.reading import Reading, Upload
from cvi_batch.storage.model import Model
from cvi_batch.storage.results import Row, grade_columns


@dataclass(frozen=True, kw_only=True)
class Grading(Reading):
    model: Model


@dataclass(frozen=True)
class Graded[G: Grading]:
    """Without a description and a prediction, the upload's fault says why."""

    upload: Upload[G]
    description: Description | None = None
    prediction: Prediction | None = None

    def row(self) -> Row:
        """All but what names its run."""
        upload, model = self.upload, self.upload.run.model
        row: Row = dict.fromkeys(grade_columns(model))
        if upload.fault:
            row |= {"status": upload.fault.status, "reason": upload.fault.reason, "message": upload.fault.message}
        elif self.prediction:
            row |= _values_of_grade(model, self.prediction)
        return row | {
            "image": upload.item.image,
            "sha256": upload.sha256 or None,
            "model_id": model.model_id,
            "urgency": urgency(row["status"], row["reason"], row["label"], row.get("band")),
        }


def grade[G: Grading](upload: Upload[G]) -> Graded[G]:
    if upload.photo:
        with upload.working():
            description, prediction = upload.run.model.grade(upload.photo)
            if not np.isfinite(prediction.probabilities).all():
                raise ArithmeticError("the model gave no probabilities")
            return Graded(upload, description, prediction)
    return Graded(upload)


def _values_of_grade(model: Model, prediction: Prediction) -> Row:
    targets, p = model.targets, prediction.probabilities
    row: Row = {"status": Status.SCORED, "label": model.classes[targets.decide(p)]}
    if reason := prediction.review:
        row |= {"status": Status.REVIEW, "reason": reason, "message": reason.message}
    row |= {f"p_{name}": float(value) for name, value in zip(targets.names, targets.reported(p), strict=True)}
    return row | prediction.findings
