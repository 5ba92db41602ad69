"""A job file -> the commands that it lists."""

import os
import re
import tomllib
from collections import defaultdict
from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    ValidationInfo,
    model_validator,
)

import cvi_batch
from cvi_batch.cluster.connect import Remote, Scheduler
from cvi_batch.dates import Order
from cvi_batch.errors import InputError, Unavailable, unknown
from cvi_batch.limits import Limits, make_limits
from cvi_batch.methods import DEFAULT_METHOD, make_method
from cvi_batch.methods.base import as_list
from cvi_batch.redaction import logger
from cvi_batch.scoring.messages import Occasion, recipients_of
from cvi_batch.scoring.reporting import Reporter
from cvi_batch.sources.entries import Source
from cvi_batch.sources.listing import has_patients_without_site
from cvi_batch.sources.patterns import Pattern
from cvi_batch.storage.files import PathLike, shown, url_of
from cvi_batch.storage.model import BUNDLED
from cvi_batch.storage.results import Results
from cvi_batch.waiting import within

# The figures of an evaluation that a model file keeps.
HEADLINE = (
    "protocol",
    "repeats",
    "folds",
    "seed",
    "images",
    "patients",
    "accuracy",
    "kappa",
    "f1_macro",
    "severe_called_mild",
    "severe_missed",
    "false_alarms",
)
MOST_CHARACTERS = 2**18

log = logger(__name__)


def _expanded(text: str, is_secret: bool = False) -> str:
    """With ${VARIABLES} filled in, or ${VARIABLE:-a default}."""

    def value(found: re.Match[str]) -> str:
        given = os.environ.get(found["name"]) or found["default"]
        if not given:
            what = "An address" if is_secret else f"'{text}'"
            raise InputError(f"{what} needs the environment variable {found['name']}, which is not set.")
        return given

    return re.sub(r"\$\{(?P<name>\w+)(?::-(?P<default>[^}]*))?\}", value, text.strip())


def _located(path: str, info: ValidationInfo) -> str:
    """Paths are relative to the job file."""
    path = _expanded(path)
    if "://" in path or (info.field_name in ("model", "base") and path in BUNDLED):
        return path
    assert info.context
    return str(info.context["folder"] / Path(path.replace("\\", "/")).expanduser())


Place = Annotated[str, Field(min_length=1), AfterValidator(_located)]


class Section(BaseModel):
    """The arguments of one command. Those left out take the function's defaults."""

    model_config = ConfigDict(frozen=True)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, table: Any) -> Any:
        if isinstance(table, dict):
            for key in table:
                if key not in cls.model_fields:
                    raise unknown(f"{cls.__name__.lower()} key", key, cls.model_fields)
        return table

    def arguments(self, **defaults: Any) -> dict[str, Any]:
        return defaults | self.model_dump(exclude_none=True)


class Draw(Section):
    out: Place
    per_band: int | None = Field(None, ge=1)
    seed: int | None = Field(None, ge=0)


class Extract(Section):
    source: Place
    store: Place
    method: str = DEFAULT_METHOD
    base: Place | None = None
    annotations: list[Place] | None = None
    label_names: dict[str, str] | None = None
    site: str | None = None
    people: Place | None = None
    backbone: Place | None = None
    device: str | None = None
    limits: dict[str, float] | None = None
    settings: dict[str, Any] | None = None


class Fit(Section):
    out: Place
    store: Place | None = None
    settings: dict[str, Any] | None = None
    seed: int | None = Field(None, ge=0)


class Train(Fit):
    base: Place | None = None


class Evaluate(Fit):
    source: Place | None = Field(None, exclude=True)  # reads better than `store`, for photos
    model: Place | None = None
    protocol: str | None = Field(None, pattern="^(grouped|published)$")
    repeats: int | None = Field(None, ge=1)
    folds: int | None = Field(None, ge=2)
    site: str | None = None
    backbone: Place | None = None
    device: str | None = None
    limits: dict[str, float] | None = None

    @model_validator(mode="after")
    def _source_as_store(self) -> Self:
        if self.source and self.store:
            raise ValueError("give it a source or a store, and not both")
        return self.model_copy(update={"store": self.store or self.source})


