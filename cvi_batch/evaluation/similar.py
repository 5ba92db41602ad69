"""One photo -> the nearest labelled cases in a store."""

from collections import Counter
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from cvi_batch.cluster.bags import Element
from cvi_batch.errors import InputError
from cvi_batch.imaging.copies import are_copies, signatures, sketch
from cvi_batch.imaging.thumbnail import thumbnail
from cvi_batch.learning.projection import unit
from cvi_batch.learning.standardising import Standardiser
from cvi_batch.methods.abilities import embed
from cvi_batch.methods.base import Method
from cvi_batch.redaction import logger
from cvi_batch.report.full_size import for_page, full_size
from cvi_batch.report.pages import render
from cvi_batch.sources.items import Item
from cvi_batch.sources.listing import one_photo
from cvi_batch.sources.reading import Reading, decode, read
from cvi_batch.storage import files
from cvi_batch.storage.model import running_on
from cvi_batch.storage.samples import is_described
from cvi_batch.storage.store import Store

LEAST_SPREAD = 1e-4  # of a feature. Without a floor, a histogram's nearly empty bins would outweigh the rest

log = logger(__name__)


class Query(NamedTuple):
    vector: np.ndarray
    thumbnail: str  # as a store would have it
    picture: str  # at full size


@files.storage_errors()
def similar(
    photo: files.PathLike,
    store: files.PathLike,
    out: files.PathLike = "similar.html",
    *,
    count: int = 7,
    backbone: files.PathLike | None = None,
) -> list[dict[str, Any]]:
    """Write a contact sheet of the labelled photos in a store that are most like this one.

    The photo itself is left out, and so is any copy of it.

    Parameters
    ----------
    photo
        A path or URL.
    store
        A feature store made by `extract`. Its method describes the photo.
    out
        The page, or a folder for it.
    count
        How many cases to show.
    backbone
        As for `score`.

    Returns
    -------
    Each case's `image`, `label` and `similarity`, nearest first. `same_patient` is true where the store has this photo
    too, and gives both to one patient.

    Examples
    --------
    >>> cases = cvi_batch.similar("drawn/imagedata/5/drawn-0000.png", "features.zarr", count=2)
    >>> [case["label"] for case in cases]
    ['severe', 'severe']
    """
    opened = Store(files.url_of(store))
    opened.check_serves(opened.method)
    item = one_photo(photo)
    page = files.page_url(out, "similar.html")
    method = running_on(opened.with_encoder(opened.method), backbone)
    data = opened.dataset
    is_case = is_described(opened) & (data.label.values != "") & (data.parent.values == "")
    if not is_case.any() or count < 1:
        raise InputError(f"{files.shown(opened.url)} has no labelled photos, or none was asked for.")

    query = _query(item, method)
    copies = _copies(query, opened)
    is_case[copies] = False
    rows = np.flatnonzero(is_case)
    if not len(rows):
        raise InputError(f"{files.shown(opened.url)} has no labelled photos but this one.")

    stored = np.array([embed(method, sample.description) for sample in opened.read(rows, method.layout)])
    cosines = _cosines(query.vector, stored)
    nearest = np.argsort(-cosines, kind="stable")[:count]
    patients = {opened.patients[row // opened.rows_per_photo] for row in copies} - {None}
    cases = [
        {
            "image": data.image.values[row],
            "label": data.label.values[row],
            "similarity": float(cosine),
            "same_patient": opened.patients[row // opened.rows_per_photo] in patients,
        }
        for row, cosine in zip(rows[nearest], cosines[nearest], strict=True)
    ]
    text = render(
        "similar",
        image=item.image,
        method=method.name,
        query=query.picture,
        cases=[case | {"thumbnail": opened.thumbnail(row)} for case, row in zip(cases, rows[nearest], strict=True)],
        labels=Counter(case["label"] for case in cases).most_common(),
        copies=list(zip(data.image.values[copies], data.label.values[copies], strict=True)),
        knows_patient=bool(patients),
    )
    files.write(page, text)
    if len(copies):
        log.info("The store has this photo, as %a. It was left out.", data.image.values[copies][:3].tolist())
    log.info("The nearest is %a, labelled %s. See %s.", cases[0]["image"], cases[0]["label"], files.shown(page))
    return cases


def _query(item: Item, method: Method) -> Query:
    upload = read(Element(item, Reading(method=method)))
    data = upload.data  # which `decode` lets go of
    if photo := decode(upload).photo:
        with upload.working():
            vector = embed(method, method.describe(photo))
            return Query(vector, thumbnail(photo.pixels), for_page(full_size(data, photo)))
    assert upload.fault
    raise InputError(f"{item.image}: {upload.fault.message}")


def _copies(query: Query, store: Store) -> np.ndarray:
    """The rows that are this photo, labelled or not: under any name, saved again, resized, mirrored or turned."""
    sketches = store.sketches
    is_copy = are_copies(list(sketches.values()), signatures([sketch(query.thumbnail)]))
    return store.photo_rows[list(sketches)][is_copy]


def _cosines(query: np.ndarray, stored: np.ndarray) -> np.ndarray:
    exact = Standardiser.of(stored)
    standardiser = replace(exact, scale=np.maximum(exact.scale, LEAST_SPREAD))
    return unit(standardiser(stored)) @ unit(standardiser(query[None]))[0]
