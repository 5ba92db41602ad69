"""The CVI paper's canvas: one upright leg on 250 x 700 px."""

from dataclasses import dataclass

import cv2
import numpy as np

from cvi_batch.imaging.photo import resize

WIDTH, HEIGHT = 250, 700


@dataclass(frozen=True)
class Canvas:
    pixels: np.ndarray
    mask: np.ndarray
    to_photo: np.ndarray  # 2 x 3 affine map from canvas pixels to shares of the photo's sides

    def locate(self, boxes: np.ndarray) -> np.ndarray:
        """Where canvas boxes lie in the photo."""
        corners = (boxes.reshape(-1, 2) @ self.to_photo[:, :2].T + self.to_photo[:, 2]).reshape(-1, 2, 2)
        return np.hstack([np.minimum(corners[:, 0], corners[:, 1]), np.maximum(corners[:, 0], corners[:, 1])])


def place(pixels: np.ndarray, mask: np.ndarray) -> Canvas:
    """Turn a lying leg upright, thin end down, and frame it."""
    back = np.diag([1 / mask.shape[1], 1 / mask.shape[0], 1])
    left, top, width, height = cv2.boundingRect(mask.view(np.uint8))
    if width > height:
        middle = left + width // 2
        for _ in range(1 if mask[:, middle:].sum() > mask[:, :middle].sum() else 3):
            back = back @ [[0, -1, mask.shape[1]], [1, 0, 0], [0, 0, 1]]
            pixels, mask = np.rot90(pixels), np.rot90(mask)
        pixels, mask = np.ascontiguousarray(pixels), np.ascontiguousarray(mask)
        left, top, width, height = cv2.boundingRect(mask.view(np.uint8))
    rows, columns = mask.shape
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
    crop = np.array([[step, 0, left - margin * step], [0, height / HEIGHT, top], [0, 0, 1]])
    return Canvas(framed(pixels), framed(mask), (back @ crop)[:2])
