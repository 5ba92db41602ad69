"""Photos and a model -> one current row for each photo."""

import json
import logging
from collections import Counter
from dataclasses import asdict, dataclass, replace
from typing import Any

from cvi_batch import __version__
from cvi_batch.cluster.connect import Scheduler, check_scheduler, connect
from cvi_batch.cluster.fanout import Batch, batches_of, fan_out
from cvi_batch.errors import InputError
from cvi_batch.pipeline.photos import Attempt, blame, runtime
from cvi_batch.pipeline.progress import tracked
from cvi_batch.report.pages import render
from cvi_batch.storage import files
from cvi_batch.storage.items import Item, digest
from cvi_batch.storage.model import DEFAULT_MODEL, Model, load_model
from cvi_batch.storage.results import Results, schema_for
from cvi_batch.storage.sources import list_photos

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Run:
    run_id: str
    model_id: str
    found: int
    processed: int
    by_status: dict[str, int]
    passed_over: dict[str, int]
    problems: list[str]

    @property
    def complete(self) -> bool:
        return not self.problems and "failed" not in self.by_status


def score(
    source: files.PathLike,
    out: files.PathLike,
    *,
    model: files.PathLike = DEFAULT_MODEL,
    backbone: files.PathLike | None = None,
    batch_size: int = 32,
    scheduler: Scheduler = "local",
    workers: int | None = None,
) -> Run:
    """Grade the photos of a source that `out` does not already hold."""
    check_scheduler(scheduler, workers)
    if batch_size < 1:
        raise InputError("The batch size must be at least 1.")
    loaded, results = load_model(model), Results(files.url_of(out))
    listing = list_photos(source, exclude=[results.url])
    loaded = replace(loaded, method=loaded.method.using(runtime=runtime(backbone)))
    loaded.method.check_ready()
    with files.locked(results.url):
        results.gather(schema_for(loaded))
        done, items = results.done(loaded.model_id, __version__), list(listing.items)
        batches = batches_of([item for item in items if item.stamp(listing.source) not in done], batch_size)
        task = WritePart(results, results.new_run_id(), listing.source, loaded)
        with connect(scheduler, workers, len(batches)) as client:
            counts = sum(tracked(fan_out(client, task, batches, blame), batches, "Scoring"), Counter[str]())
        results.gather(schema_for(loaded))
        results.write_scores()
        run = Run(
            task.run_id,
            loaded.model_id,
            len(items),
            counts.total(),
            dict(counts),
            dict(listing.passed_over),
            listing.problems,
        )
        rows = [
            row for table in results.current() for row in table.to_pylist() if row["run_id"] == run.run_id
        ]
        rows.sort(key=lambda row: -1 if row.get("p_severe") is None else -row["p_severe"])
        files.write(f"{results.url}/report.html", render("night", run=run, rows=rows))
        files.write(f"{results.url}/run.json", json.dumps(asdict(run), indent=2))
    log.info(
        "Read %d of %d photos: %s. See %s/report.html.", run.processed, run.found, run.by_status, results.url
    )
    return run


@dataclass(frozen=True)
class WritePart:
    results: Results
    run_id: str
    source: str
    model: Model

    def __call__(self, batch: Batch[Item]) -> Counter[str]:
        rows = [self._row(item) for item in batch.items]
        if not batch.trial:
            self.results.write_part(self.run_id, batch.number, rows, schema_for(self.model))
        return Counter(row["status"] for row in rows)

    def _row(self, item: Item) -> dict[str, Any]:
        method, classes = self.model.method, self.model.classes
        attempt = Attempt(item)
        with attempt.guarded():
            prediction = self.model.predict(method.describe(attempt.load(method.side)))
            reason, message = prediction.review or (None, None)
            row: dict[str, Any] = {
                "status": "review" if reason else "scored",
                "reason": reason,
                "message": message,
            }
            row |= {f"p_{name}": float(p) for name, p in zip(classes, prediction.probabilities, strict=True)}
            row |= prediction.findings | {"label": classes[prediction.probabilities.argmax()]}
        return (asdict(attempt.fault) if attempt.fault else row) | {
            "source": self.source,
            "image": item.image,
            "sha256": attempt.sha256 or None,
            "model_id": self.model.model_id,
            "run_id": self.run_id,
            "key": digest(self.source, item.image),
            "stamp": item.stamp(self.source),
            "rules": __version__,
            "inputs": json.dumps(dict(item.columns)) if item.columns else None,
        }
