"""One photo -> the nearest labelled cases in a store."""

import logging
from typing import Any

import numpy as np

from cvi_batch.errors import InputError
from cvi_batch.imaging.thumbnail import thumbnail
from cvi_batch.limits import Limits
from cvi_batch.report.pages import render
from cvi_batch.sources.reading import Reader, one_photo, runtime
from cvi_batch.storage import files
from cvi_batch.storage.store import DESCRIBED, Store

log = logging.getLogger(__name__)


@files.storage_errors()
def similar(
    photo: files.PathLike,
    store: files.PathLike,
    out: files.PathLike = "similar.html",
    *,
    count: int = 7,
    backbone: files.PathLike | None = None,
) -> list[dict[str, Any]]:
    """Write a contact sheet of the nearest labelled photos. Returns their names, labels and similarities."""
    opened, item, page = Store(files.url_of(store)), one_photo(photo), files.page_url(out, "similar.html")
    method, table = opened.method.using(opened.encoder(), runtime(backbone)), opened.table
    rows = np.flatnonzero((table["status"] == DESCRIBED) & (table["label"] != "") & (table["parent"] == ""))
    if not len(rows) or count < 1:
        raise InputError(f"{files.shown(opened.url)} has no labelled photos, or none was asked for.")
    outcome = Reader(method, Limits()).attempt(
        item, lambda decoded: (method.embed(method.describe(decoded)), thumbnail(decoded.pixels))
    )
    if not outcome.value:
        raise InputError(f"{item.image}: {outcome.fault and outcome.fault.message}")
    vectors = np.array([outcome.value[0], *(method.embed(one) for one, _ in opened.read(rows, method.layout.scales))])
    vectors = (vectors - vectors[1:].mean(0)) / np.maximum(vectors[1:].std(0), 1e-4)
    vectors /= np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-12)
    cosines = vectors[1:] @ vectors[0]
    nearest = np.argsort(-cosines, kind="stable")[:count]
    cases = [
        {"image": table["image"][rows[k]], "label": table["label"][rows[k]], "similarity": float(cosines[k])}
        for k in nearest
    ]
    shown = [case | {"thumbnail": opened.thumbnail(rows[k])} for case, k in zip(cases, nearest, strict=True)]
    files.write(page, render("similar", image=item.image, method=method.name, query=outcome.value[1], cases=shown))
    log.info("The nearest is %a, labelled %s. See %s.", cases[0]["image"], cases[0]["label"], files.shown(page))
    return cases
