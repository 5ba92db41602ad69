"""One photo -> a page that shows how it was graded."""

from typing import Any

import numpy as np

from cvi_batch.clinical import Concept
from cvi_batch.cluster.bags import Element
from cvi_batch.imaging.thumbnail import reduced
from cvi_batch.redaction import logger
from cvi_batch.report.explanation import explanation, faint_findings
from cvi_batch.report.full_size import for_page, full_size
from cvi_batch.report.overlay import masked, outlined, overlay
from cvi_batch.report.pages import render
from cvi_batch.sources.grading import Graded, Grading, grade
from cvi_batch.sources.listing import one_photo
from cvi_batch.sources.reading import decode, read
from cvi_batch.storage import files
from cvi_batch.storage.model import DEFAULT_MODEL, load_model

DRAWN_SIDE = 2560  # of the pictures that are drawn over, as on the worklist

log = logger(__name__)


@files.storage_errors()
def explain(
    photo: files.PathLike,
    out: files.PathLike = "explain.html",
    *,
    model: files.PathLike = DEFAULT_MODEL,
    backbone: files.PathLike | None = None,
) -> dict[str, Any]:
    """Write a page that says why a photo got its grade, with the CEAP class, and shows what counted.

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
    loaded = load_model(model, backbone=backbone)
    element = Element(one_photo(photo), Grading(method=loaded.method, model=loaded))
    page = files.page_url(out, "explain.html")
    upload = read(element)
    data = upload.data  # which `decode` lets go of
    graded = grade(decode(upload))
    row = graded.row()
    faint = faint_findings(graded.prediction) if graded.prediction else set()
    pictures = _pictures(graded, full_size(data, upload.photo)) if upload.photo else {}
    text = render(
        "explain",
        row=row,
        model_name=loaded.name,
        paragraphs=explanation(row, loaded.classes, faint),
        pictures={caption: for_page(pixels) for caption, pixels in pictures.items()},
        size=upload.photo and upload.photo.size,
    )
    files.write(page, text)
    log.info("%s: %s. See %s.", row["status"], row["label"] or row["reason"], files.shown(page))
    return row


def _pictures(graded: Graded[Grading], photo: np.ndarray) -> dict[str, np.ndarray]:
    """By caption, as far as the photo got."""
    pictures = {"The photo": photo}
    description, prediction = graded.description, graded.prediction
    if not (description and prediction):
        return pictures
    method, pixels = graded.upload.run.method, reduced(photo, DRAWN_SIDE)
    if prediction.counted is not None:
        # Coarse patches can miss part of a wound, which keeps its colours all the same.
        wound = outlined(pixels, description.boxes[0], prediction.counted[0], Concept.ULCER)
        for scale, boxes, counted in zip(method.layout.scales, description.boxes, prediction.counted, strict=True):
            pictures[f"What counted, in patches of {scale} px"] = overlay(pixels, boxes, counted, wound)
    if method.concepts:
        on_leg = description.kept[0] if prediction.concepts is None else prediction.concepts[0].any(1)
        pictures["What was taken for the leg's skin"] = masked(pixels, description.boxes[0, on_leg])
    return pictures
