"""Fitting on one thread, so that a model does not depend on the number of cores."""

from contextlib import AbstractContextManager
from typing import Any

from threadpoolctl import threadpool_limits


def one_thread() -> AbstractContextManager[Any]:
    import sklearn.cluster  # noqa: F401 - only the thread pools that are already loaded can be limited

    return threadpool_limits(1)
