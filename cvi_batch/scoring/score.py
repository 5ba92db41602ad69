"""Photos and a model -> one current row for each photo."""

import json
import logging
import time
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import asdict, astuple, dataclass, field, replace
from datetime import UTC, datetime
from typing import Any

import numpy as np

from cvi_batch.clinical import Status
from cvi_batch.cluster.bags import batches_of
from cvi_batch.cluster.connect import Scheduler
from cvi_batch.cluster.fan_out import fan_out
from cvi_batch.cluster.versions import versions
from cvi_batch.errors import InputError
from cvi_batch.limits import Limits, make_limits
from cvi_batch.scoring.chain import Scoring, score_photos
from cvi_batch.scoring.plan import Plan, make_plan
from cvi_batch.scoring.publish import counts, publish
from cvi_batch.sources.entries import Entry, Source
from cvi_batch.sources.listing import entries_of
from cvi_batch.sources.workers import ready_to_run, workers_for
from cvi_batch.storage import files
from cvi_batch.storage.forgotten import Forgotten
from cvi_batch.storage.hashes import digest
from cvi_batch.storage.locks import locked
from cvi_batch.storage.model import DEFAULT_MODEL, Model, load_model
from cvi_batch.storage.parquet import FORMAT_VERSION
from cvi_batch.storage.results import Results, schema_for
from cvi_batch.version import VERSION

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
        return not self.problems and Status.FAILED not in self.by_status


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
    """Grade the photos of a source that are new, replaced or failed, or were graded by another model.

    Parameters
    ----------
    source
        A folder, archive, manifest or photo, as a path or URL.
    out
        The folder of scores to make or carry on with.
    model
        A bundled model's name, or a model file.
    dry_run
        Count what would be read, and write nothing.
    limits
        Any of `file_bytes`, `pixels`, `expansion` and `seconds`, for one photo.
    backbone, device
        A folder with the backbone's weights, in place of a download. And `cpu` or `cuda`.
    batch_size
        Photos in each partition of the bag. By default it is 4 to 64, by the size of the night.
    scheduler, workers
        `local`, `sync`, an address, a `Remote` or a Dask client. And how many workers `local` starts.

    Returns
    -------
    What `run.json` holds. It is `complete` unless a photo failed, or part of the source could not be listed.

    Examples
    --------
    >>> run = cvi_batch.score("drawn/imagedata/5", "scores", model="model.safetensors")
    >>> run.by_label, run.complete
    ({'severe': 4}, True)
    """
    clock = _Clock()
    if batch_size is not None and batch_size < 1:
        raise InputError("The batch size must be at least 1.")
    loaded = load_model(model).on(backbone, device)
    results = Results(files.url_of(out))
    uploads = Source(files.url_of(source), make_limits(limits), exclude=[results.url])
    entries = entries_of(uploads)
    loaded = replace(loaded, method=ready_to_run(loaded.method, scheduler, workers))
    if dry_run:
        return _dry_run(entries, uploads, loaded, results)

    with locked(results.url) as check_still_held:
        results.recover()
        problems = results.gather(schema_for(loaded))
        run = _new_run(uploads, loaded, results)
        plan = make_plan(entries, uploads.name, results.done(loaded.model_id, run.rules), run.forgotten, results.url)
        clock.lap("listing")

        batches = batches_of(plan.listing.items, batch_size or _batch_size(len(plan.listing.items)))
        with workers_for(loaded.method, uploads.url, results.url, len(batches), scheduler, workers) as runner:
            forgotten_keys = fan_out(runner, score_photos, run, batches, "Scoring", run.blame)
        clock.lap("scoring")

        check_still_held()
        problems += plan.listing.problems
        # An archive that was cut short on an earlier night had a row of its own, which is now retired.
        problems += results.gather(schema_for(loaded), [item.key(uploads.name) for item in plan.listing.whole_archives])
        plan.remember_tars()
        summary = _summed_up(run, plan, forgotten_keys, problems)
        publish(results, asdict(summary))
        clock.lap("publishing")
        summary = replace(summary, seconds=clock.seconds())
        files.write(f"{results.url}/run.json", json.dumps(asdict(summary), indent=2))
    _log(summary, results)
    return summary


class _Clock:
    def __init__(self) -> None:
        self.start = self.last = time.monotonic()
        self.laps: dict[str, float] = {}

    def lap(self, name: str) -> None:
        now = time.monotonic()
        self.laps[name] = round(now - self.last, 3)
        self.last = now

    def seconds(self) -> dict[str, float]:
        return self.laps | {"total": round(self.last - self.start, 3)}


def _rules(limits: Limits) -> int:
    """A rejected photo is read again when this changes."""
    return digest(VERSION, *map(float, astuple(limits)))


def _new_run(uploads: Source, model: Model, results: Results) -> Scoring:
    return Scoring(
        method=model.method,
        limits=uploads.limits,
        model=model,
        source=uploads.name,
        out=results.url,
        run_id=results.new_run_id(),
        rules=_rules(uploads.limits),
        forgotten=Forgotten.at(results.url),
    )


def _dry_run(entries: Iterator[Entry], uploads: Source, model: Model, results: Results) -> Run:
    done = results.done(model.model_id, _rules(uploads.limits))
    plan = make_plan(entries, uploads.name, done, Forgotten.at(results.url), results.url)
    listing = plan.listing
    examples = [item.image for item in listing.items[:10]]
    log.info("Would read %d of %d photos, such as %a.", len(listing.items), len(plan.found), examples)
    return Run(
        uploads.name,
        model.model_id,
        found=len(plan.found),
        processed=len(listing.items),
        passed_over=dict(listing.passed_over_by_kind()),
        problems=listing.problems,
        dry_run=True,
    )


def _batch_size(photos: int) -> int:
    """Small enough that no worker idles at the end, and large enough that scheduling costs little."""
    return HANDFUL if photos <= HANDFUL else int(np.clip(photos // 80, 4, 64))


def _summed_up(run: Scoring, plan: Plan, forgotten_keys: list[int], problems: list[str]) -> Run:
    keys = plan.found[~np.isin(plan.found, forgotten_keys)]
    tallies: dict[str, Any] = counts(Results(run.out), keys)
    if lacking := len(keys) - sum(tallies["by_status"].values()):
        problems = [*problems, f"{lacking} photos have no row. They will be read again by the next run."]
    return Run(
        run.source,
        run.model.model_id,
        found=len(keys),
        processed=len(plan.listing.items) - len(forgotten_keys),
        passed_over=dict(plan.listing.passed_over_by_kind() + Counter(forgotten=len(forgotten_keys))),
        problems=problems,
        run_id=run.run_id,
        finished=f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}",
        limits=asdict(run.limits),
        versions=versions(),
        **tallies,
    )


def _log(run: Run, results: Results) -> None:
    for problem in run.problems:
        log.warning("%s", problem)
    statuses = ", ".join(f"{count} {status}" for status, count in run.by_status.items()) or "nothing"
    page = f"{files.shown(results.url)}/report.html"
    log.info("Read %d of %d photos. Now %s. See %s.", run.processed, run.found, statuses, page)