class Notify(Section):
    url: Annotated[str, Field(repr=False), AfterValidator(partial(_expanded, is_secret=True))]
    on: Annotated[list[Occasion] | None, BeforeValidator(as_list), Field(min_length=1)] = None
    patients: bool | None = None


class Score(Section):
    source: Place
    out: Place
    model: Place | None = None
    site: str | None = None
    pattern: str | None = None
    dates: Order | None = None
    group: str | None = None
    notify: Annotated[list[Notify] | None, BeforeValidator(as_list)] = None
    metrics: Place | None = None
    backbone: Place | None = None
    device: str | None = None
    limits: dict[str, float] | None = None
    batch_size: int | None = Field(None, ge=1)


class Job(Section):
    scheduler: Annotated[str, AfterValidator(_expanded)] = "local"
    workers: int | None = Field(None, ge=1)
    tls: Place | None = None
    draw: Annotated[list[Draw], BeforeValidator(as_list)] = []
    extract: Extract | None = None
    evaluate: Evaluate | None = None
    train: Train | None = None
    score: Annotated[list[Score], BeforeValidator(as_list)] = []
    # For every [[score]] that has none of its own.
    group: str | None = None
    notify: Annotated[list[Notify], BeforeValidator(as_list)] = []
    metrics: Place | None = None

    @property
    def only_scores(self) -> bool:
        return not (self.draw or self.extract or self.evaluate or self.train)


def read_job(path: PathLike) -> Job:
    """The whole file is checked before any of it runs."""
    try:
        text = within(Limits.seconds, partial(_start_of, path))
        if len(text) > MOST_CHARACTERS:
            raise InputError(f"it has over {MOST_CHARACTERS:,} characters, and so is no job file.")
        table = tomllib.loads(text.replace("=\N{NO-BREAK SPACE}", "= "))  # as in a line pasted from a web page
        job = Job.model_validate(table, context={"folder": Path(path).resolve().parent})
        _check(job)
    except ValidationError as error:
        raise InputError(f"{path}: {'; '.join(map(_in_words, error.errors()))}") from None
    except UnicodeDecodeError:
        raise InputError(f"{path}: it is not in UTF-8, as TOML has to be. Save it so.") from None
    except RecursionError:
        raise InputError(f"{path}: it is nested too deeply.") from None
    except (OSError, ValueError, InputError) as error:
        raise InputError(f"{path}: {error}") from None
    return job


def _start_of(path: PathLike) -> str:
    with Path(path).open(encoding="utf-8-sig") as file:
        return file.read(MOST_CHARACTERS + 1)


def _in_words(problem: Mapping[str, Any]) -> str:
    keys = [part for part in problem["loc"] if isinstance(part, str)]
    return f"{'.'.join(keys)}: {problem['msg']}"


def _check(job: Job) -> None:
    """What the types alone cannot."""
    if job.only_scores and not job.score:
        raise InputError("There is nothing to do. Add [extract], [evaluate], [train] or [score].")
    for limited in (*job.score, job.extract, job.evaluate):
        make_limits(limited.limits if limited else None)
    for pattern in filter(None, (step.pattern for step in job.score)):
        Pattern(pattern)
    if job.extract:
        make_method(job.extract.method, job.extract.settings)
    for name, step in (("evaluate", job.evaluate), ("train", job.train)):
        if step and not step.store:
            if not job.extract:
                raise InputError(f"[{name}] needs a store, or an [extract] before it.")
            if not job.extract.base:  # whose method is not known until it is read
                make_method(job.extract.method, job.extract.settings, step.settings)


