"""One photo -> the nearest labelled cases in a store."""

from dataclasses import replace
from typing import Any

import numpy as np

from cvi_batch.cluster.bags import Element
from cvi_batch.errors import InputError
from cvi_batch.imaging.thumbnail import thumbnail
from cvi_batch.learning.projection import unit
from cvi_batch.learning.standardising import Standardiser
from cvi_batch.methods.abilities import embed
from cvi_batch.methods.base import Method
from cvi_batch.redaction import logger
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
    Each case's `image`, `label` and `similarity`, nearest first.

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
    rows = np.flatnonzero(is_described(opened) & (data.label.values != "") & (data.parent.values == ""))
    if not len(rows) or count < 1:
        raise InputError(f"{files.shown(opened.url)} has no labelled photos, or none was asked for.")

    query, picture = _embedded(item, method)
    stored = np.array([embed(method, sample.description) for sample in opened.read(rows, method.layout)])
    cosines = _cosines(query, stored)
    nearest = np.argsort(-cosines, kind="stable")[:count]
    cases = [
        {"image": data.image.values[row], "label": data.label.values[row], "similarity": float(cosine)}
        for row, cosine in zip(rows[nearest], cosines[nearest], strict=True)
    ]
    shown = [case | {"thumbnail": opened.thumbnail(row)} for case, row in zip(cases, rows[nearest], strict=True)]
    files.write(page, render("similar", image=item.image, method=method.name, query=picture, cases=shown))
    log.info("The nearest is %a, labelled %s. See %s.", cases[0]["image"], cases[0]["label"], files.shown(page))
    return cases


def _embedded(item: Item, method: Method) -> tuple[np.ndarray, str]:
    """The photo's vector, and its thumbnail."""
    upload = decode(read(Element(item, Reading(method=method))))
    if upload.photo:
        with upload.working():
            return embed(method, method.describe(upload.photo)), thumbnail(upload.photo.pixels)
    assert upload.fault
    raise InputError(f"{item.image}: {upload.fault.message}")


def _cosines(query: np.ndarray, stored: np.ndarray) -> np.ndarray:
    exact = Standardiser.of(stored)
    standardiser = replace(exact, scale=np.maximum(exact.scale, LEAST_SPREAD))
    return unit(standardiser(stored)) @ unit(standardiser(query[None]))[0]
