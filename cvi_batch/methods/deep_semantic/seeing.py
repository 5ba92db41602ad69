"""How `deep-semantic` sees a photo: find the legs, frame them, and run the backbone on their patches alone."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import cv2
import numpy as np

from cvi_batch.clinical import LEG, Surface
from cvi_batch.errors import Rejected
from cvi_batch.features.backbone import Backbone
from cvi_batch.features.context import context
from cvi_batch.imaging import quality
from cvi_batch.imaging.grid import coverage
from cvi_batch.imaging.photo import Photo, in_pixels
from cvi_batch.methods.deep_semantic import triage
from cvi_batch.methods.deep_semantic.columns import Facts, Patches, converted, surest
from cvi_batch.methods.deep_semantic.finder import Finder, Found
from cvi_batch.methods.deep_semantic.frame import Frame
from cvi_batch.methods.deep_semantic.relative_colour import relative_colour
from cvi_batch.methods.description import Description, Layout
from cvi_batch.methods.thresholds import LegThresholds

IN_DOUBT = 0.2  # the least leg share without an exact mask, since only that can say that a patch is background
# The shares of a patch between which it goes from not counting at all to counting in full:
COUNTS_AS_SKIN = 0.15, 0.55  # a patch on the leg's edge counts, since a wound may lie there
AMONG_INK = 0.15, 0.45
HIDES = 0.3, 0.7  # of ink or a dressing


class Table(NamedTuple):
    """The patches of one scale."""

    boxes: np.ndarray
    features: np.ndarray


class Sight(NamedTuple):
    """What one look gives."""

    tables: list[Table]  # one for each scale
    facts: Facts


def locate(photo: Photo, finder: Finder, backbone: Backbone, thresholds: LegThresholds) -> Found:
    """Raises `Rejected` if there is no leg to look at."""
    if photo.composed:
        assert photo.mask is not None
        found = Found(finder.roughen(photo.mask))
    else:
        quality.check_size(photo.size[0] * photo.size[1])
        quality.check_light(photo.pixels[::8, ::8])
        found = finder.find(backbone, photo.pixels)
        if photo.mask is not None:
            found = replace(found, mask=finder.roughen(photo.mask))
    if reason := triage.nothing_to_grade(found, thresholds):
        raise Rejected(reason)
    return found


def run_backbone(framed: Frame, backbone: Backbone, depths: Sequence[int]) -> dict[int, np.ndarray]:
    """The tokens of the frame's wanted cells, in its reading order, after each of `depths` blocks."""
    if framed.mirrored:
        wanted = framed.wanted[:, ::-1]
        in_mirror = backbone.tokens(cv2.flip(framed.pixels, 1), wanted, depths)
        rows, columns = np.nonzero(wanted)
        tokens = in_mirror[np.lexsort((-columns, rows))]  # each row from right to left
    else:
        tokens = backbone.tokens(framed.pixels, framed.wanted, depths)
    return dict(zip(depths, np.hsplit(tokens, len(depths)), strict=True))


def patches_of(
    photo: Photo, found: Found, framed: Frame, tokens: np.ndarray, surfaces: np.ndarray | None
) -> tuple[Patches, Facts]:
    """`surfaces` has each patch's shares, if the finder can tell them."""
    leg_share = _leg_share(photo, framed, surfaces)
    facts = Facts(found.likeness, found.bandaged, covered=found.covered, other_skin=found.other_skin)
    if surfaces is None:
        ordinary = surest(leg_share)
        skin = leg_share >= 0.4
        leg_skin = np.ones(len(leg_share))
    else:
        ordinary = surest(surfaces[:, Surface.LEG_SKIN])
        skin = _ramp(surfaces[:, Surface.LEG_SKIN], *COUNTS_AS_SKIN)
        leg_skin = skin * (1 - _among_ink(surfaces[:, Surface.INK], framed))
        inked, dressed = _ramp(surfaces[:, [Surface.INK, Surface.DRESSING]], *HIDES).sum(0) / max(leg_share.sum(), 1)
        facts = replace(facts, inked=float(inked), bandaged=max(found.bandaged, float(dressed)))
    colours = _colours(framed)
    height = (np.nonzero(framed.wanted)[0] + 0.5) / len(framed.wanted)
    inputs = np.hstack(
        [tokens, relative_colour(colours, ordinary, skin, framed.wanted), height[:, None]], dtype=np.float32
    )
    angle = quality.typology_angle(np.median(colours[ordinary], axis=0))
    return Patches(inputs, leg_share, leg_skin), replace(facts, skin_angle=angle)


def _leg_share(photo: Photo, framed: Frame, surfaces: np.ndarray | None) -> np.ndarray:
    if photo.mask is not None:
        return coverage(photo.mask, in_pixels(framed.boxes, photo.size))
    estimate = framed.share if surfaces is None else surfaces[:, LEG].sum(1)
    return np.maximum(estimate, IN_DOUBT)


def _among_ink(ink: np.ndarray, framed: Frame) -> np.ndarray:
    """From 0 to 1. The gaps in a tattoo look like skin, and like a wound, so a patch's neighbours count too."""
    return _ramp(np.maximum(ink, context(ink[:, None], framed.wanted)[:, 0]), *AMONG_INK)


def check_quality(photo: Photo, found: Found, framed: Frame, patches: Patches) -> None:
    quality.check_size(found.mask.mean() * photo.size[0] * photo.size[1])
    quality.check_light(_colours(framed)[surest(patches.leg_share)])
    quality.check_focus(framed.pixels)


def merged(framed: Frame, features: np.ndarray, factor: int) -> Table:
    """The boxes and mean features of blocks of `factor` x `factor` cells: a coarser scale for no more work."""
    if factor == 1:
        return Table(framed.boxes, features)
    block_row, block_column = (np.argwhere(framed.wanted) // factor).T
    block_of = block_row * framed.wanted.shape[1] + block_column
    # Sorted by block, each block's cells are one run, which `reduceat` reduces.
    order = np.argsort(block_of, kind="stable")
    _, starts, counts = np.unique(block_of[order], return_index=True, return_counts=True)
    top_left = np.minimum.reduceat(framed.boxes[order, :2], starts)
    bottom_right = np.maximum.reduceat(framed.boxes[order, 2:], starts)
    means = np.add.reduceat(features[order], starts) / counts[:, None].astype(np.float32)
    return Table(np.hstack([top_left, bottom_right]), means)


def described(sights: Sequence[Sight], layout: Layout) -> Description:
    description = Description.blank(layout)
    description.facts[:] = sights[0].facts.to_array(layout.facts)
    for scale in range(len(layout.scales)):
        boxes = np.vstack([sight.tables[scale].boxes for sight in sights])
        features = np.vstack([sight.tables[scale].features for sight in sights])
        description.fill(scale, boxes, converted(features, cv2.CV_16F))
    return description


def _colours(framed: Frame) -> np.ndarray:
    return cv2.resize(framed.pixels, framed.wanted.shape[::-1], interpolation=cv2.INTER_AREA)[framed.wanted]


def _ramp(values: np.ndarray, low: float, high: float) -> np.ndarray:
    """A threshold without a step, so that a small change in the photo stays small."""
    return np.clip((values - low) / (high - low), 0, 1)
