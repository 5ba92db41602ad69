"""One thread, so that neither a model nor a grade depends on the number of cores. Parallelism comes from workers.

A matrix product that is split between threads adds its terms in another order, and so rounds differently.
"""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import cache
from typing import Any

import cv2
from threadpoolctl import ThreadpoolController, threadpool_limits


def one_thread() -> AbstractContextManager[Any]:
    """For fitting."""
    import sklearn.cluster  # noqa: F401 - only the thread pools that are already loaded can be limited

    return threadpool_limits(1)


@contextmanager
def one_thread_for_a_photo() -> Iterator[None]:
    """For NumPy and OpenCV, and quick enough to enter for every photo."""
    before = cv2.getNumThreads()
    cv2.setNumThreads(1)
    try:
        with _numpy_pools().limit(limits=1):
            yield
    finally:
        cv2.setNumThreads(before)


@cache
def _numpy_pools() -> ThreadpoolController:
    return ThreadpoolController()  # finding them is slow. OpenCV has loaded NumPy by now
