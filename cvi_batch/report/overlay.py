"""What counted towards a grade, drawn over the photo."""

from collections.abc import Sequence
from itertools import pairwise
from math import ceil

import cv2
import numpy as np

from cvi_batch.clinical import CONCEPTS, Concept
from cvi_batch.imaging.photo import in_pixels, size_of

# From Okabe and Ito's palette, which people with any common colour blindness can tell apart. They differ in
# lightness too, and an ulcer's line is thicker, so they survive a grey print.
COLOURS = {"reticular": "#56B4E9", "varicose": "#0072B2", "pigmentation": "#F0E442", "ulcer": "#D55E00"}
WORDS = {
    "normal": "normal skin",
    "reticular": "reticular or spider veins",
    "varicose": "varicose veins",
    "pigmentation": "pigmentation or oedema",
    "ulcer": "ulcer, open or healed",
}
DEEP_BAY = 2  # its shore is over so many times as long as its mouth. That of a corner or a staircase is at most 1.4


def overlay(
    pixels: np.ndarray, boxes: np.ndarray, counted: np.ndarray, in_colour: np.ndarray | None = None
) -> np.ndarray:
    """Each finding in its true colours, inside an outline. The rest is grey, but for the mask `in_colour`.

    `counted` has the concept of each box. No line crosses an ulcer, so the wound can still be judged.
    """
    painted = cv2.cvtColor(cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY), cv2.COLOR_GRAY2RGB)
    if in_colour is not None:
        _paint(painted, in_colour, pixels)
    pen = 1 + max(pixels.shape) // 400
    for name, colour in COLOURS.items():  # the worse finding lies on top
        concept = Concept[name.upper()]
        if concept not in counted:
            continue
        inside = outlined(pixels, boxes, counted, concept)
        line = _grown(inside, 2 * pen if concept is Concept.ULCER else pen)
        _paint(painted, _grown(line, 1), np.zeros_like(pixels))  # a dark edge, for pale skin
        _paint(painted, line, _plain(colour, pixels))
        _paint(painted, inside, pixels)
    return painted


def _paint(picture: np.ndarray, mask: np.ndarray, paint: np.ndarray) -> None:
    """As `picture[mask] = paint[mask]`, and many times quicker."""
    cv2.copyTo(paint, mask.view(np.uint8), picture)


def _plain(colour: str, like: np.ndarray) -> np.ndarray:
    return np.tile(np.frombuffer(bytes.fromhex(colour[1:]), np.uint8), (*like.shape[:2], 1))


def outlined(pixels: np.ndarray, boxes: np.ndarray, counted: np.ndarray, concept: Concept) -> np.ndarray:
    """The mask of what lies inside a finding's outlines: its boxes, and whatever they surround."""
    own = boxes[counted == concept]
    region = _region(pixels, own)
    if concept is Concept.ULCER and len(own):
        left, _, right, _ = in_pixels(own[0], size_of(pixels))
        region = _without_bays(_closed(region, round(right - left)))  # pieces that are a patch apart are one wound
    return _without_holes(region)


def packed_findings(boxes: np.ndarray, counted: np.ndarray) -> bytes:
    """What `overlay` draws, to keep until someone opens the photo at full size."""
    drawn = np.isin(counted, [CONCEPTS.index(name) for name in COLOURS])
    return np.column_stack([boxes[drawn], counted[drawn]]).astype("<f2").tobytes()


def overlay_from(pixels: np.ndarray, findings: bytes) -> np.ndarray:
    table = np.frombuffer(findings, "<f2").reshape(-1, 5).astype(np.float32)
    return overlay(pixels, table[:, :4], table[:, 4])


def masked(pixels: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    """The photo with everything outside the boxes faded."""
    return np.where(_region(pixels, boxes)[..., None], pixels, 200 + pixels // 5)


def _region(pixels: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    """The boxes' pixels. Those of a turned frame leave gaps between them, which are closed."""
    inside = np.zeros(pixels.shape[:2], np.uint8)
    for left, top, right, bottom in np.rint(in_pixels(boxes, size_of(pixels))).astype(int).tolist():
        cv2.rectangle(inside, (left, top), (right, bottom), 1, cv2.FILLED)
    return _closed(inside, 2 + 2 * (max(pixels.shape) // 200))


def _closed(mask: np.ndarray, gap: int) -> np.ndarray:
    """Without its gaps of up to so many pixels."""
    side = 2 * ceil(gap / 2) + 1  # an even one would shift the mask
    return cv2.morphologyEx(mask.view(np.uint8), cv2.MORPH_CLOSE, np.ones((side, side), np.uint8)).view(bool)


def _without_holes(region: np.ndarray) -> np.ndarray:
    return cv2.drawContours(np.zeros(region.shape, np.uint8), _outlines(region), -1, 1, cv2.FILLED).view(bool)


def _without_bays(region: np.ndarray) -> np.ndarray:
    """Slough and dead tissue look like no skin, so often only a wound's rim counts, and not all the way round."""
    filled = region.astype(np.uint8)
    for outline in _outlines(region):
        corners = np.sort(cv2.convexHull(outline, returnPoints=False).ravel())
        twice_round = np.concatenate([outline, outline])
        for start, end in pairwise([*corners, corners[0] + len(outline)]):
            shore = twice_round[start : end + 1]
            if cv2.arcLength(shore, closed=False) > DEEP_BAY * np.linalg.norm(shore[-1] - shore[0]):
                cv2.fillPoly(filled, [shore], 1)
    return filled.view(bool)


def _outlines(region: np.ndarray) -> Sequence[np.ndarray]:
    """The outer edge of each of its pieces."""
    return cv2.findContours(region.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]


def _grown(mask: np.ndarray, by: int) -> np.ndarray:
    return cv2.dilate(mask.view(np.uint8), np.ones((2 * by + 1, 2 * by + 1), np.uint8)).view(bool)