def run(
    job: PathLike, *, dry_run: bool = False, scheduler: Scheduler | None = None, workers: int | None = None
) -> dict[str, Any]:
    """Run a job file's steps, in the order draw, extract, evaluate, train, score.

    Parameters
    ----------
    job
        The TOML file. Each step's keys are the arguments of the function of that name.
    dry_run
        As for `score`. It is for jobs that only score.
    scheduler, workers
        In place of the file's.

    Returns
    -------
    Each step's result, by its name. A second `[[score]]` is named "score 2".

    Examples
    --------
    >>> from pathlib import Path
    >>> job = "score = { source = 'drawn/imagedata/3', out = 'night', model = 'model.safetensors' }"
    >>> _ = Path("job.toml").write_text(job)
    >>> cvi_batch.run("job.toml", scheduler="sync")["score"].by_label
    {'moderate': 4}
    """
    steps = read_job(job)
    if dry_run and not steps.only_scores:
        raise InputError("Only a job that does nothing but score can be a dry run.")
    scheduler = scheduler or steps.scheduler
    if steps.tls and isinstance(scheduler, str) and scheduler.startswith("tls://"):
        scheduler = Remote(scheduler, steps.tls)
    cluster = {"scheduler": scheduler, "workers": steps.workers if workers is None else workers}
    extracted = {"store": steps.extract.store} if steps.extract else {}
    trained = {"model": steps.train.out} if steps.train else {}

    results: dict[str, Any] = {}
    if steps.draw:
        results["draw"] = [cvi_batch.draw(**drawing.arguments()) for drawing in steps.draw]
    if steps.extract:
        results["extract"] = cvi_batch.extract(**steps.extract.arguments(**cluster))
    if steps.evaluate:
        results["evaluate"] = cvi_batch.evaluate(**steps.evaluate.arguments(**extracted, **cluster))
    if steps.train:
        figures = None
        if steps.evaluate and _fit_alike(steps.evaluate, steps.train):
            figures = {name: results["evaluate"].get(name) for name in HEADLINE}
        results["train"] = cvi_batch.train(**steps.train.arguments(**extracted, figures=figures))
    shared = steps.model_dump(include={"group", "notify", "metrics"}, exclude_none=True)
    return results | _score_each(steps.score, dry_run=dry_run, **trained, **cluster, **shared)


def _fit_alike(evaluation: Evaluate, training: Train) -> bool:
    """Only then are the evaluation's figures those of the model."""
    is_fitted = not (evaluation.model or training.base)
    return is_fitted and evaluation.store == training.store and evaluation.settings == training.settings


def _check_sites(steps: list[Score]) -> None:
    """Two clinics' patient 7 must not become one by oversight. Nor may one clinic's become two."""
    undeclared: dict[str, dict[str, Source]] = defaultdict(dict)  # by output and URL
    for step in steps:
        if step.site is None:
            url, out = url_of(step.source), url_of(step.out)
            undeclared[out][url] = Source(url, make_limits(step.limits), exclude=[out], pattern=step.pattern or "")
    for out, sources in undeclared.items():
        unclear = [source.name for source in sources.values() if len(sources) > 1 and has_patients_without_site(source)]
        if len(unclear) > 1:
            raise InputError(
                f"{' and '.join(unclear)} each name patients, and all feed {out}. Give each [[score]] a site: "
                'the same one, or site = "", if they share their ids, and different ones if they do not.'
            )


def _failure_reported(arguments: dict[str, Any]) -> AbstractContextManager[None]:
    """As a failure of the `score` that has these arguments."""
    if arguments["dry_run"]:
        return nullcontext()
    source, results = shown(url_of(arguments["source"])), Results(url_of(arguments["out"]))
    recipients = recipients_of(arguments["notify"])
    return Reporter(results, source, recipients=recipients, metrics_file=arguments.get("metrics")).reporting_failure()


def _score_each(steps: list[Score], **defaults: Any) -> dict[str, Any]:
    """One missing source must not keep the others waiting, so errors are raised at the end."""
    if steps:
        with _failure_reported(steps[0].arguments(**defaults)):
            _check_sites(steps)
    results, errors = {}, []
    for number, step in enumerate(steps, 1):
        try:
            results["score" if number == 1 else f"score {number}"] = cvi_batch.score(**step.arguments(**defaults))
        except (InputError, Unavailable) as error:
            log.error("Source %d of %d was not scored.", number, len(steps))
            errors.append(error)
    if errors:
        raise type(errors[0])(*(line for error in errors for line in error.args))
    return results
