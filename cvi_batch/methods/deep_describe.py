"""How `deep-semantic` sees a photo: find the legs, frame them, and run the backbone on their patches alone."""

from dataclasses import replace

import cv2
import numpy as np

from cvi_batch.errors import Rejected
from cvi_batch.features import relative_colour
from cvi_batch.features.backbone import PATCH, WIDTH, Backbone
from cvi_batch.imaging import quality
from cvi_batch.imaging.frame import Frame, frame, whole_frame
from cvi_batch.imaging.grid import coverage
from cvi_batch.imaging.photo import Photo
from cvi_batch.learning.arrays import Arrays
from cvi_batch.methods.base import Description, Layout
from cvi_batch.methods.leg_finder import Found, find, roughen

MOST_PATCHES = 500
HAND_MADE = (*relative_colour.NAMES, "position_y")
# For sampling and for deciding on review. No classifier sees them. The last three are the whole photo's.
CONDITIONS = ("leg_share", "leg_likeness", "bandaged", "skin_angle")
NO_LEG = "no_leg", "No leg was found. Photograph the bare leg from knee to foot."


def layout(scales: tuple[int, ...], blocks: tuple[int, ...]) -> Layout:
    tokens = (f"block{block}_{k}" for block in blocks for k in range(WIDTH))
    return Layout(scales, MOST_PATCHES, (*tokens, *HAND_MADE, *CONDITIONS), "float16")


def locate(photo: Photo, finder: Arrays, backbone: Backbone) -> Found:
    if photo.composed:
        assert photo.mask is not None
        found = Found(roughen(photo.mask), 1, 1, 0)
    else:
        quality.check_size(photo.size[0] * photo.size[1])
        quality.check_light(photo.pixels[::8, ::8])
        found = find(finder, backbone, photo.pixels)
        if photo.mask is not None:
            found = replace(found, mask=roughen(photo.mask))
    # A close-up of a wound is unlike the training legs, but there is no doubt about the skin around it.
    if found.likeness < (0.57 if found.skin > 0.9 else 0.66) or found.mask.mean() < 0.02:
        raise Rejected(*NO_LEG)
    return found


def describe(
    photo: Photo, found: Found | None, backbone: Backbone, shape: Layout, blocks: tuple[int, ...]
) -> Description:
    """With nothing `found`, the whole picture is the subject."""
    description = Description.blank(shape)
    for place, scale in enumerate(shape.scales):
        zoom = PATCH / scale
        framed = (
            frame(photo.pixels, found.mask, PATCH, zoom, MOST_PATCHES)
            if found
            else whole_frame(photo.pixels, PATCH, zoom)
        )
        colours = cv2.resize(framed.pixels, framed.wanted.shape[::-1], interpolation=cv2.INTER_AREA)[framed.wanted]
        on_leg = _leg_share(photo, framed)
        skin = colours[on_leg >= min(0.6, on_leg.max())]
        if found and not photo.composed and place == 0:
            quality.check_size(found.mask.mean() * photo.size[0] * photo.size[1])
            quality.check_light(skin)
            quality.check_focus(framed.pixels)
        overall = [found.likeness if found else 1, found.bandaged if found else 0]
        features = [
            backbone.tokens(framed.pixels, framed.wanted, blocks),
            relative_colour.relative_colour(colours, on_leg, framed.wanted),
            (np.nonzero(framed.wanted)[0] + 0.5) / len(framed.wanted),
            on_leg,
            np.tile([*overall, quality.typology_angle(np.median(skin, axis=0))], (len(on_leg), 1)),
        ]
        description.fill(
            place, framed.boxes, np.ones(len(on_leg), bool), np.hstack([np.c_[f] for f in features], dtype="f4")
        )
    return description


def _leg_share(photo: Photo, framed: Frame) -> np.ndarray:
    """Only an exact mask can say that a patch is background. The finder's edge stays in doubt."""
    if photo.mask is None:
        return np.maximum(framed.share, 0.2)
    return coverage(photo.mask, framed.boxes * np.tile(photo.size, 2))
