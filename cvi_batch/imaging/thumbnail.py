"""Small pictures for reports. They are made from pixels alone, so they carry no metadata."""

from base64 import b64decode, b64encode

import cv2
import numpy as np

from cvi_batch.imaging.photo import resize

SIDE = 224


def reduced(pixels: np.ndarray, side: int = SIDE) -> np.ndarray:
    """With neither side over `side`. A smaller picture stays as it is."""
    zoom = min(side / max(pixels.shape[:2]), 1)
    return resize(pixels, (max(round(pixels.shape[1] * zoom), 1), max(round(pixels.shape[0] * zoom), 1)))


def thumbnail(pixels: np.ndarray, side: int = SIDE) -> str:
    """A JPEG, in base64."""
    return b64encode(as_jpeg(reduced(pixels, side), quality=75)).decode()


def as_jpeg(pixels: np.ndarray, quality: int) -> bytes:
    in_bgr = cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR)
    return cv2.imencode(".jpg", in_bgr, [cv2.IMWRITE_JPEG_QUALITY, quality])[1].tobytes()


def from_thumbnail(text: str) -> np.ndarray:
    """In grey."""
    return cv2.imdecode(np.frombuffer(b64decode(text), np.uint8), cv2.IMREAD_GRAYSCALE)
