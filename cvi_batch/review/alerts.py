"""Why the list may not be whole, in a nurse's words."""

from datetime import datetime, timedelta
from typing import NamedTuple

from cvi_batch.dates import now, time_in_words
from cvi_batch.review.journal import Journal, Outcome
from cvi_batch.storage.results import Row

OVERDUE_AFTER = timedelta(hours=26)  # a day, and some slack for a night that is longer than the last
CLOCKS_DIFFER = timedelta(hours=1)
WORDS = {
    Outcome.RUNNING: "A check that began on {} has not finished. Newer photos may be missing from this list.",
    Outcome.FAILED: "The check on {} failed. Newer photos may be missing from this list. Tell whoever looks after it.",
    Outcome.INCOMPLETE: "The check on {} had a problem, and some photos may be missing. Tell whoever looks after it.",
}


class Standing(NamedTuple):
    finished: str  # when the last run published. Empty if none has
    due: float  # in seconds since 1970, so that a saved page can tell that it has grown old
    is_overdue: bool
    alerts: list[str]
    notices: list[str]
    details: list[str]  # for whoever looks after it


def standing(journal: Journal, run: Row, lost_decisions: list[str]) -> Standing:
    """`run` is what `run.json` holds."""
    last_night = journal.last_night()
    went_wrong = {night.outcome: night for night in last_night if night.went_wrong}
    alerts = [WORDS[Outcome(outcome)].format(time_in_words(night.started)) for outcome, night in went_wrong.items()]
    finished = run.get("finished") or ""
    last = datetime.fromisoformat(finished) if finished else now()
    if last > now() + CLOCKS_DIFFER:
        alerts.append("The last check is dated in the future, so a clock is wrong. The list may be older than it says.")
    if lost_decisions:
        alerts.append("Some decisions cannot be read, so legs that were done may show as open again.")
    notices = []
    if any(night.warnings for night in last_night):
        notices.append("The last check noticed something unusual. The details are below.")
    if returned := sum(night.from_forgotten_patients for night in last_night):
        notices.append(f"{returned} new photo(s) came from patients whose records were erased. They were not graded.")
    details = [*run.get("problems", []), *run.get("warnings", []), *lost_decisions]
    due = last + OVERDUE_AFTER
    return Standing(finished, due.timestamp(), now() > due, alerts, notices, [*dict.fromkeys(details)])
