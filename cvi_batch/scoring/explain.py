"""One photo -> a page that shows how it was graded."""

from typing import Any

import numpy as np

from cvi_batch.cluster.bags import Element
from cvi_batch.imaging.thumbnail import reduced, thumbnail
from cvi_batch.redaction import logger
from cvi_batch.report.overlay import masked, overlay
from cvi_batch.report.pages import render
from cvi_batch.sources.grading import Graded, Grading, grade
from cvi_batch.sources.listing import one_photo
from cvi_batch.sources.reading import decode, read
from cvi_batch.storage import files
from cvi_batch.storage.model import DEFAULT_MODEL, load_model

SIDE = 640

log = logger(__name__)


@files.storage_errors()
def explain(
    photo: files.PathLike,
    out: files.PathLike = "explain.html",
    *,
    model: files.PathLike = DEFAULT_MODEL,
    backbone: files.PathLike | None = None,
) -> dict[str, Any]:
    """Write a page with the leg's skin, what counted at each scale, and the grade.

    Parameters
    ----------
    photo
        A path or URL.
    out
        The page, or a folder for it.
    model, backbone
        As for `score`.

    Returns
    -------
    The row that `score` would give the photo.

    Examples
    --------
    >>> row = cvi_batch.explain("drawn/imagedata/5/drawn-0000.png", model="model.safetensors")
    >>> print(row["label"], row["urgency"])
    severe ulcer
    """
    loaded = load_model(model).on(backbone)
    element = Element(one_photo(photo), Grading(method=loaded.method, model=loaded))
    page = files.page_url(out, "explain.html")
    graded = grade(decode(read(element)))
    row = graded.row()
    pictures = {caption: thumbnail(pixels, SIDE) for caption, pixels in _pictures(graded).items()}
    files.write(page, render("explain", row=row, pictures=pictures))
    log.info("%s: %s. See %s.", row["status"], row["label"] or row["reason"], files.shown(page))
    return row


def _pictures(graded: Graded[Grading]) -> dict[str, np.ndarray]:
    """By caption, as far as the photo got."""
    if not graded.upload.photo:
        return {}
    pixels = reduced(graded.upload.photo.pixels, SIDE)
    pictures = {"The photo": pixels}
    description, prediction = graded.description, graded.prediction
    if not (description and prediction):
        return pictures
    method = graded.upload.run.method
    if method.concepts:
        on_leg = description.kept[0] if prediction.concepts is None else prediction.concepts[0].any(1)
        pictures["The leg's skin"] = masked(pixels, description.boxes[0, on_leg])
    if prediction.counted is not None:
        for scale, boxes, counted in zip(method.layout.scales, description.boxes, prediction.counted, strict=True):
            pictures[f"What counted, at {scale} px"] = overlay(pixels, boxes, counted)
    return pictures
