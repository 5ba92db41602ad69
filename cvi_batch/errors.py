"""The faults that the product expects. Any other exception is a bug."""

from collections.abc import Iterable, Sequence
from difflib import get_close_matches


class InputError(Exception):
    """Bad arguments, job file, source, store or model."""


class Unavailable(Exception):
    """Another run holds the output, or the cluster cannot be reached. Worth trying again later."""


class Rejected(Exception):
    """This file cannot be graded. `reason` is a stable code, and `message` says it in words."""

    def __init__(self, reason: str, message: str) -> None:
        super().__init__(reason, message)
        self.reason = reason
        self.message = message


def unknown(kind: str, name: str, known: Iterable[str]) -> InputError:
    """The error for a misspelt name, pointing at the nearest real one."""
    names = sorted(known)
    nearest = get_close_matches(name, names, n=1, cutoff=0)[0]
    return InputError(f"Unknown {kind} '{name}'. The nearest is '{nearest}'. Known: {', '.join(names)}.")


def problems_in(name: str, problems: Sequence[str]) -> InputError:
    """One error for all of a file's problems, so that they can be mended in one go."""
    more = [f"and {len(problems) - 1000} more"] if len(problems) > 1000 else []
    return InputError("\n  ".join([f"{name} cannot be used:", *problems[:1000], *more]))
