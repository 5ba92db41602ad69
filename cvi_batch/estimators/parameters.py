"""Checks of an estimator's parameters. scikit-learn wants them made by `fit`, and never by the constructor."""

from collections.abc import Sequence
from numbers import Integral, Real
from typing import Any

from sklearn.utils import check_random_state, check_scalar


def check_choice(value: Any, name: str, choices: Sequence[str]) -> None:
    if value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}.")


def check_positive(value: Any, name: str) -> None:
    check_scalar(value, name, Real, min_val=0, include_boundaries="neither")


def seed_of(random_state: Any) -> int:
    """A number stays as it is, so that an estimator and a method with the same seed fit the same thing."""
    if isinstance(random_state, Integral):
        return int(random_state)
    return check_random_state(random_state).randint(2**31 - 1)
