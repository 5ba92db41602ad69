"""The command line: arguments -> one function of `cvi_batch` -> an exit code."""

import atexit
import gc
import json
import logging
import sys
import tomllib
from collections.abc import Callable
from contextlib import nullcontext
from typing import Annotated, Any, TextIO

import typer
from typer import Argument, Option

import cvi_batch
from cvi_batch.cluster.runners import RARE_COLLECTION, head_start
from cvi_batch.errors import Expected, InputError
from cvi_batch.redaction import without_secrets
from cvi_batch.waiting import Deadline

INCOMPLETE, INTERRUPTED = 3, 130
FOR_SCORING = "cvi_batch.scoring.chain", "cvi_batch.methods.deep_semantic", "pandas", "onnx"  # Arrow asks for pandas

app = typer.Typer(add_completion=False, no_args_is_help=True, rich_markup_mode=None, pretty_exceptions_enable=False)

Source = Annotated[str, Argument(metavar="SOURCE", help="A folder, archive or manifest, as a path or URL.")]
Store = Annotated[str, Argument(metavar="STORE", help="A feature store made by extract.")]
Photo = Annotated[str, Argument(metavar="PHOTO", help="One photo.")]
Out = Annotated[str, Option(metavar="DIR", help="The folder to write to.")]
Page = Annotated[str | None, Option(metavar="FILE.html", help="The page to write. [default: named for the command]")]
Model = Annotated[str | None, Option(metavar="NAME|FILE", help="[default: cvi-deep]")]
Base = Annotated[str | None, Option(metavar="NAME|FILE", help="A finished model to teach, such as cvi-deep.")]
Scheduler = Annotated[str | None, Option(metavar="local|sync|ADDRESS", help="Where the work runs. [default: local]")]
Workers = Annotated[int | None, Option(min=1, help="Local worker processes. [default: one per core, as memory allows]")]
Tls = Annotated[
    str | None, Option(metavar="DIR", help="Holds ca.pem, client.pem and client.key for a tls:// scheduler.")
]
Settings = Annotated[list[str] | None, Option("--set", metavar="KEY=VALUE", help="A method's setting. Repeatable.")]
Limits = Annotated[
    list[str] | None,
    Option("--limit", metavar="KEY=VALUE", help="file_bytes, pixels, expansion, seconds, wait or hours."),
]
Backbone = Annotated[str | None, Option(metavar="DIR", help="Holds the backbone's weights. [default: download]")]
Device = Annotated[str | None, Option(metavar="cpu|cuda", help="Where networks run. [default: cpu]")]
Seed = Annotated[int, Option(min=0, help="Fixes every random choice.")]
Protocol = Annotated[str, Option(metavar="grouped|published", help="published is the paper's, and leaks.")]
Repeats = Annotated[int, Option(min=1, help="How many times to split afresh.")]
Folds = Annotated[int | None, Option(min=2, help="Use k-fold. [default: hold out a third]")]
Site = Annotated[str | None, Option(metavar="NAME", help="The clinic whose ids the patients have.")]
Dates = Annotated[str | None, Option(metavar="day-first|month-first", help="How to read a date such as 03/04/2027.")]
Scores = Annotated[str, Argument(metavar="DIR", help="A folder of scores.")]
DryRun = Annotated[bool, Option("--dry-run", help="Say what would be scored, and write nothing.")]


class _WithoutSecrets:
    """Standard error. Libraries' logs, tracebacks and complaints about arguments all quote URLs."""

    def __init__(self, stream: TextIO) -> None:
        self.stream = stream

    def write(self, text: str) -> int:
        return self.stream.write(without_secrets(text) if isinstance(text, str) else text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.stream, name)


def _version(wanted: bool) -> None:
    if wanted:
        print(cvi_batch.__version__)
        raise typer.Exit


@app.callback()
def main(version: Annotated[bool, Option("--version", callback=_version, help="Print the version.")] = False) -> None:
    """Grade chronic venous insufficiency from leg photos. This is triage support, not a diagnosis."""
    gc.set_threshold(RARE_COLLECTION)
    atexit.register(gc.freeze)  # or Python would search every library's objects for garbage, only to end
    Deadline.may_end_process = True
    sys.stderr = _WithoutSecrets(sys.stderr)
    handler = logging.StreamHandler()
    if not sys.stderr.isatty():
        handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s"))
    log = logging.getLogger("cvi_batch")
    log.handlers = [handler]
    log.setLevel(logging.INFO)


