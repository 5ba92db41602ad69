"""Imported once by the fork server, so that each run that a test kills starts warm."""

import cv2
import dask.bag  # noqa: F401

from cvi_batch.imaging.photo import Photo
from cvi_batch.methods.semantic import Semantic
from tests.helpers import leg

cv2.setNumThreads(1)  # its threads would not survive the fork
Semantic().describe(Photo(leg().pixels))
