"""What a run reports. Each checks that its rows and its counted exceptions are all that the source holds."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np

from cvi_batch.clinical import Status
from cvi_batch.cluster.bags import Batch
from cvi_batch.cluster.versions import versions
from cvi_batch.dates import timestamp
from cvi_batch.errors import Expected
from cvi_batch.redaction import as_one_line, logger
from cvi_batch.review.journal import Outcome
from cvi_batch.scoring.chain import Scoring, Written
from cvi_batch.scoring.messages import new_in_words
from cvi_batch.scoring.plan import Plan
from cvi_batch.scoring.publish import counts
from cvi_batch.sources.entries import in_words
from cvi_batch.sources.items import Item
from cvi_batch.storage import files
from cvi_batch.storage.parquet import FORMAT_VERSION
from cvi_batch.storage.results import Results

NOT_REACHED = "left for the next run"
MOST_NAMED = 10

log = logger(__name__)


@dataclass(frozen=True)
class Run:
    """What `run.json` holds. The `by_` counts cover every photo found, read in this run or not."""

    source: str
    model_id: str
    held: int  # by the source: those that were `found`, and those that were `passed_over`
    found: int
    processed: int  # read in this run; in a dry run, those that would be
    passed_over: dict[str, int]
    problems: list[str]
    dry_run: bool = False
    run_id: str = ""
    outcome: str = ""
    error: str = ""  # what stopped it
    new: dict[str, int] = field(default_factory=dict)  # photos, by urgency
    from_forgotten_patients: int = 0  # new photos, which were not graded
    warnings: list[str] = field(default_factory=list)  # unlike problems, they leave the run complete
    by_status: dict[str, int] = field(default_factory=dict)
    by_reason: dict[str, int] = field(default_factory=dict)
    by_label: dict[str, int] = field(default_factory=dict)
    seconds: dict[str, float] = field(default_factory=dict)
    started: str = ""
    finished: str = ""  # when a run last published
    limits: dict[str, float] = field(default_factory=dict)
    versions: dict[str, str] = field(default_factory=dict)
    format_version: int = FORMAT_VERSION

    @property
    def complete(self) -> bool:
        return not self.problems and Status.FAILED not in self.by_status


def dry_summary(plan: Plan, model_id: str) -> Run:
    listing, passed_over = plan.listing, plan.listing.passed_over_by_kind()
    problems = listing.problems + listing.unaccounted(len(np.unique(plan.found)), passed_over)
    for problem in problems + listing.notices:
        log.warning("%s", problem)
    examples = [item.image for item in listing.items[:10]]
    log.info("Would read %d of %d photos, such as %a.", len(listing.items), len(plan.found), examples)
    return Run(
        plan.source,
        model_id,
        held=listing.files,
        found=len(plan.found),
        processed=len(listing.items),
        passed_over=dict(passed_over),
        problems=problems,
        warnings=listing.notices,
        dry_run=True,
    )


def summary_of(
    run: Scoring, plan: Plan, batches: Sequence[Batch[Item]], written: Sequence[Written], problems: list[str]
) -> Run:
    """The rows are counted in the output itself, and not from what the workers said."""
    finished = {one.batch for one in written}
    left = [item.key(run.source) for batch in batches if batch.number not in finished for item in batch]
    forgotten = [key for one in written for key in one.forgotten]
    passed_over = plan.listing.passed_over_by_kind() + Counter({"forgotten": len(forgotten), NOT_REACHED: len(left)})
    keys = np.setdiff1d(plan.found, np.array(left + forgotten, np.int64))

    failures = {key: message for one in written for key, message in one.failures.items()}
    tallies: dict[str, Any] = counts(plan.results, keys)
    rows = sum(tallies["by_status"].values())
    problems = [*problems, *plan.listing.problems, *_kept_rows(plan.results, failures)]
    return Run(
        run.source,
        run.model.model_id,
        held=plan.listing.files,
        found=rows,
        processed=len(plan.listing.items) - len(forgotten) - len(left),
        passed_over=dict(passed_over),
        problems=list(map(as_one_line, problems + plan.listing.unaccounted(rows, passed_over))),
        warnings=plan.listing.notices + run.model.warnings,
        run_id=run.run_id,
        finished=timestamp(),
        limits=asdict(run.limits),
        versions=versions(),
        **tallies,
    )


def failed_run(source: str, error: BaseException, started: str, last: dict[str, Any]) -> Run:
    """`finished` stays the last run's, so that whatever watches it is not put at ease."""
    cause = as_one_line(" ".join(error.args) if isinstance(error, Expected) else f"The run was stopped by {error!r}.")
    return Run(
        source,
        model_id="",
        held=0,
        found=0,
        processed=0,
        passed_over={},
        problems=[cause],
        outcome=Outcome.FAILED,
        error=cause,
        started=started,
        finished=last.get("finished", ""),
        versions=versions(),
    )


def _kept_rows(results: Results, failures: dict[int, str]) -> list[str]:
    """A failure replaces no grade, so it would not be seen. The file may be a new photo, and a worse one."""
    kept = [row for row in results.rows_of(failures, ["image", "status"]) if row["status"] != Status.FAILED]
    named = [f"{row['image']} keeps its earlier row. {failures[row['key']]}" for row in kept[:MOST_NAMED]]
    if len(kept) > MOST_NAMED:
        named.append(f"{len(kept) - MOST_NAMED} more photos could not be read, and keep their earlier rows.")
    return named


def log_summary(run: Run, results: Results) -> None:
    for problem in run.problems + run.warnings:
        log.warning("%s", problem)
    if run.passed_over:
        log.info("Passed over: %s.", in_words(run.passed_over))
    page = f"{files.shown(results.url)}/report.html"
    log.info("Read %d of %d photos. Now %s. See %s.", run.processed, run.found, in_words(run.by_status), page)
    log.info("New photos: %s.", new_in_words(run.new))
