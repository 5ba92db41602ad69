"""Training views of a labelled leg."""

from collections.abc import Iterator

import numpy as np

from cvi_batch.imaging import skin
from cvi_batch.imaging.photo import Annotation, Photo, resize_marks
from cvi_batch.imaging.scenes import Scene, compose
from cvi_batch.methods import cvi

SIDE = 768


def leg_views(
    photo: Photo, mask: np.ndarray, exact: bool, annotation: Annotation | None, count: int, seed: int
) -> Iterator[tuple[Photo, Annotation]]:
    """A leg with an `exact` mask is moved to other backgrounds. Any other keeps its own. Half are harsh."""
    marks = resize_marks(annotation.merged(), photo.size) if annotation else np.zeros(mask.shape, np.uint8)
    for view in range(1, count + 1):
        rng = np.random.default_rng([seed, view])
        leg = Scene(photo.pixels, mask, marks)
        # The data's ulcers are small or healed. Only a leg that has one is given another, so its label holds.
        if marks.max() == cvi.ULCER + 1 and view % 3 == 0:
            pixels, wound = skin.wound(photo.pixels.astype(np.float32), mask, rng)
            leg = Scene(pixels, mask, np.where(wound, marks.max(), marks))
        scene = compose(leg, rng, SIDE, harsh=view % 2 == 1, cut_out=exact)
        yield Photo(scene.pixels, scene.mask, composed=True), Annotation({0: scene.marks})
