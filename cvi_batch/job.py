"""A job file -> the commands that it lists."""

import logging
import os
import re
import tomllib
from pathlib import Path
from typing import Annotated, Any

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
from cvi_batch.errors import InputError, Unavailable, unknown
from cvi_batch.limits import make_limits
from cvi_batch.methods import DEFAULT_METHOD, make_method
from cvi_batch.sources.tables import decoded
from cvi_batch.storage.files import PathLike
from cvi_batch.storage.model import BUNDLED

HEADLINE = ("protocol", "repeats", "folds", "seed", "images", "accuracy", "kappa", "f1_macro", "severe_called_mild")


log = logging.getLogger(__name__)


def _expanded(text: str) -> str:
    """With ${VARIABLES} filled in, or ${VARIABLE:-a default}."""

    def value(found: re.Match[str]) -> str:
        if not (given := os.environ.get(found[1]) or found[2]):
            raise InputError(f"'{text}' needs the environment variable {found[1]}, which is not set.")
        return given

    return re.sub(r"\$\{(\w+)(?::-([^}]*))?\}", value, text.strip())


def _located(path: str, info: ValidationInfo) -> str:
    """Paths are relative to the job file."""
    path = _expanded(path)
    if "://" in path or (info.field_name == "model" and path in BUNDLED):
        return path
    assert info.context
    return str(info.context["folder"] / Path(path.replace("\\", "/")).expanduser())


Place = Annotated[str, Field(min_length=1), AfterValidator(_located)]


def _as_list(tables: Any) -> Any:
    return tables if isinstance(tables, list) else [tables]


class Section(BaseModel):
    """The arguments of one command. Those left out take the function's defaults."""

    model_config = ConfigDict(frozen=True)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, table: Any) -> Any:
        for key in table if isinstance(table, dict) else ():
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
    annotations: list[Place] | None = None
    people: Place | None = None
    backbone: Place | None = None
    device: str | None = None
    limits: dict[str, float] | None = None
    settings: dict[str, Any] | None = None


class Train(Section):
    out: Place
    store: Place | None = None
    settings: dict[str, Any] | None = None
    seed: int | None = Field(None, ge=0)


class Evaluate(Train):
    protocol: str | None = Field(None, pattern="^(grouped|published)$")
    repeats: int | None = Field(None, ge=1)
    folds: int | None = Field(None, ge=2)


class Score(Section):
    source: Place
    out: Place
    model: Place | None = None
    backbone: Place | None = None
    device: str | None = None
    limits: dict[str, float] | None = None
    batch_size: int | None = Field(None, ge=1)


class Job(Section):
    scheduler: Annotated[str, AfterValidator(_expanded)] = "local"
    workers: int | None = Field(None, ge=1)
    tls: Place | None = None
    draw: Annotated[list[Draw], BeforeValidator(_as_list)] = []
    extract: Extract | None = None
    evaluate: Evaluate | None = None
    train: Train | None = None
    score: Annotated[list[Score], BeforeValidator(_as_list)] = []


def read_job(path: PathLike) -> Job:
    """The whole file is checked before any of it runs."""
    try:
        table = tomllib.loads("\n".join(decoded(Path(path).read_bytes()).replace("=\xa0", "= ").splitlines()))
        job = Job.model_validate(table, context={"folder": Path(path).resolve().parent})
        if not (job.draw or job.extract or job.evaluate or job.train or job.score):
            raise InputError("There is nothing to do. Add [extract], [evaluate], [train] or [score].")
        for limited in filter(None, (job.extract, *job.score)):
            make_limits(getattr(limited, "limits", None))
        if job.extract:
            make_method(job.extract.method, job.extract.settings)
        for step in filter(None, (job.evaluate, job.train)):
            if job.extract and not step.store:
                make_method(job.extract.method, job.extract.settings, step.settings)
            elif not step.store:
                raise InputError(f"[{type(step).__name__.lower()}] needs a store, or an [extract] before it.")
    except ValidationError as error:
        problems = (
            f"{'.'.join(part for part in problem['loc'] if isinstance(part, str))}: {problem['msg']}"
            for problem in error.errors()
        )
        raise InputError(f"{path}: {'; '.join(problems)}") from None
    except (OSError, ValueError, InputError) as error:
        raise InputError(f"{path}: {error}") from None
    return job


def run(
    job: PathLike, *, dry_run: bool = False, scheduler: "Scheduler | None" = None, workers: int | None = None
) -> dict[str, Any]:
    """Run a job file's steps (draw, extract, evaluate, train, score) and return each one's result.

    A second `[[score]]` is named "score 2". A dry run is for jobs that only score.
    """
    plan = read_job(job)
    if dry_run and (plan.draw or plan.extract or plan.evaluate or plan.train):
        raise InputError("Only a job that does nothing but score can be a dry run.")
    scheduler = scheduler or plan.scheduler
    if plan.tls and isinstance(scheduler, str) and scheduler not in ("local", "sync"):
        scheduler = Remote(scheduler, plan.tls)
    cluster = {"scheduler": scheduler, "workers": plan.workers if workers is None else workers}
    stored = {"store": plan.extract.store} if plan.extract else {}
    results: dict[str, Any] = {}
    for drawing in plan.draw:
        results.setdefault("draw", []).append(cvi_batch.draw(**drawing.arguments()))
    if plan.extract:
        results["extract"] = cvi_batch.extract(**plan.extract.arguments(**cluster))
    if plan.evaluate:
        results["evaluate"] = cvi_batch.evaluate(**plan.evaluate.arguments(**stored, **cluster))
    if plan.train:
        alike = plan.evaluate and (plan.evaluate.store, plan.evaluate.settings) == (
            plan.train.store,
            plan.train.settings,
        )
        figures = {name: results["evaluate"].get(name) for name in HEADLINE} if alike else None
        results["train"] = cvi_batch.train(**plan.train.arguments(**stored, figures=figures))
    trained, errors = {"model": plan.train.out} if plan.train else {}, []
    for number, step in enumerate(plan.score, 1):
        try:
            results[f"score {number}".removesuffix(" 1")] = cvi_batch.score(
                **step.arguments(dry_run=dry_run, **trained, **cluster)
            )
        except (InputError, Unavailable) as error:  # one missing source must not keep the others waiting
            log.error("Source %d of %d was not scored.", number, len(plan.score))
            errors.append(error)
    if errors:
        raise type(errors[0])(" ".join(map(str, errors)))
    return results
