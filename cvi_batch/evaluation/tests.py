"""Every test of every split, side by side. A test is one photo in one split."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from cvi_batch.evaluation.folds import Tested
from cvi_batch.evaluation.metrics import REFUSED
from cvi_batch.learning.targets import Targets


@dataclass(frozen=True)
class Tests:
    splits: Sequence[Tested]
    labels: np.ndarray  # of every row of the store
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
    def reasons(self) -> list[str]:
        return [reason for tested in self.splits for reason in tested.reasons]

    @cached_property
    def flagged(self) -> np.ndarray:
        """Sent to review, or refused."""
        return np.array([bool(reason) for reason in self.reasons])

    @property
    def truth(self) -> np.ndarray:
        return self.labels[self.rows]

    @property
    def right(self) -> np.ndarray:
        return self.predicted == self.truth

    @property
    def graded(self) -> np.ndarray:
        return self.predicted != REFUSED

    @property
    def test_to_train(self) -> float:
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
