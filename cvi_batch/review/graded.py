"""A folder of scores as a source of labelled photos: each photo that a person has graded, with the latest grade."""

import json
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing
from dataclasses import replace
from functools import partial

from cvi_batch.errors import InputError
from cvi_batch.review.decisions import UPGRADE, Decisions
from cvi_batch.review.entries import photos_at, whole_rows
from cvi_batch.review.opening import open_worklist
from cvi_batch.review.originals import files_in, original_file
from cvi_batch.review.worklist import Worklist
from cvi_batch.sources.archives import UniqueNames
from cvi_batch.sources.entries import Entry, Held, Listing, PassedOver, Source
from cvi_batch.sources.items import File, Item
from cvi_batch.sources.labels import LabelColumns, in_terms_of
from cvi_batch.sources.listing import list_labelled
from cvi_batch.storage import files
from cvi_batch.storage.results import Results, Row

LABELLED_BY = ("labelled_by", "decision")  # a column that stays with the photos, into a store
NO_RANDOM_SAMPLE = (
    "These photos are NO RANDOM SAMPLE: they are the ones that people chose to grade, which are often the model's "
    "mistakes. So the figures do not say how it does on all uploads."
)
GONE = PassedOver("graded, but the original has gone or changed")
GRADED = """
WITH graded AS (SELECT leg, content, arg_max(label, number) AS label FROM remarks WHERE label != '' GROUP BY ALL)
SELECT label, named_at, list(place ORDER BY last_run DESC, place) AS places
FROM graded JOIN names USING (leg) JOIN seen USING (leg, content) GROUP BY leg, content, label, named_at
ORDER BY min(place)  -- about the order of the uploads, so that a compressed tar is read forwards
"""


def labelled_photos(source: Source, labels: LabelColumns) -> tuple[Source, Listing]:
    """As `list_labelled`, for a source that may also be a folder of scores."""
    is_folder = source.patience.wait_for(partial(files.kind, source.url)) == "directory"
    if not (is_folder and Results(source.url).exists()):
        return list_labelled(source, labels)
    if Decisions(source.url).last_number() > UPGRADE:
        with closing(open_worklist(source.url)) as worklist:
            if worklist.problems:
                raise InputError(*worklist.problems)
            listing = Listing.of(_graded(worklist, source))
            classes = sorted(worklist.distinct("label"))
        if listing.items:
            return source, replace(listing, items=_named_apart(_relabelled(listing.items, classes)))
        if listing.held:
            raise InputError(f"All {listing.held} graded photos in {source.name} have since gone or changed.")
    raise InputError(
        f"{source.name} is a folder of scores in which nobody has graded a photo. "
        "Give grades with `cvi-batch review` or `cvi-batch decide`. To mark a leg as done is not to grade it."
    )


def are_decided(inputs: Iterable[str]) -> bool:
    """Whether any of the photos with these columns, as JSON, took its label from a decision."""
    return any(LABELLED_BY in json.loads(columns).items() for columns in inputs)


def _graded(worklist: Worklist, scores: Source) -> Iterator[Entry]:
    graded = worklist.rows(GRADED)
    sightings = photos_at(worklist, (place for one in graded for place in (one["named_at"], *one["places"])))
    rows = whole_rows(worklist, (sightings[place] for one in graded for place in one["places"]))
    originals = _Originals(scores)
    yield Held(len(graded))
    for one in graded:
        leg = sightings[one["named_at"]]
        who = {"site": leg.site_as_typed, "patient": leg.patient_as_typed, "side": leg.side}
        candidates = ((row, originals.file_of(row)) for row in (rows[sightings[place]] for place in one["places"]))
        row, file = next(((row, file) for row, file in candidates if file), ({}, None))
        if not file:
            yield GONE
            continue
        columns = row["columns"] | {name: value for name, value in who.items() if value} | dict([LABELLED_BY])
        columns.pop("label", None)  # a manifest's own, which the decision overrules
        yield Item(row["image"], file, one["label"], columns=tuple(columns.items()))


class _Originals:
    """Finds the very bytes that were graded, and lists each archive once."""

    def __init__(self, scores: Source) -> None:
        self.limits = scores.limits
        self.archives: dict[tuple[File, str], Mapping[str, File]] = {}

    def file_of(self, row: Row) -> File | None:
        found = original_file(row, Source(row["source"], self.limits), self._files_in) if "source" in row else None
        return found.file if found else None

    def _files_in(self, archive: Item, prefix: str, source: Source) -> Mapping[str, File]:
        if (archive.file, prefix) not in self.archives:
            self.archives[archive.file, prefix] = files_in(archive, prefix, source)
        return self.archives[archive.file, prefix]


def _relabelled(items: list[Item], classes: list[str]) -> list[Item]:
    """A person's `ulcer` is the severity `severe`."""
    meanings = in_terms_of(classes, (item.label for item in items))
    return [replace(item, label=meanings[item.label]) for item in items]


def _named_apart(items: list[Item]) -> list[Item]:
    """Two sources can use one name. The second is then `name#2`, as in an archive."""
    names = UniqueNames()
    return [replace(item, image=names.take(item.image)) for item in items]
