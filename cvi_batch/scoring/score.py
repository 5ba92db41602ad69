"""Photos and a model -> one current row for each photo."""

import json
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np

from cvi_batch.cluster.bags import Batch, batches_of
from cvi_batch.cluster.connect import Scheduler
from cvi_batch.cluster.fan_out import as_they_come
from cvi_batch.cluster.runners import Runner
from cvi_batch.dates import Order, today
from cvi_batch.errors import Expected, InputError, OutOfTime
from cvi_batch.limits import Limits, make_limits
from cvi_batch.patients import patient_of
from cvi_batch.redaction import as_one_line
from cvi_batch.review.journal import Journal
from cvi_batch.review.opening import catch_up, upgrade
from cvi_batch.scoring.accounts import Run, dry_summary, log_summary, summary_of
from cvi_batch.scoring.chain import Scoring, Written, score_photos
from cvi_batch.scoring.erasing import erase
from cvi_batch.scoring.messages import recipients_of
from cvi_batch.scoring.plan import Plan
from cvi_batch.scoring.reporting import Reporter
from cvi_batch.scoring.returning import notice
from cvi_batch.sources.entries import Entry, Source
from cvi_batch.sources.items import Item
from cvi_batch.sources.listing import entries_of
from cvi_batch.sources.workers import ready_to_run, workers_for
from cvi_batch.storage import files
from cvi_batch.storage.forgotten import Forgotten
from cvi_batch.storage.hashes import digest
from cvi_batch.storage.locks import locked
from cvi_batch.storage.model import DEFAULT_MODEL, Model, load_model
from cvi_batch.storage.model_names import note_model
from cvi_batch.storage.outputs import Output, check_free_for
from cvi_batch.storage.owners import group_named, share
from cvi_batch.storage.results import Results, schema_for
from cvi_batch.storage.source_names import claim, name_in_scores
from cvi_batch.storage.systems import is_remote
from cvi_batch.storage.upkeep import recover
from cvi_batch.version import VERSION
from cvi_batch.waiting import Deadline, deadline_of

HANDFUL = 16  # photos that one process finishes before a cluster would have started


