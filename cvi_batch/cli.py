"""The command line: arguments -> one function of `cvi_batch` -> an exit code."""

import logging
import sys
import tomllib
from typing import Annotated, Any

import typer
from typer import Argument, Option

import cvi_batch
from cvi_batch.errors import InputError, Unavailable

BAD_INPUT, INCOMPLETE, TRY_LATER = 2, 3, 75

app = typer.Typer(
    add_completion=False, no_args_is_help=True, rich_markup_mode=None, pretty_exceptions_enable=False
)

Source = Annotated[str, Argument(metavar="SOURCE", help="A folder of photos, or a manifest.")]
Store = Annotated[str, Argument(metavar="STORE", help="A feature store made by extract.")]
OutFolder = Annotated[str, Option(metavar="DIR", help="The folder to write to.")]
Scheduler = Annotated[
    str | None, Option(metavar="local|sync|ADDRESS", help="Where the work runs. [default: local]")
]
Workers = Annotated[int | None, Option(min=1, help="Local worker processes. [default: one per core]")]
Settings = Annotated[
    list[str] | None, Option("--set", metavar="KEY=VALUE", help="A method's setting. Repeatable.")
]
Backbone = Annotated[
    str | None, Option(metavar="DIR", help="A folder with the backbone's weights. [default: download]")
]
Seed = Annotated[int, Option(min=0, help="Fixes every random choice.")]


def _version(wanted: bool) -> None:
    if wanted:
        print(cvi_batch.__version__)
        raise typer.Exit


@app.callback()
def main(
    version: Annotated[bool, Option("--version", callback=_version, help="Print the version.")] = False,
) -> None:
    """Grade chronic venous insufficiency from leg photos. This is triage support, not a diagnosis."""
    handler = logging.StreamHandler()
    handler.setFormatter(
        logging.Formatter(None if sys.stderr.isatty() else "%(asctime)s %(levelname)s %(message)s")
    )
    log = logging.getLogger("cvi_batch")
    log.handlers = [handler]
    log.setLevel(logging.INFO)


def _value(text: str) -> Any:
    """A TOML value, a list with commas, or else plain text."""
    try:
        return tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        return [_value(part.strip()) for part in text.strip("[]").split(",")] if "," in text else text


def _settings(pairs: list[str] | None) -> dict[str, Any]:
    settings = {}
    for pair in pairs or ():
        key, equals, text = pair.partition("=")
        if not equals:
            raise typer.BadParameter(f"'{pair}' is not KEY=VALUE.", param_hint="--set")
        settings[key.strip()] = _value(text.strip())
    return settings


def _call(command: str, *arguments: Any, **options: Any) -> Any:
    """Options that were not given keep the function's own defaults."""
    try:
        result = getattr(cvi_batch, command)(
            *arguments, **{k: v for k, v in options.items() if v is not None}
        )
    except (InputError, Unavailable) as error:
        print(f"Error: {error}", file=sys.stderr)
        raise typer.Exit(BAD_INPUT if isinstance(error, InputError) else TRY_LATER) from None
    if not all(
        getattr(step, "complete", True) for step in (result.values() if command == "run" else [result])
    ):
        raise typer.Exit(INCOMPLETE)
    return result


@app.command()
def extract(
    source: Source,
    store: Annotated[str, Option("--store", metavar="STORE", help="The Zarr store to make or finish.")],
    method: Annotated[str | None, Option(metavar="NAME", help="[default: deep-semantic]")] = None,
    settings: Settings = None,
    backbone: Backbone = None,
    scheduler: Scheduler = None,
    workers: Workers = None,
) -> None:
    """Describe labelled photos into a feature store."""
    _call(
        "extract",
        source,
        store,
        method=method,
        backbone=backbone,
        settings=_settings(settings),
        scheduler=scheduler,
        workers=workers,
    )


@app.command()
def train(
    store: Store,
    out: Annotated[str, Option(metavar="MODEL", help="The model file to write.")],
    settings: Settings = None,
    seed: Seed = 0,
) -> None:
    """Fit a model on all the photos of a store."""
    _call("train", store, out, settings=_settings(settings), seed=seed)


@app.command()
def evaluate(
    store: Store,
    out: OutFolder,
    protocol: Annotated[
        str, Option(metavar="grouped|published", help="published is the paper's, and leaks.")
    ] = "grouped",
    repeats: Annotated[int, Option(min=1, help="How many times to split afresh.")] = 20,
    folds: Annotated[int | None, Option(min=2, help="Use k-fold. [default: hold out a third]")] = None,
    seed: Seed = 0,
    settings: Settings = None,
    scheduler: Scheduler = None,
    workers: Workers = None,
) -> None:
    """Measure a method on photos that it has not seen."""
    splits = {"protocol": protocol, "repeats": repeats, "folds": folds, "seed": seed}
    _call(
        "evaluate", store, out, settings=_settings(settings), scheduler=scheduler, workers=workers, **splits
    )


@app.command()
def score(
    source: Source,
    out: OutFolder,
    model: Annotated[str | None, Option(metavar="NAME|FILE", help="[default: cvi-deep]")] = None,
    backbone: Backbone = None,
    batch_size: Annotated[int | None, Option(min=1, help="Photos in each task.")] = None,
    scheduler: Scheduler = None,
    workers: Workers = None,
) -> None:
    """Grade the photos that are new since the last run."""
    _call(
        "score",
        source,
        out,
        model=model,
        backbone=backbone,
        batch_size=batch_size,
        scheduler=scheduler,
        workers=workers,
    )


@app.command()
def run(
    job: Annotated[str, Argument(metavar="JOB.toml", help="A job file.")],
    scheduler: Scheduler = None,
    workers: Workers = None,
) -> None:
    """Run the steps of a job file."""
    _call("run", job, scheduler=scheduler, workers=workers)


@app.command()
def draw(
    out: OutFolder,
    per_band: Annotated[int, Option(min=1, help="Legs for each of the five findings.")] = 8,
    seed: Seed = 0,
) -> None:
    """Draw labelled legs, to try the product without data."""
    _call("draw", out, per_band=per_band, seed=seed)
