"""Photos and a model -> one current row for each photo."""

import json
import logging
import time
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from datetime import UTC, datetime
from typing import Any

import numpy as np

import cvi_batch
from cvi_batch.cluster.connect import Scheduler, connect
from cvi_batch.cluster.fanout import batches_of, fan_out
from cvi_batch.cluster.progress import tracked
from cvi_batch.errors import InputError
from cvi_batch.limits import make_limits
from cvi_batch.scoring.grading import WritePart
from cvi_batch.scoring.plan import Plan
from cvi_batch.scoring.publish import counts, publish
from cvi_batch.sources.items import Listing, digest
from cvi_batch.sources.listing import list_photos
from cvi_batch.sources.reading import Reader, local_workers, runtime
from cvi_batch.storage import files
from cvi_batch.storage.forgotten import Forgotten
from cvi_batch.storage.locks import locked
from cvi_batch.storage.model import DEFAULT_MODEL, load_model
from cvi_batch.storage.readiness import readiness, versions
from cvi_batch.storage.results import FORMAT_VERSION, Results, schema_for

HANDFUL = 16  # photos that one process finishes before a cluster would have started

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Run:
    """What `run.json` holds. The counts cover every photo found, read tonight or not."""

    source: str
    model_id: str
    found: int
    processed: int  # read in this run; in a dry run, those that would be
    passed_over: dict[str, int]
    problems: list[str]
    dry_run: bool = False
    run_id: str = ""
    by_status: dict[str, int] = field(default_factory=dict)
    by_reason: dict[str, int] = field(default_factory=dict)
    by_label: dict[str, int] = field(default_factory=dict)
    seconds: dict[str, float] = field(default_factory=dict)
    finished: str = ""
    limits: dict[str, float] = field(default_factory=dict)
    versions: dict[str, str] = field(default_factory=dict)
    format_version: int = FORMAT_VERSION

    @property
    def complete(self) -> bool:
        return not self.problems and "failed" not in self.by_status


@files.storage_errors()
def score(
    source: files.PathLike,
    out: files.PathLike,
    *,
    model: files.PathLike = DEFAULT_MODEL,
    dry_run: bool = False,
    limits: Mapping[str, float] | None = None,
    backbone: files.PathLike | None = None,
    device: str = "cpu",
    batch_size: int | None = None,
    scheduler: Scheduler = "local",
    workers: int | None = None,
) -> Run:
    """Grade the photos of a source that are new, replaced or failed, or were graded by another model."""
    clock = [time.monotonic()]
    if batch_size is not None and batch_size < 1:
        raise InputError("The batch size must be at least 1.")
    loaded, results, allowed = load_model(model), Results(files.url_of(out)), make_limits(limits)
    loaded = replace(loaded, method=loaded.method.using(runtime=runtime(backbone, device)))
    listing = list_photos(Listing(files.url_of(source), allowed, [results.url]))
    workers = local_workers(loaded.method, scheduler, workers)
    rules, schema = digest(cvi_batch.__version__, allowed), schema_for(loaded)

    def planned() -> tuple[Plan, Run]:
        plan = Plan(listing, results.done(loaded.model_id, rules), Forgotten.at(results.url), f"{results.url}/archives")
        plan.make()
        run = Run(
            listing.source,
            loaded.model_id,
            len(plan.found),
            len(plan.todo),
            dict(listing.passed_over),
            listing.problems,
        )
        return plan, run

    if dry_run:
        plan, run = planned()
        log.info(
            "Would read %d of %d photos, such as %a.", run.processed, run.found, [item.image for item in plan.todo[:10]]
        )
        return replace(run, dry_run=True)
    with locked(results.url) as still_held:
        results.recover()
        listing.problems += results.gather(schema)
        plan, run = planned()
        clock.append(time.monotonic())
        batches = batches_of(plan.todo, batch_size or _batch_size(len(plan.todo), device))
        reader = Reader(loaded.method, allowed)
        task = WritePart(results.url, results.new_run_id(), listing.source, loaded, reader, rules, plan.forgotten)
        with (
            readiness(listing.url, results.url, loaded.method) as ready,
            connect(scheduler, workers, len(batches), ready) as runner,
        ):
            held = [
                key
                for keys in tracked(fan_out(runner, task, batches, reader.blame), batches, "Scoring")
                for key in keys
            ]
        clock.append(time.monotonic())
        still_held()
        listing.problems += results.gather(schema, listing.whole)
        plan.remember_tars()
        run = _summed_up(replace(run, run_id=task.run_id, limits=asdict(allowed)), results, plan, held)
        publish(results, asdict(run))
        clock.append(time.monotonic())
        spans = dict(zip(("listing", "scoring", "publishing"), np.diff(clock).round(3).tolist(), strict=True))
        run = replace(run, seconds=spans | {"total": round(clock[-1] - clock[0], 3)})
        files.write(f"{results.url}/run.json", json.dumps(asdict(run), indent=2))
    for problem in run.problems:
        log.warning("%s", problem)
    statuses = ", ".join(f"{count} {status}" for status, count in run.by_status.items()) or "nothing"
    log.info(
        "Read %d of %d photos. Now %s. See %s/report.html.",
        run.processed,
        run.found,
        statuses,
        files.shown(results.url),
    )
    return run


def _batch_size(photos: int, device: str) -> int:
    """Small enough that no worker idles at the end, and large enough that scheduling costs little."""
    return HANDFUL if photos <= HANDFUL else int(np.clip(photos // 80, 4 if device == "cpu" else 32, 64))


def _summed_up(run: Run, results: Results, plan: Plan, forgotten: list[int]) -> Run:
    keys = np.array(plan.found)
    keys = keys[~np.isin(keys, forgotten)]
    tallies: dict[str, Any] = counts(results, keys)
    problems, passed_over = list(plan.listing.problems), dict(run.passed_over)
    if lacking := len(keys) - sum(tallies["by_status"].values()):
        problems.append(f"{lacking} photos have no row. They will be read again by the next run.")
    if forgotten:
        passed_over["forgotten"] = passed_over.get("forgotten", 0) + len(forgotten)
    finished = f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}"
    return replace(
        run,
        found=len(keys),
        processed=run.processed - len(forgotten),
        problems=problems,
        passed_over=passed_over,
        finished=finished,
        versions=versions(),
        **tallies,
    )
