"""One photo -> a page that shows how it was graded."""

import logging
from dataclasses import asdict
from typing import Any

from cvi_batch.imaging.photo import Photo
from cvi_batch.imaging.thumbnail import reduced, thumbnail
from cvi_batch.limits import Limits
from cvi_batch.pipeline.grading import row_of
from cvi_batch.pipeline.photos import Reader, one_photo, runtime
from cvi_batch.report.overlay import masked, overlay
from cvi_batch.report.pages import render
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
    """Write a page with the leg mask, the concept map at each scale and the grade. Returns the photo's row."""
    loaded, item, page = load_model(model), one_photo(photo), files.page_url(out, "explain.html")
    method, pictures = loaded.method.using(runtime=runtime(backbone)), {}

    def work(decoded: Photo) -> dict[str, Any]:
        pixels = reduced(decoded.pixels, SIDE)
        pictures["The photo"] = pixels
        description = method.describe(decoded)
        prediction = loaded.predict(description)
        if method.concepts:
            pictures["The leg mask"] = masked(pixels, description.boxes[0, description.kept[0]])
        if prediction.concepts is not None:
            for scale, boxes, concepts in zip(
                method.layout.scales, description.boxes, prediction.concepts, strict=True
            ):
                pictures[f"Concepts at {scale} px"] = overlay(pixels, boxes, concepts)
        return row_of(loaded, prediction)

    outcome = Reader(method, Limits()).attempt(item, work)
    row = {"image": item.image, "label": None, "model_id": loaded.model_id}
    row |= asdict(outcome.fault) if outcome.fault else outcome.value or {}
    files.write(
        page, render("explain", row=row, pictures={name: thumbnail(pixels, SIDE) for name, pixels in pictures.items()})
    )
    log.info("%s: %s. See %s.", row["status"], row["label"] or row["reason"], files.shown(page))
    return row
