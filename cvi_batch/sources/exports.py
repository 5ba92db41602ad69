"""Patch labels from annotation tools: Label Studio's JSON, COCO (as CVAT exports it), or a folder of PNG masks.

A label is joined to a photo only where the match is certain. Anything else is an error that names it.
"""

import json
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Any

from pydantic import ValidationError

from cvi_batch.errors import InputError, problems_in
from cvi_batch.redaction import logger
from cvi_batch.sources.annotations import PaintedMask
from cvi_batch.sources.coco import read_coco
from cvi_batch.sources.entries import PassedOver, Problem, Source
from cvi_batch.sources.folders import file_at, walk
from cvi_batch.sources.items import Item, Rater
from cvi_batch.sources.label_names import LabelNames
from cvi_batch.sources.label_studio import is_json_min, read_label_studio
from cvi_batch.sources.matching import PhotoIndex, shown_path
from cvi_batch.sources.shapes import Submission
from cvi_batch.storage import files

MOST_BYTES = 1_000_000_000  # of an export

log = logger(__name__)


@dataclass
class _Export:
    name: str
    is_folder: bool
    submissions: list[Submission] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    unused: Counter[str] = field(default_factory=Counter)  # what it holds besides labels, by kind


def with_annotations(
    items: Sequence[Item], exports: Sequence[files.PathLike], label_names: Mapping[str, str] | None = None
) -> list[Item]:
    """Each export, and each annotator within one, is a rater.

    `label_names` adds to the usual names of labels. Each value is a concept's word, or `ignore`.
    """
    names = LabelNames(label_names)
    read = [_read(url, names) for url in dict.fromkeys(map(files.url_of, exports))]
    _keep_the_latest(read)
    index = PhotoIndex(items if exports else ())
    raters_of: dict[int, dict[tuple[str, Rater], Rater]] = defaultdict(dict)
    for export in read:
        for place, annotator, rater in _joined(export, index, items):
            if (annotator, rater) in raters_of[place]:  # no two hands draw the very same outlines
                export.unused["copies of an annotation"] += 1
            raters_of[place][annotator, rater] = rater
        _report(export)
    labelled = list(items)
    for place, raters in raters_of.items():
        labelled[place] = replace(items[place], raters=(*items[place].raters, *raters.values()))
    return labelled


def _read(url: str, names: LabelNames) -> _Export:
    kind = files.kind(url)
    export = _Export(files.shown(url), is_folder=kind == "directory")
    if not kind:
        raise InputError(f"The annotations {export.name} do not exist.")
    if export.is_folder:
        export.submissions += _masks(url, export)
        return export
    content = _json(url, export.name)
    try:
        if not isinstance(content, list):
            export.submissions += read_coco(content, url, names, export.problems)
        elif is_json_min(content):
            raise InputError(f"{export.name} is Label Studio's JSON-MIN, which leaves too much out. Export as JSON.")
        else:
            export.submissions += read_label_studio(content, url, names, export.unused)
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(str(step) for step in first["loc"] if "[" not in str(step)) or "the top"
        raise InputError(f"{export.name} is not a Label Studio or COCO export. At {place}: {first['msg']}.") from error
    return export


def _masks(url: str, export: _Export) -> Iterator[Submission]:
    for entry in walk(Source(url)):
        if isinstance(entry, Problem):
            export.problems.append(entry.message)
        elif isinstance(entry, PassedOver):
            export.unused[entry.kind] += 1
        elif isinstance(entry, Item):
            if not entry.image.lower().endswith(".png"):
                export.problems.append(f"'{entry.image}' is not a PNG")
            elif not entry.file.exists:
                export.problems.append(f"'{entry.image}' cannot be read")
            else:
                yield Submission(subject=(url, entry.image), drawn={entry.image: PaintedMask(entry.file)})


def _json(url: str, name: str) -> Any:
    file = file_at(url)
    if file.size > MOST_BYTES:
        raise InputError(f"{name} has {file.size:,} bytes. The limit is {MOST_BYTES:,}. Export it in parts.")
    data = file.read()
    if data.startswith(b"PK\3\4"):
        raise InputError(f"{name} is a zip. Unpack it, and give the JSON file or the folder of masks that it holds.")
    try:
        return json.loads(data)
    except RecursionError as error:
        raise InputError(f"{name} is not a Label Studio or COCO export: its JSON is nested too deeply.") from error
    except ValueError as error:
        raise InputError(f"{name} is not a Label Studio or COCO export: it is not whole JSON ({error}).") from error


def _keep_the_latest(exports: list[_Export]) -> None:
    latest: dict[Hashable, Submission] = {}
    for export in exports:
        for submission in export.submissions:
            if submission.saved >= latest.get(submission.subject, submission).saved:
                latest[submission.subject] = submission
    for export in exports:
        kept = [submission for submission in export.submissions if latest[submission.subject] is submission]
        export.unused["earlier annotations by the same annotator"] += len(export.submissions) - len(kept)
        export.submissions = kept
        export.problems += [problem for submission in kept for problem in submission.problems]


def _joined(export: _Export, index: PhotoIndex, items: Sequence[Item]) -> Iterator[tuple[int, str, Rater]]:
    """Each rater, after its photo's place and its annotator."""
    paths = dict.fromkeys(path for submission in export.submissions for path in submission.drawn)
    place_of = _places(index.matches(paths, export.is_folder), items, export.problems)
    first_rater: dict[tuple[str, str], Rater] = {}
    for submission in export.submissions:
        for path, rater in submission.drawn.items():
            if first_rater.setdefault((path, submission.annotator), rater) != rater:
                export.problems.append(f"'{shown_path(path)}' is in it twice, with different labels from one rater")
            elif path in place_of:
                yield place_of[path], submission.annotator, rater


def _places(matches: dict[str, set[int]], items: Sequence[Item], problems: list[str]) -> dict[str, int]:
    """Of the paths that mean one photo, and are alone in meaning it."""
    path_at: dict[int, str] = {}
    for path, places in matches.items():
        if len(places) != 1:
            problems.append(f"'{shown_path(path)}' matches {len(places)} photos of the source{_some(places, items)}")
            continue
        (place,) = places
        if path_at.setdefault(place, path) != path:
            both = f"'{shown_path(path_at[place])}' and '{shown_path(path)}'"
            problems.append(f"{both} both match the photo '{items[place].image}'")
    return {path: place for place, path in path_at.items()}


def _some(places: set[int], items: Sequence[Item]) -> str:
    examples = sorted(f"'{items[place].image}'" for place in islice(places, 2))
    return f", such as {' and '.join(examples)}" if examples else ""


def _report(export: _Export) -> None:
    if export.problems:
        raise problems_in(export.name, list(dict.fromkeys(export.problems)))
    if counts := [f"{kind} ({count})" for kind, count in export.unused.items() if count]:
        log.warning("Not used from %s: %s.", export.name, ", ".join(counts))
    elif not any(submission.drawn for submission in export.submissions):
        log.warning("There are no labels in %s.", export.name)
