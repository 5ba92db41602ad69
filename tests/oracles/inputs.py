"""A texture and some rows, for comparing kernels with their oracles."""

import cv2
import numpy as np

_rng = np.random.default_rng(0)
TEXTURE = cv2.normalize(cv2.GaussianBlur(_rng.normal(size=(256, 256)), (0, 0), 1.5), None, 0, 255, cv2.NORM_MINMAX)
GREY = TEXTURE.astype(np.uint8)
POINTS = np.array([[22, 27], [122, 62], [232, 232]])
X = (_rng.normal(size=(600, 5)) + 3 * _rng.integers(2, size=(600, 5))).astype(np.float32)
