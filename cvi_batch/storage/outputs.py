"""Which of our outputs a folder holds. Several have a `report.html`, and none may replace another's."""

from enum import StrEnum

from cvi_batch.errors import InputError
from cvi_batch.storage import files
from cvi_batch.storage.results import Results


class Output(StrEnum):
    SCORES = "scores"
    STORE = "a feature store"
    EVALUATION = "an evaluation"
    CHANGES = "a comparison of grades"
    COMPARISON = "a comparison of evaluations"
    OTHER_REPORT = "a report.html of its own"


# Each output writes one of these before its report. The first that is there says what the folder is.
SIGNS = {
    "zarr.json": Output.STORE,
    "predictions.csv": Output.EVALUATION,
    "metrics.json": Output.EVALUATION,
    "changes.csv": Output.CHANGES,
    "comparison.json": Output.COMPARISON,
    "run.json": Output.SCORES,  # of a first run that failed
    "report.html": Output.OTHER_REPORT,
}


def output_in(url: str) -> Output | None:
    if files.kind(url) == "directory" and Results(url).exists():
        return Output.SCORES
    return next((output for name, output in SIGNS.items() if files.exists(files.join(url, name))), None)


def check_free_for(output: Output, url: str) -> None:
    """An earlier output of the same kind is replaced, or carried on with."""
    found = output_in(url)
    has_report = files.exists(files.join(url, "report.html"))
    if found != output and (has_report or found in (Output.SCORES, Output.STORE)):
        raise InputError(f"{files.shown(url)} holds {found}. Give {output} a folder of its own.")
