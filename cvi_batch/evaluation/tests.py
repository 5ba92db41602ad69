"""Every test of every split, side by side. A test is one photo in one split."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from cvi_batch.evaluation.catalogue import Catalogue
from cvi_batch.evaluation.folds import Tested
from cvi_batch.evaluation.intervals import jackknife
from cvi_batch.evaluation.metrics import REFUSED
from cvi_batch.evaluation.safety import Safety
from cvi_batch.learning.targets import Targets
from cvi_batch.methods.base import Method


@dataclass(frozen=True)
class Tests:
    splits: Sequence[Tested]
    labels: np.ndarray  # of every row of the store
    groups: np.ndarray  # of every row: a patient, or the copies of one photo
    took_part: np.ndarray  # the rows that were split
    targets: Targets

    @cached_property
    def rows(self) -> np.ndarray:
        return np.concatenate([tested.split.test for tested in self.splits])

    @cached_property
    def predicted(self) -> np.ndarray:
        return np.concatenate([tested.predicted for tested in self.splits])

    @cached_property
    def probabilities(self) -> np.ndarray:
        return np.concatenate([tested.probabilities for tested in self.splits])

    @cached_property
    def reasons(self) -> np.ndarray:
        return np.concatenate([tested.reasons for tested in self.splits])

    @cached_property
    def flagged(self) -> np.ndarray:
        """Sent to review, or refused."""
        return self.reasons != ""

    @property
    def truth(self) -> np.ndarray:
        return self.labels[self.rows]

    @property
    def right(self) -> np.ndarray:
        return self.predicted == self.truth

    @property
    def graded(self) -> np.ndarray:
        return self.predicted != REFUSED

    @cached_property
    def safety(self) -> Safety:
        return Safety.of(self.targets.classes, self.truth, self.predicted, self.reasons)

    @property
    def resamples(self) -> Sequence[Tested]:
        """Each figure is measured on each of these, and they give its interval."""
        return self.splits

    def patients(self, among: np.ndarray | None = None) -> int:
        """How many groups were tested: in all, or `among` some tests."""
        return len(set(self.groups[self.rows if among is None else self.rows[among]]))

    @property
    def test_to_train(self) -> float | None:
        """The mean size of a split's test part, over that of its training part."""
        tested = len(self.rows) / len(self.splits)
        return tested / (len(self.took_part) - tested)

    def probability_of(self, classes: np.ndarray) -> np.ndarray:
        """What each test gave to one class."""
        return self.probabilities[np.arange(len(classes)), classes]

    def training_labels(self, tested: Tested) -> np.ndarray:
        return self.labels[np.setdiff1d(self.took_part, tested.split.test)]

    def called(self, predicted: np.ndarray) -> np.ndarray:
        """(test, class or label): whether it was given. A refusal gives none."""
        return self.targets.parts[predicted] & (predicted != REFUSED)[:, None]


class TestsOfModel(Tests):
    """Those of a finished model: one split, with nothing on its training side."""

    @cached_property
    def resamples(self) -> Sequence[Tested]:
        (whole,) = self.splits
        return [whole[chosen] for chosen in jackknife(self.groups[self.rows])]

    @property
    def test_to_train(self) -> None:
        return None

    def training_labels(self, tested: Tested) -> np.ndarray:
        """The commonest class is that of these photos."""
        return self.truth


@dataclass(frozen=True)
class Trial:
    """The tests, and all that their report says about them."""

    tests: Tests
    catalogue: Catalogue
    method: Method
    design: dict[str, Any]  # the protocol and its particulars, as `metrics.json` has them
    left_out: dict[str, int]  # photos, by why they were not tested
    caveats: Sequence[str] = ()
