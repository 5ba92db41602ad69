"""How our numba kernels are compiled."""

from collections.abc import Callable

import numba


def kernel[F: Callable](function: F, *, exact: bool = False) -> F:
    """Compile a loop. Sums may be reordered, so that they vectorise, unless `exact` is set."""
    options = {"nogil": True, "error_model": "numpy", "fastmath": not exact and {"reassoc", "contract", "nsz"}}
    try:
        return numba.njit(cache=True, **options)(function)
    except RuntimeError:  # no folder is writable, so each process compiles for itself
        return numba.njit(**options)(function)


def exact_kernel[F: Callable](function: F) -> F:
    return kernel(function, exact=True)


def inlined[F: Callable](function: F) -> F:
    """For float work that a kernel calls. Compiled apart, it rounds one way when new and another once cached."""
    return numba.njit(inline="always")(function)
