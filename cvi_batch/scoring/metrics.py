"""The last night in Prometheus's text format, for node_exporter's textfile collector. It holds counts alone."""

from collections import Counter
from collections.abc import Mapping
from datetime import datetime

from prometheus_client import CollectorRegistry, Gauge, generate_latest

from cvi_batch.clinical import Urgency
from cvi_batch.review.journal import Journal, Outcome


def metrics(folder: str, journal: Journal, open_legs: Mapping[Urgency | None, int]) -> bytes:
    """Of the last run of each source, so that one source's success does not hide another's failure."""
    registry = CollectorRegistry()
    runs = journal.last_night()

    def gauge(name: str, meaning: str, value: float) -> None:
        Gauge(f"cvi_batch_{name}", meaning, ["folder"], registry=registry).labels(folder).set(value)

    def by_urgency(name: str, meaning: str, counts: Mapping[str, int]) -> None:
        each = Gauge(f"cvi_batch_{name}", meaning, ["folder", "urgency"], registry=registry)
        for urgency, count in counts.items():
            each.labels(folder, urgency).set(count)

    published = [night.finished for night in journal.published if night.outcome != Outcome.FAILED]
    gauge("last_run_timestamp_seconds", "When the last run began.", _seconds(runs[-1].started))
    gauge("last_finish_timestamp_seconds", "When a run last finished.", _seconds(published[-1]) if published else 0)
    gauge("success", "1 if the last run of every source was complete.", not any(run.went_wrong for run in runs))
    gauge("problems", "Problems of the last night.", sum(run.problems for run in runs))
    gauge("warnings", "Warnings of the last night.", sum(run.warnings for run in runs))
    gauge("unsent_messages", "Messages that are owed.", sum(len(night.owes_message) for night in journal.nights))
    gauge("forgotten_photos", "New photos from forgotten patients.", sum(run.from_forgotten_patients for run in runs))
    new = Counter(dict.fromkeys(map(str, Urgency), 0))
    for run in runs:
        new.update(run.new)
    by_urgency("new_photos", "New photos of the last night.", new)
    by_urgency("open_legs", "Legs that are open.", {urgency or "none": n for urgency, n in open_legs.items()})
    return generate_latest(registry)


def _seconds(stamp: str) -> float:
    return datetime.fromisoformat(stamp).timestamp()
