"""One photo -> a page that shows how it was graded."""

import logging
from dataclasses import replace
from typing import Any

import numpy as np

from cvi_batch.imaging.photo import Photo
from cvi_batch.imaging.thumbnail import reduced, thumbnail
from cvi_batch.limits import Limits
from cvi_batch.methods.base import Description, Prediction
from cvi_batch.report.overlay import masked, overlay
from cvi_batch.report.pages import render
from cvi_batch.scoring.grading import graded_row
from cvi_batch.sources.reading import Reader, one_photo, runtime
from cvi_batch.storage import files
from cvi_batch.storage.model import DEFAULT_MODEL, load_model

SIDE = 640

log = logging.getLogger(__name__)


@files.storage_errors()
def explain(
    photo: files.PathLike,
    out: files.PathLike = "explain.html",
    *,
    model: files.PathLike = DEFAULT_MODEL,
    backbone: files.PathLike | None = None,
) -> dict[str, Any]:
    """Write a page with the leg's skin, what counted at each scale and the grade. Returns the photo's row."""
    loaded, item, page = load_model(model), one_photo(photo), files.page_url(out, "explain.html")
    loaded = replace(loaded, method=loaded.method.using(runtime=runtime(backbone)))
    pictures: dict[str, np.ndarray] = {}

    def show_photo(decoded: Photo) -> None:
        pictures["The photo"] = reduced(decoded.pixels, SIDE)

    def show_grade(description: Description, prediction: Prediction) -> None:
        pixels = pictures["The photo"]
        if loaded.method.concepts:
            on_leg = description.kept[0] if prediction.concepts is None else prediction.concepts[0].any(1)
            pictures["The leg's skin"] = masked(pixels, description.boxes[0, on_leg])
        if prediction.counted is not None:
            scales = zip(loaded.method.layout.scales, description.boxes, prediction.counted, strict=True)
            for scale, boxes, counted in scales:
                pictures[f"What counted, at {scale} px"] = overlay(pixels, boxes, counted)

    row = graded_row(item, loaded, Reader(loaded.method, Limits()), show_photo, show_grade)
    files.write(
        page, render("explain", row=row, pictures={name: thumbnail(pixels, SIDE) for name, pixels in pictures.items()})
    )
    log.info("%s: %s. See %s.", row["status"], row["label"] or row["reason"], files.shown(page))
    return row
