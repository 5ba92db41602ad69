"""The mistakes that matter in a clinic: severe legs that were graded lower, and alarms on other legs."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from cvi_batch.clinical import Reason
from cvi_batch.evaluation.metrics import REFUSED


@dataclass(frozen=True)
class Safety:
    """Each array says, for each test, whether it is so."""

    severe: np.ndarray  # in truth
    missed: np.ndarray  # severe, and given a lower grade
    unnoticed: np.ndarray  # missed, and not sent to review either
    rejected: np.ndarray  # severe, and given no grade
    false_alarm: np.ndarray  # not severe, and yet graded so or taken for an ulcer

    @classmethod
    def of(cls, classes: Sequence[str], truth: np.ndarray, predicted: np.ndarray, reasons: np.ndarray) -> Self:
        """With no class `severe`, no test is severe and none is an alarm."""
        is_severe = np.append(np.array(classes) == "severe", False)  # the last is for REFUSED
        severe, called_severe = is_severe[truth], is_severe[predicted]
        missed = severe & ~called_severe & (predicted != REFUSED)
        alarm = called_severe | (reasons == Reason.POSSIBLE_ULCER)
        return cls(severe, missed, missed & (reasons == ""), severe & (predicted == REFUSED), alarm & ~severe)

    @property
    def rates(self) -> dict[str, float]:
        return {
            "severe_missed": share(self.missed, self.severe),
            "severe_unnoticed": share(self.unnoticed, self.severe),
            "false_alarms": share(self.false_alarm, ~self.severe),
        }


def share(some: np.ndarray, among: np.ndarray) -> float:
    return some.sum() / among.sum() if among.any() else np.nan