def _value(text: str) -> Any:
    """A TOML value, `null`, a list with commas, or else plain text."""
    if text == "null":
        return None
    try:
        return tomllib.loads(f"value = {text}")["value"]
    except RecursionError:
        raise InputError(f"The value {text[:20]}... is nested too deeply.") from None
    except tomllib.TOMLDecodeError:
        return [_value(part.strip()) for part in text.strip("[]").split(",")] if "," in text else text


def _pairs(pairs: list[str] | None, parse: Callable[[str], Any] = _value) -> dict[str, Any]:
    table = {}
    for pair in pairs or ():
        key, equals, text = pair.partition("=")
        if not equals:
            raise InputError(f"'{pair}' is not KEY=VALUE.")
        table[key.strip()] = parse(text.strip())
    return table


def _call(command: str, arguments: dict[str, Any]) -> Any:
    """Pass a command's arguments on by name. Those that were not given keep the function's own defaults."""
    given = {name: value for name, value in arguments.items() if value is not None}
    try:
        given |= {name: _pairs(given[name]) for name in ("settings", "limits") if name in given}
        if "label_names" in given:
            given["label_names"] = _pairs(given["label_names"], parse=str)
        if "variants" in given:
            given["variants"] = [_pairs(variant.split()) for variant in given["variants"]]
        if "tls" in given:
            given["scheduler"] = cvi_batch.Remote(given.get("scheduler", "local"), given.pop("tls"))
        result = getattr(cvi_batch, command)(**given)
    except Expected as error:
        print(f"Error: {error}", file=sys.stderr)
        raise typer.Exit(error.exit_code) from None
    except KeyboardInterrupt:
        print("Interrupted. What was published is whole, and the same command will go on from here.", file=sys.stderr)
        raise typer.Exit(INTERRUPTED) from None
    steps = result.values() if command == "run" else [result]
    if not all(getattr(step, "complete", True) for step in steps):
        raise typer.Exit(INCOMPLETE)
    return result


@app.command()
def score(
    source: Source,
    out: Out,
    model: Model = None,
    site: Site = None,
    pattern: Annotated[
        str | None, Option(metavar="PATTERN", help="Reads paths such as '{patient}/{taken}/{side}.*'.")
    ] = None,
    dates: Dates = None,
    group: Annotated[str | None, Option(metavar="NAME", help="A group that may read the output.")] = None,
    metrics: Annotated[str | None, Option(metavar="FILE.prom", help="A second place for the metrics.")] = None,
    dry_run: DryRun = False,
    limits: Limits = None,
    backbone: Backbone = None,
    device: Device = None,
    batch_size: Annotated[int | None, Option(min=1, help="Photos in each task. [default: 4 to 64]")] = None,
    scheduler: Scheduler = None,
    workers: Workers = None,
    tls: Tls = None,
) -> None:
    """Grade the photos that are new since the last run."""
    arguments = locals()
    with head_start(*FOR_SCORING) if scheduler in (None, "local") and not dry_run else nullcontext():
        _call("score", arguments)


@app.command()
def review(
    folder: Scores,
    port: Annotated[int | None, Option(min=0, max=65535, help="0 takes any that is free. [default: 8414]")] = None,
    proxy_url: Annotated[str | None, Option(metavar="URL", help="Where the clinic's own proxy serves it.")] = None,
) -> None:
    """Serve the worklist on this machine, and print its address."""
    _call("serve", locals())


@app.command()
def decide(
    folder: Scores,
    table: Annotated[str, Argument(metavar="TABLE", help="Has patient and side, or image. And done, label, note, by.")],
    dates: Dates = None,
) -> None:
    """Record decisions on the worklist from a table."""
    _call("decide", locals())


@app.command()
def run(
    job: Annotated[str, Argument(metavar="JOB.toml", help="A job file.")],
    dry_run: DryRun = False,
    scheduler: Scheduler = None,
    workers: Workers = None,
    tls: Tls = None,
) -> None:
    """Run the steps of a job file."""
    _call("run", locals())


