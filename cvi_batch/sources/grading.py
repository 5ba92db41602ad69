"""The one way from a decoded photo to its row, for `score`, `explain` and `evaluate` alike."""

from dataclasses import dataclass

from cvi_batch.methods.base import Prediction
from cvi_batch.methods.description import Description
from cvi_batch.sources.reading import Reading, Upload
from cvi_batch.storage.model import Model
from cvi_batch.storage.results import Row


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
        if upload.fault:
            row = model.row_of_fault(upload.fault.reason, upload.fault.message)
        else:
            assert self.prediction
            row = model.row_of(self.prediction)
        return row | {"image": upload.item.image, "sha256": upload.sha256 or None, "model_id": model.model_id}


def grade[G: Grading](upload: Upload[G]) -> Graded[G]:
    if upload.photo:
        with upload.working():
            return Graded(upload, *upload.run.model.assess(upload.photo))
    return Graded(upload)
