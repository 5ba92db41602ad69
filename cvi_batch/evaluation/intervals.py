"""95% intervals, from a figure's values on several resamples of the same patients.

Resamples can agree by chance, as two splits often do. So no interval is narrower than the number of patients allows.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.stats import norm, t

from cvi_batch.evaluation.metrics import mean_of_measured

MOST_BLOCKS = 30  # of patients, that the jackknife leaves out in turn
Z = norm.ppf(0.975)


class Estimate(NamedTuple):
    mean: float
    interval: list[float] | None  # one resample gives none


def of_figure(values: np.ndarray, test_to_train: float | None, patients: int, lowest: float = 0) -> Estimate:
    """Of one that goes up to 1. `values` and `test_to_train` are as for `summarise`."""
    mean, half = summarise(values, test_to_train)
    if np.isnan(half):
        return Estimate(mean, None)
    below, above = _wilson(abs(mean), patients)
    return Estimate(mean, [max(mean - max(half, below), lowest), min(mean + max(half, above), 1)])


def of_difference(values: np.ndarray, test_to_train: float | None, patients: int) -> Estimate:
    """Of paired differences. At best no patient went the other way, and even that is only known roughly."""
    mean, half = summarise(values, test_to_train)
    if np.isnan(half):
        return Estimate(mean, None)
    towards_zero, away = _wilson(abs(mean), patients)
    towards_zero = np.hypot(towards_zero, _wilson(0, patients)[1])  # Newcombe's way to join two shares' intervals
    below, above = (towards_zero, away) if mean > 0 else (away, towards_zero)
    return Estimate(mean, [max(mean - max(half, below), -1), min(mean + max(half, above), 1)])


def summarise(values: np.ndarray, test_to_train: float | None) -> tuple[float, float]:
    """The estimate, and the half-width of its interval.

    With `test_to_train`, the values are those of splits. They share their photos, so more repeats do not bring
    certainty: this is Nadeau and Bengio's corrected resampled t. Without it, they are those of `jackknife`.
    """
    resamples = values[1:] if test_to_train is None else values
    estimate = float(values[0]) if test_to_train is None else mean_of_measured(values)
    count = np.count_nonzero(~np.isnan(resamples))
    if count < 2:
        return estimate, np.nan
    factor = (count - 1) ** 2 / count if test_to_train is None else 1 / count + test_to_train
    return estimate, float(t.ppf(0.975, count - 1) * np.sqrt(factor * np.nanvar(resamples, ddof=1)))


def jackknife(groups: np.ndarray) -> Iterator[np.ndarray]:
    """Which tests to take: first all, and then all but each block of patients in turn."""
    blocks = np.unique(groups, return_inverse=True)[1] % MOST_BLOCKS
    yield np.ones(len(groups), bool)
    if blocks.any():
        yield from (blocks != block for block in np.unique(blocks))


def _wilson(share: float, count: int) -> tuple[float, float]:
    """How far Wilson's interval reaches below and above a share of so many."""
    share = min(share, 1)
    centre = (share * count + Z**2 / 2) / (count + Z**2)
    half = Z * np.sqrt(count * share * (1 - share) + Z**2 / 4) / (count + Z**2)
    return share - (centre - half), centre + half - share
