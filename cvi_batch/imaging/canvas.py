"""The CVI paper's canvas: one upright leg on 250 x 700 px."""

from dataclasses import dataclass

import cv2
import numpy as np

from cvi_batch.imaging.photo import resize, size_of

WIDTH, HEIGHT = 250, 700


@dataclass(frozen=True)
class Canvas:
    pixels: np.ndarray
    mask: np.ndarray
    to_photo: np.ndarray  # 3 x 3 affine map from these pixels to shares of the photo's sides

    def locate(self, boxes: np.ndarray) -> np.ndarray:
        """Where canvas boxes lie in the photo."""
        corners = boxes.reshape(-1, 2) @ self.to_photo[:2, :2].T + self.to_photo[:2, 2]
        first, opposite = corners[0::2], corners[1::2]
        return np.hstack([np.minimum(first, opposite), np.maximum(first, opposite)])


def place(pixels: np.ndarray, mask: np.ndarray) -> Canvas:
    """Turn a lying leg upright, thin end down, and frame it."""
    width, height = size_of(mask)
    return _framed(_upright(Canvas(pixels, mask, np.diag([1 / width, 1 / height, 1]))))


def _upright(canvas: Canvas) -> Canvas:
    pixels, mask, to_photo = canvas.pixels, canvas.mask, canvas.to_photo
    left, _, width, height = cv2.boundingRect(mask.view(np.uint8))
    if width <= height:
        return canvas
    middle = left + width // 2
    is_thick_on_the_right = mask[:, middle:].sum() > mask[:, :middle].sum()
    for _ in range(1 if is_thick_on_the_right else 3):  # quarter turns to the left
        to_photo = to_photo @ [[0, -1, mask.shape[1]], [1, 0, 0], [0, 0, 1]]
        pixels, mask = np.rot90(pixels), np.rot90(mask)
    return Canvas(np.ascontiguousarray(pixels), np.ascontiguousarray(mask), to_photo)


def _framed(upright: Canvas) -> Canvas:
    left, top, width, height = cv2.boundingRect(upright.mask.view(np.uint8))
    columns, rows = size_of(upright.mask)
    if abs(columns / rows - WIDTH / HEIGHT) < 0.01 and height > 0.6 * rows:
        # Already framed, as the paper's images are; their patch labels rely on this frame.
        left, top, width, height = 0, 0, columns, rows
    fitted = max(1, min(WIDTH, round(width * HEIGHT / height)))  # a wide leg is squeezed, as in the paper
    margin = (WIDTH - fitted) // 2

    def framed(picture: np.ndarray) -> np.ndarray:
        crop = resize(picture[top : top + height, left : left + width], (fitted, HEIGHT))
        if fitted == WIDTH:
            return np.ascontiguousarray(crop)
        canvas = np.zeros((HEIGHT, WIDTH, *picture.shape[2:]), picture.dtype)
        canvas[:, margin : margin + fitted] = crop
        return canvas

    step = width / fitted
    to_upright = np.array([[step, 0, left - margin * step], [0, height / HEIGHT, top], [0, 0, 1]])
    return Canvas(framed(upright.pixels), framed(upright.mask), upright.to_photo @ to_upright)