@app.command()
def extract(
    source: Source,
    store: Annotated[str, Option("--store", metavar="STORE", help="The Zarr store to make or finish.")],
    method: Annotated[str | None, Option(metavar="NAME", help="[default: deep-semantic]")] = None,
    settings: Settings = None,
    base: Base = None,
    annotations: Annotated[
        list[str] | None, Option(metavar="FILE|DIR", help="Patch labels: Label Studio, COCO or PNG masks. Repeatable.")
    ] = None,
    label_names: Annotated[
        list[str] | None,
        Option("--label-name", metavar="NAME=CONCEPT", help="What a patch label of yours means. Repeatable."),
    ] = None,
    site: Site = None,
    people: Annotated[
        str | None, Option(metavar="DIR", help="Outlined photos of healthy people, for training scenes.")
    ] = None,
    limits: Limits = None,
    backbone: Backbone = None,
    device: Device = None,
    scheduler: Scheduler = None,
    workers: Workers = None,
    tls: Tls = None,
) -> None:
    """Describe labelled photos, or the graded ones of a folder of scores, into a feature store."""
    _call("extract", locals())


@app.command()
def train(
    store: Store,
    out: Annotated[str, Option(metavar="MODEL", help="The model file to write.")],
    base: Base = None,
    settings: Settings = None,
    seed: Seed = 0,
) -> None:
    """Fit a model on all the photos of a store, or teach a finished model their labels."""
    _call("train", locals())


@app.command()
def evaluate(
    store: Annotated[
        str, Argument(metavar="SOURCE", help="A store. With --model, also labelled photos or a folder of scores.")
    ],
    out: Out,
    model: Annotated[str | None, Option(metavar="NAME|FILE", help="A finished model, such as cvi-deep.")] = None,
    protocol: Protocol = "grouped",
    repeats: Repeats = 20,
    folds: Folds = None,
    seed: Seed = 0,
    settings: Settings = None,
    site: Site = None,
    limits: Limits = None,
    backbone: Backbone = None,
    device: Device = None,
    scheduler: Scheduler = None,
    workers: Workers = None,
    tls: Tls = None,
) -> None:
    """Measure a store's method, or a finished model, on photos that it has not seen."""
    _call("evaluate", locals())


@app.command()
def compare(
    folders: Annotated[list[str], Argument(metavar="FOLDER...", help="Stores, evaluations, or folders of scores.")],
    out: Out,
    variants: Annotated[
        list[str] | None,
        Option("--variant", metavar="'KEY=VALUE ...'", help="Also run with these settings. Repeatable."),
    ] = None,
    protocol: Protocol = "grouped",
    repeats: Repeats = 20,
    folds: Folds = None,
    seed: Seed = 0,
    limits: Limits = None,
    scheduler: Scheduler = None,
    workers: Workers = None,
    tls: Tls = None,
) -> None:
    """Compare methods on the same splits, or two models' grades."""
    _call("compare", locals())


@app.command()
def explain(photo: Photo, out: Page = None, model: Model = None, backbone: Backbone = None) -> None:
    """Show the mask, the concept maps and the grade of one photo."""
    _call("explain", locals())


@app.command()
def similar(
    photo: Photo,
    store: Annotated[str, Option("--store", metavar="STORE", help="The store to search.")],
    out: Page = None,
    count: Annotated[int, Option(min=1, help="How many cases to show.")] = 7,
    backbone: Backbone = None,
) -> None:
    """Show the labelled cases that are most like a photo."""
    _call("similar", locals())


@app.command()
def inspect(path: Annotated[str, Argument(metavar="PATH", help="A store, a model, or a folder of results.")]) -> None:
    """Say what a store, model or folder of results holds."""
    print(json.dumps(_call("inspect", locals()), indent=2))


@app.command()
def forget(
    folders: Annotated[list[str], Argument(metavar="FOLDER...", help="Folders of scores, and stores.")],
    image: Annotated[str | None, Option(help="The photo, as the image column names it.")] = None,
    patient: Annotated[str | None, Option(help="The patient, as the manifest names them.")] = None,
    site: Site = None,
    source: Annotated[str | None, Option(help="Only in this source.")] = None,
    undo: Annotated[bool, Option("--undo", help="Let later runs read them again.")] = False,
) -> None:
    """Remove a photo or a patient, and keep later runs from reading them."""
    _call("forget", locals())


@app.command()
def draw(
    out: Out, per_band: Annotated[int, Option(min=1, help="Legs for each of the five findings.")] = 8, seed: Seed = 0
) -> None:
    """Draw labelled legs, to try the product without data."""
    _call("draw", locals())