@files.storage_errors()
def score(
    source: files.PathLike,
    out: files.PathLike,
    *,
    model: files.PathLike = DEFAULT_MODEL,
    site: str = "",
    pattern: str = "",
    dates: str | None = None,
    group: str | None = None,
    notify: Sequence[Mapping[str, Any]] = (),
    metrics: files.PathLike | None = None,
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
    site
        The clinic whose ids its patients have, where several feed one folder. A manifest's `site` column comes first.
    pattern
        Takes patients, sides and dates from paths, as `{patient}/{taken}/{side}.*` does.
    dates
        `day-first` or `month-first`, if the dates themselves do not show which.
    group
        A group of this machine that may read the output. Without it, only its owner can.
    notify
        Whom to tell. Each has an Apprise `url`, and may have `on` (`ulcer`, `failure` or `always`) and `patients`.
    metrics
        A second place for `metrics.prom`, where anyone may read it.
    dry_run
        Count what would be read, and write nothing.
    limits
        Any of `file_bytes`, `pixels`, `expansion` and `seconds` for one photo, and `wait` and `hours` for the run.
    backbone, device
        A folder with the backbone's weights, in place of a download. And `cpu` or `cuda`.
    batch_size
        Photos in each partition of the bag. By default it is 4 to 64, by the size of the night.
    scheduler, workers
        `local`, `sync`, an address, a `Remote` or a Dask client. And how many workers `local` starts.

    Returns
    -------
    What `run.json` holds. It is `complete` unless a photo failed, or the run has a problem to report.

    Examples
    --------
    >>> run = cvi_batch.score("drawn/imagedata/5", "scores", model="model.safetensors")
    >>> run.by_label, run.complete
    ({'severe': 4}, True)
    """
    results, url = Results(files.url_of(out)), files.url_of(source)
    reporter = Reporter(results, files.shown(url), site.strip(), recipients_of(notify), metrics)
    clock = _Clock()
    with nullcontext() if dry_run else reporter.reporting_failure():
        if batch_size is not None and batch_size < 1:
            raise InputError("The batch size must be at least 1.")
        check_free_for(Output.SCORES, results.url)
        chosen_limits, readers = make_limits(limits), _readers(group, results)
        with deadline_of(chosen_limits) as deadline:
            loaded = load_model(model).on(backbone, device)
            known_as = name_in_scores(url, results)
            uploads = Source(url, chosen_limits, [results.url], site.strip(), known_as, pattern, Order.named(dates))
            entries = entries_of(uploads)
            loaded = replace(loaded, method=ready_to_run(loaded.method, scheduler, workers))
            if dry_run:
                return dry_summary(_plan(entries, uploads, loaded, results, deadline), loaded.model_id)

            with locked(results.url) as check_still_held:
                problems = _prepare(results, loaded, readers, reporter)
                claim(uploads.name, url, results)
                note_model(results.url, loaded.model_id, loaded.name)
                plan = _plan(entries, uploads, loaded, results, deadline)
                run = _new_run(uploads, loaded, plan, after=reporter.journal.announced)
                batches = batches_of(plan.listing.items, batch_size or _batch_size(len(plan.listing.items)))
                clock.lap("listing")

                pool = workers_for(loaded.method, url, results.url, len(batches), scheduler, workers, deadline)
                written, stop = _score_all(batches, run, pool)
                clock.lap("scoring")

                check_still_held()
                problems += ([str(stop)] if stop else []) + _settle(plan, loaded)
                summary = summary_of(run, plan, batches, written, problems)
                summary = _with_returning_patients(summary, plan, uploads, reporter.journal, deadline)
                failure = None if isinstance(stop, OutOfTime) else stop
                summary = reporter.publish(replace(summary, error=as_one_line(str(failure or ""))))
                clock.lap("publishing")
                summary = replace(summary, seconds=clock.seconds())
                results.note_run(asdict(summary))
    log_summary(summary, results)
    if failure:
        raise failure
    return summary


def _readers(group: str | None, results: Results) -> int | None:
    if group and is_remote(results.url):
        raise InputError("Only a local folder can be shared with a group. Use the store's own permissions.")
    return group_named(group) if group else None


def _prepare(results: Results, model: Model, readers: int | None, reporter: Reporter) -> list[str]:
    """Make the folder fit to be added to. Returns any problems."""
    if not is_remote(results.url):
        share(Path(results.url), readers)
    problems = recover(results)
    reporter.begin()
    return problems + results.gather(schema_for(model)) + upgrade(results)


def _score_all(
    batches: list[Batch[Item]], run: Scoring, pool: AbstractContextManager[Runner]
) -> tuple[list[Written], Expected | None]:
    """With whatever stopped it early. What was scored by then is still published."""
    written: list[Written] = []
    try:
        with pool as runner:
            written.extend(as_they_come(runner, score_photos, run, batches, "Scoring", run.blame))
    except Expected as error:
        if isinstance(error, InputError) and not written:
            raise
        return written, error
    return written, None


def _with_returning_patients(run: Run, plan: Plan, uploads: Source, journal: Journal, deadline: Deadline) -> Run:
    items = plan.of_forgotten_patients.values()
    count, noticed = notice(items, uploads, plan.forgotten, journal.noticed, deadline)
    journal.noticed = noticed
    advice = "If a patient has come back, withdraw the request with `cvi-batch forget --undo`."
    warnings = [f"{count} new photo(s) came from forgotten patients, and were not graded. {advice}"] if count else []
    return replace(run, from_forgotten_patients=count, warnings=run.warnings + warnings)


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
    return digest(VERSION, *limits.of_a_photo.values())


def _plan(entries: Iterator[Entry], uploads: Source, model: Model, results: Results, deadline: Deadline) -> Plan:
    plan = Plan(uploads.name, results, results.done(model.model_id, _rules(uploads.limits)), Forgotten.at(results.url))
    plan.take_all(entries, deadline)
    plan.done = set()  # a million stamps take 60 MB
    return plan


def _new_run(uploads: Source, model: Model, plan: Plan, after: int) -> Scoring:
    return Scoring(
        method=model.method,
        limits=uploads.limits,
        model=model,
        source=uploads.name,
        out=plan.results.url,
        run_id=plan.results.new_run_id(after),
        day=today(),
        rules=_rules(uploads.limits),
        forgotten=Forgotten(plan.forgotten.requests),
    )


def _batch_size(photos: int) -> int:
    """Small enough that no worker idles at the end, and large enough that scheduling costs little."""
    return HANDFUL if photos <= HANDFUL else int(np.clip(photos // 80, 4, 64))


def _settle(plan: Plan, model: Model) -> list[str]:
    """Bring the current rows and the ledger up to date with the night. Returns any problems."""
    results = plan.results
    # An archive that was cut short on an earlier night had a row of its own, which is now retired.
    problems = results.gather(schema_for(model), [item.key(plan.source) for item in plan.listing.whole_archives])
    plan.remember_tars()
    # A photo can be scored before the manifest says that it is a forgotten patient's.
    rows = results.rows_of(plan.of_forgotten_patients, ["run_id", "inputs"])
    if nameless := {(row["key"], row["run_id"]) for row in rows if not patient_of(json.loads(row["inputs"] or "{}"))}:
        problems += recover(results, every_part=True)
        erase(results, nameless)
    return problems + catch_up(results)
