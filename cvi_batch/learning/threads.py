"""One thread, so that neither a model nor a grade depends on the number of cores.

A matrix product that is split between threads adds its terms in another order, and so rounds differently.
"""

from contextlib import AbstractContextManager
from functools import cache
from typing import Any

from threadpoolctl import ThreadpoolController, threadpool_limits


def one_thread() -> AbstractContextManager[Any]:
    import sklearn.cluster  # noqa: F401 - only the thread pools that are already loaded can be limited

    return threadpool_limits(1)


def one_numpy_thread() -> AbstractContextManager[Any]:
    """Quick enough to enter for every photo."""
    return _numpy_pools().limit(limits=1)


@cache
def _numpy_pools() -> ThreadpoolController:
    import numpy  # noqa: F401 - as above

    return ThreadpoolController()
