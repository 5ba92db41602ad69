"""The faults that the product expects. Any other exception is a bug."""

from collections.abc import Iterable, Sequence
from difflib import get_close_matches

from cvi_batch.clinical import Reason
from cvi_batch.redaction import as_one_line

MOST_PROBLEMS = 1000  # that one error lists


class Expected(Exception):
    """Its arguments are its lines: the cause, and then any details."""

    exit_code: int

    def __init__(self, *lines: str) -> None:
        super().__init__(*map(as_one_line, lines))

    def __str__(self) -> str:
        return "\n  ".join(self.args)


class InputError(Expected):
    """Bad arguments, job file, source, store or model."""

    exit_code = 2


class Damaged(InputError):
    """A file of ours is not as it was written."""


class Unavailable(Expected):
    """Another run holds the output, or the cluster cannot be reached. Worth trying again later."""

    exit_code = 75


class OutOfTime(Unavailable):
    """The run has reached its time limit."""


class Rejected(Exception):
    """This file cannot be graded. Without a `message`, the reason's usual words say why."""

    def __init__(self, reason: Reason, message: str = "") -> None:
        self.reason = reason
        self.message = message or reason.message
        super().__init__(self.reason, self.message)


def unknown(kind: str, name: str, known: Iterable[str]) -> InputError:
    """The error for a misspelt name, pointing at the nearest real one."""
    names = sorted(known)
    nearest = get_close_matches(name, names, n=1, cutoff=0)[0]
    return InputError(f"Unknown {kind} '{name}'. The nearest is '{nearest}'. Known: {', '.join(names)}.")


def problems_in(name: str, problems: Sequence[str]) -> InputError:
    """One error for all of a file's problems, so that they can be mended in one go."""
    lines = [f"{name} cannot be used:", *problems[:MOST_PROBLEMS]]
    if len(problems) > MOST_PROBLEMS:
        lines.append(f"and {len(problems) - MOST_PROBLEMS} more")
    return InputError(*lines)
