"""Concept maps drawn over a photo."""

import cv2
import numpy as np

from cvi_batch.methods.cvi import CONCEPTS, NORMAL

# From Okabe and Ito's palette, which people with any common colour blindness can tell apart. They differ in
# lightness too, and an ulcer is outlined, so they survive a grey print.
COLOURS = {"reticular": "#56B4E9", "varicose": "#0072B2", "pigmentation": "#F0E442", "ulcer": "#D55E00"}
WORDS = {
    "normal": "normal skin",
    "reticular": "reticular or spider veins",
    "varicose": "varicose veins",
    "pigmentation": "pigmentation or oedema",
    "ulcer": "ulcer, open or healed",
}
_RGB = np.array([list(bytes.fromhex(COLOURS.get(name, "#000000")[1:])) for name in CONCEPTS])


def overlay(pixels: np.ndarray, boxes: np.ndarray, concepts: np.ndarray) -> np.ndarray:
    """The photo in grey, with each patch that shows a finding in that finding's colour."""
    grey = cv2.cvtColor(cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY), cv2.COLOR_GRAY2RGB)
    painted, found = grey.copy(), concepts.argmax(1)
    shown = np.flatnonzero(found != NORMAL)
    shown = shown[np.argsort(found[shown], kind="stable")]
    corners = np.rint(boxes[shown] * np.tile(pixels.shape[1::-1], 2)).astype(int).tolist()
    for (left, top, right, bottom), concept in zip(corners, found[shown], strict=True):
        cv2.rectangle(painted, (left, top), (right, bottom), _RGB[concept].tolist(), cv2.FILLED)
        if CONCEPTS[concept] == "ulcer":
            cv2.rectangle(painted, (left, top), (right, bottom), (0, 0, 0), 1)
    return cv2.addWeighted(painted, 0.75, grey, 0.25, 0)


def masked(pixels: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    """The photo with everything outside the boxes faded."""
    inside = np.zeros(pixels.shape[:2], np.uint8)
    for left, top, right, bottom in np.rint(boxes * np.tile(pixels.shape[1::-1], 2)).astype(int).tolist():
        cv2.rectangle(inside, (left - 1, top - 1), (right + 1, bottom + 1), 1, cv2.FILLED)
    inside = cv2.morphologyEx(inside, cv2.MORPH_CLOSE, np.ones((9, 9), np.uint8))
    return np.where(inside[..., None], pixels, 200 + pixels // 5)
