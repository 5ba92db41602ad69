"""Whether a lesson is worth keeping, from the base's and the taught model's answers on held-out patients."""

from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property
from typing import Any

import numpy as np
from scipy.stats.contingency import chi2_contingency, crosstab

from cvi_batch.evaluation.figures import plain
from cvi_batch.evaluation.folds import Tested
from cvi_batch.evaluation.intervals import Estimate, jackknife, of_difference
from cvi_batch.evaluation.safety import Safety, share

FEWEST_PATIENTS = 10
FEWEST_RIGHT = 10  # photos that the base gets right. Only they can show that a lesson does harm
FEWEST_OF_A_GRADE = 3  # patients
# People mostly grade the model's mistakes, so a count of errors flatters any lesson. It must also gain among
# uploads with so many right for each that is wrong.
RIGHT_TO_WRONG = 4
BY_CHANCE = 0.002  # how often labels that are mere noise may pass for ones that follow from the photos


class Finding(StrEnum):
    BETTER = "better"
    PROBABLY_BETTER = "probably_better"
    NO_GAIN = "no_gain"
    TOO_LITTLE_DATA = "too_little_data"


@dataclass(frozen=True)
class Verdict:
    finding: Finding
    words: str
    figures: dict[str, Any]

    @property
    def is_gain(self) -> bool:
        return self.finding in (Finding.BETTER, Finding.PROBABLY_BETTER)


def common_grades(labels: np.ndarray, groups: np.ndarray) -> set[int]:
    return {label for label in set(labels.tolist()) if len(set(groups[labels == label])) >= FEWEST_OF_A_GRADE}


def too_little(labels: np.ndarray, groups: np.ndarray, base: Tested) -> Verdict | None:
    """Each has a value for each photo that could be held out."""
    patients, right = len(set(groups)), int((base.predicted == labels).sum())
    if patients < FEWEST_PATIENTS:
        lack = f"It takes {FEWEST_PATIENTS} patients whose photos are new to the base, and there are {patients}"
    elif len(common_grades(labels, groups)) < 2:
        lack = f"It takes two different grades, each from {FEWEST_OF_A_GRADE} patients or more"
    elif right < FEWEST_RIGHT:
        lack = f"It takes {FEWEST_RIGHT} photos that the base gets right, and there are {right}. Grade those too"
    else:
        return None
    figures = {"images": len(labels), "groups": patients, "base": {"errors": len(labels) - right}}
    return Verdict(Finding.TOO_LITTLE_DATA, f"TOO LITTLE DATA to tell a gain from a loss. {lack}.", figures)


@dataclass(frozen=True)
class HeldOut:
    classes: tuple[str, ...]
    labels: np.ndarray
    groups: np.ndarray
    base: Tested
    taught: Tested  # each photo by a lesson that had nothing of its patient

    def verdict(self) -> Verdict:
        base, taught = self._figures_of(self.base), self._figures_of(self.taught)
        fixed, spoiled = int(self._fixed.sum()), int(self._spoiled.sum())
        figures = {"images": len(self.labels), "groups": len(set(self.groups)), "base": base, "taught": taught}
        figures |= {"fixed": fixed, "spoiled": spoiled, "accuracy_gain": self._gain._asdict()}
        counts = (
            f"On {len(self.labels)} photos of held-out patients, the base made {base['errors']} errors and the taught "
            f"model {taught['errors']}: it mended {fixed} and spoiled {spoiled}."
        )
        if "severe" in self.classes:
            counts += f" False alarms went from {base['false_alarms']} to {taught['false_alarms']}."
        if base["severe"]:
            missed = f"{base['severe_missed']} to {taught['severe_missed']}"
            counts += f" Of {base['severe']} severe legs, those graded lower went from {missed}."
        finding, words = self._finding(base, taught)
        return Verdict(finding, f"{words} {counts}", plain(figures))

    def _finding(self, base: dict[str, Any], taught: dict[str, Any]) -> tuple[Finding, str]:
        if taught["errors"] >= base["errors"]:
            return Finding.NO_GAIN, "NO GAIN."
        if chi2_contingency(crosstab(self.labels, self.taught.predicted).count).pvalue > BY_CHANCE:
            return Finding.NO_GAIN, "NO GAIN: its grades follow these labels no better than chance might."
        if RIGHT_TO_WRONG * share(self._spoiled, self._was_right) > share(self._fixed, ~self._was_right):
            return Finding.NO_GAIN, "NO GAIN: it spoils too many of the grades that were right."
        if taught["severe_unnoticed"] > base["severe_unnoticed"]:
            return Finding.NO_GAIN, "NO GAIN: more severe legs would be graded lower without review."
        if self._gain.interval and self._gain.interval[0] > 0:
            return Finding.BETTER, "The taught model is better."
        return Finding.PROBABLY_BETTER, "The taught model seems better. More photos would tell for sure."

    @cached_property
    def _was_right(self) -> np.ndarray:
        return self.base.predicted == self.labels

    @cached_property
    def _fixed(self) -> np.ndarray:
        return ~self._was_right & (self.taught.predicted == self.labels)

    @cached_property
    def _spoiled(self) -> np.ndarray:
        return self._was_right & (self.taught.predicted != self.labels)

    @cached_property
    def _gain(self) -> Estimate:
        gains = self._fixed.astype(int) - self._spoiled
        resampled = np.array([gains[chosen].mean() for chosen in jackknife(self.groups)])
        return of_difference(resampled, None, len(set(self.groups)))

    def _figures_of(self, tested: Tested) -> dict[str, Any]:
        right = tested.predicted == self.labels
        safety = Safety.of(self.classes, self.labels, tested.predicted, tested.reasons)
        counted = {"errors": ~right, "review": tested.reasons != ""}
        counted |= {"severe": safety.severe, "severe_missed": safety.missed, "severe_unnoticed": safety.unnoticed}
        counted |= {"false_alarms": safety.false_alarm}
        return {"accuracy": right.mean()} | {name: int(some.sum()) for name, some in counted.items()}
